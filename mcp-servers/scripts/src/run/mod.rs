//! Calls a script's tools.

mod arguments;
mod launcher;
mod outcome;
mod process;
mod stderr;
mod worker;

pub use launcher::{Launcher, interpreter_for};
pub use process::variable_for;

use crate::script::{Invocation, Script};
use anyhow::{Context, Result};
use arguments::Validator;
use khabot_kit::{Call, CallToolResult};
use khabot_sandbox::Policy;
use serde_json::{Map, Value};
use std::time::Duration;
use stderr::Stderr;
use tokio::sync::{OnceCell, Semaphore};
use worker::Workers;

/// How many calls of one script run at once. More wait their turn.
const AT_ONCE: usize = 32;

/// How scripts run, where they do not say.
#[derive(Clone, Default)]
pub struct Defaults {
    pub time_limit: Duration,
    /// What a script that asks for the sandbox starts from.
    pub policy: Policy,
    /// Every script runs under just that policy, whatever it asks for.
    pub is_sandbox_forced: bool,
}

pub struct Runner {
    pub script: Script,
    time_limit: Duration,
    sandbox: Option<Policy>,
    launcher: OnceCell<Launcher>,
    /// One for each tool.
    validators: Vec<Validator>,
    workers: Workers,
    turns: Semaphore,
}

impl Runner {
    pub fn new(script: Script, defaults: &Defaults) -> Self {
        let mut policy = defaults.policy.clone();
        let wanted = script.options.sandbox.clone();
        if let Some(own) = wanted.clone().filter(|_| !defaults.is_sandbox_forced) {
            policy.read.extend(own.read);
            policy.write.extend(own.write);
            policy.network |= own.network;
        }
        Self {
            time_limit: script.options.time_limit.unwrap_or(defaults.time_limit),
            sandbox: (defaults.is_sandbox_forced || wanted.is_some()).then_some(policy),
            launcher: OnceCell::new(),
            validators: script.tools.iter().map(|_| Validator::default()).collect(),
            workers: Workers::default(),
            turns: Semaphore::new(AT_ONCE),
            script,
        }
    }

    pub async fn call(
        &self,
        index: usize,
        arguments: Map<String, Value>,
        call: &Call,
    ) -> Result<CallToolResult> {
        let tool = &self.script.tools[index];
        let arguments = self.validators[index].check(tool, arguments)?;
        let mut stderr = Stderr::new(call);
        let run = async {
            let _turn = self.turns.acquire().await?;
            let find = || Box::pin(Launcher::find(&self.script.program, self.sandbox.clone()));
            let launcher = self.launcher.get_or_try_init(find).await?;
            match &tool.invocation {
                Invocation::Function(arrangement) => {
                    self.workers
                        .call(launcher, &tool.name, arrangement, arguments, &mut stderr)
                        .await
                }
                _ => Box::pin(process::call(launcher, tool, &arguments, &mut stderr)).await,
            }
        };
        tokio::time::timeout(self.time_limit, run).await.ok().with_context(|| {
            let (seconds, said) = (self.time_limit.as_secs_f64(), stderr.take());
            let hint = "hint: if it is only slow, raise its `@timeout` or `timeoutSeconds`";
            format!("it timed out after {seconds} s, and was stopped\n{said}{hint}")
        })?
    }
}
