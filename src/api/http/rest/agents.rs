//! `/agents`.

use super::route::{Asked, Either, Json};
use super::tasks::{NOT_BLANK, Placing, submit};
use crate::agents::{AgentList, AgentSummary};
use crate::store::shelf::{Job, Mode, Refusal, Status, Usage};
use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
pub struct Chat {
    #[schemars(regex(pattern = NOT_BLANK))]
    message: String,
    #[serde(flatten)]
    placing: Placing,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatReply {
    session_id: String,
    response: String,
    agent_name: String,
    task_id: String,
    usage: Usage,
    refused: Vec<Refusal>,
}

pub async fn list(asked: Asked, (): ()) -> Result<Json<AgentList>> {
    Ok(Json(asked.control.agents.list(&asked.caller)))
}

pub async fn show(asked: Asked, (): ()) -> Result<Json<AgentSummary>> {
    asked.control.agents.describe(&asked.caller, &asked.name).map(Json)
}

/// Only a stream can tell its reader of an ask, so without one asks are refused.
pub async fn chat(asked: Asked, Chat { message, placing }: Chat) -> Result<Either<ChatReply>> {
    let job = Job {
        agent: Some(asked.name.clone()),
        input: message,
        mode: Mode::Chat,
        can_ask: asked.takes_events,
        ..Job::default()
    };
    let task = submit(&asked, job, placing).await?;
    if asked.takes_events {
        return Ok(Either::Events(task));
    }
    let (report, task_id) = (task.end().await, task.id().into());
    let (summary, outcome) = (report.summary, report.outcome);
    ensure!(
        summary.status == Status::Finished,
        "task {task_id} has no answer: {}",
        summary.error.unwrap_or_default()
    );
    Ok(Either::Json(ChatReply {
        session_id: summary.session_id,
        response: outcome.output,
        agent_name: summary.agent,
        task_id,
        usage: summary.usage,
        refused: outcome.refused,
    }))
}
