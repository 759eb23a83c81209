//! What is remembered of a server between runs, so that listing it starts nothing.
//!
//! Each definition has a folder, with one catalog for each kind of caller that saw a different
//! one. All of it can be deleted, and is then discovered again.

use super::Catalog;
use crate::store::document::{self, Document};
use crate::wire::era::Era;
use foldhash::HashMap;
use khabot_kit::folder::children;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most files kept for one definition. A key that changes daily would add them for ever.
const MAX_FILES: usize = 256;

/// The folder for servers that workspaces define, which are not all known at any one time.
pub const OF_WORKSPACES: &str = "workspaces";

pub struct Saved {
    folder: PathBuf,
    catalogs: Mutex<HashMap<String, Option<Arc<Catalog>>>>,
    habits: Mutex<Option<Habits>>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Habits {
    pub era: Option<Era>,
    /// None until an instance has been offered roots.
    pub uses_roots: Option<bool>,
    /// Its last discovery outlasted a listing's wait, so listings no longer wait for it.
    pub is_late: bool,
}

impl Document for Habits {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = false;
}

impl Saved {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, catalogs: Mutex::default(), habits: Mutex::default() }
    }

    pub fn catalog(&self, key: &str) -> Option<Arc<Catalog>> {
        let mut catalogs = self.catalogs.lock();
        if let Some(known) = catalogs.get(key) {
            return known.clone();
        }
        catalogs.entry(key.into()).or_insert(self.load(key).map(Arc::new)).clone()
    }

    /// Saves a catalog, and gives the copy to use: equal catalogs share one.
    pub fn keep(&self, key: &str, catalog: Catalog) -> Arc<Catalog> {
        if let Some(known) = self.catalog(key).filter(|known| **known == catalog) {
            return known;
        }
        self.save(key, &catalog);
        self.drop_oldest();
        let mut catalogs = self.catalogs.lock();
        let twin = catalogs.values().flatten().find(|known| ***known == catalog).cloned();
        let catalog = twin.unwrap_or_else(|| Arc::new(catalog));
        catalogs.insert(key.into(), Some(catalog.clone()));
        catalog
    }

    /// The catalogs that callers have looked at.
    pub fn loaded(&self) -> Vec<Arc<Catalog>> {
        self.catalogs.lock().values().flatten().cloned().collect()
    }

    pub fn habits(&self) -> Habits {
        *self.habits.lock().get_or_insert_with(|| self.load("habits").unwrap_or_default())
    }

    pub fn learn(&self, change: impl FnOnce(&mut Habits)) {
        let before = self.habits();
        let mut habits = before;
        change(&mut habits);
        if habits != before {
            self.save("habits", &habits);
            *self.habits.lock() = Some(habits);
        }
    }

    fn load<T: Document>(&self, name: &str) -> Option<T> {
        let loaded = document::load(&self.folder.join(name).with_extension("json"));
        loaded.inspect_err(|error| tracing::warn!("{error:#}; it will be made again")).ok()?
    }

    fn save(&self, name: &str, data: &impl Document) {
        if let Err(error) = document::save(&self.folder.join(name).with_extension("json"), data) {
            tracing::warn!("{error:#}");
        }
    }

    fn drop_oldest(&self) {
        let mut files = children(&self.folder);
        if files.len() > MAX_FILES {
            files.sort_by_cached_key(|file| file.metadata().and_then(|data| data.modified()).ok());
            files[..files.len() - MAX_FILES].iter().for_each(|file| _ = fs::remove_file(file));
        }
    }
}

pub fn prune<'a>(root: &Path, in_use: impl Iterator<Item = &'a Saved>) {
    let in_use: foldhash::HashSet<_> = in_use.map(|saved| &saved.folder).collect();
    for folder in children(root)
        .into_iter()
        .filter(|folder| !in_use.contains(folder) && !folder.ends_with(OF_WORKSPACES))
    {
        _ = fs::remove_dir_all(folder);
    }
}
