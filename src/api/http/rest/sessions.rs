//! `/sessions`.

use super::route::{Asked, Json};
use crate::agents::blocking;
use crate::store::shelf::{Message, Record, Selection, Subject, Summary, Tidying, reading};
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
    let (_, path) = asked.control.agents.session(&asked.caller, &asked.name).await?;
    let lines = blocking(move || {
        path.map_or(Ok(Vec::new()), |path| reading::tail(&path, limit.unwrap_or(usize::MAX)))
    })
    .await?;
    let messages = lines.into_iter().filter_map(|line| {
        if let Record::Message(message) = line.record { Some(message) } else { None }
    });
    Ok(Json(Messages { messages: messages.collect() }))
}
