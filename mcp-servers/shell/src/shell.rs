//! Decides how a command may run, and keeps the background jobs.

use crate::job::Job;
use crate::line::{Line, MAX_LENGTH};
use anyhow::{Context, Result, ensure};
use khabot_kit::{Ask, Call};
use khabot_sandbox::{Policy, Sandbox};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;

const MAX_JOBS: usize = 64;

pub struct Shell {
    sandbox: Sandbox,
    /// Set once the sandbox has been seen to work here.
    works: OnceCell<()>,
    jobs: Mutex<BTreeMap<u32, Arc<Job>>>,
}

impl Shell {
    pub fn new(workspace: PathBuf, policy: Policy, temp: &Path) -> Self {
        let sandbox = Sandbox { policy, workspace, temp: Some(temp.into()) };
        Self { sandbox, works: OnceCell::new(), jobs: Mutex::default() }
    }

    pub async fn command(&self, line: &str, unsandboxed: bool, call: &Call) -> Result<Command> {
        ensure!(line.len() <= MAX_LENGTH, "the command is over {} KiB", MAX_LENGTH >> 10);
        let bash = which::which("bash").context("bash is not on the PATH")?;
        let reason = match unsandboxed {
            true => Some("It would run outside the sandbox.".into()),
            false => {
                let tried = self.works.get_or_try_init(|| self.try_sandbox(&bash)).await;
                tried.err().map(|error| format!("It would run with no sandbox, as {error:#}."))
            }
        };
        let mut command = match reason {
            None => self.sandbox.command(bash)?,
            Some(reason) => {
                let subjects = Line::parse(line).plain.unwrap_or_default();
                call.require_approval(Ask { reason, subjects })?;
                Command::new(bash)
            }
        };
        command.args(["-c", "--", line]).current_dir(&self.sandbox.workspace);
        command.env_remove(Policy::VARIABLE);
        Ok(command)
    }

    async fn try_sandbox(&self, bash: &Path) -> Result<()> {
        let mut command = self.sandbox.command(bash)?;
        command.args(["-c", ":"]).current_dir(&self.sandbox.workspace);
        let output = tokio::process::Command::from(command).output().await?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", said.trim().trim_start_matches("error: "));
        Ok(())
    }

    pub fn start_in_background(&self, command: Command, limit: Option<Duration>) -> Result<u32> {
        let mut jobs = self.jobs.lock();
        let id = jobs.last_key_value().map_or(1, |(last, _)| last + 1);
        if jobs.len() >= MAX_JOBS {
            let ended = jobs.extract_if(.., |_, job| job.has_ended()).next();
            ended.with_context(|| format!("{MAX_JOBS} jobs are running; stop one first"))?;
        }
        jobs.insert(id, Arc::new(Job::start(command, limit)?));
        Ok(id)
    }

    pub fn job(&self, id: u32) -> Result<Arc<Job>> {
        let jobs = self.jobs.lock();
        let known = || Vec::from_iter(jobs.keys());
        jobs.get(&id)
            .cloned()
            .with_context(|| format!("there is no job {id}; there are {:?}", known()))
    }
}
