//! A session while a turn has it. What the model sees next is always what the transcript says.

use super::conversation::Conversation;
use super::prompt::Prompt;
use crate::config::digest;
use crate::store::Blobs;
use crate::store::sessions::{
    Change, Message, Prefix, Record, Role, Sessions, Status, Thought, Transcript,
};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Journal {
    pub id: String,
    pub conversation: Conversation,
    /// What must not reach the file.
    secrets: Vec<String>,
    sessions: Arc<Sessions>,
    /// A new session has no file until something is saved.
    transcript: Arc<Mutex<Option<Transcript>>>,
    unsaved: Vec<Record>,
    unsaved_blobs: Vec<Vec<u8>>,
}

/// Runs what waits for the disk.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("the store failed")?
}

impl Journal {
    pub fn new(sessions: Arc<Sessions>) -> Self {
        let (conversation, secrets, transcript, unsaved, unsaved_blobs) = Default::default();
        Self {
            id: Sessions::new_id(),
            conversation,
            secrets,
            sessions,
            transcript,
            unsaved,
            unsaved_blobs,
        }
    }

    /// Also says what of the transcript was damaged.
    pub async fn resume(
        sessions: Arc<Sessions>,
        id_start: String,
    ) -> Result<(Self, Option<String>)> {
        blocking(move || {
            let mut journal =
                Self { id: sessions.resolve(&id_start)?, ..Self::new(sessions.clone()) };
            let (transcript, damage) =
                sessions.resume(&journal.id, |line| journal.conversation.apply(line.record))?;
            *journal.transcript.lock() = Some(transcript);
            journal.conversation.load(&sessions.blobs);
            Ok((journal, damage))
        })
        .await
    }

    /// Hiding shorter ones would garble the text.
    pub fn add_secrets(&mut self, secrets: Vec<String>) {
        let new = Vec::from_iter(
            secrets
                .into_iter()
                .filter(|secret| secret.len() >= 8 && !self.secrets.contains(secret)),
        );
        self.secrets.extend(new);
    }

    pub fn record(&mut self, record: Record) {
        self.unsaved.push(record.clone());
        self.conversation.apply(record);
    }

    pub fn say(&mut self, message: Message) {
        self.record(Record::Message(Message { number: self.conversation.next_number, ..message }));
    }

    pub fn remind(&mut self, text: impl Into<String>) {
        self.say(Message::new(Role::Reminder, text));
    }

    pub fn set_status(&mut self, status: Status, error: Option<String>) {
        self.record(Record::Status(Change { status, error }));
    }

    /// Gives the name under which it is stored with the next save.
    pub fn keep_blob(&mut self, content: Vec<u8>) -> String {
        let name = Blobs::name_of(&content);
        self.unsaved_blobs.push(content);
        name
    }

    /// Starts every request with this from now on, which loses the provider's cache.
    pub fn set_prompt(&mut self, prompt: Prompt, choice: String) {
        let (layers, system) = (digests(&prompt), prompt.text());
        let (mut stored, tools) = (system.clone(), crate::wire::Raw::of(&prompt.tools));
        self.redact_text(&mut stored);
        let prefix = Prefix {
            system: self.keep_blob(stored.into()),
            tools: self.keep_blob(tools.text().into()),
            choice,
        };
        self.record(Record::Prompt(prefix));
        self.record(Record::Layers { layers });
        (self.conversation.system, self.conversation.tools) = (system, prompt.tools);
    }

    /// Appends the layers that have changed, and leaves the start of the request as it is.
    pub fn update_prompt(&mut self, prompt: &Prompt) {
        let (layers, known) = (digests(prompt), &self.conversation.layers);
        let changed =
            prompt.layers.iter().filter(|layer| layers.get(&layer.name) != known.get(&layer.name));
        let gone =
            known.keys().filter(|name| !layers.contains_key(*name) && !name.starts_with("mode"));
        let parts = changed
            .map(|layer| layer.text.clone())
            .chain(gone.map(|name| format!("The `{name}` part no longer applies.")));
        let parts = Vec::from_iter(parts).join("\n\n");
        if !parts.is_empty() {
            self.remind(format!(
                "Parts of your system prompt have changed. These take their place:\n\n{parts}"
            ));
            self.record(Record::Layers { layers });
        }
    }

    /// Writes what has been recorded, and if `is_durable` waits until all of the session is on disk.
    pub async fn save(&mut self, is_durable: bool) -> Result<()> {
        let (mut records, blobs) =
            (std::mem::take(&mut self.unsaved), std::mem::take(&mut self.unsaved_blobs));
        records.iter_mut().for_each(|record| self.redact(record));
        let (transcript, sessions, id) =
            (self.transcript.clone(), self.sessions.clone(), self.id.clone());
        blocking(move || {
            let mut slot = transcript.lock();
            let transcript = slot.take().map_or_else(|| sessions.create(&id), Ok)?;
            slot.insert(transcript).append(records, &blobs, is_durable)
        })
        .await
    }

    fn redact(&self, record: &mut Record) {
        match record {
            Record::Message(message) => {
                self.redact_text(&mut message.text);
                message.calls.iter_mut().for_each(|call| self.redact_json(&mut call.arguments));
                // A signature is worthless once its text has changed.
                if message.reasoning.iter().any(|thought| matches!(thought, Thought::Text(text) if self.secrets.iter().any(|secret| text.contains(secret)))) {
                    message.reasoning.clear();
                }
            }
            Record::Compaction(compaction) => self.redact_text(&mut compaction.summary),
            Record::Status(change) => {
                change.error.iter_mut().for_each(|error| self.redact_text(error))
            }
            Record::Session(_)
            | Record::Prompt(_)
            | Record::Layers { .. }
            | Record::Model { .. } => {}
        }
    }

    fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(members) => {
                members.values_mut().for_each(|member| self.redact_json(member))
            }
            _ => {}
        }
    }

    fn redact_text(&self, text: &mut String) {
        for secret in &self.secrets {
            if text.contains(secret) {
                *text = text.replace(secret, "[redacted]");
            }
        }
    }
}

/// The agent has seen its own changes to its memory, so that layer is not followed.
fn digests(prompt: &Prompt) -> BTreeMap<String, String> {
    let followed = prompt.layers.iter().filter(|layer| layer.name != "memory");
    followed.map(|layer| (layer.name.clone(), digest(&layer.text)[..8].into())).collect()
}
