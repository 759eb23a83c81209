//! What a listing shows of a session or a task. It follows from the file alone.

use super::reading;
use super::record::{Header, Line, Record, Role, Status, Usage};
use super::task::Mode;
use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    #[serde(flatten)]
    pub task: Option<OfTask>,
    pub session_id: String,
    pub agent: String,
    pub principal: String,
    pub workspace: Option<PathBuf>,
    pub schedule: Option<String>,
    /// Of a session, that of its last turn.
    pub status: Status,
    pub error: Option<String>,
    pub title: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    /// Only a session has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_count: Option<usize>,
    pub usage: Usage,
    pub is_archived: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfTask {
    pub task_id: String,
    pub invocation_mode: Mode,
    pub parent_task_id: Option<String>,
    pub iterations: usize,
}

/// A summary with what the index needs to bring it up to date.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Digest {
    pub summary: Summary,
    pub offset: u64,
    pub blobs: BTreeSet<String>,
}

impl Digest {
    /// Takes in the lines from its offset on.
    pub fn read_on(mut self, id: &str, path: &Path, is_held: bool) -> Result<Self> {
        let progress = reading::each_line(path, self.offset, |line| {
            self.blobs.extend(line.record.blobs().into_iter().map(String::from));
            self.summary.take(&line);
        })?;
        progress.warning(path).filter(|_| !is_held).inspect(|warning| tracing::warn!("{warning}"));
        self.offset = progress.offset;
        self.summary.settle(id, path, is_held)?;
        Ok(self)
    }
}

impl Summary {
    pub fn id(&self) -> &str {
        self.task.as_ref().map_or(&self.session_id, |task| &task.task_id)
    }

    /// Adds what the lines cannot tell.
    pub(super) fn settle(&mut self, id: &str, path: &Path, is_held: bool) -> Result<()> {
        *self.task.as_mut().map_or(&mut self.session_id, |task| &mut task.task_id) = id.into();
        self.is_archived = reading::is_archived(path);
        if !is_held && !self.status.is_over() {
            (self.status, self.error) =
                (Status::Failed, Some("the daemon stopped before its end".into()));
        }
        if self.created_at == Timestamp::default() {
            // No line can be read, and it must not count as ancient for that.
            self.created_at = path.metadata()?.modified()?.try_into()?;
            self.updated_at = self.created_at;
        }
        Ok(())
    }

    pub fn take(&mut self, Line { at, record }: &Line) {
        if self.created_at == Timestamp::default() {
            self.created_at = *at;
        }
        self.updated_at = *at;
        match record {
            Record::Session(header) => self.introduce(header),
            Record::Task(order) => {
                self.introduce(&order.header);
                (self.session_id, self.title) = (order.session.clone(), title(&order.job.input));
                let (task_id, parent_task_id) =
                    (order.header.id.clone(), order.lineage.parent.clone());
                self.task = Some(OfTask {
                    task_id,
                    invocation_mode: order.job.mode,
                    parent_task_id,
                    iterations: 0,
                });
            }
            Record::Status(change) => {
                (self.status, self.error) = (change.status, change.error.clone())
            }
            Record::Spent { iterations, usage, .. } => {
                self.task.iter_mut().for_each(|task| task.iterations = *iterations);
                self.usage = *usage;
            }
            Record::Message(message) => {
                *self.message_count.get_or_insert(0) += 1;
                self.usage += message.usage.unwrap_or_default();
                if self.title.is_empty() && message.role == Role::User {
                    self.title = title(&message.text);
                }
            }
            Record::Title { text } => self.title = text.clone(),
            Record::Compaction(compaction) => self.usage += compaction.usage,
            _ => {}
        }
    }

    fn introduce(&mut self, header: &Header) {
        let Header { id, agent, principal, workspace, schedule, .. } = header.clone();
        (self.session_id, self.agent, self.principal, self.workspace, self.schedule) =
            (id, agent, principal, workspace, schedule);
    }
}

pub fn title(text: &str) -> String {
    format!("{:.100}", text.trim().lines().next().unwrap_or_default())
}
