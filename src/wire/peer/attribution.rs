//! Finds the call that a backend's question or log message belongs to. On stdio it names none.

use super::{Event, Mailbox, Peer, State, key_of};
use crate::wire::{Notification, Outcome, Raw, Request};
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// How long a backend may go on working, and asking, for a call that was cancelled.
const AFTERLIFE: Duration = Duration::from_secs(10);

pub enum Unattributed {
    NoCall,
    SeveralOwners,
}

/// A question that a call has been given. Dropping this says that it is answered or withdrawn.
pub struct OpenQuestion<'a> {
    peer: &'a Peer,
    key: u64,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if let Some(mailbox) = self.peer.state.lock().calls.get_mut(&self.key) {
            mailbox.open_questions.pop();
        }
    }
}

impl Peer {
    /// Gives a log message to its call.
    pub fn attribute_notice(&self, notice: Notification) {
        let found = self.state.lock().source(notice.parent.as_ref(), |_| false);
        if let Ok((key, _)) = found {
            self.deliver(&Raw::number(key), Event::Notice(notice));
        }
    }

    /// Gives a question to its call. It leaves with its `parent` set only if that is certain.
    pub fn attribute_question(
        &self,
        mut question: Request,
        reply: oneshot::Sender<Outcome>,
    ) -> Result<OpenQuestion<'_>, Unattributed> {
        let mut state = self.state.lock();
        // A call that has been waiting for an answer since before a newer call began is not the one
        // asking now. Otherwise one form that a user ignores would block everybody's questions.
        let newest = state
            .calls
            .iter()
            .filter(|(_, call)| call.owner.is_some() && call.last.is_none())
            .map(|(key, _)| *key)
            .max();
        let is_blocked =
            |call: &Mailbox| call.open_questions.first().is_some_and(|since| Some(*since) < newest);
        let (key, is_certain) = state.source(question.parent.as_ref(), is_blocked)?;
        question.parent = is_certain.then(|| Raw::number(key));
        let last_id = state.last_id;
        if let Some(call) = state.calls.get_mut(&key) {
            call.open_questions.push(last_id);
        }
        drop(state);
        self.deliver(&Raw::number(key), Event::Question(question, reply));
        Ok(OpenQuestion { peer: self, key })
    }

    pub(super) fn note_cancelled(&self, owner: Option<u64>) {
        let cancelled = &mut self.state.lock().cancelled;
        while cancelled.pop_front_if(|(_, at)| at.elapsed() >= AFTERLIFE).is_some() {}
        cancelled.extend(owner.map(|owner| (owner, Instant::now())));
    }
}

impl State {
    /// The call `parent`. With no parent, every call that a message could belong to must be one
    /// client's. Also says whether there was only one.
    fn source(
        &self,
        parent: Option<&Raw>,
        is_ruled_out: impl Fn(&Mailbox) -> bool,
    ) -> Result<(u64, bool), Unattributed> {
        let could_be = |key: u64, call: &Mailbox| {
            parent.map_or_else(|| !is_ruled_out(call), |id| key_of(id) == Some(key))
        };
        let candidates: Vec<_> = (self.calls.iter())
            .filter(|(key, call)| call.last.is_none() && could_be(**key, call))
            .filter_map(|(key, call)| Some((call.owner?, call.open_questions.is_empty(), *key)))
            .collect();
        // A call that waits for an answer may be reading nothing, so any other is preferred.
        let (owner, _, key) = *candidates.iter().max().ok_or(Unattributed::NoCall)?;
        let lingering =
            self.cancelled.iter().filter(|(_, at)| parent.is_none() && at.elapsed() < AFTERLIFE);
        let mut owners = candidates.iter().map(|call| call.0).chain(lingering.map(|call| call.0));
        if owners.all(|other| other == owner) {
            Ok((key, candidates.len() == 1))
        } else {
            Err(Unattributed::SeveralOwners)
        }
    }
}
