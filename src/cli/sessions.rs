//! `khabot sessions`. Transcripts only grow, so they are read here, whatever their size.

use super::control_client::{self, explain};
use super::{Consent, output, success_if};
use crate::api::control::AgentsApiClient;
use crate::config::Home;
use crate::store::sessions::{
    Line, Message, Query, Record, Role, Selection, Status, Summary, Tidying, reading,
};
use anyhow::{Result, anyhow, ensure};
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use jsonrpsee::core::client::Client;
use std::path::Path;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Only this agent's.
    #[arg(long, global = true)]
    agent: Option<String>,
    /// Only those whose last turn ended so.
    #[arg(long, global = true, value_enum, ignore_case = true)]
    status: Option<Status>,
    /// Only those begun from then on: a date, a time, or an age such as 12h or 7d.
    #[arg(long, global = true, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only those begun before then.
    #[arg(long, global = true, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// How many to list [default: 50]
    #[arg(short = 'n', long, global = true)]
    limit: Option<usize>,
    /// Go on where a listing ended.
    #[arg(long, global = true)]
    cursor: Option<String>,
    /// Print JSON.
    #[arg(long, global = true)]
    json: bool,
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

#[derive(clap::Args)]
struct Chosen {
    #[arg(required_unless_present = "older_than", conflicts_with = "older_than")]
    ids: Vec<String>,
    /// All that have lain still for this long, such as 30d.
    #[arg(long, value_name = "AGE", value_parser = moment)]
    older_than: Option<Timestamp>,
    /// Print their ids, and change nothing.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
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

/// A bare number is an age in days, and a date is in the local zone.
fn moment(text: &str) -> Result<Timestamp> {
    let number = text.trim_end_matches(['m', 'M', ' ']);
    ensure!(
        number == text || number.parse::<f64>().is_err(),
        "write {number}mo for months, or {number}min for minutes"
    );
    let age = text
        .parse::<jiff::Span>()
        .or_else(|_| format!("{text}d").parse())
        .ok()
        .filter(|age| !age.is_negative());
    let local =
        || text.parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok();
    let zoned = local().or_else(|| ZonedDateTime::now().checked_sub(age?).ok());
    let time = text.parse().ok().or(zoned.map(|time| time.timestamp()));
    time.ok_or_else(|| {
        anyhow!(
            "give a date such as 2027-01-31, a time such as 2027-01-31T12:00Z, or an age such as 7d"
        )
    })
}

pub async fn run(
    home: &Home,
    Args { command, agent, status, since, until, limit, cursor, json }: Args,
) -> Result<ExitCode> {
    let (client, query) =
        (control_client::or_start(home)?, Query { agent, status, since, until, limit, cursor });
    let (id, last, form) = match command.unwrap_or(Command::List) {
        Command::List => return list(&client, query, json).await,
        Command::Archive(chosen) => {
            return tidy(&client, Tidying::Archive, chosen, query, json).await;
        }
        Command::Prune(chosen) => return tidy(&client, Tidying::Delete, chosen, query, json).await,
        Command::Show { id, last } => (id, last, Form::Markdown),
        Command::Export { id, format } => (id, None, format),
    };
    let (summary, path) = client.session(id).await.map_err(explain)?;
    print(&summary, &path, last, if json { Form::Json } else { form })?;
    Ok(ExitCode::SUCCESS)
}

async fn list(client: &Client, query: Query, json: bool) -> Result<ExitCode> {
    let page = client.sessions(query).await.map_err(explain)?;
    let row = |found: &Summary| {
        let status =
            format!("{}{}", found.status.name(), if found.is_archived { ", archived" } else { "" });
        [
            found.session_id.clone(),
            local(found.created_at),
            found.agent.clone(),
            status,
            output::count(found.messages, "message"),
            output::clipped(&found.title, 60),
        ]
    };
    match &page.next_cursor {
        _ if json => output::json(&page)?,
        _ if page.sessions.is_empty() => output::note("There are no such sessions."),
        more => {
            output::table(&Vec::from_iter(page.sessions.iter().map(row)))?;
            more.iter()
                .for_each(|cursor| output::note(format_args!("For more, add --cursor {cursor}")));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

async fn tidy(
    client: &Client,
    tidying: Tidying,
    Chosen { ids, older_than, dry_run, consent }: Chosen,
    query: Query,
    json: bool,
) -> Result<ExitCode> {
    ensure!(
        query.limit.is_none(),
        "--limit is only for listing\nhint: choose by id, or with --older-than"
    );
    ensure!(ids.is_empty() || query == Query::default(), "give ids or filters, not both");
    let selection = Selection { ids, query, idle_since: older_than };
    let chosen = client.select(tidying, selection.clone()).await.map_err(explain)?;
    if dry_run {
        if json {
            output::json(&serde_json::json!({"sessions": chosen}))?
        } else {
            chosen.iter().try_for_each(output::line)?
        }
        return Ok(ExitCode::SUCCESS);
    }
    if tidying == Tidying::Delete && !chosen.is_empty() {
        let age = older_than
            .map_or(String::new(), |time| format!(", last active before {},", local(time)));
        consent.require(&format!(
            "Delete {}{age} for good?",
            output::count(chosen.len(), "session")
        ))?;
    }
    let tidied = client.tidy(tidying, selection).await.map_err(explain)?;
    if json {
        output::json(&tidied)?;
    }
    output::warnings(&tidied.problems);
    output::note(format_args!(
        "{} {}.",
        tidying.verb(),
        output::count(tidied.sessions.len(), "session")
    ));
    success_if(tidied.problems.is_empty())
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
        None => output::warnings(reading::each_line(path, 0, show)?.warning(path).as_slice()),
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
