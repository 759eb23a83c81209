//! `grep`.

use crate::workspace::Workspace;
use anyhow::{Context, Result, ensure};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::{DirEntry, WalkState};
use khabot_kit::{Call, CallToolResult, Place, content};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const USUAL_LINES: usize = 200;
const MAX_LINES: usize = 10_000;
const MAX_CONTEXT: usize = 100;
/// A file with a longer line is skipped.
const MAX_BUFFER: usize = 256 << 20;
/// How much of one line is shown, in bytes.
const MAX_WIDTH: usize = 500;

/// Search files for a regular expression, skipping what git ignores. Gives `path:line:text`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    pattern: String,
    /// A file or folder.
    path: Option<String>,
    /// Only files that match this, such as `*.rs`.
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
    /// Lines to show around each match.
    context: Option<usize>,
    /// Give only the paths.
    #[serde(default)]
    files_only: bool,
    /// How many lines to give (200).
    limit: Option<usize>,
}

impl Grep {
    pub fn run(self, workspace: &Workspace, call: &Call) -> Result<CallToolResult> {
        let mut matcher = RegexMatcherBuilder::new();
        matcher.case_insensitive(self.ignore_case).multi_line(true).crlf(true);
        let matcher = matcher.line_terminator(Some(b'\n')).build(&self.pattern);
        let matcher = matcher.context("the pattern is not valid")?;
        let limit = self.limit.unwrap_or(USUAL_LINES).clamp(1, MAX_LINES);
        let (found, count) = (Mutex::new(Vec::<(PathBuf, _)>::new()), AtomicUsize::new(0));
        let visitor = || {
            let (mut searcher, matcher) = (self.searcher(), matcher.clone());
            let (this, found, count) = (&self, &found, &count);
            move |entry: &DirEntry| {
                let lines = this.search(workspace, entry, &mut searcher, &matcher, limit);
                let Some(lines) = lines else { return WalkState::Continue };
                let total = count.fetch_add(lines.len(), Relaxed) + lines.len();
                found.lock().push((entry.path().into(), lines));
                if total > limit { WalkState::Quit } else { WalkState::Continue }
            }
        };
        let path = self.path.as_deref().unwrap_or(".");
        let walked = check_named_file(workspace, path)
            .and_then(|()| workspace.walk(path, self.glob.as_deref(), call, visitor));
        walked.with_context(|| format!("cannot search {path}"))?;

        let mut found = found.into_inner();
        found.sort_unstable();
        let mut lines: Vec<_> = found.into_iter().flat_map(|(_, lines)| lines).collect();
        if lines.len() > limit {
            lines.truncate(limit);
            lines.push("[More lines match: narrow the search, or raise `limit`.]".into());
        }
        content::text(if lines.is_empty() { "Nothing matches.".into() } else { lines.join("\n") })
    }

    fn searcher(&self) -> Searcher {
        let context = self.context.filter(|_| !self.files_only).unwrap_or(0).min(MAX_CONTEXT);
        SearcherBuilder::new()
            .heap_limit(Some(MAX_BUFFER))
            .binary_detection(BinaryDetection::quit(0))
            .before_context(context)
            .after_context(context)
            .build()
    }

    /// None if nothing in the file matches.
    fn search(
        &self,
        workspace: &Workspace,
        entry: &DirEntry,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        limit: usize,
    ) -> Option<Vec<String>> {
        let file = entry.file_type()?.is_file().then(|| File::open(entry.path()).ok())??;
        let path = workspace.relative(entry.path());
        let mut sink =
            Lines { path, lines: Vec::new(), limit: if self.files_only { 0 } else { limit } };
        searcher.search_file(matcher, &file, &mut sink).ok()?;
        sink.lines.first()?;
        // A folder on its path may have become a link since the walk passed it.
        let confined = Place::find(&workspace.root, path).ok()?.open().ok()??;
        let identity = |file: &File| file.metadata().map(|found| (found.dev(), found.ino())).ok();
        let lines = if self.files_only { vec![path.display().to_string()] } else { sink.lines };
        (identity(&confined)? == identity(&file)?).then_some(lines)
    }
}

/// A walk passes over what it cannot search, but a file that was asked for is owed a reason.
fn check_named_file(workspace: &Workspace, path: &str) -> Result<()> {
    let (place, mut start) = (workspace.find(path)?, Vec::new());
    if place.open_folder().is_err() {
        place.open()?.context("there is no such file")?.take(64 << 10).read_to_end(&mut start)?;
    }
    let is_utf16 = start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff");
    ensure!(is_utf16 || !start.contains(&0), "it is not text");
    Ok(())
}

struct Lines<'a> {
    path: &'a Path,
    lines: Vec<String>,
    limit: usize,
}

impl Lines<'_> {
    fn push(&mut self, mark: char, number: Option<u64>, line: &[u8]) -> io::Result<bool> {
        let line = line.trim_ascii_end();
        let text = String::from_utf8_lossy(&line[..line.len().min(MAX_WIDTH)]);
        let cut = if line.len() > MAX_WIDTH { "…" } else { "" };
        let (path, number) = (self.path.display(), number.unwrap_or_default());
        self.lines.push(format!("{path}{mark}{number}{mark}{text}{cut}"));
        Ok(self.lines.len() <= self.limit)
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.push(':', found.line_number(), found.bytes())
    }

    fn context(&mut self, _: &Searcher, found: &SinkContext) -> io::Result<bool> {
        self.push('-', found.line_number(), found.bytes())
    }
}
