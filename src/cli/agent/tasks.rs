//! `khabot tasks`.

use super::display::{Display, Style};
use super::{asking, conclude, follow};
use crate::agents::Answer;
use crate::api::control::AgentsApiClient;
use crate::cli::control_client;
use crate::cli::shelf::{self, Chosen, Filters, local};
use crate::cli::{Place, output};
use crate::config::Home;
use crate::store::shelf::{Need, Report, Subject, Tidying, Waiting};
use anyhow::{Context, Result, ensure};
use std::io::IsTerminal;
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
    /// List tasks, newest first. This is the default.
    List,
    /// Show a task, and what it waits for. The start of an id will do.
    #[command(alias = "get")]
    Show { id: String },
    /// Follow a task to its end, and print its answer.
    #[command(alias = "follow")]
    Wait { id: String },
    /// Answer a task's question, or a form with JSON. With no answer, it asks.
    #[command(alias = "answer")]
    Respond {
        id: String,
        #[arg(allow_hyphen_values = true)]
        answer: Option<String>,
    },
    /// Approve the call that a task waits with.
    Approve { id: String },
    /// Decline what a task waits for. The task goes on.
    Deny { id: String },
    /// Stop a task, and those that it has started.
    Cancel { id: String },
    /// Compress tasks that have ended. They can still be shown.
    Archive(Chosen),
    /// Delete tasks that have ended. Their sessions stay.
    #[command(alias = "delete")]
    Prune(Chosen),
}

pub async fn run(home: &Home, Args { command, filters }: Args) -> Result<ExitCode> {
    let (client, origin, json) =
        (control_client::or_start(home)?, Place::default().origin()?, filters.json);
    let find = async |id: String| anyhow::Ok(client.task(origin.clone(), id).await?);
    let answer = async |id: String, choose: &dyn Fn(&Waiting) -> Result<Answer>| {
        let report = find(id).await?;
        let waiting = report.waiting.as_ref().with_context(|| {
            format!(
                "task {} is {}, and waits for nothing",
                report.id(),
                report.summary.status.name()
            )
        })?;
        client.answer(waiting.id.clone(), choose(waiting)?).await?;
        output::note(format_args!("Answered: {}", waiting.message));
        find(report.id().into()).await
    };
    let report = match command.unwrap_or(Command::List) {
        Command::List => return shelf::list(&client, Subject::Task, filters).await,
        Command::Archive(chosen) => {
            return shelf::tidy(&client, Subject::Task, Tidying::Archive, chosen, filters).await;
        }
        Command::Prune(chosen) => {
            return shelf::tidy(&client, Subject::Task, Tidying::Delete, chosen, filters).await;
        }
        Command::Wait { id } => {
            let mut display = Display::new(Style::Progress);
            display.resume_hint =
                format!("\nhint: `khabot tasks wait {id}` starts the next, which takes it up");
            let events = client.follow(origin, id).await?;
            return conclude(&follow(&client, events, &mut display, false).await?, json);
        }
        Command::Show { id } => find(id).await?,
        Command::Respond { id, answer: text } => {
            answer(id, &|waiting| response(waiting, text.clone())).await?
        }
        Command::Approve { id } => answer(id, &|_| Ok(Answer::Once)).await?,
        Command::Deny { id } => answer(id, &|_| Ok(Answer::No)).await?,
        Command::Cancel { id } => client.cancel(origin, id).await?,
    };
    if json { output::json(&report) } else { print(&report) }.map(|()| ExitCode::SUCCESS)
}

fn response(waiting: &Waiting, given: Option<String>) -> Result<Answer> {
    match given {
        Some(json) if waiting.kind == Need::Form => {
            Ok(Answer::Form(serde_json::from_str(&json).context("a form takes a JSON object")?))
        }
        Some(text) => {
            ensure!(
                waiting.kind != Need::Ask,
                "the task waits for an approval\nhint: use `khabot tasks approve` or `deny`"
            );
            Ok(Answer::Text(text))
        }
        None => {
            ensure!(
                std::io::stdin().is_terminal(),
                "there is no terminal to ask: {}\nhint: give the answer after the id",
                waiting.message
            );
            asking::ask(waiting)?.context("nothing was answered")
        }
    }
}

/// Of a task that has just been started.
pub fn announce(report: &Report, json: bool) -> Result<ExitCode> {
    if json {
        output::json(report)?;
    } else {
        output::line(report.id())?;
        output::note(format_args!("To follow it: khabot tasks wait {}", report.id()));
    }
    Ok(ExitCode::SUCCESS)
}

fn print(report @ Report { summary, outcome, waiting, children }: &Report) -> Result<()> {
    let (id, task) = (report.id(), summary.task.as_ref());
    let spent = format!(
        "{}, {} tokens in and {} out",
        output::count(task.map_or(0, |task| task.iterations), "step"),
        summary.usage.input_tokens,
        summary.usage.output_tokens
    );
    let facts = [
        ("task", Some(id.into())),
        ("status", Some(summary.status.name().into())),
        ("agent", Some(summary.agent.clone())),
        ("input", Some(summary.title.clone())),
        ("begun", Some(local(summary.created_at))),
        ("session", Some(summary.session_id.clone())),
        ("workspace", summary.workspace.as_ref().map(|path| path.display().to_string())),
        ("schedule", summary.schedule.clone()),
        ("parent", task.and_then(|task| task.parent_task_id.clone())),
        (
            "children",
            (!children.is_empty()).then(|| Vec::from_iter(children.keys().cloned()).join(" ")),
        ),
        ("used", Some(spent)),
    ];
    output::table(facts.into_iter().filter_map(|(name, value)| Some([name.into(), value?])))?;
    let refused = outcome.refused.iter().map(|refusal| format!("Refused: {}", refusal.question));
    let need = waiting.iter().map(|waiting| {
        let remedy = match (waiting.kind, &waiting.schema) {
            (Need::Ask, _) => format!("\nhint: `khabot tasks approve {id}`, or `deny`"),
            (Need::Setup, _) => String::new(),
            (_, Some(schema)) => {
                format!("\nhint: `khabot tasks respond {id}`, or give it JSON that fits {schema}")
            }
            (_, None) => format!("\nhint: `khabot tasks respond {id} ANSWER`"),
        };
        format!("Waiting until {}: {}{remedy}", local(waiting.expires_at), waiting.message)
    });
    let texts = refused.chain(need).chain(summary.error.clone()).chain([outcome.output.clone()]);
    texts
        .filter(|text| !text.is_empty())
        .try_for_each(|text| output::line(format_args!("\n{text}")))
}
