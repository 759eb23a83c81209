//! `read_file`.

use crate::workspace::Workspace;
use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use khabot_kit::{Call, CallToolResult, content};
use schemars::JsonSchema;
use serde::Deserialize;
use std::io::{BufRead, BufReader, Read};
use std::num::NonZeroUsize;

const USUAL_LINES: usize = 2000;
const MAX_TEXT: usize = 256 << 10;
const MAX_IMAGE: u64 = 5 << 20;

/// Read a text file or an image in the workspace.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    path: String,
    /// The first line, from 1.
    offset: Option<usize>,
    /// How many lines (2000).
    limit: Option<NonZeroUsize>,
}

impl ReadFile {
    pub fn run(self, workspace: &Workspace, _: &Call) -> Result<CallToolResult> {
        self.read(workspace).with_context(|| format!("cannot read {}", self.path))
    }

    fn read(&self, workspace: &Workspace) -> Result<CallToolResult> {
        let file = workspace.find(&self.path)?.open()?.context("there is no such file")?;
        let size = file.metadata()?.len();
        // This decodes a file that begins with a byte order mark, and passes any other through.
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut reader = BufReader::new(decoded);
        let mut bytes = Vec::new();
        reader.by_ref().take(8192).read_to_end(&mut bytes)?;
        match content::binary_type(&bytes) {
            None => content::text(self.lines(bytes.as_slice().chain(reader))?),
            Some(kind) if content::is_image(kind) => {
                ensure!(size <= MAX_IMAGE, "the image is over {} MiB", MAX_IMAGE >> 20);
                reader.read_to_end(&mut bytes)?;
                Ok(CallToolResult::success(vec![content::file(&self.path, &bytes)]))
            }
            Some(kind) => bail!("it is not text or an image, but {size} bytes of {kind}"),
        }
    }

    fn lines(&self, mut reader: impl BufRead) -> Result<String> {
        let first = self.offset.unwrap_or(1).max(1);
        for skipped in 1..first {
            reader.skip_until(b'\n')?;
            ensure!(!reader.fill_buf()?.is_empty(), "it ends at line {skipped}");
        }
        let (mut text, mut next) = (Vec::new(), first);
        while next - first < self.limit.map_or(USUAL_LINES, NonZeroUsize::get) {
            let (before, room) = (text.len(), MAX_TEXT + 1 - text.len());
            if reader.by_ref().take(room as u64).read_until(b'\n', &mut text)? == 0 {
                break;
            }
            if text.len() > MAX_TEXT && before == 0 {
                let start = String::from_utf8_lossy(&text);
                let after = next + 1;
                return Ok(format!(
                    "{start}\n[Line {next} is cut here. The next is offset={after}.]"
                ));
            } else if text.len() > MAX_TEXT {
                return Ok(with_rest(&text[..before], next));
            }
            next += 1;
        }
        let is_whole = self.limit.is_some() || reader.fill_buf()?.is_empty();
        Ok(if is_whole { String::from_utf8_lossy(&text).into() } else { with_rest(&text, next) })
    }
}

fn with_rest(text: &[u8], next: usize) -> String {
    format!("{}[The file goes on: read it with offset={next}.]", String::from_utf8_lossy(text))
}
