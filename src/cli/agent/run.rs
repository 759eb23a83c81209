//! `khabot run`: one job, with the answer on stdout.

use super::display::{Display, Style};
use super::{Options, conclude, take_turn, tasks};
use crate::api::control::{AccessApiClient, AgentsApiClient, ControlApiClient};
use crate::cli::control_client::{self, explain};
use crate::cli::{Format, output};
use crate::config::Home;
use crate::store::shelf::Job;
use anyhow::{Context, Result, ensure};
use jsonrpsee::core::client::Client;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const MAX_PIPED: usize = 8 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The job. What is piped in follows it.
    #[arg(value_name = "TEXT", conflicts_with = "input")]
    words: Vec<String>,
    /// The same as TEXT.
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    input: Option<String>,
    /// [default: default]
    #[arg(short, long)]
    agent: Option<String>,
    /// Show the agent a file of the workspace.
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the task's id and return. It goes on, through restarts too.
    #[arg(short, long)]
    detach: bool,
    /// Leave no daemon behind, unless one was running before.
    #[arg(long, conflicts_with = "detach")]
    ephemeral: bool,
    /// Trust this project's .khabot/ as it is now, as `khabot trust --yes` does.
    #[arg(long)]
    trust: bool,
    /// Show no progress.
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    format: Format,
}

pub async fn run(home: &Home, args: Args) -> Result<ExitCode> {
    let (input, is_ephemeral) = (input(&args).await?, args.ephemeral);
    let is_own = is_ephemeral && control_client::if_running(home)?.is_none();
    let client = control_client::or_start(home)?;
    if is_own {
        client.make_ephemeral().await.map_err(explain)?;
    }
    let outcome = work(home, &client, input, args).await;
    // It may stop before its answer is out.
    if is_ephemeral && client.leave_if_ephemeral().await.unwrap_or(true) {
        client.on_disconnect().await;
    }
    outcome
}

async fn input(Args { words, input, .. }: &Args) -> Result<String> {
    let given = input.clone().unwrap_or_else(|| words.join(" "));
    let parts = [if given == "-" { "" } else { &given }, &piped().await?];
    let input =
        Vec::from_iter(parts.into_iter().filter(|part| !part.trim().is_empty())).join("\n\n");
    ensure!(!input.is_empty(), "there is no input\nhint: pass --input TEXT, or pipe it in");
    Ok(input)
}

async fn work(
    home: &Home,
    client: &Client,
    input: String,
    Args { agent, files, detach, trust, quiet, options, format, .. }: Args,
) -> Result<ExitCode> {
    let (origin, job) = options.job(home, client, agent).await?;
    let files = files
        .iter()
        .map(|file| Ok(std::path::absolute(file)?.to_string_lossy().into()))
        .collect::<Result<_>>()?;
    let job = Job { input, files, ..job };
    if trust {
        let review = client.review(origin.clone()).await.map_err(explain)?;
        if !review.is_trusted {
            client
                .trust(review.workspace, Some(review.settings), Some(review.scripts))
                .await
                .map_err(explain)?;
        }
    }
    if detach {
        return tasks::announce(
            &client.submit(origin, Job { can_ask: true, ..job }).await.map_err(explain)?,
            format.json,
        );
    }
    let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let mut display = Display::new(if quiet { Style::Quiet } else { Style::Progress });
    conclude(&take_turn(client, &origin, Job { can_ask, ..job }, &mut display).await?, format.json)
}

async fn piped() -> Result<String> {
    if std::io::stdin().is_terminal() {
        return Ok(String::new());
    }
    let mut reading = tokio::task::spawn_blocking(|| {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_PIPED as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let bytes = match tokio::time::timeout(Duration::from_secs(2), &mut reading).await {
        Ok(read) => read,
        Err(_) => {
            output::note("note: waiting for the end of stdin; to give none, add `< /dev/null`");
            reading.await
        }
    };
    let bytes = bytes?.context("cannot read stdin")?;
    ensure!(
        bytes.len() <= MAX_PIPED,
        "the input is larger than the limit of {} MiB",
        MAX_PIPED >> 20
    );
    ensure!(
        !bytes.contains(&0),
        "the input is not text in UTF-8\nhint: pass an image with --image"
    );
    if str::from_utf8(&bytes).is_err() {
        output::note(
            "warning: some bytes of the input are not UTF-8, and the model sees \u{fffd} for them",
        );
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_end().into())
}
