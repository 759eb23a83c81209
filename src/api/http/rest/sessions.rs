//! `/sessions`.

use super::route::{Asked, Json};
use crate::store::shelf::{Message, Selection, Subject, Summary, Tidying};
use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sessions {
    sessions: Vec<Summary>,
    next_cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Messages {
    /// Oldest first. With a `limit`, so many from the end.
    messages: Vec<Message>,
}

pub async fn list(asked: Asked, (): ()) -> Result<Json<Sessions>> {
    let page = asked
        .control
        .agents
        .page(&asked.caller, Subject::Session, asked.filters()?, |_| true)
        .await?;
    Ok(Json(Sessions { sessions: page.items, next_cursor: page.next_cursor }))
}

pub async fn show(asked: Asked, (): ()) -> Result<Json<Summary>> {
    Ok(Json(asked.control.agents.session(&asked.caller, &asked.name).await?.0))
}

pub async fn delete(asked: Asked, (): ()) -> Result<Json<Summary>> {
    let (summary, path) = asked.control.agents.session(&asked.caller, &asked.name).await?;
    ensure!(path.is_some(), "session {} is still at work", asked.name);
    let selection = Selection { ids: vec![asked.name], ..Selection::default() };
    let tidied = asked.control.agents.tidy(Subject::Session, Tidying::Delete, selection).await?;
    ensure!(tidied.problems.is_empty(), tidied.problems.join("\n"));
    Ok(Json(summary))
}

pub async fn messages(asked: Asked, (): ()) -> Result<Json<Messages>> {
    let limit = asked.filters()?.checked_limit()?;
    Ok(Json(Messages {
        messages: asked.control.agents.messages(&asked.caller, &asked.name, limit).await?,
    }))
}
