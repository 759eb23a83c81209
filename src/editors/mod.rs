//! Editors: where their servers are listed, how to bring those over, and how to point them at khabot.

mod dialect;
mod file;
pub mod import;
pub mod install;

use crate::config::{Reference, Template, did_you_mean};
use anyhow::{Context, Result};
use khabot_kit::same_key;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub static EDITORS: LazyLock<Vec<Editor>> = LazyLock::new(|| {
    let manifest = include_str!("../../manifests/editors.jsonc");
    let all: Map<String, Value> =
        jsonc_parser::parse_to_serde_value(manifest, &Default::default()).expect("it is tested");
    all.into_iter()
        .map(|(name, editor)| Editor {
            name,
            ..serde_json::from_value(editor).expect("it is tested")
        })
        .collect()
});

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Editor {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    user: Vec<String>,
    #[serde(default)]
    project: Vec<PathBuf>,
    sections: Vec<Vec<String>>,
    projects: Option<String>,
    #[serde(default)]
    switched_off: Vec<Keys>,
    allowed: Option<Keys>,
    #[serde(default)]
    restrictions: Vec<Keys>,
    variables: dialect::Syntax,
    exposure: Option<String>,
    #[serde(default)]
    has_timeout_in_ms: bool,
    entry: Map<String, Value>,
}

/// The keys that lead to something in a file.
type Keys = Vec<String>;

impl Editor {
    pub fn named(name: &str) -> Result<&'static Self> {
        let names = || EDITORS.iter().map(|editor| &*editor.name);
        EDITORS
            .iter()
            .find(|editor| same_key(&editor.name, name) || same_key(&editor.title, name))
            .with_context(|| {
                format!(
                    "khabot knows no editor called `{name}`, only {}{}",
                    Vec::from_iter(names()).join(", "),
                    did_you_mean(name, names())
                )
            })
    }

    fn user_files(&self) -> impl Iterator<Item = PathBuf> {
        self.user.iter().filter_map(|written| locate(written))
    }

    /// The file that gets khabot's entry.
    pub fn own_file(&self) -> Result<PathBuf> {
        self.user_files()
            .find(|path| path.exists())
            .or_else(|| self.user_files().next())
            .context("cannot find your home\nhint: set HOME")
    }

    /// Some editors make their folder when they are first run, and their file only with a server.
    pub fn is_present(&self) -> bool {
        let has_own_folder = |path: &Path| {
            path.parent().is_some_and(|folder| {
                folder.is_dir() && Some(folder) != std::env::home_dir().as_deref()
            })
        };
        self.user_files().any(|path| path.exists() || has_own_folder(&path))
    }

    /// Where `root` has its servers, in its own spelling, and those servers.
    fn section<'a>(&self, root: &'a Value) -> Option<(Keys, &'a Value)> {
        let follow = |keys: &Keys| {
            keys.iter().try_fold((Keys::new(), root), |(spelt, within), key| {
                let members = within.as_object()?;
                let (own, value) = members
                    .get_key_value(key)
                    .or_else(|| members.iter().find(|(own, _)| same_key(own, key)))?;
                Some(([spelt, vec![own.clone()]].concat(), value))
            })
        };
        // A server can be called `servers`.
        self.sections
            .iter()
            .filter_map(follow)
            .find(|(_, found)| !found.is_null() && !found["type"].is_string())
    }
}

/// A path of the manifest, on this machine.
pub fn locate(written: &str) -> Option<PathBuf> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let value = |reference: &Reference| match reference {
        Reference::Variable { name, .. } if name == "APPS" && cfg!(target_os = "macos") => {
            Ok("~/Library/Application Support".into())
        }
        Reference::Variable { name, .. } if name == "APPS" || name == "CONFIG" => {
            Ok(variable("XDG_CONFIG_HOME").unwrap_or("~/.config".into()))
        }
        Reference::Variable { name, default } => variable(name).or(default.clone()).ok_or(()),
        _ => Err(()),
    };
    let path = PathBuf::from(Template::parse(written).ok()?.expand(value).ok()?);
    path.strip_prefix("~").map_or(Some(path.clone()), |rest| Some(std::env::home_dir()?.join(rest)))
}
