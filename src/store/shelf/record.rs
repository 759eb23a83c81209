//! The lines of a session's file, and of a task's. Each thing is written once, and later lines only refer to it.

use super::task::{Order, Outcome, Waiting};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    pub at: Timestamp,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Record {
    /// A session's first line.
    Session(Header),
    Status(Change),
    Prompt(Prefix),
    /// The digests of the prompt's layers, as the model now knows them.
    Layers {
        layers: BTreeMap<String, String>,
    },
    /// The user chose it over the agent's own, and the session stays with it.
    Model {
        model: String,
    },
    Message(Message),
    Compaction(Compaction),
    /// This and the rest are a task's.
    Task(Box<Order>),
    /// Of one whose input is not stored here.
    Title {
        text: String,
    },
    /// So far, its children included.
    Spent {
        iterations: usize,
        usage: Usage,
        /// Of its time limit, if that is running.
        #[serde(default, rename = "msLeft", skip_serializing_if = "Option::is_none")]
        ms_left: Option<u64>,
    },
    Child {
        id: String,
        usage: Usage,
    },
    Outcome(Outcome),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub format: u32,
    pub id: String,
    pub agent: String,
    pub principal: String,
    pub workspace: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Pending,
    Processing,
    Waiting,
    Finished,
    Failed,
    Canceled,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Change {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// In a session: the task whose turn this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
}

/// What every request starts with, as the names of two blobs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prefix {
    pub system: String,
    pub tools: String,
    /// A digest of the choice of tools that it was made for.
    pub choice: String,
}

/// From here on, the model sees the summary in place of the messages before `keep_from`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    pub summary: String,
    pub keep_from: usize,
    /// Earlier messages that it still sees, which are the task, and how many tokens of each.
    pub pinned: Vec<(usize, usize)>,
    pub usage: Usage,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    /// Its place in the session, from 0.
    pub number: usize,
    pub role: Role,
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasoning: Vec<Thought>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Of a result: the call that it answers, and that call's tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// Only the model that made a signature can check it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    User,
    Assistant,
    Tool,
    /// From khabot to the model.
    Reminder,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub mime_type: String,
    pub blob: String,
    /// In base64. None until it is loaded, or if the blob is lost.
    #[serde(skip)]
    pub data: Option<Arc<str>>,
}

/// A part of a model's reasoning, as its provider wants it back.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Thought {
    Text(String),
    Signature(String),
    Opaque(Value),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Text, if the model wrote no valid JSON.
    pub arguments: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signatures: Option<Vec<String>>,
}

/// In tokens. The input includes what was read from the cache.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: usize,
    pub cached_tokens: usize,
    pub output_tokens: usize,
}

impl Status {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Canceled)
    }

    pub fn name(self) -> &'static str {
        ["pending", "processing", "waiting", "finished", "failed", "canceled"][self as usize]
    }
}

impl Usage {
    pub fn total(self) -> usize {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// What has been used since it was `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
        }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), ..Self::default() }
    }

    pub fn result(call: &ToolCall, text: impl Into<String>, is_error: bool) -> Self {
        Self {
            call_id: Some(call.id.clone()),
            tool: Some(call.name.clone()),
            is_error,
            ..Self::new(Role::Tool, text)
        }
    }
}

impl Line {
    pub fn now(record: Record) -> Self {
        Self { at: Timestamp::now(), record }
    }

    pub fn no_earlier_than(time: Timestamp, record: Record) -> Self {
        Self { at: Timestamp::now().max(time), record }
    }
}

impl Record {
    pub fn header(&self) -> Option<&Header> {
        match self {
            Self::Session(header) => Some(header),
            Self::Task(order) => Some(&order.header),
            _ => None,
        }
    }

    /// A task that will never be taken up again has its input only in its session, which a hook can keep it from.
    pub fn drop_needless_input(&mut self) {
        if matches!(self, Self::Task(order) if !order.job.is_detached) {
            self.drop_input();
        }
    }

    pub fn drop_input(&mut self) {
        if let Self::Task(order) = self {
            (order.job.input, order.job.images, order.job.context) = Default::default();
        }
    }

    pub fn blobs(&self) -> Vec<&str> {
        match self {
            Self::Prompt(prefix) => vec![&prefix.system, &prefix.tools],
            Self::Message(message) => message.images.iter().map(|image| &*image.blob).collect(),
            _ => Vec::new(),
        }
    }
}
