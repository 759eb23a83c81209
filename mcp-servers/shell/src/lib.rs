//! An MCP server for a shell that runs in a sandbox, unless the user says otherwise.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod job;
mod line;
mod misread;
mod shell;

pub use line::Line;

use anyhow::{Result, ensure};
use khabot_kit::{Call, CallToolResult, Effect, ServerHandler, Toolbox, content};
use khabot_sandbox::Policy;
use schemars::JsonSchema;
use serde::Deserialize;
use shell::Shell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const USUAL_SECONDS: f64 = 120.0;
const MAX_SECONDS: f64 = 3600.0;

pub fn server(workspace: PathBuf, policy: Policy, temp: &Path) -> impl ServerHandler + use<> {
    Toolbox::new("shell", Shell::new(workspace, policy, temp))
        .tool("bash", Effect::Anything, Bash::run)
        .tool("poll_job", Effect::Reads, PollJob::run)
        .tool("stop_job", Effect::Sets, StopJob::run)
}

pub async fn serve(workspace: PathBuf, policy: Policy) -> Result<()> {
    let temp = tempfile::Builder::new().prefix("khabot-shell-").tempdir()?;
    let outcome = khabot_kit::serve_stdio(server(workspace, policy, temp.path())).await;
    // Go, for one, leaves read-only folders, which cannot be emptied.
    _ = std::process::Command::new("chmod").args(["-R", "u+rwX"]).arg(temp.path()).output();
    outcome
}

/// Run a command in the workspace, in a new shell. The sandbox has no network, and writes only to
/// the workspace (less git's and editors' config) and /tmp.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Bash {
    command: String,
    /// Leave the sandbox, as for `git push`. The user is asked.
    #[serde(default)]
    unsandboxed: bool,
    /// 120 if left out; at most 3600.
    timeout_seconds: Option<f64>,
    /// Return at once with a job's id.
    #[serde(default)]
    background: bool,
}

/// Get a background job's new output, and whether it has ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PollJob {
    id: u32,
    /// Wait this long for it to end.
    wait_seconds: Option<f64>,
}

/// End a background job.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StopJob {
    id: u32,
}

impl Bash {
    async fn run(self, shell: Arc<Shell>, call: Call) -> Result<CallToolResult> {
        let usual = (!self.background).then_some(USUAL_SECONDS);
        let limit = self.timeout_seconds.or(usual).map(duration).transpose()?;
        let command = shell.command(&self.command, self.unsandboxed, &call).await?;
        if !self.background {
            return Ok(job::Job::start(command, limit)?.outcome(!self.unsandboxed).await);
        }
        let id = shell.start_in_background(command, limit)?;
        content::text(format!("Started job {id}. Use `poll_job` for its output."))
    }
}

impl PollJob {
    async fn run(self, shell: Arc<Shell>, _: Call) -> Result<CallToolResult> {
        let (job, wait) = (shell.job(self.id)?, duration(self.wait_seconds.unwrap_or(0.0))?);
        _ = tokio::time::timeout(wait, job.ended()).await;
        content::text(job.news())
    }
}

impl StopJob {
    async fn run(self, shell: Arc<Shell>, _: Call) -> Result<CallToolResult> {
        let job = shell.job(self.id)?;
        job.stop();
        job.ended().await;
        content::text(job.news())
    }
}

fn duration(seconds: f64) -> Result<Duration> {
    ensure!(
        (0.0..=MAX_SECONDS).contains(&seconds),
        "a time must be from 0 to {MAX_SECONDS} seconds"
    );
    Ok(Duration::from_secs_f64(seconds))
}
