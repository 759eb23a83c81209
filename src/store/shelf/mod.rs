//! A folder of append-only JSON Lines files, and an index to find them. Sessions have one, and tasks
//! another. All of this waits for the disk, so it belongs on a thread of its own.

mod index;
pub mod reading;
mod record;
mod summary;
mod table;
mod task;
mod tidying;
mod upkeep;
mod writer;

pub use index::Query;
pub use record::*;
pub use summary::{Summary, title};
pub use task::*;
pub use tidying::{Selection, Tidied, Tidying};
pub use writer::Writer;

use super::Blobs;
use crate::config::{Home, Objection, random_id};
use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex, RwLock};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

const USUAL_PAGE: usize = 50;
pub const MAX_PAGE: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Session,
    Task,
}

pub struct Shelf {
    pub blobs: Blobs,
    subject: Subject,
    folder: PathBuf,
    index_path: PathBuf,
    index: Mutex<Option<upkeep::Kept>>,
    held: Mutex<HashMap<String, Holder>>,
    released: Condvar,
    /// Those that the index has yet to hear of. None until it is opened.
    changed: Mutex<Option<HashSet<String>>>,
    /// Keeps a blob from being deleted between being stored and being referred to.
    sweeping: RwLock<()>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub items: Vec<Summary>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Writer,
    Tidying,
}

/// The sole right to change a file.
struct Hold {
    shelf: Arc<Shelf>,
    id: String,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.shelf.held.lock().remove(&self.id);
        self.shelf.released.notify_all();
        self.shelf.note_change(&self.id);
    }
}

fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// The session or task whose file has this name.
pub fn id_of(file_name: &str) -> Option<&str> {
    file_name.trim_end_matches(".gz").strip_suffix(".jsonl").filter(|id| is_id(id))
}

impl Subject {
    pub fn name(self) -> &'static str {
        if self == Self::Session { "session" } else { "task" }
    }

    pub fn missing(self, id: &str) -> anyhow::Error {
        Objection::NotFound.because(format!("there is no {} `{id:.100}`", self.name()))
    }
}

impl Query {
    pub fn checked_limit(&self) -> Result<Option<usize>> {
        let is_fine = self.limit.is_none_or(|limit| (1..=MAX_PAGE).contains(&limit));
        ensure!(
            is_fine,
            Objection::Invalid.because(format!("the limit must be from 1 to {MAX_PAGE}"))
        );
        Ok(self.limit)
    }
}

impl Page {
    /// As users get it, with the list under `sessions` or `tasks`.
    pub fn listing(&self, subject: Subject) -> serde_json::Value {
        serde_json::json!({format!("{}s", subject.name()): self.items, "nextCursor": self.next_cursor})
    }
}

impl Shelf {
    pub fn new(home: &Home, subject: Subject) -> Arc<Self> {
        let ((index, held, released, changed, sweeping), name) =
            (Default::default(), subject.name());
        let (folder, index_path) =
            (home.path().join(format!("{name}s")), home.index().join(format!("{name}s-{FORMAT}")));
        Arc::new(Self {
            blobs: Blobs::new(home),
            subject,
            folder,
            index_path,
            index,
            held,
            released,
            changed,
            sweeping,
        })
    }

    pub fn new_id() -> String {
        random_id()[..16].into()
    }

    pub fn create(self: &Arc<Self>, id: &str) -> Result<Writer> {
        Writer::create(self.hold(id, Holder::Writer)?)
    }

    /// Gives `take` each line that the file has, and says what of it was damaged.
    pub fn resume(
        self: &Arc<Self>,
        id: &str,
        take: impl FnMut(Line),
    ) -> Result<(Writer, Option<String>)> {
        Writer::resume(self.hold(id, Holder::Writer)?, take)
    }

    fn hold(self: &Arc<Self>, id: &str, holder: Holder) -> Result<Hold> {
        let mut held = self.held.lock();
        self.released.wait_while(&mut held, |held| held.get(id) == Some(&Holder::Tidying));
        ensure!(!held.contains_key(id), "{} {id} is still at work", self.subject.name());
        held.insert(id.into(), holder);
        Ok(Hold { shelf: self.clone(), id: id.into() })
    }

    fn is_being_written(&self, id: &str) -> bool {
        self.held.lock().get(id) == Some(&Holder::Writer)
    }

    fn note_change(&self, id: &str) {
        self.changed.lock().as_mut().map(|changed| changed.insert(id.into()));
    }

    pub fn plain_path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.jsonl"))
    }

    /// Both files exist only after a crash, and the plain one is never the older.
    pub fn path_of(&self, id: &str) -> Result<PathBuf> {
        let both = [self.plain_path(id), self.plain_path(id).with_extension("jsonl.gz")];
        both.into_iter()
            .find(|path| is_id(id) && path.is_file())
            .ok_or_else(|| self.subject.missing(id))
    }

    /// The one id that starts so.
    pub fn resolve(&self, start: &str) -> Result<String> {
        let start = start.trim();
        if self.path_of(start).is_ok() {
            return Ok(start.into());
        }
        let ids = self.indexed(|index| index.ids_starting(&start.to_lowercase(), 2))?;
        ensure!(
            ids.len() < 2,
            "several {}s start with `{start}`\nhint: give more of the id",
            self.subject.name()
        );
        ids.into_iter().find(|_| !start.is_empty()).ok_or_else(|| self.subject.missing(start))
    }

    pub fn summary(&self, id: &str) -> Result<Summary> {
        let path = self.path_of(id)?;
        match self.indexed(|index| index.get(id))? {
            Some(digest) => Ok(digest.summary),
            // Reading it gives the reason why the index does not have it.
            None => Ok(summary::Digest::default().read_on(id, &path, false)?.summary),
        }
    }

    /// A task's file is short, so this needs no index.
    pub fn report(&self, id: &str) -> Result<Report> {
        let (path, mut report, is_held) =
            (self.path_of(id)?, Report::default(), self.is_being_written(id));
        reading::each_line(&path, 0, |line| report.take(&line))?;
        report.summary.settle(id, &path, is_held)?;
        report.waiting.take_if(|_| report.summary.status.is_over());
        Ok(report)
    }

    pub fn page(&self, query: &Query, is_wanted: impl Fn(&Summary) -> bool) -> Result<Page> {
        let limit = query.checked_limit()?.unwrap_or(USUAL_PAGE);
        let is_cursor = |cursor: &String| {
            cursor.get(..16).is_some_and(|time| u64::from_str_radix(time, 16).is_ok())
        };
        ensure!(
            query.cursor.iter().all(is_cursor),
            Objection::Invalid.because("the cursor is not one that a listing gave")
        );
        let mut items: Vec<_> = self.indexed(|index| {
            index
                .matching(query)
                .filter(|found| found.as_ref().map_or(true, &is_wanted))
                .take(limit + 1)
                .collect()
        })?;
        let next_cursor = (items.len() > limit).then(|| items[limit - 1].cursor());
        items.truncate(limit);
        Ok(Page { items, next_cursor })
    }
}
