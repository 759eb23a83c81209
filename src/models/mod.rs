//! Language models, behind one trait. The wire formats are genai's work.

mod chat_frames;
mod convert;
mod endpoint;
mod fault;
mod remote;
mod service;
pub mod tape;

pub use endpoint::Models;

use crate::store::shelf::{Message, Role};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub trait Model: Send + Sync {
    /// `provider/model`.
    fn name(&self) -> &str;

    /// How many tokens a request can have.
    fn window(&self) -> usize;

    /// It tries again by itself where that may help.
    fn reply<'a>(
        &'a self,
        request: Request<'a>,
        listener: Listener<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>>;
}

/// Who wrote a message, where it is shown as text.
pub fn author(message: &Message) -> String {
    match (message.role, message.tool.as_deref().unwrap_or_default()) {
        (Role::User, _) => "user".into(),
        (Role::Assistant, _) => "agent".into(),
        (Role::Reminder, _) => "khabot".into(),
        (Role::Tool, tool) if message.is_error => format!("error of {tool}"),
        (Role::Tool, tool) => format!("result of {tool}"),
    }
}

pub type Listener<'a> = &'a (dyn Fn(News) + Sync);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [Tool],
    pub messages: &'a [Message],
    /// The same for requests that extend each other. None for one that nothing will extend.
    pub cache_key: Option<&'a str>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: serde_json::Value,
}

/// What happens while a reply is awaited.
pub enum News {
    Text(String),
    Reasoning(String),
    /// What has come so far is void.
    Retry {
        reason: String,
        wait: Duration,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    pub message: Message,
    /// It ends at the limit on output, and not where the model meant it to.
    pub is_cut: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Failure {
    /// The request does not fit the model's window.
    Overflow(String),
    Other(String),
}
