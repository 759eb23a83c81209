//! Measures MCP hubs. See README.md.

mod backend;
mod client;
mod compare;
mod http;
mod load;
mod process;
mod ready;
mod soak;

use clap::Parser;
use std::process::ExitCode;
use tokio::signal::unix::{SignalKind, signal};

type Error = Box<dyn std::error::Error + Send + Sync>;
type Result<T> = std::result::Result<T, Error>;

/// Measures MCP hubs: throughput, latency, CPU, memory and time to ready.
#[derive(Parser)]
#[command(version)]
enum Cli {
    /// Run a fast stdio MCP server to put behind a hub.
    Backend(backend::Args),
    /// Call one tool in a closed loop, verifying every reply.
    Load(load::Args),
    /// Time a command from spawn to its first complete tool list.
    Ready(ready::Args),
    /// Measure khabot beside mcp-proxy, and print a table.
    Compare(compare::Args),
    /// Verify calls through khabot while its servers, its settings and its daemon are disturbed.
    Soak(soak::Args),
}

const MODERN: &str = "2026-07-28";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Era {
    /// Revisions up to 2025-11-25, which open with `initialize`.
    Legacy,
    /// Revision 2026-07-28, which has no session.
    Modern,
}

fn main() -> ExitCode {
    let outcome = match Cli::parse() {
        Cli::Backend(args) => backend::run(&args),
        Cli::Compare(args) => compare::run(&args),
        Cli::Load(args) => block_on(load::run(args)),
        Cli::Ready(args) => block_on(ready::run(args)),
        Cli::Soak(args) => block_on(soak::run(args)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hubmeter: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Runs on one thread, so the meter takes at most one core from the hub.
/// A signal drops the future, which ends any process it spawned.
fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            outcome = work => outcome,
            _ = interrupt.recv() => Err("interrupted".into()),
            _ = terminate.recv() => Err("terminated".into()),
        }
    })
}

/// The start of a message, for error reports.
fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(300)]).into_owned()
}

fn round1(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
