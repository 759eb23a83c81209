//! Summaries in sled, by id, agent, status and time. It can be deleted, and is then built again.

use super::record::Status;
use super::summary::{Digest, Summary};
use super::table::{Changes, Table};
use anyhow::{Context, Result};
use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A key's first byte says what follows it.
const DIGEST: &[u8] = b"d";
const STAMP: &[u8] = b"s";
const ORDER: &[u8] = b"o";
const BLOB: &[u8] = b"b";

/// Tells that a file has changed, without reading it.
pub type Stamp = [u8; 16];

pub struct Index(pub Table);

/// Times are those at which sessions or tasks began.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    pub agent: Option<String>,
    pub status: Option<Status>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

fn list_key(agent: Option<&str>, status: Option<Status>) -> Vec<u8> {
    let agent = agent.map_or(String::new(), |name| format!("={}", name.to_lowercase()));
    [ORDER, agent.as_bytes(), b"\0", status.map_or("", Status::name).as_bytes(), b"\0"].concat()
}

/// Sorts as the times do, and serves as a cursor.
fn place(time: Timestamp, id: &str) -> String {
    format!("{:016x}{id}", time.as_microsecond().max(0))
}

impl Summary {
    pub fn cursor(&self) -> String {
        place(self.created_at, self.id())
    }
}

/// The keys that lead to a session, which have no values.
fn pointers(Digest { summary, blobs, .. }: &Digest) -> Vec<Vec<u8>> {
    let lists = [None, Some(&*summary.agent)]
        .into_iter()
        .flat_map(|agent| [list_key(agent, None), list_key(agent, Some(summary.status))]);
    let orders = lists.map(|list| [&list, summary.cursor().as_bytes()].concat());
    orders
        .chain(blobs.iter().map(|blob| [BLOB, blob.as_bytes(), summary.id().as_bytes()].concat()))
        .collect()
}

impl Index {
    pub fn get(&self, id: &str) -> Result<Option<Digest>> {
        let found = self.0.get(&[DIGEST, id.as_bytes()].concat())?;
        Ok(found.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    }

    /// None removes the session.
    pub fn set(&mut self, id: &str, new: Option<(Digest, Stamp)>) -> Result<()> {
        let (old, key) = (self.get(id)?, |kind: &[u8]| [kind, id.as_bytes()].concat());
        let old_keys = old.iter().flat_map(pointers).chain([key(DIGEST), key(STAMP)]);
        let mut changes = Changes::from_iter(old_keys.map(|key| (key, None)));
        if let Some((digest, stamp)) = new {
            changes.extend(pointers(&digest).into_iter().map(|pointer| (pointer, Some(vec![]))));
            changes.insert(key(DIGEST), Some(serde_json::to_vec(&digest)?));
            // If the daemon dies, an unfinished session has failed although its file is the same.
            let stamp = if digest.summary.status.is_over() { stamp.into() } else { vec![] };
            changes.insert(key(STAMP), Some(stamp));
        }
        self.0.apply(changes)
    }

    pub fn stamps(&self) -> Result<HashMap<String, Option<Stamp>>> {
        let entry = |(key, stamp): (sled::IVec, sled::IVec)| {
            (String::from_utf8_lossy(&key[1..]).into(), (*stamp).try_into().ok())
        };
        self.0.starting(STAMP.into()).map(|found| found.map(entry)).collect()
    }

    pub fn ids_starting(&self, start: &str, most: usize) -> Result<Vec<String>> {
        let entries = self.0.starting([STAMP, start.as_bytes()].concat()).take(most);
        entries.map(|entry| Ok(String::from_utf8_lossy(&entry?.0[1..]).into())).collect()
    }

    pub fn refers_to(&self, blob: &str) -> Result<bool> {
        Ok(self.0.starting([BLOB, blob.as_bytes()].concat()).next().transpose()?.is_some())
    }

    /// Newest first, with no regard to the query's limit.
    pub fn matching(&self, query: &Query) -> impl Iterator<Item = Result<Summary>> {
        let list = list_key(query.agent.as_deref(), query.status);
        let key = |place: String| [&list, place.as_bytes()].concat();
        let first = key(query.since.map_or(String::new(), |time| place(time, "")));
        let ends = query.until.map(|time| place(time, "")).into_iter().chain(query.cursor.clone());
        let end = key(ends.min().unwrap_or("~".into())).max(first.clone());
        let id_at = list.len() + place(Timestamp::UNIX_EPOCH, "").len();
        self.0.range(first..end).rev().map(move |entry| {
            let digest = self.get(str::from_utf8(&entry?.0[id_at..])?)?;
            Ok(digest.context("it lists a session that it does not have")?.summary)
        })
    }
}
