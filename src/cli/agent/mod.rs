//! The commands that run agents, and those that show them.

mod asking;
pub mod chat;
mod display;
pub mod eval;
pub mod inspect;
pub mod run;
pub mod tasks;

use super::control_client::Client;
use super::{Place, output};
use crate::agents::Event;
use crate::api::control::{AccessApiClient, AgentsApiClient, RecordsApiClient};
use crate::config::{Home, Rule};
use crate::models::tape::Taping;
use crate::store::shelf::{Cause, Job, Report, Status};
use crate::supervisor::Origin;
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use display::Display;
use jsonrpsee::core::client::Subscription;
use std::path::PathBuf;
use std::process::ExitCode;
use tokio::signal::unix::{SignalKind, signal};

const INTERRUPTED: u8 = 130;
/// Just over what the daemon takes, which knows the providers' limit.
const MAX_IMAGE_FILE: u64 = 4 << 20;

/// What `chat` and `run` have in common.
#[derive(clap::Args)]
struct Options {
    /// In place of the agent's own.
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
    /// Go on with this session. The start of its id will do.
    #[arg(short, long, visible_alias = "resume", value_name = "ID")]
    session: Option<String>,
    /// Go on with the last session in this workspace.
    #[arg(short = 'c', long = "continue", conflicts_with = "session")]
    continues: bool,
    /// Approve the calls that this rule names, such as `git__*` or `shell__bash(git push *)`.
    #[arg(long, value_name = "RULE", value_parser = |text: &str| Rule::parse(text).map(|rule| rule.text))]
    allow: Vec<String>,
    /// Show the model an image with the first message.
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    #[command(flatten)]
    place: Place,
}

impl Options {
    async fn job(
        self,
        home: &Home,
        client: &Client,
        agent: Option<String>,
    ) -> Result<(Origin, Job)> {
        let origin = self.place.origin()?;
        super::note_scratch(home, &origin, "the agent works");
        let session_id = match self.continues {
            true => Some(client.last_session(origin.clone(), agent.clone()).await?.session_id),
            false => self.session,
        };
        let image = |path: &PathBuf| {
            let bytes = khabot_kit::file::bytes(path, MAX_IMAGE_FILE)
                .with_context(|| format!("cannot use the image {}", path.display()))?;
            Ok(BASE64_STANDARD.encode(bytes))
        };
        ensure!(self.image.len() <= 10, "a message can have at most 10 images");
        let images = self.image.iter().map(image).collect::<Result<_>>()?;
        Ok((
            origin,
            Job {
                agent,
                session_id,
                images,
                model: self.model,
                allow: self.allow,
                ..Job::default()
            },
        ))
    }
}

/// Runs one turn to its end. Ctrl-C interrupts it, and a second one gives up waiting for that.
async fn take_turn(
    client: &Client,
    origin: &Origin,
    job: Job,
    taping: Option<Taping>,
    display: &mut Display,
) -> Result<Report> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let events = client.turn(origin.clone(), job, taping).await?;
    let interruptions = async {
        interrupts.recv().await;
        client.interrupt().await?;
        interrupts.recv().await;
        bail!("interrupted")
    };
    tokio::select! {
        report = follow(client, events, display, true) => report,
        failure = interruptions => failure,
    }
}

/// Shows a task until its end, and if `answers` puts what it waits for to the user.
async fn follow(
    client: &Client,
    mut events: Subscription<Event>,
    display: &mut Display,
    answers: bool,
) -> Result<Report> {
    loop {
        let event = events.next().await.with_context(|| {
            format!("the daemon stopped during the turn{}", display.resume_hint)
        })??;
        display.show(&event)?;
        match event {
            Event::Done(report) => return Ok(*report),
            Event::Status { waiting: Some(waiting), .. } if answers => match asking::ask(&waiting)?
            {
                Some(answer) => output::warnings(client.answer(waiting.id, answer).await.err()),
                None => client.interrupt().await?,
            },
            Event::Status { waiting: Some(waiting), .. } => {
                output::note(format_args!("waiting: {}", waiting.message))
            }
            _ => {}
        }
    }
}

/// Trusts the workspace's `.khabot/` as it is now.
async fn trust(client: &Client, origin: &Origin) -> Result<()> {
    let review = client.review(origin.clone()).await?;
    if !review.is_trusted {
        client.trust(review.workspace, Some(review.settings), Some(review.scripts)).await?;
    }
    Ok(())
}

/// What a command that has waited for a task prints.
fn conclude(report: &Report, json: bool) -> Result<ExitCode> {
    if json {
        output::json(report)?;
    } else if report.summary.status == Status::Finished {
        output::line(&report.outcome.output)?;
    }
    Ok(exit_code(report))
}

fn exit_code(report: &Report) -> ExitCode {
    ExitCode::from(match report.outcome.cause {
        None if report.summary.status == Status::Finished => 0,
        None | Some(Cause::Error) => 1,
        Some(Cause::Limit) => 4,
        Some(Cause::Hook) => 5,
        Some(Cause::Interrupted) => INTERRUPTED,
    })
}
