//! A task's time limit, which stands still while the task waits for an answer.

use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

#[derive(Default)]
pub struct Clock {
    /// None while it stands still.
    deadline: watch::Sender<Option<Instant>>,
}

impl Clock {
    pub fn start(&self, limit: Duration) {
        self.deadline.send_replace(Instant::now().checked_add(limit));
    }

    /// Gives what was left.
    pub fn stop(&self) -> Option<Duration> {
        (self.left(), self.deadline.send_replace(None)).0
    }

    pub fn left(&self) -> Option<Duration> {
        self.deadline.borrow().map(|deadline| deadline - Instant::now())
    }

    pub async fn run_out(&self) {
        let mut changes = self.deadline.subscribe();
        loop {
            let deadline = *changes.borrow_and_update();
            match deadline {
                Some(deadline) if timeout_at(deadline, changes.changed()).await.is_err() => return,
                Some(_) => {}
                None => _ = changes.changed().await,
            }
        }
    }
}
