//! What one user keeps between the turns of a chat: its servers' instances, and their "always".

use crate::hub::Session;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
pub struct Seat {
    session: Mutex<Option<(String, Arc<Session>)>>,
    /// A turn of that session has got past its opening hooks.
    has_begun: AtomicBool,
    /// Each is a need, and a rule that meets it.
    pub(super) granted: Mutex<Vec<(String, String)>>,
}

impl Seat {
    /// Also says whether the session has begun here.
    pub(super) fn take(
        &self,
        id: &str,
        new: impl FnOnce() -> Arc<Session>,
    ) -> (Arc<Session>, bool) {
        let mut held = self.session.lock();
        match held.as_ref().filter(|(own, _)| own == id) {
            Some((_, session)) => (session.clone(), self.has_begun.load(Relaxed)),
            None => {
                self.has_begun.store(false, Relaxed);
                (held.insert((id.into(), new())).1.clone(), false)
            }
        }
    }

    pub(super) fn note_beginning(&self) {
        self.has_begun.store(true, Relaxed);
    }
}
