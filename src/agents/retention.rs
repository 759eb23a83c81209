//! Archives and deletes old sessions, if the user has set `retention`.

use super::{Agents, blocking};
use crate::config::Retention;
use crate::store::sessions::{Selection, Tidying};
use std::time::Duration;
use tokio::time::timeout;

const INTERVAL: Duration = Duration::from_secs(3600);

impl Agents {
    /// At start, each hour, and when the setting changes.
    pub async fn apply_retention(&self) {
        let (supervisor, mut changes) = (&self.hub.supervisor, self.hub.supervisor.changes());
        loop {
            let retention @ Retention { archive_after, delete_after } =
                supervisor.settings().retention;
            for (tidying, age) in
                [(Tidying::Delete, delete_after), (Tidying::Archive, archive_after)]
            {
                let Some(time) = age.and_then(|age| jiff::Timestamp::now().checked_sub(age).ok())
                else {
                    continue;
                };
                let (sessions, selection) = (
                    self.sessions.clone(),
                    Selection { idle_since: Some(time), ..Selection::default() },
                );
                match blocking(move || sessions.tidy(tidying, &selection)).await {
                    Ok(tidied) => tidied
                        .problems
                        .iter()
                        .for_each(|problem| tracing::warn!("retention: {problem}")),
                    Err(error) => tracing::warn!("retention: {error:#}"),
                }
            }
            _ = timeout(
                INTERVAL,
                changes.wait_for(|_| supervisor.settings().retention != retention),
            )
            .await;
        }
    }
}
