//! Runs one of the user's commands to its end, under a keeper like any server.

use super::{Caller, Supervisor};
use crate::platform::keeper::{Pipes, Program, Tree};
use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

const MAX_OUTPUT: usize = 16 << 20;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Finished {
    /// "status 1", "signal 9".
    pub how: String,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn failure(&self) -> anyhow::Error {
        let colon = if self.stderr.is_empty() { "" } else { ": " };
        anyhow::anyhow!("it ended with {}{colon}{:.1000}", self.how, self.stderr)
    }
}

impl Supervisor {
    /// In the caller's workspace, with its variables and `more`. Dropping this ends the command.
    pub async fn run_command(
        &self,
        caller: &Caller,
        words: &[String],
        more: &[(&str, &str)],
        input: &str,
    ) -> Result<Finished> {
        let live = self.spawn_command(caller, words, more, input);
        let Some(tap) = caller.tap() else { return live.await };
        let live = async { live.await.map_err(|error| format!("{error:#}")) };
        // Calls that run side by side end in any order, and so do their hooks.
        let facts: serde_json::Value = serde_json::from_str(input).unwrap_or_default();
        let about = ["hook_event_name", "tool_name", "tool_input"].map(|key| &facts[key]);
        tap.around(serde_json::json!({"command": words, "about": about}), live)
            .await
            .flatten()
            .map_err(anyhow::Error::msg)
    }

    async fn spawn_command(
        &self,
        caller: &Caller,
        words: &[String],
        more: &[(&str, &str)],
        input: &str,
    ) -> Result<Finished> {
        let (folder, mut env) =
            (caller.folder(&self.common.home), caller.origin.environment.matching(|_| true));
        let ((program, args), mut resolver) =
            (words.split_first().context("it is empty")?, self.resolver(Vec::new(), caller).await?);
        let (secrets, path) =
            (resolver.callers_secrets(), resolver.path_for(Some(program), &folder).await);
        let executable = super::resolver::find(program, &path, &folder)?;
        env.extend(
            more.iter()
                .chain(&[("PATH", &*path)])
                .map(|(name, value)| ((*name).into(), (*value).into())),
        );
        let (mut tree, Pipes { mut stdin, stdout, stderr }) =
            Tree::start(&Program { executable, args: args.into(), env, folder, sandbox: None })
                .await?;
        // It need not read its input.
        let writing = async move {
            _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
            Ok(())
        };
        let ((), stdout, stderr) = tokio::try_join!(writing, read(stdout), read(stderr))?;
        let stderr = crate::store::redacted(&stderr, &secrets);
        Ok(Finished { how: tree.exited().await, stdout, stderr })
    }
}

async fn read(pipe: impl AsyncRead + Unpin) -> Result<String> {
    let mut bytes = Vec::new();
    pipe.take(MAX_OUTPUT as u64 + 1).read_to_end(&mut bytes).await?;
    ensure!(bytes.len() <= MAX_OUTPUT, "it printed more than {} MiB", MAX_OUTPUT >> 20);
    Ok(String::from_utf8_lossy(&bytes).trim().into())
}
