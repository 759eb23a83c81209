//! A recording, as it is in its file.

use crate::models::{Failure, Reply};
use crate::platform::files;
use crate::store::shelf::Job;
use crate::supervisor::Catalog;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub const FORMAT: u32 = 1;
/// It must fit in one message to the daemon.
const MAX_SIZE: u64 = 60 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub format: u32,
    pub job: Job,
    /// One for each task, named by the way of calls that led to it.
    pub tracks: BTreeMap<String, Dialogue>,
    pub exchanges: Vec<Exchange>,
    /// Of the servers that are not khabot's own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub catalogs: BTreeMap<String, Arc<Catalog>>,
    /// Of an eval: the files that the run changed, and None for those that it removed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Option<Entry>>,
    /// Of an eval: the judge's answers, by the digest of its question.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub verdicts: BTreeMap<String, String>,
}

/// A file or a folder. Only a small file has its content.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub is_folder: bool,
    pub mode: u32,
    pub size: u64,
    pub text: Option<String>,
    /// Of one that is not text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dialogue {
    pub model: String,
    pub window: usize,
    pub steps: Vec<Step>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    /// The request is so many parts of the one before, and then these.
    pub kept: usize,
    pub parts: Vec<String>,
    pub outcome: Result<Reply, Failure>,
    pub window: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Exchange {
    pub track: String,
    pub request: Value,
    pub outcome: Value,
}

impl Recording {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || {
            let text = khabot_kit::file::text(path, MAX_SIZE)?;
            let value: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
            ensure!(
                value["format"].as_u64().context("it has no `format`")? <= FORMAT.into(),
                "it is from a newer khabot"
            );
            Ok(serde_json::from_str(&value.to_string())?)
        };
        read().with_context(|| format!("cannot read the recording {}", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::replace_durably(
            &std::path::absolute(path)?,
            (serde_json::to_string_pretty(self)? + "\n").as_bytes(),
        )
    }
}

/// Changes each text in `data`.
pub fn rewritten<T: Serialize + serde::de::DeserializeOwned>(
    data: &T,
    change: &impl Fn(&str) -> String,
) -> Result<T> {
    fn walk(value: &mut Value, change: &impl Fn(&str) -> String) {
        match value {
            Value::String(text) => *text = change(text),
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, change)),
            Value::Object(members) => {
                members.values_mut().for_each(|member| walk(member, change));
                *members = std::mem::take(members)
                    .into_iter()
                    .map(|(key, member)| (change(&key), member))
                    .collect();
            }
            _ => {}
        }
    }
    let mut value = serde_json::to_value(data)?;
    walk(&mut value, change);
    Ok(serde_json::from_str(&value.to_string())?)
}
