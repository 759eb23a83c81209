//! `khabot chat`: a conversation at the terminal.

use super::display::{Display, Style};
use super::{Options, exit_code, take_turn};
use crate::api::control::{AgentsApiClient, RecordsApiClient};
use crate::cli::control_client;
use crate::cli::{output, sessions};
use crate::config::Home;
use crate::store::shelf::{Job, Message, Mode, Record, Role, reading};
use anyhow::Result;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

const HELP: &str = "/new starts another session, and /exit or Ctrl-D leaves. Ctrl-C interrupts a turn. A line that ends in \\ goes on.";
/// How many messages of a resumed session are shown.
const RECAP: usize = 4;
const HISTORY: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// [default: default]
    agent: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub async fn run(home: &Home, Args { agent, options }: Args) -> Result<ExitCode> {
    let mut client = control_client::or_start(home)?;
    let (origin, job) = options.job(home, &client, agent).await?;
    let is_terminal = std::io::stdin().is_terminal();
    let mut job = Job { mode: Mode::Chat, can_ask: is_terminal, ..job };
    let mut editor = super::asking::editor(is_terminal)?;
    // A missing agent or key is better told before the user has written anything.
    match job.session_id.clone() {
        Some(id) => recap(&client.session(id).await?.1, &mut editor, is_terminal)?,
        None => {
            let partner = client.check(origin.clone(), job.clone()).await?;
            is_terminal.then(|| {
                output::note(format_args!("Talking to {partner}. /help lists the commands."))
            });
        }
    }
    let (mut display, mut code) = (Display::new(Style::Streaming), ExitCode::SUCCESS);
    while let Some(input) = read(&mut editor, is_terminal)? {
        match input.trim() {
            "" => {}
            "/exit" | "/quit" => break,
            "/new" | "/clear" => (job.session_id, display) = (None, Display::new(Style::Streaming)),
            word if word
                .strip_prefix('/')
                .is_some_and(|name| name.chars().all(char::is_alphabetic)) =>
            {
                output::note(HELP)
            }
            _ => {
                // It may have been stopped while the user thought.
                if client.interrupt().await.is_err() {
                    client = control_client::or_start(home)?;
                }
                let turn = Job { input, ..job.clone() };
                match take_turn(&client, &origin, turn, None, &mut display).await {
                    Ok(report) if report.outcome.cause.is_some() && !is_terminal => {
                        code = exit_code(&report)
                    }
                    Err(error) if is_terminal => output::note(format_args!("error: {error:#}")),
                    outcome => _ = outcome?,
                }
                if let Some((id, agent)) = display.session.clone() {
                    (job.session_id, job.agent, job.images) = (Some(id), Some(agent), Vec::new());
                }
            }
        }
    }
    if let Some(id) = job.session_id.filter(|_| is_terminal) {
        output::note(format_args!("To go on: khabot chat --resume {id}"));
    }
    Ok(code)
}

/// Shows where a session was, and lets the arrow keys bring back what the user wrote.
fn recap(path: &Path, editor: &mut DefaultEditor, is_shown: bool) -> Result<()> {
    let lines = reading::tail(path, HISTORY)?;
    let first_shown = if is_shown { lines.len().saturating_sub(RECAP) } else { lines.len() };
    for (at, line) in lines.into_iter().enumerate() {
        let Record::Message(message) = line.record else { continue };
        if message.role == Role::User {
            editor.add_history_entry(&message.text)?;
        }
        if at >= first_shown {
            output::note(sessions::markdown(&Message {
                text: output::clipped(&message.text, 1000),
                ..message
            }));
        }
    }
    Ok(())
}

/// None at the end. Ctrl-C drops what has been typed.
fn read(editor: &mut DefaultEditor, is_terminal: bool) -> Result<Option<String>> {
    let mut text = String::new();
    loop {
        let prompt = if !is_terminal {
            ""
        } else if text.is_empty() {
            "> "
        } else {
            "… "
        };
        let line = match editor.readline(prompt) {
            Err(ReadlineError::Eof) => return Ok((!text.is_empty()).then_some(text)),
            Err(ReadlineError::Interrupted) => {
                output::note("Ctrl-D leaves.");
                return Ok(Some(String::new()));
            }
            line => line?,
        };
        match line.strip_suffix('\\') {
            Some(start) => text.extend([start, "\n"]),
            None => {
                text += &line;
                editor.add_history_entry(&text)?;
                return Ok(Some(text));
            }
        }
    }
}
