//! What an instance prints and what happens to it, without its secrets.

use super::launch::{Launch, Target};
use super::login::Login;
use crate::store::{LogFile, SHORTEST_SECRET, redacted};
use crate::wire::lines::{Line, LineCodec};
use futures_util::StreamExt;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::io::AsyncRead;
use tokio_util::codec::FramedRead;

const MAX_LINE: usize = 16 << 10;
/// How many lines of stderr an error quotes, and how much of each.
const TAIL: (usize, usize) = (8, 300);

pub struct ServerLog {
    file: Arc<LogFile>,
    secrets: Vec<String>,
    login: Option<Arc<Login>>,
    tail: Mutex<VecDeque<String>>,
}

impl ServerLog {
    pub fn new(file: Arc<LogFile>, launch: &Launch) -> Self {
        let login = match &launch.target {
            Target::Remote(_, Some((login, _))) => Some(login.clone()),
            _ => None,
        };
        // Output is read by the line, so a key of several lines is hidden line by line.
        let mut secrets: Vec<_> =
            launch.secrets.iter().flat_map(|secret| secret.lines()).map(String::from).collect();
        // Servers often log JSON.
        let escaped = secrets.iter().map(|secret| serde_json::json!(secret).to_string());
        secrets
            .extend(Vec::from_iter(escaped.map(|quoted| quoted[1..quoted.len() - 1].to_owned())));
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        Self { secrets, login, ..Self::without_secrets(file) }
    }

    pub fn without_secrets(file: Arc<LogFile>) -> Self {
        Self { file, secrets: Vec::new(), login: None, tail: Mutex::default() }
    }

    pub fn redact(&self, text: &str) -> String {
        let tokens = self.login.as_ref().map(|login| login.tokens_sent()).unwrap_or_default();
        redacted(text, self.secrets.iter().chain(&tokens))
    }

    pub fn has_secrets(&self) -> bool {
        !self.secrets.is_empty() || self.login.is_some()
    }

    /// `source` is `khabot` for the hub's own remarks, or the stream that the text came from.
    pub fn write(&self, source: &str, text: &str) {
        self.append(&self.entry(source, text));
    }

    fn entry(&self, source: &str, text: &str) -> String {
        let now = jiff::Timestamp::now();
        self.redact(text).lines().map(|line| format!("{now:.3} {source}: {line}\n")).collect()
    }

    fn append(&self, entries: &str) {
        // A full disk must not stop a server, and the hub's own log would fare no better.
        _ = self.file.append(entries.as_bytes());
    }

    pub async fn follow_stderr(self: Arc<Self>, stderr: impl AsyncRead + Unpin) {
        self.tail.lock().clear();
        let mut chunks = FramedRead::new(stderr, LineCodec::new(MAX_LINE)).ready_chunks(256);
        while let Some(lines) = chunks.next().await {
            let mut entries = String::new();
            for Line::Whole(line) | Line::Oversized { head: line, .. } in
                lines.into_iter().flatten()
            {
                let line = String::from_utf8_lossy(&line);
                entries += &self.entry("stderr", &line);
                let mut tail = self.tail.lock();
                tail.push_back(self.redact(line.trim_end()).chars().take(TAIL.1).collect());
                if tail.len() > TAIL.0 {
                    tail.pop_front();
                }
            }
            self.append(&entries);
            tokio::task::yield_now().await;
        }
    }

    /// The last lines of stderr, ready to follow an error's first line.
    pub fn tail(&self) -> String {
        self.tail.lock().iter().map(|line| format!("\n  stderr: {line}")).collect()
    }
}
