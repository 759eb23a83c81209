//! A script's stderr: progress for the caller, lines for the log, and the text of an error.

use khabot_kit::{Call, Clip};
use std::io::Write;
use std::time::Duration;
use tokio::time::Instant;

/// After this many lines, one is passed on in each `PAUSE`, so that a flood stays here.
const FREE_LINES: usize = 200;
const PAUSE: Duration = Duration::from_millis(100);
const MAX_LINE: usize = 2000;

pub struct Stderr<'a> {
    call: &'a Call,
    kept: Clip,
    line: Vec<u8>,
    reported: usize,
    last_report: Option<Instant>,
}

impl<'a> Stderr<'a> {
    pub fn new(call: &'a Call) -> Self {
        Self { call, kept: Clip::default(), line: Vec::new(), reported: 0, last_report: None }
    }

    pub async fn push(&mut self, bytes: &[u8]) {
        self.kept.push(bytes);
        // A progress bar ends each state with a bare CR.
        for part in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            self.line.extend(part.iter().take(MAX_LINE - self.line.len()));
            if part.ends_with(b"\n") || part.ends_with(b"\r") {
                self.report().await;
            }
        }
    }

    async fn report(&mut self) {
        let line = std::mem::take(&mut self.line);
        let is_due =
            self.reported < FREE_LINES || self.last_report.is_none_or(|at| at.elapsed() >= PAUSE);
        if is_due && !line.trim_ascii().is_empty() {
            (self.reported, self.last_report) = (self.reported + 1, Some(Instant::now()));
            let text = String::from_utf8_lossy(line.trim_ascii_end());
            _ = writeln!(std::io::stderr(), "{text}");
            self.call.report_progress(&text).await;
        }
    }

    /// What it has said, ending in a line break unless that is nothing.
    pub fn take(&mut self) -> String {
        match self.kept.take().trim_end() {
            "" => String::new(),
            text => format!("{text}\n"),
        }
    }
}
