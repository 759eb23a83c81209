//! Keeps the credentials that a task has used out of its files.

use crate::store::shelf::{Record, Thought};
use crate::store::{REDACTED, SHORTEST_SECRET, redacted};
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::BTreeSet;

pub fn is_redacted(stored: &Value) -> bool {
    stored.to_string().contains(REDACTED)
}

#[derive(Default)]
pub struct Secrets(Mutex<BTreeSet<String>>);

impl Secrets {
    pub fn add(&self, secrets: Vec<String>) {
        self.0.lock().extend(secrets.into_iter().filter(|secret| secret.len() >= SHORTEST_SECRET));
    }

    pub fn redact(&self, record: &mut Record) {
        match record {
            Record::Message(message) => {
                self.redact_text(&mut message.text);
                message.calls.iter_mut().for_each(|call| self.redact_json(&mut call.arguments));
                // A signature is worthless once its text has changed.
                if message
                    .reasoning
                    .iter_mut()
                    .any(|thought| matches!(thought, Thought::Text(text) if self.is_in(text)))
                {
                    message.reasoning.clear();
                }
            }
            Record::Compaction(compaction) => self.redact_text(&mut compaction.summary),
            Record::Status(change) => {
                let waiting = change
                    .waiting
                    .iter_mut()
                    .flat_map(|waiting| waiting.rules.iter_mut().chain([&mut waiting.message]));
                change.error.iter_mut().chain(waiting).for_each(|text| self.redact_text(text));
            }
            Record::Task(order) => self.redact_text(&mut order.job.input),
            Record::Outcome(outcome) => {
                let refused = outcome
                    .refused
                    .iter_mut()
                    .flat_map(|refusal| refusal.rules.iter_mut().chain([&mut refusal.question]));
                refused.chain([&mut outcome.output]).for_each(|text| self.redact_text(text));
            }
            Record::Session(_)
            | Record::Title { .. }
            | Record::Prompt(_)
            | Record::Layers { .. }
            | Record::Model { .. }
            | Record::Spent { .. }
            | Record::Child { .. } => {}
        }
    }

    fn is_in(&self, text: &str) -> bool {
        self.0.lock().iter().any(|secret| text.contains(secret))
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

    pub fn redacted(&self, mut text: String) -> String {
        self.redact_text(&mut text);
        text
    }

    pub fn redact_text(&self, text: &mut String) {
        *text = redacted(text, &*self.0.lock());
    }
}
