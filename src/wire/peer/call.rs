//! The caller's end of a request.

use super::{Event, Peer, Unanswered};
use crate::wire::{Object, Outcome, Raw};
use std::collections::hash_map::Entry;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

/// A request that was sent. Dropping it before its answer cancels it on the other side.
pub struct Call {
    peer: Arc<Peer>,
    key: u64,
    is_open: bool,
}

impl Call {
    pub(super) fn new(peer: Arc<Peer>, key: u64) -> Self {
        Self { peer, key, is_open: true }
    }

    /// The next event. None follows `Answered` or `Failed`.
    pub async fn next(&mut self) -> Event {
        poll_fn(|context| {
            let mut state = self.peer.state.lock();
            let Entry::Occupied(mut entry) = state.calls.entry(self.key) else {
                return Poll::Pending;
            };
            let mailbox = entry.get_mut();
            if let Some(event) = mailbox.interim.pop_front() {
                return Poll::Ready(event);
            }
            let Some(last) = mailbox.last.take() else {
                mailbox.waker = Some(context.waker().clone());
                return Poll::Pending;
            };
            entry.remove();
            self.is_open = false;
            Poll::Ready(last)
        })
        .await
    }

    /// Skips to the end.
    pub async fn answer(&mut self) -> Result<Outcome, Unanswered> {
        loop {
            match self.next().await {
                Event::Answered(outcome) => return Ok(outcome),
                Event::Failed(why) => return Err(why),
                _ => {}
            }
        }
    }

    /// Lets questions and logs that name no call be attributed to this one.
    pub fn on_behalf_of(self, client: u64) -> Self {
        if let Some(mailbox) = self.peer.state.lock().calls.get_mut(&self.key) {
            mailbox.owner = Some(client);
        }
        self
    }

    /// Never sends a cancellation, which the handshake's requests must not get.
    pub fn uncancellable(mut self) -> Self {
        self.is_open = false;
        self
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mailbox = self.peer.state.lock().calls.remove(&self.key);
        if let Some(mailbox) = mailbox.filter(|mailbox| self.is_open && mailbox.last.is_none()) {
            self.peer.note_cancelled(mailbox.owner);
            let params = Object::default().with("requestId", Raw::number(self.key));
            self.peer.notify("notifications/cancelled", params);
        }
    }
}
