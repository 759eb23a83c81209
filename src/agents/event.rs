//! What a task tells while it runs, what it is told, and what stops it.

use crate::store::shelf::{Cause, Refusal, Report, Status, Waiting};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Status {
        status: Status,
        waiting: Option<Waiting>,
    },
    /// The input is in the session.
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
    Refused(Refusal),
    Compacted {
        before: usize,
        after: usize,
    },
    Warning {
        text: String,
    },
    /// The last event. All of the task is stored.
    Done(Box<Report>),
}

/// To what a task waits for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    No,
    Once,
    Always,
    Text(String),
    Form(Value),
}

pub struct Halt {
    pub cause: Cause,
    pub text: String,
    /// An answer that could not be used.
    pub output: String,
}

impl Halt {
    pub fn new(cause: Cause, text: impl Into<String>) -> Self {
        Self { cause, text: text.into(), output: String::new() }
    }

    pub fn status(&self) -> Status {
        if self.cause == Cause::Interrupted { Status::Canceled } else { Status::Failed }
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Cause::Error, format!("{error:#}"))
    }
}
