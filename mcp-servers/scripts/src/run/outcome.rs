//! A script's output as a tool's result.

use super::arguments::may_be_rounded;
use anyhow::{Context, Result, ensure};
use khabot_kit::{CallToolResult, ContentBlock, content};
use serde_json::{Value, json};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// For one call's output and files together.
pub const MAX_OUTPUT: usize = 8 << 20;

pub fn too_much() -> String {
    format!("its output passed the limit of {} MiB", MAX_OUTPUT >> 20)
}

/// Text, which may be JSON, or else an image or a file.
pub fn of_bytes(bytes: &[u8]) -> CallToolResult {
    if content::binary_type(bytes).is_some() {
        return CallToolResult::success(vec![content::file("output", bytes)]);
    }
    let text = String::from_utf8_lossy(bytes);
    let text = text.strip_suffix('\n').unwrap_or(&text);
    let parsed = text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok());
    of_json(text.into(), parsed.flatten())
}

/// Structured content is an object, which is all that older clients accept.
pub fn of_json(text: String, value: Option<Value>) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    let exact = value.filter(|value| !may_be_rounded(value));
    result.structured_content =
        exact.map(|value| if value.is_object() { value } else { json!({"result": value}) });
    result
}

/// Adds a file to the result, if it fits in the `room` that is left.
pub fn attach(result: &mut CallToolResult, file: &Path, room: &mut usize) -> Result<()> {
    let read = |room: &mut usize| {
        // A link could name a file that the sandbox hides.
        let how = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
        let file =
            std::fs::File::options().read(true).custom_flags(how.bits() as i32).open(file)?;
        ensure!(file.metadata()?.is_file(), "it is not a regular file");
        let mut bytes = Vec::new();
        file.take(*room as u64 + 1).read_to_end(&mut bytes)?;
        *room = room.checked_sub(bytes.len()).with_context(too_much)?;
        Ok(bytes)
    };
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let bytes = read(room).with_context(|| format!("cannot return the file {name}"))?;
    result.content.push(content::file(&name, &bytes));
    Ok(())
}
