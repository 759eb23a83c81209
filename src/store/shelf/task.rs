//! The lines of a task's file, and what they add up to. The conversation is in its session.

use super::record::{Header, Line, Record, Usage};
use super::summary::Summary;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// How an agent has been invoked.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Chat,
    #[default]
    Task,
    /// By another agent.
    #[value(alias = "agent")]
    Called,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Job {
    /// With none, the session's own, or else `default`.
    pub agent: Option<String>,
    /// The session to go on with.
    pub session_id: Option<String>,
    pub input: String,
    /// In base64.
    pub images: Vec<String>,
    /// Paths in the workspace.
    pub files: Vec<String>,
    pub context: Option<Value>,
    pub mode: Mode,
    /// In place of the agent's.
    pub model: Option<String>,
    /// Rules that stand for the user's yes.
    pub allow: Vec<String>,
    /// Somebody may answer, so an ask waits and is not refused.
    pub can_ask: bool,
    /// It outlives whoever gave it, and the daemon.
    pub is_detached: bool,
    /// The span that it is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// A job with the same key is this one, and is not run again.
    pub key: Option<String>,
}

/// What a task has from the agents that led to it. It only restricts, so it is believed from anyone.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lineage {
    /// Each as `HUB/AGENT`, the first caller first.
    pub chain: Vec<String>,
    pub parent: Option<String>,
    pub deny: Vec<String>,
    pub ask: Vec<String>,
    /// What is left of their budgets.
    pub tokens: Option<usize>,
    pub seconds: Option<u64>,
    pub is_unattended: bool,
    /// The same when the parent repeats this call after a crash.
    pub key: Option<String>,
}

/// A task's first line: all that it takes to run it again, but for the caller's variables.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Order {
    pub header: Header,
    pub session: String,
    pub folder: Option<PathBuf>,
    pub job: Job,
    pub lineage: Lineage,
    /// The same for identical tool calls, and empty for any other job.
    pub fingerprint: String,
}

/// What a task waits for.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    pub id: String,
    pub kind: Need,
    pub message: String,
    /// Of an ask: the tool, and the rules that would grant the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(default)]
    pub rules: Vec<String>,
    /// Those rules would do so under `allow` too.
    #[serde(default)]
    pub can_be_allowed: bool,
    /// Of a form: what its answer must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Need {
    /// The agent's. It is the only kind that a model may answer.
    Question,
    /// Permission for a call.
    Ask,
    /// A server's question to the user.
    Form,
    /// Something that it cannot start without, such as the model's key.
    Setup,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outcome {
    pub output: String,
    pub cause: Option<Cause>,
    pub refused: Vec<Refusal>,
}

/// Why a task has no answer.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Error,
    /// Iterations, time, tokens, or repeating itself.
    Limit,
    Hook,
    Interrupted,
}

/// An ask that nobody was there to answer.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub question: String,
    /// Those that would have granted it.
    pub rules: Vec<String>,
}

/// All that is known of a task.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub outcome: Outcome,
    pub waiting: Option<Waiting>,
    /// What each task that it has started has used, which its own usage includes.
    pub children: BTreeMap<String, Usage>,
}

impl Report {
    pub fn id(&self) -> &str {
        self.summary.id()
    }

    pub fn take(&mut self, line: &Line) {
        self.summary.take(line);
        match &line.record {
            Record::Status(change) => self.waiting = change.waiting.clone(),
            Record::Child { id, usage } => _ = self.children.insert(id.clone(), *usage),
            Record::Outcome(outcome) => self.outcome = outcome.clone(),
            _ => {}
        }
    }
}
