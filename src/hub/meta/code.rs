//! `run_code`: starts a process for the JavaScript, and makes its calls as the caller.

use super::text_result;
use crate::hub::Session;
use crate::hub::bridge::failure;
use crate::hub::inquiry::Inquiry;
use crate::platform::process::running_executable;
use crate::supervisor::Kind;
use crate::wire::lines::{self, Line};
use crate::wire::{Object, Raw, too_large};
use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use khabot_code::Report;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_CALLS: usize = 1000;
pub const CALLS_AT_ONCE: usize = 16;
/// For each token. More wait their turn.
const RUNS_AT_ONCE: usize = 8;
const MAX_LOG: usize = 8 << 20;

impl Session {
    pub(super) async fn run_code(&self, inquiry: &Inquiry, arguments: &Object) -> Raw {
        // Agents at one depth must not wait for the runs of those that wait for them.
        let depth = inquiry.mandator().map_or(0, |own| own.lineage().chain.len());
        let principal = (self.reach().caller.principal.clone(), depth);
        let turns = self
            .hub
            .code_turns
            .lock()
            .entry(principal)
            .or_insert_with(|| Semaphore::new(RUNS_AT_ONCE).into())
            .clone();
        // Kept here, so that it still tells what was done if the code is stopped.
        let mut log = String::new();
        let run = async {
            let _turn = turns.acquire().await?;
            self.attend_code(inquiry, arguments.get("code").unwrap_or(&Raw::NULL), &mut log).await
        };
        let late = || anyhow!("the code passed its time limit of {} s", TIME_LIMIT.as_secs());
        match tokio::time::timeout(TIME_LIMIT, run).await.unwrap_or_else(|_| Err(late())) {
            Ok(None) if log.is_empty() => text_result("undefined"),
            Ok(value) => text_result(&(log + &value.unwrap_or_default())),
            Err(error) => failure(&format!("{log}{error:#}")),
        }
    }

    async fn attend_code(
        &self,
        inquiry: &Inquiry,
        code: &Raw,
        log: &mut String,
    ) -> Result<Option<String>> {
        let mut command = Command::new(running_executable()?);
        command.arg0(khabot_code::NAME).env_clear().current_dir("/").kill_on_drop(true);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).context("both are piped")?;
        // Written apart from the reading, as the process may be writing too.
        let (answers, mut unsent) = mpsc::channel::<Raw>(1);
        let _writing = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(line) = unsent.recv().await {
                stdin.write_all([line.text(), "\n"].concat().as_bytes()).await?;
            }
            std::io::Result::Ok(())
        }));
        answers.send(code.clone()).await?;

        let (turns, own_slot) = (Semaphore::new(CALLS_AT_ONCE), Semaphore::new(1));
        let (mut reports, mut calls, mut count) =
            (lines::lines(stdout), FuturesUnordered::new(), 0);
        loop {
            let line = tokio::select! {
                Some(()) = calls.next() => continue,
                line = reports.next() => line.transpose()?,
            };
            let report = match line {
                Some(Line::Whole(line)) => serde_json::from_slice(&line)?,
                Some(Line::Oversized { .. }) => bail!(too_large()),
                None if child.wait().await?.signal() == Some(libc::SIGXCPU) => {
                    bail!(
                        "the code passed its time limit of {} s of computing",
                        khabot_code::TIME_LIMIT.as_secs()
                    )
                }
                None => bail!("the code's process ended with {}", child.wait().await?),
            };
            let (id, name, arguments) = match report {
                Report::Call { id, name, arguments } => (id, name, Raw::from(&*arguments)),
                Report::Log(line) => {
                    ensure!(
                        log.len() + line.len() <= MAX_LOG,
                        "the code printed more than {} MiB",
                        MAX_LOG >> 20
                    );
                    log.extend([&line, "\n"]);
                    continue;
                }
                Report::Done(value) => return Ok(value),
                Report::Failed(text) => bail!(text),
            };
            count += 1;
            ensure!(count <= MAX_CALLS, "the code passed the limit of {MAX_CALLS} tool calls");
            inquiry.report_progress(
                Object::default().with("progress", Raw::of(&count)).with("message", Raw::of(&name)),
            );
            let (turns, own_slot, answers) = (&turns, &own_slot, &answers);
            calls.push(async move {
                let _turn = turns.acquire().await;
                let result = self.call_for_code(inquiry, &name, arguments, own_slot).await;
                _ = answers.send(Raw::array(&[Raw::of(&id), result])).await;
            });
        }
    }

    /// A token with no slot to spare runs the calls one by one, in the slot of the code itself.
    async fn call_for_code(
        &self,
        inquiry: &Inquiry,
        name: &str,
        arguments: Raw,
        own_slot: &Semaphore,
    ) -> Raw {
        let reach = self.reach();
        let slot = reach.caller.limiter.as_ref().map(|limiter| limiter.try_slot());
        let _borrowed =
            if matches!(slot, Some(Err(_))) { own_slot.acquire().await.ok() } else { None };
        // `tools.a-b` is a subtraction, so `_` may stand for `-` where that names one tool.
        let mut namesakes = reach
            .view
            .listed(Kind::Tools)
            .filter(|tool| tool.name.contains('-') && tool.name.replace('-', "_") == name);
        let alias = reach
            .view
            .find(Kind::Tools, name)
            .is_none()
            .then(|| namesakes.next().filter(|_| namesakes.next().is_none()));
        let name = alias.flatten().map_or(name, |tool| &tool.name);
        let params = Object::default().with("name", Raw::of(name)).with("arguments", arguments);
        self.travel_from_code(inquiry, params)
            .await
            .unwrap_or_else(|error| failure(&error.to_string()))
    }
}
