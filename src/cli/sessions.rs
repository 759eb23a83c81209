//! `khabot sessions`. Transcripts only grow, so they are read here, whatever their size.

use super::control_client;
use super::output;
use super::shelf::{self, Chosen, Filters, local};
use crate::api::control::RecordsApiClient;
use crate::config::Home;
use crate::store::shelf::{Line, Message, Record, Role, Subject, Summary, Tidying, reading};
use anyhow::Result;
use std::path::Path;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List sessions, newest first. This is the default.
    List,
    /// Show a session's messages.
    Show {
        /// The start of it will do.
        id: String,
        /// Only this many, from the end.
        #[arg(long, visible_alias = "tail", value_name = "COUNT")]
        last: Option<usize>,
    },
    /// Print all of a session.
    Export {
        id: String,
        #[arg(long, value_enum, default_value_t = Form::Jsonl)]
        format: Form,
    },
    /// Compress sessions. They can still be shown and resumed.
    Archive(Chosen),
    /// Delete sessions.
    #[command(alias = "delete")]
    Prune(Chosen),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Form {
    /// Each record of the transcript.
    Jsonl,
    /// Its summary and its messages.
    Json,
    #[value(alias = "md")]
    Markdown,
}

pub async fn run(home: &Home, Args { command, filters }: Args) -> Result<ExitCode> {
    let (client, subject, json) = (control_client::or_start(home)?, Subject::Session, filters.json);
    let (id, last, form) = match command.unwrap_or(Command::List) {
        Command::List => return shelf::list(&client, subject, filters).await,
        Command::Archive(chosen) => {
            return shelf::tidy(&client, subject, Tidying::Archive, chosen, filters).await;
        }
        Command::Prune(chosen) => {
            return shelf::tidy(&client, subject, Tidying::Delete, chosen, filters).await;
        }
        Command::Show { id, last } => (id, last, Form::Markdown),
        Command::Export { id, format } => (id, None, format),
    };
    let (summary, path) = client.session(id).await?;
    print(&summary, &path, last, if json { Form::Json } else { form })?;
    Ok(ExitCode::SUCCESS)
}

fn print(summary: &Summary, path: &Path, last: Option<usize>, form: Form) -> Result<()> {
    match form {
        Form::Jsonl => {}
        Form::Json => output::text(&format!("{},\"messages\":[", summary_without_end(summary)?))?,
        Form::Markdown => output::line(heading(summary))?,
    }
    let mut comma = "";
    let mut show = |line: Line| match (form, &line.record) {
        (Form::Jsonl, _) => output::line(serde_json::to_string(&line)?),
        (Form::Json, Record::Message(_)) => output::text(&format!(
            "{}\n{}",
            std::mem::replace(&mut comma, ","),
            serde_json::to_string(&line)?
        )),
        (Form::Markdown, Record::Message(message)) => output::line(markdown(message)),
        (Form::Markdown, Record::Compaction(compaction)) => {
            output::line(format_args!("## compaction\n\n{}\n", compaction.summary))
        }
        _ => Ok(()),
    };
    let mut shown = Ok(());
    let show = |line| {
        if shown.is_ok() {
            shown = show(line);
        }
    };
    match last {
        Some(count) => reading::tail(path, count)?.into_iter().for_each(show),
        None => output::warnings(reading::each_line(path, 0, show)?.warning(path)),
    }
    shown?;
    if form == Form::Json { output::line("\n]}") } else { Ok(()) }
}

fn summary_without_end(summary: &Summary) -> Result<String> {
    let mut json = serde_json::to_string(summary)?;
    json.pop();
    Ok(json)
}

fn heading(
    Summary { session_id, agent, status, error, created_at, usage, .. }: &Summary,
) -> String {
    let (began, status) = (local(*created_at), status.name());
    let why = error
        .as_ref()
        .map_or(String::new(), |error| format!(" ({})", error.lines().next().unwrap_or_default()));
    let tokens = format!(
        "{} tokens in, {} of them cached, and {} out",
        usage.input_tokens, usage.cached_tokens, usage.output_tokens
    );
    format!("# Session {session_id}\n\nWith `{agent}`, begun {began}, {status}{why}. {tokens}.\n")
}

pub fn markdown(message: &Message) -> String {
    let (title, body) = match (message.role, message.tool.as_deref().unwrap_or_default()) {
        (Role::Tool, tool) => (
            format!("{} of {tool}", if message.is_error { "error" } else { "result" }),
            fenced(&message.text),
        ),
        (role, _) => (format!("{role:?}").to_lowercase(), message.text.clone()),
    };
    let calls =
        message.calls.iter().map(|call| fenced(&format!("{} {}", call.name, call.arguments)));
    let images = message.images.iter().map(|image| format!("An image, in blobs/{}", image.blob));
    let parts = [format!("## {title}"), body]
        .into_iter()
        .chain(calls)
        .chain(images)
        .filter(|part| !part.is_empty());
    Vec::from_iter(parts).join("\n\n") + "\n"
}

/// The fence is longer than any in the text, which so stays text.
fn fenced(text: &str) -> String {
    let fence =
        "`".repeat(text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}
