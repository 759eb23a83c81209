//! Sessions: an append-only JSON Lines file each, and an index to find them. All of this waits for
//! the disk, so it belongs on a thread of its own.

mod index;
pub mod reading;
mod record;
mod summary;
mod tidying;
mod transcript;
mod upkeep;

pub use index::Query;
pub use record::*;
pub use summary::Summary;
pub use tidying::{Selection, Tidied, Tidying};
pub use transcript::Transcript;

use super::Blobs;
use crate::config::{Home, random_id};
use anyhow::{Result, bail, ensure};
use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex, RwLock};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

const USUAL_PAGE: usize = 50;
const MAX_PAGE: usize = 10_000;

pub struct Sessions {
    pub blobs: Blobs,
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
    pub sessions: Vec<Summary>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Turn,
    Tidying,
}

/// The sole right to change a session.
struct Hold {
    sessions: Arc<Sessions>,
    id: String,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.sessions.held.lock().remove(&self.id);
        self.sessions.released.notify_all();
        self.sessions.note_change(&self.id);
    }
}

fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// The session whose file has this name.
pub fn id_of(file_name: &str) -> Option<&str> {
    file_name.trim_end_matches(".gz").strip_suffix(".jsonl").filter(|id| is_id(id))
}

impl Sessions {
    pub fn new(home: &Home) -> Arc<Self> {
        let (index, held, released, changed, sweeping) = Default::default();
        let index_path = home.index().join(format!("sessions-{FORMAT}"));
        Arc::new(Self {
            blobs: Blobs::new(home),
            folder: home.sessions(),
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

    pub fn create(self: &Arc<Self>, id: &str) -> Result<Transcript> {
        Transcript::create(self.hold(id, Holder::Turn)?)
    }

    /// Gives `take` each line that the session has, and says what of it was damaged.
    pub fn resume(
        self: &Arc<Self>,
        id: &str,
        take: impl FnMut(Line),
    ) -> Result<(Transcript, Option<String>)> {
        Transcript::resume(self.hold(id, Holder::Turn)?, take)
    }

    fn hold(self: &Arc<Self>, id: &str, holder: Holder) -> Result<Hold> {
        let mut held = self.held.lock();
        self.released.wait_while(&mut held, |held| held.get(id) == Some(&Holder::Tidying));
        ensure!(!held.contains_key(id), "session {id} is in the middle of a turn");
        held.insert(id.into(), holder);
        Ok(Hold { sessions: self.clone(), id: id.into() })
    }

    fn note_change(&self, id: &str) {
        self.changed.lock().as_mut().map(|changed| changed.insert(id.into()));
    }

    pub fn plain_path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.jsonl"))
    }

    /// Both files exist only after a crash, and the plain one is never the older.
    pub fn path_of(&self, id: &str) -> Option<PathBuf> {
        let plain = is_id(id).then(|| self.plain_path(id))?;
        [plain.clone(), plain.with_extension("jsonl.gz")].into_iter().find(|path| path.is_file())
    }

    /// The id of the one session that starts so.
    pub fn resolve(&self, start: &str) -> Result<String> {
        let start = start.trim();
        if self.path_of(start).is_some() {
            return Ok(start.into());
        }
        match &self.indexed(|index| index.ids_starting(&start.to_lowercase(), 2))?[..] {
            [id] if !start.is_empty() => Ok(id.clone()),
            [_, _] => bail!("several sessions start with `{start}`\nhint: give more of the id"),
            _ => bail!("there is no session `{start:.100}`\nhint: `khabot sessions` lists them"),
        }
    }

    pub fn summary(&self, id: &str) -> Result<Summary> {
        match (self.indexed(|index| index.get(id))?, self.path_of(id)) {
            (Some(digest), _) => Ok(digest.summary),
            // Reading it gives the reason why the index does not have it.
            (None, Some(path)) => Ok(summary::Digest::default().read_on(id, &path, false)?.summary),
            (None, None) => bail!("session {id} has been deleted"),
        }
    }

    pub fn page(&self, query: &Query, is_wanted: impl Fn(&Summary) -> bool) -> Result<Page> {
        let limit = query.limit.unwrap_or(USUAL_PAGE);
        ensure!((1..=MAX_PAGE).contains(&limit), "the limit must be from 1 to {MAX_PAGE}");
        let is_cursor = |cursor: &String| {
            cursor.get(..16).is_some_and(|time| u64::from_str_radix(time, 16).is_ok())
        };
        ensure!(query.cursor.iter().all(is_cursor), "the cursor is not one that a listing gave");
        let mut sessions: Vec<_> = self.indexed(|index| {
            index
                .matching(query)
                .filter(|found| found.as_ref().map_or(true, &is_wanted))
                .take(limit + 1)
                .collect()
        })?;
        let next_cursor = (sessions.len() > limit).then(|| sessions[limit - 1].cursor());
        sessions.truncate(limit);
        Ok(Page { sessions, next_cursor })
    }
}
