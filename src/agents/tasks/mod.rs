//! Tasks: each is one turn of a session, from the queue to its end.

mod clock;
mod family;
mod feed;
mod input;
mod intake;
mod life;
mod patience;
mod queue;
mod recovery;
mod task;
mod waiting;

pub use family::SPENT_KEY;
pub use intake::Submission;
pub use queue::Queue;
pub use task::Task;

use super::Agents;
use crate::supervisor::Caller;
use std::sync::Arc;

impl Agents {
    pub fn unfinished(&self, is_wanted: impl Fn(&Task) -> bool) -> Vec<Arc<Task>> {
        self.live
            .lock()
            .values()
            .filter(|task| !task.status().is_over() && is_wanted(task))
            .cloned()
            .collect()
    }

    pub fn news(&self) -> tokio::sync::watch::Receiver<()> {
        self.queue.news.subscribe()
    }

    pub fn are_working(&self) -> bool {
        !self.lives.is_empty()
    }

    /// Variables are never stored, so a task that lacks its key gets it from a later caller.
    pub(super) fn lend(&self, caller: &Caller) {
        if caller.origin.folder.is_some() {
            for task in self.unfinished(|task| task.order.header.principal == *caller.principal) {
                task.loan.send_replace(Some(caller.origin.environment.clone()));
            }
        }
    }

    /// Returns once each task has stored where it is, for the next daemon to go on from.
    pub async fn shut_down(&self) {
        self.hub.stopping.cancel();
        self.lives.close();
        self.lives.wait().await;
    }
}
