//! What a turn is asked to do, what it tells while it runs, and how it ends.

use super::prompt::Mode;
use crate::hub::Petition;
use crate::store::sessions::{Status, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Job {
    /// With none, the session's own, or else `default`.
    pub agent: Option<String>,
    /// The session to go on with, or the start of its id.
    pub session_id: Option<String>,
    pub input: String,
    /// In base64.
    pub images: Vec<String>,
    pub mode: Mode,
    /// In place of the agent's.
    pub model: Option<String>,
    /// Rules that stand for the user's yes.
    pub allow: Vec<String>,
    /// A person is there to answer asks.
    pub can_ask: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    /// The input is on disk.
    Started {
        session_id: String,
        agent: String,
        model: String,
    },
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// The text since the last call is void.
    Retry {
        reason: String,
        seconds: f64,
    },
    Call {
        id: String,
        tool: String,
        arguments: Value,
    },
    Result {
        id: String,
        tool: String,
        is_error: bool,
        text: String,
    },
    Ask {
        id: String,
        petition: Petition,
    },
    /// An ask that nobody was there to answer.
    Refused {
        petition: Petition,
    },
    Compacted {
        before: usize,
        after: usize,
    },
    Warning {
        text: String,
    },
    /// All of the turn is on disk.
    Done(Outcome),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    No,
    Once,
    Always,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// None if it ended before anything was stored.
    pub session_id: Option<String>,
    pub status: Status,
    pub output: String,
    pub error: Option<String>,
    pub cause: Option<Cause>,
    pub iterations: usize,
    pub usage: Usage,
}

/// Why a turn has no answer.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Error,
    /// Iterations, time, tokens, or repeating itself.
    Limit,
    Hook,
    Interrupted,
}

pub struct Halt {
    pub cause: Cause,
    pub text: String,
}

impl Halt {
    pub fn new(cause: Cause, text: impl Into<String>) -> Self {
        Self { cause, text: text.into() }
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Cause::Error, format!("{error:#}"))
    }
}

impl Outcome {
    pub fn halted(self, Halt { cause, text }: Halt) -> Self {
        let status = if cause == Cause::Interrupted { Status::Canceled } else { Status::Failed };
        Self { status, error: Some(text), cause: Some(cause), ..self }
    }
}
