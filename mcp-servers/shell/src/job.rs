//! One running command, and what it has printed.

use anyhow::Result;
use khabot_kit::{CallToolResult, Clip, ContentBlock, Group};
use parking_lot::Mutex;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::SetOnce;
use tokio::time::timeout;

/// How long a process that has left the group may keep the output open.
const LAST_WORDS: Duration = Duration::from_millis(200);

const SIGNS_OF_A_WALL: [&str; 6] = [
    "Read-only file system",
    "resource busy",
    "cross-device link",
    "Network is unreachable",
    "resolve host",
    "failure in name resolution",
];

/// Dropping it ends the command.
pub struct Job(Arc<State>);

struct State {
    group: Group,
    output: Mutex<Clip>,
    ending: SetOnce<Ending>,
}

struct Ending {
    is_success: bool,
    how: String,
}

impl Job {
    pub fn start(mut command: Command, limit: Option<Duration>) -> Result<Self> {
        // One pipe for both keeps their lines in order.
        let (reader, writer) = std::io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let (group, reader) =
            (Group::start(command)?, pipe::Receiver::from_owned_fd(reader.into())?);
        let state = Arc::new(State { group, output: Mutex::default(), ending: SetOnce::new() });
        tokio::spawn(state.clone().attend(reader, limit.unwrap_or(Duration::MAX)));
        Ok(Self(state))
    }

    pub fn stop(&self) {
        self.0.group.stop();
    }

    pub fn has_ended(&self) -> bool {
        self.0.ending.initialized()
    }

    pub async fn ended(&self) {
        self.0.ending.wait().await;
    }

    /// The output since the last time, and how the job stands.
    pub fn news(&self) -> String {
        let output = self.0.output.lock().take();
        let line_end = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
        let standing = self.0.ending.get().map_or("still running", |ending| &ending.how);
        format!("{output}{line_end}[{standing}]")
    }

    pub async fn outcome(self, is_sandboxed: bool) -> CallToolResult {
        let is_success = self.0.ending.wait().await.is_success;
        let output = if is_success { self.0.output.lock().take() } else { String::new() };
        let mut text = if output.is_empty() { self.news() } else { output };
        // git reports some of these and still succeeds, with its work half done.
        if is_sandboxed && SIGNS_OF_A_WALL.iter().any(|sign| text.contains(sign)) {
            text += "\n[The sandbox may have blocked part of this. Check the result, and if need be use `unsandboxed`.]";
        }
        let content = vec![ContentBlock::text(text)];
        if is_success { CallToolResult::success(content) } else { CallToolResult::error(content) }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
    }
}

impl State {
    async fn attend(self: Arc<Self>, reader: pipe::Receiver, limit: Duration) {
        let mut reading = tokio::spawn(self.clone().collect(reader));
        let ending = match timeout(limit, self.group.exited()).await {
            Ok(exit) => Ending { is_success: exit.is_success(), how: exit.to_string() },
            Err(_) => {
                self.group.stop();
                self.group.exited().await;
                let hint = "raise `timeout_seconds`, or use `background`";
                let how = format!("timed out after {} s; {hint}", limit.as_secs_f64());
                Ending { is_success: false, how }
            }
        };
        _ = timeout(LAST_WORDS, &mut reading).await;
        reading.abort();
        _ = self.ending.set(ending);
    }

    async fn collect(self: Arc<Self>, mut reader: pipe::Receiver) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = reader.read(&mut buffer).await {
            self.output.lock().push(&buffer[..count]);
        }
    }
}
