//! Tool definitions are trusted as first seen. One that changes later needs the user's approval.

use super::{Catalog, Kind, Server};
use crate::config::digest;
use crate::store::document::{self, Document};
use crate::wire::Raw;
use anyhow::Result;
use foldhash::HashSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// For each tool, the fingerprints of its approved definitions. There can be several, as a
/// definition may name the folder that its server runs in.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Approved(BTreeMap<String, Vec<String>>);

/// Each tool as it was last approved. Apart from [`Approved`], as only a diff needs to read it.
#[derive(Default, Serialize, Deserialize)]
struct Definitions(BTreeMap<String, Raw>);

impl Document for Approved {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = true;
}

impl Document for Definitions {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = false;
}

impl Approved {
    /// A tool that was not there at first counts as a change only on a pinned server.
    pub fn doubts(&self, tool: &str, fingerprint: &str, is_pinned: bool) -> bool {
        self.0
            .get(tool)
            .map_or(is_pinned, |approved| !approved.iter().any(|known| known == fingerprint))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub server: String,
    pub tool: String,
    pub fingerprint: String,
    pub diff: String,
}

/// Key order is left out, since some servers shuffle it at each start.
fn canonical(definition: &Raw) -> String {
    definition.decode::<Value>().map_or(definition.text().into(), |mut value| {
        value.sort_all_objects();
        format!("{value:#}\n")
    })
}

pub fn fingerprint(definition: &Raw) -> String {
    digest(&canonical(definition))
}

pub fn diff(before: &str, after: &str) -> String {
    diffy::DiffOptions::new()
        .set_original_filename("before")
        .set_modified_filename("now")
        .create_patch(before, after)
        .to_string()
}

pub struct Approvals {
    path: PathBuf,
    /// The user writes their own scripts' definitions, and installs khabot's.
    is_needed: bool,
    approved: Mutex<Option<Arc<Approved>>>,
}

impl Approvals {
    pub fn new(path: PathBuf, is_needed: bool) -> Self {
        Self { path, is_needed, approved: Mutex::new((!is_needed).then(Arc::default)) }
    }

    /// A record that cannot be read approves nothing on a pinned server, and is not overwritten.
    pub fn approved(&self) -> Arc<Approved> {
        let load = || {
            document::load(&self.path)
                .inspect_err(|error| tracing::warn!("{error:#}"))
                .ok()
                .flatten()
        };
        self.approved.lock().get_or_insert_with(|| Arc::new(load().unwrap_or_default())).clone()
    }

    /// Approves the tools that are seen for the first time.
    pub(super) fn observe(&self, catalog: &Catalog, is_pinned: bool) {
        let approved = self.approved();
        if self.is_needed
            && (approved.0.is_empty() || !is_pinned)
            && let Err(error) = self.approve(catalog, |tool, _| !approved.0.contains_key(tool))
        {
            tracing::warn!("{error:#}");
        }
    }

    fn approve(&self, catalog: &Catalog, is_chosen: impl Fn(&str, &str) -> bool) -> Result<()> {
        let chosen: Vec<_> =
            tools(catalog, |_| true).filter(|(name, print, _)| is_chosen(name, print)).collect();
        if chosen.is_empty() {
            return Ok(());
        }
        let approved = document::update(&self.path, |approved: &mut Approved| {
            for (name, print, _) in &chosen {
                approved.0.entry(name.clone()).or_default().push(print.to_string());
            }
            Ok(approved.clone())
        })?;
        *self.approved.lock() = Some(approved.into());
        let mut definitions = self.definitions();
        definitions
            .0
            .extend(chosen.into_iter().map(|(name, _, definition)| (name, definition.clone())));
        document::save(&self.definitions_path(), &definitions)
    }

    fn changes(&self, server: &str, catalog: &Catalog, is_pinned: bool) -> Vec<Change> {
        let (approved, before) = (self.approved(), std::cell::LazyCell::new(|| self.definitions()));
        let known: HashSet<_> = approved.0.values().flatten().map(String::as_str).collect();
        let doubted = tools(catalog, |print| !known.contains(print))
            .filter(|(name, print, _)| approved.doubts(name, print, is_pinned));
        let change = |(tool, print, definition): (String, &str, _)| Change {
            diff: diff(
                &before.0.get(&tool).map(canonical).unwrap_or_default(),
                &canonical(definition),
            ),
            server: server.into(),
            fingerprint: print.into(),
            tool,
        };
        doubted.map(change).collect()
    }

    pub fn forget(&self) {
        [&self.path, &self.definitions_path()]
            .iter()
            .for_each(|file| _ = std::fs::remove_file(file));
    }

    fn definitions(&self) -> Definitions {
        document::load(&self.definitions_path()).ok().flatten().unwrap_or_default()
    }

    fn definitions_path(&self) -> PathBuf {
        self.path.with_extension("definitions.json")
    }
}

impl Server {
    /// `own` is the asking user's catalog. Those that other callers have are included.
    fn catalogs(&self, own: Option<Arc<Catalog>>) -> Vec<Arc<Catalog>> {
        let running = self.instances().into_iter().filter_map(|instance| instance.catalog());
        let mut catalogs: Vec<_> = running.chain(self.saved.loaded()).chain(own).collect();
        catalogs.sort_by_key(Arc::as_ptr);
        catalogs.dedup_by_key(|catalog| Arc::as_ptr(catalog));
        catalogs
    }

    /// Tools whose definitions wait for approval.
    pub fn changes(&self, own: Option<Arc<Catalog>>) -> Vec<Change> {
        let catalogs = self.catalogs(own);
        let changes = catalogs
            .iter()
            .flat_map(|catalog| self.approvals.changes(&self.name, catalog, self.settings().pin));
        let distinct: BTreeMap<_, _> = changes
            .map(|change| ((change.tool.clone(), change.fingerprint.clone()), change))
            .collect();
        distinct.into_values().collect()
    }

    /// Approves by fingerprint, so a definition that changed again after it was shown is not.
    pub fn approve(&self, own: Option<Arc<Catalog>>, fingerprints: &[String]) -> Result<()> {
        for catalog in self.catalogs(own) {
            self.approvals
                .approve(&catalog, |_, print| fingerprints.iter().any(|chosen| chosen == print))?;
        }
        self.common.announce_change();
        Ok(())
    }
}

/// Each one's name, fingerprint and definition. Finding a name takes a parse, so they are picked first.
fn tools(
    catalog: &Catalog,
    is_picked: impl Fn(&str) -> bool,
) -> impl Iterator<Item = (String, &str, &Raw)> {
    let listed = catalog.list(Kind::Tools).iter().zip(&catalog.fingerprints);
    listed.filter(move |(_, print)| is_picked(print)).filter_map(|(tool, print)| {
        Some((tool.member("name")?.string()?.into(), print.as_str(), tool))
    })
}
