//! A session while a turn has it. What the model sees next is always what the transcript says.

use super::conversation::Conversation;
use super::prompt::Prompt;
use super::tasks::Task;
use crate::config::digest;
use crate::store::shelf::{Change, Line, Message, Prefix, Record, Role, Shelf, Status, Writer};
use crate::store::{Blobs, blocking};
use anyhow::Result;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Journal {
    pub id: String,
    pub conversation: Conversation,
    task: Arc<Task>,
    sessions: Arc<Shelf>,
    transcript: Arc<Mutex<Transcript>>,
    unsaved: Vec<Record>,
    unsaved_blobs: Vec<Vec<u8>>,
}

/// The file, and what a write that failed has left for the next, so that the file has no gap.
#[derive(Default)]
struct Transcript {
    /// A new session has no file until something is saved.
    writer: Option<Writer>,
    lines: Vec<Line>,
    blobs: Vec<Vec<u8>>,
}

impl Journal {
    /// Also says what of the transcript was damaged.
    pub async fn open(sessions: Arc<Shelf>, task: Arc<Task>) -> Result<(Self, Option<String>)> {
        let (conversation, transcript, unsaved, unsaved_blobs) = Default::default();
        let id = task.order.session.clone();
        let mut journal =
            Self { id, conversation, task, sessions, transcript, unsaved, unsaved_blobs };
        if journal.sessions.path_of(&journal.id).is_err() {
            return Ok((journal, None));
        }
        blocking(move || {
            let (transcript, damage) = journal
                .sessions
                .resume(&journal.id, |line| journal.conversation.apply(line.record))?;
            journal.transcript.lock().writer = Some(transcript);
            journal.conversation.load(&journal.sessions.blobs);
            Ok((journal, damage))
        })
        .await
    }

    pub fn is_new(&self) -> bool {
        self.transcript.lock().writer.is_none()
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

    pub fn set_status(&mut self, task: &str, status: Status, error: Option<String>) {
        self.record(Record::Status(Change {
            status,
            error,
            task: Some(task.into()),
            waiting: None,
        }));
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
        self.task.secrets.redact_text(&mut stored);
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
        let (mut lines, mut blobs) = (Vec::new(), std::mem::take(&mut self.unsaved_blobs));
        for mut record in self.unsaved.drain(..) {
            self.task.secrets.redact(&mut record);
            lines.push(match record {
                // A token does not see what is dated before itself, as a clock set back would have it.
                Record::Session(_) => Line::no_earlier_than(self.task.began(), record),
                _ => Line::now(record),
            });
        }
        let write = || {
            let (transcript, sessions, id) =
                (self.transcript.clone(), self.sessions.clone(), self.id.clone());
            let (new_lines, new_blobs) = (std::mem::take(&mut lines), std::mem::take(&mut blobs));
            blocking(move || {
                let Transcript { writer, lines, blobs } = &mut *transcript.lock();
                lines.extend(new_lines);
                blobs.extend(new_blobs);
                let open = writer.take().map_or_else(|| sessions.create(&id), Ok)?;
                writer.insert(open).append(lines, blobs, is_durable)?;
                (*lines, *blobs) = Default::default();
                Ok(())
            })
        };
        self.task.store(write).await
    }
}

/// The agent has seen its own changes to its memory, so that layer is not followed.
fn digests(prompt: &Prompt) -> BTreeMap<String, String> {
    let followed = prompt.layers.iter().filter(|layer| layer.name != "memory");
    followed.map(|layer| (layer.name.clone(), digest(&layer.text)[..8].into())).collect()
}
