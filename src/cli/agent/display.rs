//! Shows a turn as it runs.

use crate::agents::Event;
use crate::cli::output;
use crate::store::shelf::{Refusal, Status};
use anyhow::Result;
use std::io::{IsTerminal, Write};

const WIDTH: usize = 160;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Text goes to stdout as it comes.
    Streaming,
    /// Only what the model says on its way shows, on stderr.
    Progress,
    Quiet,
}

pub struct Display {
    style: Style,
    /// Its id and its agent.
    pub session: Option<(String, String)>,
    /// For when the daemon stops.
    pub resume_hint: String,
    /// What the model has said since its last call.
    text: String,
    is_thinking: bool,
}

impl Display {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            session: None,
            resume_hint: String::new(),
            text: String::new(),
            is_thinking: false,
        }
    }

    pub fn show(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Text { text } => return self.add_text(text),
            Event::Reasoning { .. } if std::mem::replace(&mut self.is_thinking, true) => {
                return Ok(());
            }
            Event::Status { waiting: None, .. } => return Ok(()),
            Event::Retry { .. } | Event::Done(_) => self.end_text(false)?,
            _ => self.end_text(true)?,
        }
        self.is_thinking &= !matches!(event, Event::Result { .. } | Event::Done(_));
        match event {
            Event::Started { session_id, agent, model } if self.session.is_none() => {
                self.session = Some((session_id.clone(), agent.clone()));
                if self.resume_hint.is_empty() {
                    self.resume_hint =
                        format!("\nhint: `--session {session_id}` goes on from there");
                }
                self.progress(&format!("{agent} on {model}, session {session_id}"));
            }
            Event::Reasoning { .. } => self.progress("thinking…"),
            Event::Retry { reason, seconds } => {
                output::note(format_args!("warning: {reason}; trying again in {seconds:.1} s"))
            }
            Event::Call { tool, arguments, .. } => self.progress(&format!("→ {tool} {arguments}")),
            Event::Result { is_error, text, .. } => {
                self.progress(&format!("  {} {text}", if *is_error { "✗" } else { "←" }))
            }
            Event::Refused(refusal) => output::note(format_args!(
                "warning: refused, as there is no terminal to ask: {}\nhint: {}",
                refusal.question,
                remedy(refusal)
            )),
            Event::Compacted { before, after } => {
                self.progress(&format!("compacted from about {before} tokens to {after}"))
            }
            Event::Warning { text } => output::note(format_args!("warning: {text}")),
            Event::Done(report) => match (report.summary.status, &report.summary.error) {
                (Status::Canceled, Some(why)) => output::note(format_args!("Interrupted: {why}.")),
                (_, error) => {
                    error.iter().for_each(|error| output::note(format_args!("error: {error}")))
                }
            },
            _ => {}
        }
        Ok(())
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        self.text += text;
        if self.style == Style::Streaming { output::text(text) } else { Ok(()) }
    }

    fn end_text(&mut self, is_on_the_way: bool) -> Result<()> {
        let text = std::mem::take(&mut self.text);
        match self.style {
            Style::Streaming if !text.is_empty() && !text.ends_with('\n') => output::line("")?,
            Style::Progress if is_on_the_way && !text.trim().is_empty() => {
                output::note(text.trim())
            }
            _ => {}
        }
        Ok(())
    }

    /// One line, and dim on a terminal.
    fn progress(&self, text: &str) {
        if self.style == Style::Quiet {
            return;
        }
        let line = Vec::from_iter(text.lines().take(WIDTH).map(str::trim_end)).join(" ⏎ ");
        let line = output::inert(&output::clipped(&line, WIDTH));
        let is_dim = std::io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        _ = if is_dim {
            writeln!(std::io::stderr(), "\x1b[2m{line}\x1b[0m")
        } else {
            writeln!(std::io::stderr(), "{line}")
        };
    }
}

fn remedy(refusal: &Refusal) -> String {
    let flags = refusal
        .rules
        .iter()
        .filter_map(|rule| Some(format!("--allow {}", shlex::try_quote(rule).ok()?)));
    match Vec::from_iter(flags).join(" ") {
        flags if flags.is_empty() => {
            "no --allow can name this call, as it is more than plain commands; run at a terminal"
                .into()
        }
        flags => format!("to grant it, pass {flags}"),
    }
}
