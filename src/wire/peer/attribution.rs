//! Finds the call that a backend's question or log message belongs to. On stdio it names none.

use super::{Event, Peer, key_of};
use crate::wire::Raw;
use std::time::Duration;
use tokio::time::Instant;

/// How long a backend may go on working, and asking, for a call that was cancelled.
const AFTERLIFE: Duration = Duration::from_secs(10);

pub enum Unattributed {
    NoCall,
    SeveralOwners,
}

impl Peer {
    /// Gives an event to the call `parent`. With no parent, every call that it could belong to must
    /// be one client's. A question leaves with its `parent` set only if that is certain.
    pub fn attribute(&self, parent: Option<&Raw>, mut event: Event) -> Result<(), Unattributed> {
        let mut state = self.state.lock();
        let candidates: Vec<_> = (state.calls.iter())
            .filter(|(key, mailbox)| {
                mailbox.last.is_none() && parent.is_none_or(|id| key_of(id) == Some(**key))
            })
            .filter_map(|(key, mailbox)| Some((mailbox.owner?, !mailbox.has_had_question, *key)))
            .collect();
        // A call that has had a question may be waiting for its answer, and reading nothing.
        let (owner, _, key) = *candidates.iter().max().ok_or(Unattributed::NoCall)?;
        let lingering =
            state.cancelled.iter().filter(|(_, at)| parent.is_none() && at.elapsed() < AFTERLIFE);
        if candidates
            .iter()
            .map(|call| call.0)
            .chain(lingering.map(|call| call.0))
            .any(|other| other != owner)
        {
            return Err(Unattributed::SeveralOwners);
        }
        if let (Event::Question(request, _), Some(mailbox)) =
            (&mut event, state.calls.get_mut(&key))
        {
            mailbox.has_had_question = true;
            request.parent = (candidates.len() == 1).then(|| Raw::number(key));
        }
        drop(state);
        self.deliver(&Raw::number(key), event);
        Ok(())
    }

    pub(super) fn note_cancelled(&self, owner: Option<u64>) {
        let cancelled = &mut self.state.lock().cancelled;
        while cancelled.pop_front_if(|(_, at)| at.elapsed() >= AFTERLIFE).is_some() {}
        cancelled.extend(owner.map(|owner| (owner, Instant::now())));
    }
}
