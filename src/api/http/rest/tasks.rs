//! `/tasks`.

use super::route::{Accepted, Asked, Events, Json};
use crate::agents::{Answer, Submission, Task};
use crate::config::Objection;
use crate::store::shelf::{Job, Report, Subject, Summary};
use crate::supervisor::{Caller, Origin};
use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::path::PathBuf;
use std::sync::Arc;

/// Dialects differ on what `\S` means.
pub const NOT_BLANK: &str =
    r"[^\t-\r \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placing {
    /// Goes on with this session.
    #[serde(alias = "session_id")]
    session_id: Option<String>,
    /// A repeat with the same key gets the first task.
    #[serde(alias = "request_key")]
    request_key: Option<String>,
    /// The full path of the folder to work in. Only the owner can choose it.
    workspace: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    #[schemars(regex(pattern = NOT_BLANK))]
    prompt: String,
    /// Paths in the workspace.
    #[schemars(length(max = 100))]
    files: Option<Vec<String>>,
    /// Any JSON, which the agent is shown.
    context: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Assignment {
    input: Input,
    #[serde(flatten)]
    placing: Placing,
}

#[derive(Deserialize, JsonSchema)]
pub struct NewTask {
    /// With none, the session's own, or else `default`.
    agent: Option<String>,
    #[serde(flatten)]
    assignment: Assignment,
}

/// It has one of `answer`, `approve` and `content`.
#[derive(Deserialize, JsonSchema)]
#[schemars(extend("oneOf" = ["answer", "approve", "content"].map(given)))]
pub struct Response {
    /// To a question.
    #[serde(alias = "response", alias = "message")]
    answer: Option<String>,
    /// Of an ask. False declines whatever the task waits for.
    approve: Option<bool>,
    /// Of a form.
    content: Option<Map<String, Value>>,
    /// The `waiting.id` that this is for, so that it cannot answer a later one.
    id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tasks {
    tasks: Vec<Summary>,
    next_cursor: Option<String>,
}

fn given(key: &str) -> Value {
    json!({"required": [key], "properties": {key: {"not": {"type": "null"}}}})
}

pub async fn submit(
    asked: &Asked,
    job: Job,
    Placing { session_id, request_key, workspace }: Placing,
) -> Result<Arc<Task>> {
    let mut caller = asked.caller.clone();
    if let Some(folder) = workspace {
        asked.require_owner()?;
        caller = Caller::owner(Origin { workspace: Some(folder.clone()), ..caller.origin });
        ensure!(
            caller.workspace.is_some(),
            Objection::NotFound.because(format!(
                "{:.200} is not the full path of a project folder",
                folder.display().to_string()
            ))
        );
    }
    caller
        .limiter
        .iter()
        .try_for_each(|limiter| limiter.check_rate())
        .map_err(|why| Objection::Busy.because(format!("this token is {why}")))?;
    let job = Job {
        session_id,
        key: request_key.filter(|key| !key.is_empty()),
        is_detached: true,
        traceparent: asked.traceparent.clone(),
        ..job
    };
    asked.control.agents.submit(caller, Submission { job, ..Submission::default() }).await
}

pub async fn create(
    asked: Asked,
    NewTask { agent, assignment: Assignment { input, placing } }: NewTask,
) -> Result<Accepted<Report>> {
    let job = Job {
        agent,
        input: input.prompt,
        files: input.files.unwrap_or_default(),
        context: input.context,
        can_ask: true,
        ..Job::default()
    };
    Ok(Accepted(submit(&asked, job, placing).await?.report()))
}

pub async fn create_for_agent(asked: Asked, assignment: Assignment) -> Result<Accepted<Report>> {
    let agent = Some(asked.name.clone());
    create(asked, NewTask { agent, assignment }).await
}

pub async fn list(asked: Asked, (): ()) -> Result<Json<Tasks>> {
    let page =
        asked.control.agents.page(&asked.caller, Subject::Task, asked.filters()?, |_| true).await?;
    Ok(Json(Tasks { tasks: page.items, next_cursor: page.next_cursor }))
}

async fn find(asked: &Asked) -> Result<Arc<Task>> {
    asked.control.agents.task(&asked.caller, &asked.name).await
}

pub async fn show(asked: Asked, (): ()) -> Result<Json<Report>> {
    Ok(Json(find(&asked).await?.report()))
}

pub async fn events(asked: Asked, (): ()) -> Result<Events> {
    find(&asked).await.map(Events)
}

pub async fn respond(
    asked: Asked,
    Response { answer, approve, content, id }: Response,
) -> Result<Json<Report>> {
    let task = find(&asked).await?;
    let answer = match (answer, approve, content) {
        (Some(text), None, None) => Answer::Text(text),
        (None, Some(true), None) => Answer::Once,
        (None, Some(false), None) => Answer::No,
        (None, None, Some(content)) => Answer::Form(content.into()),
        _ => {
            return Err(Objection::Invalid.because("give one of `answer`, `approve` and `content`"));
        }
    };
    task.answer(id.as_deref(), answer).map(|()| Json(task.report()))
}

pub async fn cancel(asked: Asked, (): ()) -> Result<Json<Report>> {
    Ok(Json(find(&asked).await?.cancel().await))
}
