//! A task and a disk that cannot be written.

use super::Task;
use anyhow::Result;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const RETRY: Duration = Duration::from_secs(1);

impl Task {
    /// A detached task waits until `write` works, as its work so far would be lost. Any other
    /// fails, and so does a schedule's, whose failure raises an alert.
    pub(in crate::agents) async fn store<Writing: Future<Output = Result<()>>>(
        &self,
        mut write: impl FnMut() -> Writing,
    ) -> Result<()> {
        let error = match write().await {
            Err(error) if self.order.job.is_detached && self.order.job.can_ask => error,
            written => return written,
        };
        tracing::warn!("task {} waits for the disk: {error:#}", self.id());
        self.warn([format!("it waits for the disk: {error:#}")]);
        let (left, longest) = (self.clock.stop(), self.hub.supervisor.settings().tasks.max_wait);
        let waited = self.watch(timeout(longest, until_written(write))).await;
        left.inspect(|left| self.clock.start(*left));
        if matches!(waited, Ok(Ok(()))) { Ok(()) } else { Err(error) }
    }

    /// Returns once the lines of its end are written, or the daemon stops.
    pub(super) async fn store_end_later(&self) {
        self.hub.stopping.run_until_cancelled(until_written(|| self.save(true))).await;
        _ = self.save(true).await;
    }
}

async fn until_written<Writing: Future<Output = Result<()>>>(mut write: impl FnMut() -> Writing) {
    loop {
        sleep(RETRY).await;
        if write().await.is_ok() {
            return;
        }
    }
}
