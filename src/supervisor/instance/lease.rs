//! The right to call a running instance.

use super::{Instance, Phase};
use crate::supervisor::OfferedRoots;
use crate::supervisor::backend::Backend;
use crate::supervisor::backoff::Backoff;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// How long a backend has to show life after one of its calls timed out.
const HEALTH_CHECK: Duration = Duration::from_secs(5);
/// Time for calls already on their way to an expired session to be refused in turn.
const STRAGGLERS: Duration = Duration::from_secs(2);

/// Keeps an instance from stopping for idleness, from before it has started.
pub(super) struct Claim(Arc<Instance>);

impl Claim {
    pub fn new(instance: Arc<Instance>) -> Self {
        instance.state.lock().leases += 1;
        Self(instance)
    }

    pub fn on(self, backend: Arc<Backend>, run: u64) -> Lease {
        Lease { claim: self, backend, run }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.leases -= 1;
        state.last_used = Instant::now();
        if state.linger.is_some()
            || (self.0.launch.client.is_some() && state.holders == 0)
            || state.is_superseded
        {
            self.0.reconsider();
        }
    }
}

/// Keeps an instance from stopping for idleness, because somebody has state in it. Unlike a lease,
/// it does not delay a restart.
pub struct Hold(Arc<Instance>);

impl Hold {
    pub(in crate::supervisor) fn new(instance: Arc<Instance>) -> Self {
        instance.state.lock().holders += 1;
        Self(instance)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.holders -= 1;
        state.last_used = Instant::now();
        self.0.reconsider();
    }
}

pub struct Lease {
    claim: Claim,
    pub backend: Arc<Backend>,
    /// Tells this run from every other, of any instance.
    pub run: u64,
}

impl Lease {
    pub fn hold(&self) -> Hold {
        Hold::new(self.claim.0.clone())
    }

    /// An answer ends a run of failures. A handshake does not, or a crash loop would never slow.
    pub fn answered(&self) {
        let mut state = self.claim.0.state.lock();
        if std::mem::take(&mut state.is_ailing) {
            self.claim.0.server.trouble.lock().take();
        }
        state.backoff = Backoff::default();
        state.answers += 1;
        if self.backend.inbox.roots != OfferedRoots::None {
            self.claim.0.server.note_roots(false);
        }
    }

    /// Shows in the status that a running server takes no calls, until it does again.
    pub fn refused(&self, what: &str) {
        self.claim.0.state.lock().is_ailing = true;
        self.claim.0.server.fail(&self.backend.redact(what));
    }

    /// Checks on a backend that let a call time out, and ends it if it is stuck.
    pub fn timed_out(&self) {
        let (instance, backend) = (self.claim.0.clone(), self.backend.clone());
        let answers = instance.state.lock().answers;
        tokio::spawn(async move {
            let responds = backend.responds_within(HEALTH_CHECK).await;
            if !responds && instance.state.lock().answers == answers {
                backend.connection.peer.close("stopped responding");
            }
        });
    }

    /// Has the next lease open a new session. That is no fault of the server's.
    pub fn session_expired(&self) {
        let mut state = self.claim.0.state.lock();
        if state.run == self.run && matches!(state.phase, Phase::Running(_)) {
            state.phase = Phase::Stopped;
            let stop = state.stop.clone();
            tokio::spawn(async move {
                tokio::time::sleep(STRAGGLERS).await;
                stop.cancel();
            });
        }
    }
}
