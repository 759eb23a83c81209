//! An MCP server for the files of one folder, the workspace.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod grep;
mod list;
mod read;
mod workspace;
mod write;

use khabot_kit::{Effect, ServerHandler, Toolbox};
use std::path::PathBuf;

/// `hidden` folders stay out of reach even if they are in the workspace.
pub fn server(root: PathBuf, hidden: &[PathBuf]) -> impl ServerHandler + use<> {
    Toolbox::new("fs", workspace::Workspace::new(root, hidden))
        .blocking("read_file", Effect::Reads, read::ReadFile::run)
        .blocking("write_file", Effect::Sets, write::WriteFile::run)
        .blocking("edit_file", Effect::Changes, write::EditFile::run)
        .blocking("list_dir", Effect::Reads, list::ListDir::run)
        .blocking("glob", Effect::Reads, list::Glob::run)
        .blocking("grep", Effect::Reads, grep::Grep::run)
}
