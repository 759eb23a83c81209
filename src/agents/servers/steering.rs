//! The `tasks` server: what follows a task, and what a task asks with.

use crate::agents::{Agents, Answer};
use crate::hub::desk::ROLE_KEY;
use crate::store::shelf::{Need, Waiting};
use anyhow::{Context, Result};
use khabot_kit::{Call, CallToolResult, Effect, Toolbox, content};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

/// Waits for an agent's task that is not yet over.
#[derive(Deserialize, JsonSchema)]
struct Wait {
    task_id: String,
    /// Default 45
    wait_seconds: Option<f64>,
}

/// Answers the question that a task waits on. It cannot approve a call.
#[derive(Deserialize, JsonSchema)]
struct Respond {
    task_id: String,
    #[serde(alias = "response", alias = "message")]
    answer: String,
    wait_seconds: Option<f64>,
}

/// Stops a task, and those that it has started.
#[derive(Deserialize, JsonSchema)]
struct Cancel {
    task_id: String,
}

/// Asks whoever gave you the task, and waits for the answer. Only if you cannot go on without it.
#[derive(Deserialize, JsonSchema)]
struct Ask {
    question: String,
}

type State = Arc<Arc<Agents>>;

pub fn server(agents: Arc<Agents>) -> Toolbox<Arc<Agents>> {
    Toolbox::new("tasks", agents)
        .tool("wait", Effect::Reads, wait)
        .marked(ROLE_KEY, "steer")
        .tool("respond", Effect::Adds, respond)
        .marked(ROLE_KEY, "steer")
        .tool("cancel", Effect::Sets, cancel)
        .marked(ROLE_KEY, "steer")
        .tool("ask", Effect::Reads, ask)
        .marked(ROLE_KEY, "ask")
}

async fn wait(
    Wait { task_id, wait_seconds }: Wait,
    agents: State,
    call: Call,
) -> Result<CallToolResult> {
    let ticket = agents.ticket(&call)?;
    let task = agents.task(&ticket.caller, task_id.trim()).await?;
    Ok(agents.attend(&task, &ticket, &call, wait_seconds).await)
}

async fn respond(
    Respond { task_id, answer, wait_seconds }: Respond,
    agents: State,
    call: Call,
) -> Result<CallToolResult> {
    agents
        .task(&agents.ticket(&call)?.caller, task_id.trim())
        .await?
        .answer(None, Answer::Text(answer))?;
    wait(Wait { task_id, wait_seconds }, agents, call).await
}

async fn cancel(Cancel { task_id }: Cancel, agents: State, call: Call) -> Result<CallToolResult> {
    let report = agents.task(&agents.ticket(&call)?.caller, task_id.trim()).await?.cancel().await;
    let mut result = agents.result(&report);
    result.is_error = Some(false);
    Ok(result)
}

async fn ask(Ask { question }: Ask, agents: State, call: Call) -> Result<CallToolResult> {
    let acting = agents.ticket(&call)?.caller.agent.clone().context("only an agent can ask")?;
    match agents
        .any_task(&acting.task)
        .await?
        .wait_for(Waiting::new(Need::Question, question))
        .await
    {
        Answer::Text(answer) => content::text(answer),
        _ => content::text("They declined to answer. Go on as best you can."),
    }
}
