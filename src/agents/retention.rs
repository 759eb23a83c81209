//! Archives and deletes old sessions, if the user has set `retention`.

use super::{Agents, blocking};
use crate::config::Retention;
use crate::store::sessions::{Selection, Tidying};
use std::time::Duration;
use tokio::time::timeout;

/// An editor that saves as one types passes through `1` on its way to `120`.
const SETTLE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(3600);

impl Agents {
    /// At start, each hour, and once a change of the setting has settled.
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
                    Ok(tidied) => {
                        tidied.sessions.iter().for_each(|id| {
                            tracing::info!(
                                "retention: {} session {id}",
                                tidying.verb().to_lowercase()
                            )
                        });
                        tidied
                            .problems
                            .iter()
                            .for_each(|problem| tracing::warn!("retention: {problem}"));
                    }
                    Err(error) => tracing::warn!("retention: {error:#}"),
                }
            }
            let (mut seen, mut wait) = (retention, INTERVAL);
            while timeout(wait, changes.wait_for(|_| supervisor.settings().retention != seen))
                .await
                .is_ok()
            {
                (seen, wait) = (supervisor.settings().retention, SETTLE);
            }
        }
    }
}
