//! `khabot run`: one job, with the answer on stdout.

use super::display::{Display, Style};
use super::{Options, conclude, take_turn, tasks};
use crate::api::control::{AgentsApiClient, ControlApiClient};
use crate::cli::control_client;
use crate::cli::control_client::Client;
use crate::cli::{Format, output};
use crate::config::Home;
use crate::models::tape::{Recording, Taping};
use crate::store::shelf::Job;
use anyhow::{Context, Result, ensure};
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
    /// Save what the models and the tools said, without secrets.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["detach", "session", "continues"])]
    record: Option<PathBuf>,
    /// Run a recording again, with no model, key or side effect. It stops where a request differs.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["detach", "session", "continues", "record"])]
    replay: Option<PathBuf>,
    /// In a replay, ask the real model, and take only the tools' results from the recording.
    #[arg(long, requires = "replay")]
    live_model: bool,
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
        client.make_ephemeral().await?;
    }
    let outcome = work(home, &client, input, args).await;
    // It may stop before its answer is out.
    if is_ephemeral && client.leave_if_ephemeral().await.unwrap_or(true) {
        client.on_disconnect().await;
    }
    outcome
}

async fn input(Args { words, input, replay, .. }: &Args) -> Result<String> {
    let given = input.clone().unwrap_or_else(|| words.join(" "));
    let parts = [if given == "-" { "" } else { &given }, &piped().await?];
    let input =
        Vec::from_iter(parts.into_iter().filter(|part| !part.trim().is_empty())).join("\n\n");
    ensure!(
        !input.is_empty() || replay.is_some(),
        "there is no input\nhint: pass --input TEXT, or pipe it in"
    );
    Ok(input)
}

async fn work(
    home: &Home,
    client: &Client,
    input: String,
    Args {
        agent, files, detach, trust, quiet, record, replay, live_model, options, format, ..
    }: Args,
) -> Result<ExitCode> {
    let (origin, job) = options.job(home, client, agent).await?;
    let files = files
        .iter()
        .map(|file| Ok(std::path::absolute(file)?.to_string_lossy().into()))
        .collect::<Result<_>>()?;
    let job = Job { input, files, ..job };
    if trust {
        super::trust(client, &origin).await?;
    }
    if detach {
        return tasks::announce(
            &client.submit(origin, Job { can_ask: true, ..job }).await?,
            format.json,
        );
    }
    let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let mut display = Display::new(if quiet { Style::Quiet } else { Style::Progress });
    let (job, taping) = match replay {
        Some(path) => replay_of(Recording::load(&path)?, job, live_model),
        None => (Job { can_ask, ..job }, record.is_some().then_some(Taping::Record)),
    };
    let has_tape = taping.is_some();
    let report = take_turn(client, &origin, job, taping, &mut display).await?;
    let code = conclude(&report, format.json)?;
    if has_tape {
        let take = client.take().await?;
        take.recording.zip(record).map_or(Ok(()), |(recording, path)| recording.save(&path))?;
        // A task that has failed has told why.
        take.difference
            .filter(|_| report.summary.error.is_none())
            .map_or(Ok(()), |text| Err(anyhow::Error::msg(text)))?;
    }
    Ok(code)
}

/// What is given now stands in for what was recorded.
fn replay_of(recording: Recording, given: Job, has_live_model: bool) -> (Job, Option<Taping>) {
    let then = recording.job.clone();
    let (input, images) = if given.input.is_empty() {
        (then.input, then.images)
    } else {
        (given.input, given.images)
    };
    let allow = if given.allow.is_empty() { then.allow } else { given.allow };
    let job = Job {
        input,
        images,
        allow,
        agent: given.agent.or(then.agent),
        model: given.model.or(then.model),
        can_ask: then.can_ask,
        ..given
    };
    (job, Some(Taping::Replay { recording: recording.into(), has_live_model }))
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
