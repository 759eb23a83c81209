//! `khabot schedules`.

use super::control_client;
use super::output;
use super::shelf::local;
use crate::api::control::SchedulesApiClient;
use crate::config::Home;
use crate::schedules::{Delivery, ScheduleReport, Tick, Verdict};
use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the schedules. This is the default.
    List,
    /// Show a schedule and its last ticks.
    #[command(alias = "history")]
    Show { name: String },
    /// Let a schedule tick.
    Start { name: String },
    /// Keep a schedule from ticking, over restarts too.
    Stop { name: String },
    /// Run a schedule now, and print the task's id.
    #[command(alias = "run")]
    Trigger { name: String },
}

pub async fn run(home: &Home, Args { command, json }: Args) -> Result<ExitCode> {
    let client = control_client::or_start(home)?;
    let (report, has_history) = match command.unwrap_or(Command::List) {
        Command::List => {
            let schedules = client.schedules().await?;
            match &schedules[..] {
                _ if json => output::json(&serde_json::json!({"schedules": schedules}))?,
                [] => output::note(format_args!(
                    "There are no schedules. Add them under `schedules` in {}",
                    home.settings().display()
                )),
                all => print(all)?,
            }
            return Ok(ExitCode::SUCCESS);
        }
        Command::Trigger { name } => {
            let task = client.trigger(name).await?;
            return super::agent::tasks::announce(&task, json);
        }
        Command::Show { name } => (client.schedule(name).await, true),
        Command::Start { name } => (client.switch(name, true).await, false),
        Command::Stop { name } => (client.switch(name, false).await, false),
    };
    let report = report?;
    if json {
        output::json(&report)?;
    } else {
        print(std::slice::from_ref(&report))?;
        output::table(report.history.iter().filter(|_| has_history).map(row))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn word(verdict: Verdict) -> String {
    format!("{verdict:?}").to_lowercase()
}

fn print(schedules: &[ScheduleReport]) -> Result<()> {
    output::table(schedules.iter().cloned().map(|schedule| {
        let next =
            schedule.next_tick.map_or("stopped".into(), |time| format!("next {}", local(time)));
        let last = schedule
            .last_tick
            .zip(schedule.last_result)
            .map_or("never run".into(), |(time, result)| {
                format!("{} at {}", word(result), local(time))
            });
        [
            schedule.name,
            schedule.agent.unwrap_or_default(),
            schedule.cron.unwrap_or_default(),
            next,
            last,
        ]
    }))?;
    let faults = schedules.iter().filter_map(|schedule| {
        Some(format!("schedule `{}`: {}", schedule.name, schedule.error.as_ref()?))
    });
    output::warnings(faults);
    Ok(())
}

fn row(tick: &Tick) -> [String; 4] {
    let alert = match &tick.alert {
        None => String::new(),
        Some(Delivery::Pending { error: None }) => " (being sent)".into(),
        Some(Delivery::Pending { error: Some(error) }) => {
            format!(" (not sent yet: {})", output::clipped(error, 60))
        }
        Some(Delivery::Sent) => " (sent)".into(),
        Some(Delivery::Failed { error }) => format!(" (not sent: {})", output::clipped(error, 60)),
    };
    let message = tick.message.as_deref().and_then(|text| text.lines().next()).unwrap_or_default();
    [
        format!("  {}", local(tick.at)),
        tick.task_id.clone().unwrap_or_default(),
        word(tick.result),
        output::clipped(message, 80) + &alert,
    ]
}
