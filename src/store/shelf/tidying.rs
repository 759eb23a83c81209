//! Archives and deletes sessions or tasks.

use super::{Holder, Query, Shelf, reading};
use crate::platform::files;
use anyhow::Result;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tidying {
    Archive,
    Delete,
}

/// By their ids, or else all that the query has and that have lain still since a time.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selection {
    pub ids: Vec<String>,
    pub query: Query,
    pub idle_since: Option<Timestamp>,
    /// Only this schedule's, or with none those of all but the schedules in `except`.
    pub schedule: Option<String>,
    pub except: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tidied {
    pub ids: Vec<String>,
    /// Why others were left as they are.
    pub problems: Vec<String>,
}

impl Tidying {
    pub fn verb(self) -> &'static str {
        if self == Self::Delete { "Deleted" } else { "Archived" }
    }
}

impl Shelf {
    /// The ids that `tidy` would act on. A session in the middle of a turn is never chosen by age.
    pub fn select(
        &self,
        tidying: Tidying,
        Selection { ids, query, idle_since, schedule, except }: &Selection,
    ) -> Result<Vec<String>> {
        let Some(time) = *idle_since else {
            return Ok(ids
                .iter()
                .map(|start| self.resolve(start))
                .collect::<Result<BTreeSet<_>>>()?
                .into_iter()
                .collect());
        };
        let query = Query {
            until: Some(query.until.map_or(time, |until| until.min(time))),
            ..query.clone()
        };
        self.indexed(|index| {
            let mut ids = Vec::new();
            for found in index.matching(&query) {
                let found = found?;
                let is_its = if schedule.is_some() {
                    found.schedule == *schedule
                } else {
                    found.schedule.iter().all(|own| !except.contains(own))
                };
                if is_its
                    && found.updated_at < time
                    && found.status.is_over()
                    && !(found.is_archived && tidying == Tidying::Archive)
                {
                    ids.push(found.id().into());
                }
            }
            Ok(ids)
        })
    }

    /// `in_use` are those that a task is yet to write to.
    pub fn tidy(
        self: &Arc<Self>,
        tidying: Tidying,
        selection: &Selection,
        in_use: impl Fn(&str) -> bool,
    ) -> Result<Tidied> {
        let (mut tidied, mut blobs) = (Tidied::default(), BTreeSet::new());
        for id in self.select(tidying, selection)? {
            let digest = self.indexed(|index| index.get(&id))?.unwrap_or_default();
            // It may have been taken up again while the others were dealt with.
            if selection.idle_since.is_some_and(|time| digest.summary.updated_at >= time) {
                continue;
            }
            let busy = || anyhow::anyhow!("{} {id} is still at work", self.subject.name());
            let hold = self
                .hold(&id, Holder::Tidying)
                .and_then(|hold| if in_use(&id) { Err(busy()) } else { Ok(hold) });
            if hold.is_err() && selection.idle_since.is_some() {
                continue;
            }
            let done = hold.and_then(|_hold| match tidying {
                Tidying::Archive => self.archive(&id),
                Tidying::Delete => self.delete(&id).map(|()| blobs.extend(digest.blobs)),
            });
            match done {
                Ok(()) => tidied.ids.push(id),
                Err(error) => tidied.problems.push(format!("{error:#}")),
            }
        }
        if !blobs.is_empty() {
            self.doubt_index();
        }
        for blob in blobs {
            let _nothing_is_stored = self.sweeping.write();
            if !self.indexed(|index| index.refers_to(&blob))? {
                self.blobs.remove(&blob);
            }
        }
        Ok(tidied)
    }

    fn archive(&self, id: &str) -> Result<()> {
        let Some(plain) = self.path_of(id).ok().filter(|path| !reading::is_archived(path)) else {
            return Ok(());
        };
        let mut lines = reading::open(&plain, 0)?;
        files::fill_durably(&plain.with_extension("jsonl.gz"), |file| {
            let mut compressed = GzEncoder::new(file, flate2::Compression::default());
            std::io::copy(&mut lines, &mut compressed)?;
            compressed.finish().map(drop)
        })?;
        Ok(std::fs::remove_file(plain)?)
    }

    fn delete(&self, id: &str) -> Result<()> {
        while let Ok(path) = self.path_of(id) {
            std::fs::remove_file(path)?;
        }
        Ok(())
    }
}
