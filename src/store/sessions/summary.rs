//! What a listing shows of a session. It follows from the transcript alone.

use super::reading;
use super::record::{Line, Record, Role, Status, Usage};
use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub session_id: String,
    pub agent: String,
    pub principal: String,
    pub workspace: Option<PathBuf>,
    /// Of its last turn.
    pub status: Status,
    pub error: Option<String>,
    pub title: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(rename = "messageCount")]
    pub messages: usize,
    pub usage: Usage,
    pub is_archived: bool,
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
        let progress = reading::each_line(path, self.offset, |line| self.take(line))?;
        progress.warning(path).filter(|_| !is_held).inspect(|warning| tracing::warn!("{warning}"));
        let summary = &mut self.summary;
        (self.offset, summary.session_id, summary.is_archived) =
            (progress.offset, id.into(), reading::is_archived(path));
        if !is_held && !summary.status.is_over() {
            (summary.status, summary.error) =
                (Status::Failed, Some("the daemon stopped during its last turn".into()));
        }
        if self.offset == 0 {
            // No line can be read, and it must not count as ancient for that.
            summary.created_at = path.metadata()?.modified()?.try_into()?;
            summary.updated_at = summary.created_at;
        }
        Ok(self)
    }

    fn take(&mut self, Line { at, record }: Line) {
        let summary = &mut self.summary;
        if self.offset == 0 && summary.created_at == Timestamp::default() {
            summary.created_at = at;
        }
        summary.updated_at = at;
        self.blobs.extend(record.blobs().into_iter().map(String::from));
        match record {
            Record::Session(header) => {
                (summary.agent, summary.principal, summary.workspace) =
                    (header.agent, header.principal, header.workspace);
            }
            Record::Status(change) => {
                (summary.status, summary.error) = (change.status, change.error)
            }
            Record::Message(message) => {
                summary.messages += 1;
                summary.usage += message.usage.unwrap_or_default();
                if summary.title.is_empty() && message.role == Role::User {
                    summary.title =
                        format!("{:.100}", message.text.trim().lines().next().unwrap_or_default());
                }
            }
            Record::Compaction(compaction) => summary.usage += compaction.usage,
            Record::Prompt(_) | Record::Layers { .. } | Record::Model { .. } => {}
        }
    }
}
