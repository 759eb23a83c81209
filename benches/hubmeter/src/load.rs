//! A closed loop of verified tool calls.

use crate::client::{Client, Target};
use crate::{Result, excerpt, process, round1};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const PLACEHOLDER: &str = "\"$ARGS\"";

#[derive(clap::Args)]
pub struct Args {
    /// Tool to call, under the name the hub gives it.
    #[arg(long)]
    tool: String,
    /// Arguments for a wrapping tool: JSON in which the string "$ARGS" stands for the real ones.
    #[arg(long, default_value = PLACEHOLDER)]
    args_template: String,
    /// Calls kept in flight, all in one session.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,
    /// Seconds to measure for.
    #[arg(long, default_value = "5", value_parser = seconds)]
    seconds: Duration,
    /// Seconds of unmeasured load beforehand.
    #[arg(long, default_value = "1", value_parser = seconds)]
    warmup: Duration,
    /// Ask for a result of this size (for the blob tool), and check that it is no smaller.
    #[arg(long)]
    bytes: Option<usize>,
    /// Process whose CPU and memory to report. Defaults to COMMAND.
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    target: Target,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[derive(Serialize)]
struct Report {
    concurrency: u16,
    calls: usize,
    calls_per_s: f64,
    p50_us: Option<f64>,
    p99_us: Option<f64>,
    errors: u64,
    cpu_us_per_call: Option<f64>,
    #[serde(flatten)]
    memory: process::Memory,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_error: Option<String>,
}

pub async fn run(args: Args) -> Result<()> {
    let template = serde_json::from_str::<Value>(&args.args_template)?;
    let params = json!({"name": args.tool, "arguments": template}).to_string();
    let (before, after) = params.split_once(PLACEHOLDER).ok_or("the template has no \"$ARGS\"")?;
    let limit = args.target.timeout();

    let mut spawned = args.target.spawn()?;
    let pid = args.pid.or(spawned.as_ref().map(|spawned| spawned.pid));
    let client = timeout(limit, args.target.connect(&mut spawned)).await;
    let caller = Arc::new(Caller {
        client: client.map_err(|_| "timed out opening a session")??,
        tool: args.tool,
        before: before.into(),
        after: after.into(),
        bytes: args.bytes,
        limit,
        run: SystemTime::UNIX_EPOCH.elapsed()?.subsec_nanos(),
        sent: AtomicU64::new(0),
    });

    // A hub may accept sessions before its backends are up.
    let started = Instant::now();
    while let Err(error) = caller.call().await {
        if started.elapsed() >= limit {
            return Err(format!("no call succeeded: {error}").into());
        }
        sleep(Duration::from_millis(100)).await;
    }
    phase(&caller, args.concurrency, args.warmup).await;

    let (cpu_before, started) = (pid.and_then(process::cpu_micros), Instant::now());
    let Tally { mut latencies, errors, first_error } =
        phase(&caller, args.concurrency, args.seconds).await;
    let (elapsed, cpu_after) = (started.elapsed(), pid.and_then(process::cpu_micros));
    let memory = process::memory(pid);

    latencies.sort_unstable();
    let calls = latencies.len();
    let percentile = |p: usize| {
        let rank = (calls * p).div_ceil(100).checked_sub(1)?;
        Some(round1(latencies[rank].as_secs_f64() * 1e6))
    };
    let cpu = cpu_after.zip(cpu_before).filter(|_| calls > 0);
    let report = Report {
        concurrency: args.concurrency,
        calls,
        calls_per_s: round1(calls as f64 / elapsed.as_secs_f64()),
        p50_us: percentile(50),
        p99_us: percentile(99),
        errors,
        cpu_us_per_call: cpu.map(|(after, before)| round1((after - before) / calls as f64)),
        memory,
        first_error,
    };
    println!("{}", serde_json::to_string(&report)?);
    drop(caller);
    if let Some(spawned) = spawned {
        spawned.stop().await;
    }
    if errors == 0 { Ok(()) } else { Err(format!("{errors} calls failed").into()) }
}

#[derive(Default)]
struct Tally {
    latencies: Vec<Duration>,
    errors: u64,
    first_error: Option<String>,
}

/// Keeps `concurrency` calls in flight for `length`, then lets the last ones finish.
async fn phase(caller: &Arc<Caller>, concurrency: u16, length: Duration) -> Tally {
    let end = Instant::now() + length;
    let mut workers = JoinSet::new();
    for _ in 0..concurrency {
        let caller = caller.clone();
        workers.spawn(async move {
            let mut tally = Tally::default();
            while Instant::now() < end {
                match caller.call().await {
                    Ok(latency) => tally.latencies.push(latency),
                    Err(error) => {
                        tally.errors += 1;
                        tally.first_error.get_or_insert_with(|| error.to_string());
                        sleep(Duration::from_millis(1)).await; // Do not spin on a dead hub.
                    }
                }
            }
            tally
        });
    }
    let mut total = Tally::default();
    for tally in workers.join_all().await {
        total.latencies.extend(tally.latencies);
        total.errors += tally.errors;
        total.first_error = total.first_error.or(tally.first_error);
    }
    total
}

struct Caller {
    client: Client,
    tool: String,
    /// The `tools/call` params on either side of the real arguments.
    before: String,
    after: String,
    bytes: Option<usize>,
    limit: Duration,
    /// Keeps values distinct from those of earlier runs against the same hub.
    run: u32,
    sent: AtomicU64,
}

impl Caller {
    async fn call(&self) -> Result<Duration> {
        let value = format!("v{:x}n{:x}z", self.run, self.sent.fetch_add(1, Ordering::Relaxed));
        let size = self.bytes.map(|bytes| format!(r#","bytes":{bytes}"#)).unwrap_or_default();
        let params = format!(r#"{}{{"text":"{value}"{size}}}{}"#, self.before, self.after);
        let started = Instant::now();
        let reply =
            timeout(self.limit, self.client.request("tools/call", Some(&self.tool), &params)).await;
        let reply = reply.map_err(|_| "timed out")??;
        verify(&reply.result, &value, self.bytes.unwrap_or(0))?;
        Ok(reply.arrived - started)
    }
}

fn verify(result: &str, value: &str, bytes: usize) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Flags {
        is_error: Option<bool>,
    }
    let has = |text: &str| memchr::memmem::find(result.as_bytes(), text.as_bytes()).is_some();
    let fault = if has("isError") && serde_json::from_str::<Flags>(result)?.is_error == Some(true) {
        "tool error"
    } else if !has(value) {
        "reply lacks the value sent"
    } else if result.len() < bytes {
        "reply is too short"
    } else {
        return Ok(());
    };
    Err(format!("{fault}: {}", excerpt(result.as_bytes())).into())
}
