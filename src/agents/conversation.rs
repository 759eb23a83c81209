//! What the model sees of a session. A live turn and a resumed one build it from the same records,
//! so each request extends the one before.

use super::prompt::{shortened, tokens};
use crate::models::Tool;
use crate::store::Blobs;
use crate::store::shelf::{Change, Header, Message, Prefix, Record, Role, Thought, ToolCall};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::collections::BTreeMap;

/// About what providers charge for one.
const IMAGE_TOKENS: usize = 1600;
const UNKNOWN: &str =
    "This call was interrupted, and its outcome is unknown: it may have had its effect.";

#[derive(Default)]
pub struct Conversation {
    pub header: Header,
    /// Tells whose turn the last was, and how far it came.
    pub last_change: Change,
    pub model: Option<String>,
    pub prefix: Option<Prefix>,
    pub system: String,
    pub tools: Vec<Tool>,
    pub layers: BTreeMap<String, String>,
    pub messages: Vec<Message>,
    /// How many of the first messages a compaction put there.
    pub carried: usize,
    pub next_number: usize,
    /// The provider's own count at its last reply, and how many messages that covers.
    measured: Option<(usize, usize)>,
}

impl Conversation {
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Session(header) => self.header = header,
            Record::Prompt(prefix) => self.prefix = Some(prefix),
            Record::Layers { layers } => self.layers = layers,
            Record::Model { model } => self.model = Some(model),
            Record::Message(message) => self.push(message),
            Record::Compaction(compaction) => {
                let recent = self.messages.iter().skip(self.carried).position(|message| {
                    message.number >= compaction.keep_from && message.role != Role::Tool
                });
                let recent = self
                    .messages
                    .split_off(recent.map_or(self.messages.len(), |at| at + self.carried));
                self.messages.retain_mut(|message| {
                    let pin =
                        compaction.pinned.iter().find(|(number, _)| *number == message.number);
                    let pin = pin.filter(|_| message.role == Role::User);
                    pin.map(|(_, budget)| message.text = shortened(&message.text, *budget))
                        .is_some()
                });
                self.messages.push(Message::new(Role::Reminder, compaction.summary));
                (self.carried, self.measured) = (self.messages.len(), None);
                self.messages.extend(recent);
            }
            Record::Status(change) => self.last_change = change,
            Record::Task(_)
            | Record::Title { .. }
            | Record::Spent { .. }
            | Record::Child { .. }
            | Record::Outcome(_) => {}
        }
    }

    /// Whatever lines a crash or damage took, each call is followed by its result, and no other.
    fn push(&mut self, message: Message) {
        self.next_number = self.next_number.max(message.number.saturating_add(1));
        let is_its_call = |call: &ToolCall| Some(&call.id) == message.call_id.as_ref();
        let skipped = match self.last_step() {
            _ if message.role != Role::Tool => Some(usize::MAX),
            step => {
                step.and_then(|(reply, done)| reply.calls.iter().skip(done).position(is_its_call))
            }
        };
        let Some(skipped) = skipped else { return };
        self.messages.extend(self.missing_results(skipped));
        if let Some(usage) = message.usage {
            self.measured = Some((usage.total(), self.messages.len() + 1));
        }
        self.messages.push(message);
    }

    /// The last message that is no result, and how many of its calls have theirs.
    pub fn last_step(&self) -> Option<(&Message, usize)> {
        let at = self.messages.iter().rposition(|message| message.role != Role::Tool)?;
        Some((&self.messages[at], self.messages.len() - at - 1))
    }

    /// Stand-ins for the first results that the last reply still lacks.
    pub fn missing_results(&self, most: usize) -> Vec<Message> {
        let Some((reply, answered)) = self.last_step() else { return Vec::new() };
        reply
            .calls
            .iter()
            .skip(answered)
            .take(most)
            .map(|call| Message { number: reply.number, ..Message::result(call, UNKNOWN, true) })
            .collect()
    }

    /// Reads what its records refer to. A prompt that is lost is forgotten, and so made anew.
    pub fn load(&mut self, blobs: &Blobs) {
        let read = |prefix: &Prefix| {
            Some((
                String::from_utf8(blobs.get(&prefix.system)?).ok()?,
                serde_json::from_slice(&blobs.get(&prefix.tools)?).ok()?,
            ))
        };
        match self.prefix.as_ref().and_then(read) {
            Some(found) => (self.system, self.tools) = found,
            None => self.prefix = None,
        }
        for image in self.messages.iter_mut().flat_map(|message| &mut message.images) {
            image.data = blobs.get(&image.blob).map(|bytes| BASE64_STANDARD.encode(bytes).into());
        }
    }

    /// The size of the next request. Some services report too few tokens, or none.
    pub fn tokens(&self) -> usize {
        let from = |start: usize| self.messages[start..].iter().map(cost).sum::<usize>();
        let measured =
            self.measured.map_or(0, |(tokens, covered)| tokens.saturating_add(from(covered)));
        measured.max(self.prefix_tokens() + from(0))
    }

    pub fn prefix_tokens(&self) -> usize {
        let of_tool = |tool: &Tool| {
            tokens(&tool.name) + tokens(&tool.description) + json_tokens(&tool.schema)
        };
        tokens(&self.system) + self.tools.iter().map(of_tool).sum::<usize>()
    }
}

pub fn cost(message: &Message) -> usize {
    let thoughts = message
        .reasoning
        .iter()
        .map(|thought| if let Thought::Text(text) = thought { tokens(text) } else { 0 });
    let calls = message.calls.iter().map(|call| tokens(&call.name) + json_tokens(&call.arguments));
    4 + tokens(&message.text)
        + message.images.len() * IMAGE_TOKENS
        + thoughts.chain(calls).sum::<usize>()
}

/// This runs over the whole conversation at each step, so it writes nothing out.
fn json_tokens(value: &serde_json::Value) -> usize {
    use serde_json::Value::*;
    1 + match value {
        String(text) => tokens(text),
        Array(items) => items.iter().map(json_tokens).sum(),
        Object(members) => {
            members.iter().map(|(key, value)| tokens(key) + json_tokens(value)).sum()
        }
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::shelf::{Compaction, Usage};
    use proptest::prelude::*;

    #[test]
    fn the_largest_counts_do_not_wrap_around() {
        let usage = Some(Usage { input_tokens: usize::MAX, ..Usage::default() });
        let mut conversation = Conversation::default();
        conversation.push(Message { number: usize::MAX, usage, ..Message::default() });
        conversation.push(Message::default());
        assert_eq!((conversation.next_number, conversation.tokens()), (usize::MAX, usize::MAX));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn calls_stay_with_their_results_whatever_lines_are_lost(
            steps in prop::collection::vec((0..4usize, any::<bool>()), 0..12),
            lost in prop::collection::vec(0..50usize, 0..8),
        ) {
            let (mut records, mut number) = (Vec::new(), 0);
            let mut numbered = |message| { number += 1; Record::Message(Message { number, ..message }) };
            let mut last_reply = 0;
            for (count, compacts) in steps {
                let call = |index| ToolCall { id: format!("call_{index}"), name: "t".into(), arguments: 1.into(), signatures: None };
                let calls = Vec::from_iter((0..count).map(call));
                if compacts {
                    records.push(Record::Compaction(Compaction { keep_from: last_reply, ..Compaction::default() }));
                }
                records.push(numbered(Message { calls: calls.clone(), ..Message::new(Role::Assistant, "") }));
                if let Some(Record::Message(reply)) = records.last() {
                    last_reply = reply.number;
                }
                records.extend(calls.iter().map(|call| numbered(Message::result(call, "", false))));
            }
            let mut conversation = Conversation::default();
            let kept = records.into_iter().enumerate().filter(|(at, _)| !lost.contains(at));
            kept.for_each(|(_, record)| conversation.apply(record));
            conversation.apply(numbered(Message::new(Role::User, "next")));
            for step in conversation.messages.chunk_by(|_, next| next.role == Role::Tool) {
                prop_assert_ne!(step[0].role, Role::Tool);
                prop_assert!(step[0].calls.iter().map(|call| Some(&call.id)).eq(step[1..].iter().map(|result| result.call_id.as_ref())));
            }
        }
    }
}
