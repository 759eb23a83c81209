//! Keeps the index true to the files, which alone are trusted.
//!
//! It is opened by the first query, so a daemon that only runs agents never pays for it. It is then
//! held against every file's size and time, and from there on told of each change.

use super::index::{Index, Stamp};
use super::summary::Digest;
use super::table::Table;
use super::{Shelf, id_of};
use crate::platform::files;
use anyhow::{Result, anyhow};
use foldhash::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub struct Kept {
    index: Index,
    /// Of the folder, when the index was last true to it.
    folder: Option<Stamp>,
    is_in_doubt: bool,
}

fn stamp(file: &Metadata) -> Stamp {
    let time = file.mtime().wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec());
    (u128::from(file.len()) << 64 | u128::from(time as u64)).to_be_bytes()
}

impl Shelf {
    /// An index that fails in any way is thrown away, and `read` is tried on a new one. If that
    /// cannot be written it is kept in memory, as pruning is how a full disk is emptied.
    pub(super) fn indexed<T>(&self, read: impl Fn(&Index) -> Result<T>) -> Result<T> {
        let (mut kept, name) = (self.index.lock(), self.subject.name());
        let mut attempt = |open: &dyn Fn() -> Result<Table>| {
            let outcome = catch_unwind(AssertUnwindSafe(|| read(self.catch_up(&mut kept, open)?)));
            outcome.unwrap_or_else(|_| Err(anyhow!("it is damaged"))).inspect_err(|_| *kept = None)
        };
        let on_disk = || Table::open(&self.index_path);
        let remove = || {
            _ = std::fs::remove_dir_all(&self.index_path)
                .or_else(|_| std::fs::remove_file(&self.index_path));
        };
        attempt(&on_disk)
            .or_else(|error| {
                tracing::warn!(
                    "the index of {name}s is built again, as it cannot be used: {error:#}"
                );
                remove();
                attempt(&on_disk)
            })
            .or_else(|error| {
                tracing::warn!("the index of {name}s is kept in memory: {error:#}");
                remove();
                attempt(&|| Ok(Table::Memory(Default::default())))
            })
    }

    /// Has the next query check every file: a transcript that was copied in may need a blob.
    pub(super) fn doubt_index(&self) {
        self.index.lock().iter_mut().for_each(|kept| kept.is_in_doubt = true);
    }

    fn catch_up<'a>(
        &self,
        kept: &'a mut Option<Kept>,
        open: impl Fn() -> Result<Table>,
    ) -> Result<&'a Index> {
        let changed = self.changed.lock().replace(HashSet::default()).unwrap_or_default();
        let folder = self.folder.metadata().ok().map(|found| stamp(&found));
        // A change to the folder that no session explains was made by hand.
        let is_in_doubt = kept
            .as_ref()
            .is_none_or(|kept| kept.is_in_doubt || (kept.folder != folder && changed.is_empty()));
        let mut index = kept.take().map_or_else(|| open().map(Index), |kept| Ok(kept.index))?;
        if is_in_doubt {
            self.check_every_file(&mut index)?;
        } else {
            for id in &changed {
                let earlier = index.get(id)?;
                self.summarise(&mut index, id, earlier)?;
            }
        }
        Ok(&kept.insert(Kept { index, folder, is_in_doubt: false }).index)
    }

    fn check_every_file(&self, index: &mut Index) -> Result<()> {
        let mut known = index.stamps()?;
        for entry in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let Some(id) = name.to_str().and_then(id_of) else {
                files::remove_if_abandoned(&entry.path());
                continue;
            };
            if known
                .remove(id)
                .flatten()
                .is_none_or(|old| entry.metadata().is_ok_and(|file| stamp(&file) != old))
            {
                self.summarise(index, id, None)?;
            }
        }
        known.keys().try_for_each(|id| self.summarise(index, id, None))
    }

    fn summarise(&self, index: &mut Index, id: &str, earlier: Option<Digest>) -> Result<()> {
        let is_held = self.is_being_written(id);
        let read = |path: std::path::PathBuf| {
            let file = path.metadata()?;
            let can_go_on = |earlier: &Digest| {
                !super::reading::is_archived(&path) && earlier.offset <= file.len()
            };
            anyhow::Ok((
                earlier.filter(can_go_on).unwrap_or_default().read_on(id, &path, is_held)?,
                stamp(&file),
            ))
        };
        index.set(
            id,
            self.path_of(id)
                .ok()
                .and_then(|path| read(path).inspect_err(|error| tracing::warn!("{error:#}")).ok()),
        )
    }
}
