//! Runs one piece of JavaScript that calls tools, and then exits.
//!
//! Its stdio is a private pipe to whoever started it, with one JSON value on each line. The first
//! line in is the code. It then sends a [`Report`] for each call, reads `[id, result]` for each
//! answer, and ends with its outcome. The engine has no files, network or timers to offer.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

use anyhow::{Context as _, Result, anyhow, bail};
use rquickjs::context::EvalOptions;
use rquickjs::{CatchResultExt, Context, Ctx, Function, Object, Runtime};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::io::{BufRead, Write};
use std::time::Duration;

/// The process's `argv[0]`. A program that uses this crate must then run [`main`].
pub const NAME: &str = "mcp-code";
/// The time that it may compute for. Waiting for tools is free.
pub const TIME_LIMIT: Duration = Duration::from_secs(10);
const MEMORY_LIMIT: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Report {
    Call {
        id: u32,
        name: String,
        arguments: Box<RawValue>,
    },
    Log(String),
    /// None for `undefined`.
    Done(Option<String>),
    Failed(String),
}

pub fn main() -> Result<()> {
    // The kernel ends it even inside one of the engine's own loops, such as a regular expression's.
    let seconds = TIME_LIMIT.as_secs();
    setrlimit(Resource::Cpu, Rlimit { current: Some(seconds), maximum: Some(seconds + 1) })?;
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(MEMORY_LIMIT);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        |context, promise, reason, is_handled| {
            _ = context
                .globals()
                .get::<_, Function>("$rejected")
                .and_then(|note| note.call::<_, ()>((promise, reason, is_handled)));
        },
    )));
    if let Err(error) = Context::full(&runtime)?.with(run) {
        let text = format!("{error:#}");
        let is_memory = text.contains("out of memory") || text.contains("Allocation");
        send(&serde_json::to_string(&Report::Failed(if is_memory {
            out_of_memory()
        } else {
            text
        }))?)?;
    }
    // Freeing the engine's objects one by one would only take time.
    std::process::exit(0)
}

fn out_of_memory() -> String {
    format!("the code ran out of memory: the limit is {} MiB", MEMORY_LIMIT >> 20)
}

fn run(context: Ctx) -> Result<()> {
    let mut lines = std::io::stdin().lock().lines();
    let code: String = serde_json::from_str(&lines.next().context("there is no code")??)?;
    let caught = |error: rquickjs::CaughtError| anyhow!("{error}");
    let host = Object::new(context.clone())?;
    host.set("send", Function::new(context.clone(), |line: String| _ = send(&line))?)?;
    host.set("evaluate", Function::new(context.clone(), evaluate)?)?;
    host.set("outOfMemory", out_of_memory())?;
    let prelude: Function =
        context.eval(include_str!("prelude.js")).catch(&context).map_err(caught)?;
    let session: Object = prelude.call((host, code)).catch(&context).map_err(caught)?;
    let method = |name| session.get::<_, Function>(name);
    loop {
        context.drain_jobs().map_err(|error| anyhow!("{error}"))?;
        if method("finish")?.call(()).catch(&context).map_err(caught)? {
            return Ok(());
        }
        let Some(answer) = lines.next() else { bail!("the hub has gone") };
        method("answer")?.call::<_, ()>((answer?,)).catch(&context).map_err(caught)?;
    }
}

/// Gives a promise of `{value}`, the value of the last statement.
fn evaluate<'js>(context: Ctx<'js>, code: String) -> rquickjs::Result<rquickjs::Value<'js>> {
    let mut options = EvalOptions::default();
    (options.promise, options.strict, options.filename) = (true, false, Some("code".into()));
    context.eval_with_options(code, options)
}

fn send(line: &str) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{line}")
}
