//! Warm processes that call a module's functions.
//!
//! Each runs one call at a time, so a call that is cancelled or late can be ended with all that it
//! started, and what is printed belongs to one call. The oldest free worker is used first, so calls
//! that do not overlap share the module's state.

use super::Launcher;
use super::outcome::{self, MAX_OUTPUT, too_much};
use super::process::capture;
use super::stderr::Stderr;
use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use command_fds::{CommandFdExt, FdMapping};
use futures_util::StreamExt;
use khabot_kit::{CallToolResult, Group, content};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Notify;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

/// The descriptor that carries calls and replies, where nothing that a function prints can reach.
const CHANNEL_FD: i32 = 3;
/// A busy worker is often free again sooner than another could start.
const PATIENCE: Duration = Duration::from_millis(20);
const MAX_IDLE: usize = 4;

#[derive(Default)]
pub struct Workers {
    /// By when they started.
    idle: Mutex<BTreeMap<Instant, Worker>>,
    freed: Notify,
    /// Each worker holds a copy, so the count of them tells whether any exists.
    census: Arc<()>,
}

struct Worker {
    group: Group,
    channel: FramedRead<UnixStream, LinesCodec>,
    stdout: Receiver,
    stderr: Receiver,
    buffers: [Vec<u8>; 2],
    _counted: Arc<()>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Value(Box<RawValue>),
    /// A name, and the content in base64.
    File(String, String),
    Error(String),
}

impl Workers {
    pub async fn call(
        &self,
        launcher: &Launcher,
        function: &str,
        arrangement: &Value,
        arguments: Map<String, Value>,
        stderr: &mut Stderr<'_>,
    ) -> Result<CallToolResult> {
        let (started, mut worker) = match self.free_worker().await {
            Some(free) => free,
            None => (Instant::now(), Worker::start(launcher, self.census.clone())?),
        };
        let mut printed = Vec::new();
        let request = json!([function, arrangement, arguments]).to_string() + "\n";
        let reply = worker.exchange(&request, &mut printed, stderr).await?;
        let mut idle = self.idle.lock();
        idle.insert(started, worker);
        if idle.len() > MAX_IDLE {
            idle.pop_last();
        }
        self.freed.notify_one();
        match reply {
            Reply::Error(error) => Err(anyhow!("{}{}", stderr.take(), error.trim_end())),
            Reply::File(name, data) => Ok(CallToolResult::success(vec![content::file(
                &name,
                &BASE64_STANDARD.decode(data)?,
            )])),
            Reply::Value(json) => match serde_json::from_str(json.get()) {
                Ok(Value::Null) if printed.len() > MAX_OUTPUT => Err(anyhow!(too_much())),
                Ok(Value::Null) if printed.is_empty() => content::text("null"),
                Ok(Value::Null) => Ok(outcome::of_bytes(&printed)),
                Ok(Value::String(text)) => content::text(text),
                value => Ok(outcome::of_json(json.get().into(), value.ok())),
            },
        }
    }

    async fn free_worker(&self) -> Option<(Instant, Worker)> {
        let wait = async {
            loop {
                let free = self.idle.lock().pop_first();
                match free {
                    Some((_, worker)) if worker.group.has_exited() => {}
                    None if Arc::strong_count(&self.census) > 1 => self.freed.notified().await,
                    free => break free,
                }
            }
        };
        tokio::time::timeout(PATIENCE, wait).await.ok()?
    }
}

impl Worker {
    fn start(launcher: &Launcher, counted: Arc<()>) -> Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let mut command = launcher.worker()?;
        command
            .stdin(Stdio::null())
            .fd_mappings(vec![FdMapping { parent_fd: theirs.into(), child_fd: CHANNEL_FD }])?;
        let (stdout, stderr) = capture(&mut command)?;
        ours.set_nonblocking(true)?;
        // A file grows by a third in base64.
        let channel = FramedRead::new(
            UnixStream::from_std(ours)?,
            LinesCodec::new_with_max_length(MAX_OUTPUT / 3 * 4),
        );
        let group = Group::start(command).context("cannot start its interpreter")?;
        Ok(Self {
            group,
            channel,
            stdout,
            stderr,
            buffers: [vec![0; 64 << 10], vec![0; 64 << 10]],
            _counted: counted,
        })
    }

    async fn exchange(
        &mut self,
        request: &str,
        printed: &mut Vec<u8>,
        stderr: &mut Stderr<'_>,
    ) -> Result<Reply> {
        let Self { group, channel, stdout, stderr: errors, buffers: [out, err], .. } = self;
        let conversation = async {
            channel.get_mut().write_all(request.as_bytes()).await.ok()?;
            channel.next().await
        };
        let mut conversation = std::pin::pin!(conversation);
        let line = loop {
            tokio::select! {
                biased;
                line = &mut conversation => break line,
                Ok(count @ 1..) = stdout.read(out) => {
                    printed.extend(&out[..count.min(MAX_OUTPUT + 1 - printed.len())]);
                    stderr.push(&out[..count]).await;
                }
                Ok(count @ 1..) = errors.read(err) => stderr.push(&err[..count]).await,
                _ = group.exited() => break None,
            }
        };
        // What it printed before it answered is in the pipes, whether or not that has been noticed.
        if let Ok(count) = rustix::io::read(&*stdout, &mut out[..]) {
            printed.extend(&out[..count.min(MAX_OUTPUT + 1 - printed.len())]);
            stderr.push(&out[..count]).await;
        }
        if let Ok(count) = rustix::io::read(&*errors, &mut err[..]) {
            stderr.push(&err[..count]).await;
        }
        match line {
            Some(Ok(line)) => Ok(serde_json::from_str(&line)?),
            Some(Err(LinesCodecError::MaxLineLengthExceeded)) => bail!(too_much()),
            _ => bail!(
                "{}",
                format!("its process ended with {}\n{}", group.exited().await, stderr.take())
                    .trim_end()
            ),
        }
    }
}
