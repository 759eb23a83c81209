//! `write_file` and `edit_file`.

use crate::workspace::Workspace;
use anyhow::{Context, Result, ensure};
use khabot_kit::{Call, CallToolResult, Place, Replacement, content};
use schemars::JsonSchema;
use serde::Deserialize;

/// Create or overwrite a file in the workspace, and its folders.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    path: String,
    content: String,
}

/// Replace text in a file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditFile {
    path: String,
    #[serde(flatten)]
    replacement: Replacement,
}

impl WriteFile {
    pub fn run(self, workspace: &Workspace, call: &Call) -> Result<CallToolResult> {
        let Self { path, content } = &self;
        let write = || {
            ensure!(!path.ends_with('/'), "it names a folder");
            let relative = workspace.resolve_writable(path, call)?;
            Place::prepare(&workspace.root, &relative)?.write(content.as_bytes())
        };
        write().with_context(|| format!("cannot write {path}"))?;
        content::text(format!("Wrote {} bytes to {path}.", content.len()))
    }
}

impl EditFile {
    pub fn run(self, workspace: &Workspace, call: &Call) -> Result<CallToolResult> {
        let Self { path, replacement } = &self;
        let edit = || {
            let place = Place::find(&workspace.root, &workspace.resolve_writable(path, call)?)?;
            place.update(|old| {
                let old = old.context("there is no such file")?;
                ensure!(content::binary_type(&old).is_none(), "it is not UTF-8 text");
                replacement.apply(&old)
            })
        };
        match edit().with_context(|| format!("cannot edit {path}"))? {
            1 => content::text(format!("Edited {path}.")),
            count => content::text(format!("Edited {path} in {count} places.")),
        }
    }
}
