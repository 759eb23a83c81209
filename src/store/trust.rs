//! The folders in which the user has agreed that servers may run unasked.

use super::document::Document;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trust {
    /// For each server, the workspace in which `khabot add` ran.
    pub added_in: BTreeMap<String, PathBuf>,
    /// For each trusted workspace, its settings file as it read when the user trusted it.
    pub workspaces: BTreeMap<PathBuf, String>,
    /// The same for the files of its scripts, agents and skills.
    pub scripts: BTreeMap<PathBuf, Files>,
}

/// The text of each file, by its path in the workspace.
pub type Files = BTreeMap<String, String>;

impl Document for Trust {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = true;
}
