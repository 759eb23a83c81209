//! `list_dir` and `glob`.

use crate::workspace::Workspace;
use anyhow::{Context, Result};
use ignore::{DirEntry, WalkState};
use khabot_kit::{Call, CallToolResult, content};
use parking_lot::Mutex;
use rustix::fs::{Dir, FileType};
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_NAMES: usize = 1000;

/// List a folder. Subfolders end in `/`, and links in `@`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListDir {
    /// The workspace, if left out.
    path: Option<String>,
}

/// Find files by name, skipping what git ignores.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    /// Such as `src/**/*.{rs,md}`. With no slash, it matches at any depth.
    pattern: String,
    /// The folder to search.
    path: Option<String>,
}

impl ListDir {
    pub fn run(self, workspace: &Workspace, _: &Call) -> Result<CallToolResult> {
        let path = self.path.as_deref().unwrap_or(".");
        let list = || -> Result<_> {
            let mut names = Vec::new();
            for entry in Dir::new(workspace.find(path)?.open_folder()?)? {
                let entry = entry?;
                let mark = match entry.file_type() {
                    FileType::Directory => "/",
                    FileType::Symlink => "@",
                    _ => "",
                };
                let name = entry.file_name().to_string_lossy();
                names.extend((name != "." && name != "..").then(|| format!("{name}{mark}")));
            }
            Ok(names)
        };
        listing(list().with_context(|| format!("cannot list {path}"))?, "The folder is empty.")
    }
}

impl Glob {
    pub fn run(self, workspace: &Workspace, call: &Call) -> Result<CallToolResult> {
        let (path, names) = (self.path.as_deref().unwrap_or("."), Mutex::new(Vec::new()));
        let note = |entry: &DirEntry| {
            names.lock().push(workspace.relative(entry.path()).display().to_string());
            WalkState::Continue
        };
        let walked = workspace.walk(path, Some(&self.pattern), call, || note);
        walked.with_context(|| format!("cannot search {path}"))?;
        listing(names.into_inner(), "No file matches.")
    }
}

fn listing(mut names: Vec<String>, if_none: &str) -> Result<CallToolResult> {
    names.sort_unstable();
    if names.len() > MAX_NAMES {
        let more = names.drain(MAX_NAMES..).len();
        names.push(format!("[{more} more are left out: use a narrower `glob`.]"));
    }
    content::text(if names.is_empty() { if_none.into() } else { names.join("\n") })
}
