//! What `khabot sessions` and `khabot tasks` share: listing, archiving and pruning.

use super::{Consent, Place, output, success_if};
use crate::api::control::RecordsApiClient;
use crate::cli::control_client::Client;
use crate::store::shelf::{Query, Selection, Status, Subject, Summary, Tidying};
use anyhow::{Result, anyhow, ensure};
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use serde_json::json;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Filters {
    /// Only this agent's.
    #[arg(long, global = true)]
    agent: Option<String>,
    /// Only those with this status.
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
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Chosen {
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

pub fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

impl Filters {
    fn query(self) -> Query {
        let Self { agent, status, since, until, limit, cursor, .. } = self;
        Query { agent, status, since, until, limit, cursor }
    }
}

pub async fn list(client: &Client, subject: Subject, filters: Filters) -> Result<ExitCode> {
    let (json, page) =
        (filters.json, client.list(Place::default().origin()?, subject, filters.query()).await?);
    let row = |found: &Summary| {
        let status =
            format!("{}{}", found.status.name(), if found.is_archived { ", archived" } else { "" });
        let size = match &found.task {
            Some(task) => output::count(task.iterations, "step"),
            None => output::count(found.message_count.unwrap_or_default(), "message"),
        };
        [
            found.id().into(),
            local(found.created_at),
            found.agent.clone(),
            status,
            size,
            output::clipped(&found.title, 60),
        ]
    };
    match &page.next_cursor {
        _ if json => output::json(&page.listing(subject))?,
        _ if page.items.is_empty() => {
            output::note(format_args!("There are no such {}s.", subject.name()))
        }
        more => {
            output::table(page.items.iter().map(row))?;
            more.iter()
                .for_each(|cursor| output::note(format_args!("For more, add --cursor {cursor}")));
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn tidy(
    client: &Client,
    subject: Subject,
    tidying: Tidying,
    Chosen { ids, older_than, dry_run, consent }: Chosen,
    filters: Filters,
) -> Result<ExitCode> {
    let (json, query, noun) = (filters.json, filters.query(), subject.name());
    ensure!(
        query.limit.is_none(),
        "--limit is only for listing\nhint: choose by id, or with --older-than"
    );
    ensure!(ids.is_empty() || query == Query::default(), "give ids or filters, not both");
    let selection = Selection { ids, query, idle_since: older_than, ..Selection::default() };
    let chosen = client.select(subject, tidying, selection.clone()).await?;
    if dry_run {
        if json {
            output::json(&json!({format!("{noun}s"): chosen}))?
        } else {
            chosen.iter().try_for_each(output::line)?
        }
        return Ok(ExitCode::SUCCESS);
    }
    if tidying == Tidying::Delete && !chosen.is_empty() {
        let age = older_than
            .map_or(String::new(), |time| format!(", last active before {},", local(time)));
        consent.require(&format!("Delete {}{age} for good?", output::count(chosen.len(), noun)))?;
    }
    let tidied = client.tidy(subject, tidying, selection).await?;
    if json {
        output::json(&json!({format!("{noun}s"): tidied.ids, "problems": tidied.problems}))?;
    }
    output::warnings(&tidied.problems);
    output::note(format_args!("{} {}.", tidying.verb(), output::count(tidied.ids.len(), noun)));
    success_if(tidied.problems.is_empty())
}
