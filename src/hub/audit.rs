//! One line for each call: who, what, how long, and how it ended.

use super::Session;
use super::inquiry::{Client, Inquiry};
use crate::store::LogFile;
use crate::supervisor::{Caller, Server};
use crate::telemetry::Span;
use crate::wire::{Object, Raw};
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, broadcast};

const PART_SIZE: u64 = 32 << 20;
/// Lines are written in batches, so a call costs no system call.
const FLUSH_DELAY: Duration = Duration::from_millis(50);
const MAX_NAME: usize = 2048;
const MAX_ARGUMENTS: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Verdict {
    Ok,
    ToolError,
    Error,
    Denied,
    Limited,
    /// It ended with a question for the client, or with a task's handle.
    Unfinished,
    /// It never reached the backend.
    Failed,
    /// It reached the backend, and no answer came back.
    Unknown,
    TimedOut,
    Cancelled,
}

impl Verdict {
    fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::Error => "error",
            Self::Denied => "denied",
            Self::Limited => "limited",
            Self::Unfinished => "unfinished",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
            Self::TimedOut => "timeout",
            Self::Cancelled => "cancelled",
        }
    }
}

pub struct Audit {
    pub file: LogFile,
    pending: Mutex<Batch>,
    has_pending: Notify,
    /// Each batch of lines, as it is written.
    pub written: broadcast::Sender<Arc<[u8]>>,
}

#[derive(Default)]
struct Batch {
    lines: Vec<u8>,
    /// The millisecond of the last line, and its text, which a busy hub needs many times.
    time: (i64, String),
}

impl Audit {
    pub fn start(path: PathBuf) -> Arc<Self> {
        let (pending, has_pending) = Default::default();
        let audit = Arc::new(Self {
            file: LogFile::new(path, PART_SIZE),
            pending,
            has_pending,
            written: broadcast::Sender::new(16),
        });
        let writer = audit.clone();
        tokio::spawn(async move {
            loop {
                writer.has_pending.notified().await;
                tokio::time::sleep(FLUSH_DELAY).await;
                writer.flush();
            }
        });
        audit
    }

    pub fn flush(&self) {
        let lines = &mut self.pending.lock().lines;
        let was_behind = self.file.is_behind();
        if let Err(error) = self.file.append(lines) {
            self.has_pending.notify_one();
            if !was_behind {
                tracing::error!("cannot write the audit log: {error}");
            }
        }
        if !lines.is_empty() && self.written.receiver_count() > 0 {
            _ = self.written.send(lines[..].into());
        }
        // The next batch is likely to be as long.
        lines.shrink_to(lines.len() * 2);
        lines.clear();
    }
}

/// A call in flight. Its line is written when it is dropped, so a cancelled call has one too.
pub struct Record<'a> {
    session: &'a Session,
    pub caller: Arc<Caller>,
    client: &'a Client,
    method: &'static str,
    subject: Option<Raw>,
    arguments: Option<Raw>,
    /// The meta-tool that the call came through.
    pub via: Option<Raw>,
    started: Instant,
    pub span: Option<Box<Span>>,
    pub server: Option<Arc<Server>>,
    pub verdict: Verdict,
}

impl<'a> Record<'a> {
    pub(super) fn begin(
        session: &'a Session,
        inquiry: &'a Inquiry,
        method: &'static str,
        params: &Object,
    ) -> Self {
        session.hub.activity.lock().calls += 1;
        let tracer = &session.hub.tracer;
        let mut record = Self {
            session,
            caller: session.caller(),
            client: &inquiry.client,
            span: tracer
                .is_on()
                .then(|| tracer.begin(inquiry.meta.string("traceparent").as_deref()))
                .flatten(),
            method,
            subject: None,
            arguments: None,
            via: None,
            started: Instant::now(),
            server: None,
            verdict: Verdict::Cancelled,
        };
        record.describe(params);
        record
    }

    /// Makes it the record of the call that a meta-tool makes.
    pub fn redirect(&mut self, params: &Object, via: Raw) {
        self.via.get_or_insert(via);
        self.describe(params);
    }

    fn describe(&mut self, params: &Object) {
        let subject = params.get("name").or_else(|| params.get("uri"));
        self.subject = subject.filter(|subject| subject.size() <= MAX_NAME).cloned();
        let arguments = params
            .get("arguments")
            .filter(|_| self.session.hub.supervisor.settings().audit_arguments);
        self.arguments = arguments.map(|arguments| match arguments.size() {
            ..=MAX_ARGUMENTS => arguments.clone(),
            size => Raw::of(&format!("[{size} bytes]")),
        });
    }

    /// Written by hand: this runs for every call, and most of the values are JSON already.
    fn write(&self, Batch { lines: line, time }: &mut Batch, duration: Duration) {
        static CLOCK: jiff::fmt::temporal::DateTimePrinter =
            jiff::fmt::temporal::DateTimePrinter::new().precision(Some(3));
        let push = |line: &mut Vec<u8>, parts: &[&str]| {
            parts.iter().for_each(|part| line.extend(part.as_bytes()))
        };
        let now = jiff::Timestamp::now();
        if time.0 != now.as_millisecond() {
            *time = (now.as_millisecond(), CLOCK.timestamp_to_string(&now));
        }
        push(line, &[r#"{"format":1,"time":""#, &time.1, r#"","principal":"#]);
        _ = serde_json::to_writer(&mut *line, &self.caller.principal);
        push(line, &[r#","client":"#, self.client.name.text(), r#","workspace":"#]);
        _ = serde_json::to_writer(
            &mut *line,
            &self.caller.workspace.as_ref().map(|path| path.to_string_lossy()),
        );
        push(line, &[r#","method":""#, self.method, r#"","server":"#]);
        _ = serde_json::to_writer(&mut *line, &self.server.as_ref().map(|server| &server.name));
        if let Some(subject) = &self.subject {
            push(
                line,
                &[
                    if self.method == "tools/call" { r#","tool":"# } else { r#","name":"# },
                    subject.text(),
                ],
            );
        }
        if let Some(via) = &self.via {
            push(line, &[r#","via":"#, via.text()]);
        }
        if let Some(arguments) = &self.arguments {
            push(line, &[r#","arguments":"#, arguments.text()]);
        }
        push(line, &[r#","outcome":""#, self.verdict.word(), r#"","durationMs":"#]);
        _ = serde_json::to_writer(&mut *line, &(duration.as_micros() as f64 / 1000.0));
        push(line, &["}\n"]);
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let (hub, duration) = (&self.session.hub, self.started.elapsed());
        hub.activity.lock().calls -= 1;
        let (server, outcome) =
            (self.server.as_ref().map_or("", |server| &server.name), self.verdict.word());
        hub.metrics.count_call(server, outcome, duration);
        if let Some(span) = &mut self.span {
            let tool = self
                .subject
                .as_ref()
                .filter(|_| self.method == "tools/call")
                .and_then(Raw::lossy_string)
                .unwrap_or_default();
            let failure =
                (!matches!(self.verdict, Verdict::Ok | Verdict::Unfinished)).then_some(outcome);
            span.describe(
                format!("{} {tool}", self.method).trim().into(),
                &[
                    ("mcp.method.name", self.method),
                    ("gen_ai.tool.name", &tool),
                    ("khabot.server", server),
                ],
                failure,
            );
        }
        let mut pending = hub.audit.pending.lock();
        if pending.lines.is_empty() {
            hub.audit.has_pending.notify_one();
        }
        self.write(&mut pending, duration);
    }
}
