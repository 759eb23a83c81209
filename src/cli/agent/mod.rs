//! The commands that run agents, and those that show them.

pub mod chat;
mod display;
pub mod inspect;
pub mod run;

use super::control_client::explain;
use super::{Place, output};
use crate::agents::{Answer, Cause, Event, Job, Outcome};
use crate::api::control::AgentsApiClient;
use crate::config::{Home, Rule};
use crate::hub::Petition;
use crate::supervisor::{Caller, Origin};
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use display::Display;
use jsonrpsee::core::client::Client;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, DefaultEditor};
use std::path::PathBuf;
use std::process::ExitCode;
use tokio::signal::unix::{SignalKind, signal};

const INTERRUPTED: u8 = 130;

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
        if Caller::owner(origin.clone()).workspace.is_none() {
            output::note(format_args!(
                "note: this is no project folder, so the agent works in {}",
                home.scratch().display()
            ));
        }
        let session_id = match self.continues {
            true => Some(
                client
                    .last_session(origin.clone(), agent.clone())
                    .await
                    .map_err(explain)?
                    .session_id,
            ),
            false => self.session,
        };
        let image = |path: &PathBuf| {
            let read = || {
                ensure!(
                    path.metadata().map(|file| file.is_file() && file.len() <= 4 << 20)?,
                    "it is not a file of up to 3.75 MB"
                );
                Ok(BASE64_STANDARD.encode(std::fs::read(path)?))
            };
            read().with_context(|| format!("cannot use the image {}", path.display()))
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
async fn follow(
    client: &Client,
    origin: &Origin,
    job: Job,
    display: &mut Display,
) -> Result<Outcome> {
    let (mut interrupts, mut is_interrupted) = (signal(SignalKind::interrupt())?, false);
    let mut events = client.turn(origin.clone(), job).await.map_err(explain)?;
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            _ = interrupts.recv() => {
                ensure!(!std::mem::replace(&mut is_interrupted, true), "interrupted");
                client.interrupt().await.map_err(explain)?;
                continue;
            }
        };
        let event = event.with_context(|| {
            format!("the daemon stopped during the turn{}", display.resume_hint())
        })??;
        display.show(&event)?;
        match event {
            Event::Done(outcome) => return Ok(outcome),
            Event::Ask { id, petition } => match ask(&petition)? {
                Some(answer) => _ = client.answer(id, answer).await.map_err(explain)?,
                None => client.interrupt().await.map_err(explain)?,
            },
            _ => {}
        }
    }
}

fn editor(is_terminal: bool) -> Result<DefaultEditor> {
    // It writes to the terminal itself, as stdout may be redirected.
    let behavior = if is_terminal { Behavior::PreferTerm } else { Behavior::Stdio };
    Ok(DefaultEditor::with_config(rustyline::Config::builder().behavior(behavior).build())?)
}

/// None for Ctrl-C.
fn ask(petition: &Petition) -> Result<Option<Answer>> {
    let rules = petition.rules.join("`, `");
    let always = match petition.can_be_allowed {
        _ if rules.is_empty() => String::new(),
        true => format!(", [a]lways (saves `{rules}` under `allow`)"),
        false => ", [a]lways in this chat".into(),
    };
    output::note(&petition.question);
    // What was typed before the question appeared is no answer to it.
    _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
    let mut editor = editor(true)?;
    loop {
        let line = match editor.readline(&output::inert(&format!("[y]es once{always}, or [N]o? ")))
        {
            Err(ReadlineError::Interrupted | ReadlineError::Eof) => return Ok(None),
            line => line?.trim().to_lowercase(),
        };
        match &*line {
            "y" | "yes" | "o" | "once" => return Ok(Some(Answer::Once)),
            "a" | "always" if !always.is_empty() => return Ok(Some(Answer::Always)),
            "" | "n" | "no" => return Ok(Some(Answer::No)),
            _ => {}
        }
    }
}

fn exit_code(outcome: &Outcome) -> ExitCode {
    ExitCode::from(match outcome.cause {
        None => 0,
        Some(Cause::Error) => 1,
        Some(Cause::Limit) => 4,
        Some(Cause::Hook) => 5,
        Some(Cause::Interrupted) => INTERRUPTED,
    })
}
