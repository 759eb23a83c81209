//! Makes one message of a job's prompt, context and files.

use crate::config::{Home, Objection};
use crate::store::shelf::Job;
use crate::supervisor::Caller;
use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use khabot_kit::content;
use serde_json::Value;
use std::io::Read;

const MAX_INPUT: usize = 16 << 20;
const MAX_FILES: usize = 100;
/// Of all text files together. Beyond it, the agent is told their paths.
const MAX_SHOWN: usize = 256 << 10;
const MAX_IMAGE: u64 = 3_750_000;

pub fn gather(job: &mut Job, caller: &Caller, home: &Home) -> Result<()> {
    let invalid = |why: String| Objection::Invalid.because(why);
    ensure!(!job.input.trim().is_empty(), invalid("the input is empty".into()));
    ensure!(
        job.files.len() <= MAX_FILES,
        invalid(format!("a task can have at most {MAX_FILES} files"))
    );
    if let Some(context) = job.context.take() {
        job.input += &format!(
            "\n\n<context>\n{}\n</context>",
            context.as_str().map_or_else(|| format!("{context:#}"), String::from)
        );
    }
    let mut room = MAX_SHOWN;
    for name in std::mem::take(&mut job.files) {
        let bytes = read(&name, caller, home).map_err(|error| {
            Objection::of(&error)
                .unwrap_or(Objection::NotFound)
                .because(format!("cannot use the file `{name:.200}`: {error:#}"))
        })?;
        let path = Value::from(name);
        let is_image = |bytes: &[u8]| {
            content::binary_type(bytes).is_some_and(content::is_image)
                && bytes.len() as u64 <= MAX_IMAGE
        };
        job.input += &match bytes.as_deref().map(|bytes| (bytes, str::from_utf8(bytes))) {
            Some((bytes, _)) if is_image(bytes) && job.images.len() < 10 => {
                job.images.push(BASE64_STANDARD.encode(bytes));
                format!("\n\n<file path={path}>This is an image, which is attached.</file>")
            }
            Some((_, Ok(text))) if text.len() <= room && !text.contains('\0') => {
                room -= text.len();
                format!(
                    "\n\n<file path={path}>\n{}\n</file>",
                    text.trim_start_matches('\u{feff}').trim_end()
                )
            }
            _ => format!(
                "\n\n<file path={path}>This is in the workspace. Read it if you need it.</file>"
            ),
        };
    }
    ensure!(
        job.input.len() <= MAX_INPUT,
        invalid(format!("the input is larger than the limit of {} MiB", MAX_INPUT >> 20))
    );
    Ok(())
}

/// None for a token, which gets no more of a file than the agent's own tools can read.
fn read(name: &str, caller: &Caller, home: &Home) -> Result<Option<Vec<u8>>> {
    let root = soft_canonicalize::soft_canonicalize(caller.folder(home))?;
    let path = soft_canonicalize::soft_canonicalize(root.join(name))
        .ok()
        .filter(|path| path.starts_with(&root));
    let path = path.ok_or_else(|| {
        Objection::Forbidden.because(format!("it is outside the workspace {}", root.display()))
    })?;
    if !caller.is_owner() {
        return Ok(None);
    }
    ensure!(path.metadata()?.is_file(), "it is not a file");
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_IMAGE + 1).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
