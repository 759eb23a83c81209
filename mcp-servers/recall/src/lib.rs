//! An MCP server for what agents remember: `MEMORY.md` in each agent's folder.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

use anyhow::{Context, Result, ensure};
use khabot_kit::{
    Ask, Call, CallToolResult, Effect, MAX_UPDATED, Place, Replacement, ServerHandler, Toolbox,
    content,
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;

const MAX_SIZE: usize = 1 << 20;

/// `folder` holds a folder for each agent.
pub fn server(folder: PathBuf) -> impl ServerHandler {
    Toolbox::new("recall", Memories(folder))
        .blocking("read", Effect::Reads, Read::run)
        .blocking("add", Effect::Adds, Add::run)
        .blocking("edit", Effect::Changes, Edit::run)
}

struct Memories(PathBuf);

impl Memories {
    fn file(&self, agent: Option<String>, call: &Call) -> Result<PathBuf> {
        let agent = agent.as_deref().or(call.agent()).unwrap_or("default");
        if call.agent().is_some_and(|own| own != agent) {
            let reason = format!("It is the memory of another agent, `{agent}`.");
            call.require_approval(Ask { reason, subjects: vec![agent.into()] })?;
        }
        let is_name = !agent.is_empty() && !agent.starts_with('.') && !agent.contains('/');
        ensure!(is_name, "`{agent}` is not an agent's name");
        // A memory that is a link, into the user's dotfiles, stays one.
        Ok(soft_canonicalize::soft_canonicalize(self.0.join(agent).join("MEMORY.md"))?)
    }

    fn change(
        file: PathBuf,
        change: impl FnOnce(Vec<u8>) -> Result<Vec<u8>>,
    ) -> Result<CallToolResult> {
        let (folder, name) = file.parent().zip(file.file_name()).context("a file has a folder")?;
        std::fs::create_dir_all(folder)?;
        Place::find(folder, name.as_ref())?.update(|old| {
            let old = old.unwrap_or_default();
            let (room, new) = (old.len().max(MAX_SIZE), change(old)?);
            ensure!(new.len() <= room, "the memory would pass 1 MiB; shorten it with `edit`");
            Ok((new, ()))
        })?;
        content::text("Saved.")
    }
}

/// Read the notes that last between sessions.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// Whose memory, if not your own.
    agent: Option<String>,
}

/// Add a note that lasts between sessions.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Add {
    /// Markdown.
    text: String,
    agent: Option<String>,
}

/// Correct or remove a note.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    #[serde(flatten)]
    replacement: Replacement,
    agent: Option<String>,
}

impl Read {
    fn run(self, memories: &Memories, call: &Call) -> Result<CallToolResult> {
        let file = memories.file(self.agent, call)?;
        let memory = match file.exists() {
            true => khabot_kit::file::bytes(&file, MAX_UPDATED)
                .with_context(|| format!("cannot read {}", file.display()))?,
            false => Vec::new(),
        };
        match String::from_utf8_lossy(&memory).trim_start_matches('\u{feff}') {
            "" => content::text("The memory is empty."),
            text => content::text(text),
        }
    }
}

impl Add {
    fn run(self, memories: &Memories, call: &Call) -> Result<CallToolResult> {
        ensure!(!self.text.trim().is_empty(), "`text` is empty");
        Memories::change(memories.file(self.agent, call)?, |mut memory| {
            let line_end = if memory.contains(&b'\r') { "\r\n" } else { "\n" };
            let is_open = memory.last().is_some_and(|last| *last != b'\n');
            for line in is_open.then_some("").into_iter().chain(self.text.trim_end().lines()) {
                memory.extend([line, line_end].concat().bytes());
            }
            Ok(memory)
        })
    }
}

impl Edit {
    fn run(self, memories: &Memories, call: &Call) -> Result<CallToolResult> {
        let file = memories.file(self.agent, call)?;
        ensure!(file.exists(), "the memory is empty");
        Memories::change(file, |memory| Ok(self.replacement.apply(&memory)?.0))
    }
}
