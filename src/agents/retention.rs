//! Archives and deletes old sessions and tasks, if the user has set `retention`.

use super::Agents;
use crate::config::{Retention, Settings};
use crate::store::blocking;
use crate::store::chronicle::{self, Chronicle};
use crate::store::document;
use crate::store::shelf::{Selection, Subject, Tidying};
use anyhow::Result;
use jiff::Timestamp;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

/// An editor that saves as one types passes through `1` on its way to `120`.
const SETTLE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(3600);

/// By the schedule that has one of its own, or None for all else. A schedule that cannot be read
/// may have one, so nothing of it is touched.
fn policies(settings: &Settings) -> Vec<(Option<String>, Retention)> {
    let own = settings.schedules.iter().filter_map(|(name, schedule)| {
        Some((
            Some(name.clone()),
            schedule.as_ref().map_or(Some(Retention::default()), |schedule| schedule.retention)?,
        ))
    });
    own.chain([(None, settings.retention)]).collect()
}

/// Also says whether it was saved. A full disk must not stop the deleting that would empty it.
fn read_clock(path: PathBuf, unsaved: Option<Chronicle>) -> Result<(Chronicle, bool)> {
    let mut chronicle = match unsaved {
        Some(chronicle) => chronicle,
        None => document::load(&path)?.unwrap_or_default(),
    };
    chronicle.note(Timestamp::now());
    let saved = document::save(&path, &chronicle).inspect_err(|error| tracing::warn!("{error:#}"));
    Ok((chronicle, saved.is_ok()))
}

impl Agents {
    /// At start, each hour, and once a change of the settings has settled.
    pub async fn apply_retention(self: &Arc<Self>) {
        let (current, mut changes) =
            (|| policies(&self.hub.supervisor.settings()), self.hub.supervisor.changes());
        let mut reading: Option<(Chronicle, bool)> = None;
        loop {
            let (mut seen, mut wait) = (current(), INTERVAL);
            let except = Vec::from_iter(seen.iter().filter_map(|(schedule, _)| schedule.clone()));
            if seen.iter().any(|(_, retention)| retention.delete_after.is_some()) {
                let path = self.hub.home.path().join(chronicle::FILE);
                let unsaved =
                    reading.and_then(|(chronicle, is_saved)| (!is_saved).then_some(chronicle));
                reading = blocking(|| read_clock(path, unsaved))
                    .await
                    .inspect_err(|error| tracing::warn!("retention deletes nothing: {error:#}"))
                    .ok();
            }
            for (schedule, Retention { archive_after, delete_after }) in &seen {
                let surely_ago = |age: Duration| reading.as_ref()?.0.ago(age.try_into().ok()?);
                let ago = |age| Timestamp::now().checked_sub(age).ok();
                for (tidying, time) in [
                    (Tidying::Delete, delete_after.and_then(surely_ago)),
                    (Tidying::Archive, archive_after.and_then(ago)),
                ] {
                    if let Some(time) = time {
                        let (schedule, except) = (schedule.clone(), except.clone());
                        self.retire(
                            tidying,
                            Selection {
                                idle_since: Some(time),
                                schedule,
                                except,
                                ..Selection::default()
                            },
                        )
                        .await;
                    }
                }
            }
            while timeout(wait, changes.wait_for(|_| current() != seen)).await.is_ok() {
                (seen, wait) = (current(), SETTLE);
            }
        }
    }

    async fn retire(self: &Arc<Self>, tidying: Tidying, selection: Selection) {
        for subject in [Subject::Task, Subject::Session] {
            match self.tidy(subject, tidying, selection.clone()).await {
                Ok(tidied) => {
                    let verb = tidying.verb().to_lowercase();
                    tidied
                        .ids
                        .iter()
                        .for_each(|id| tracing::info!("retention: {verb} {} {id}", subject.name()));
                    tidied
                        .problems
                        .iter()
                        .for_each(|problem| tracing::warn!("retention: {problem}"));
                }
                Err(error) => tracing::warn!("retention: {error:#}"),
            }
        }
    }
}
