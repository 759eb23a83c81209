//! What the model server answers.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Script {
    steps: Vec<Step>,
    /// Each conversation has the steps to itself, by the number of replies that it holds.
    per_conversation: bool,
    /// Scripts for the models of these names.
    models: BTreeMap<String, Script>,
    /// In tokens, at four bytes of the request to each.
    pub window: Option<usize>,
    /// The one key that it takes.
    pub key: Option<String>,
    /// It refuses a request that holds the first text, with the second as its message.
    pub refuses: Vec<(String, String)>,
    /// For steps that are flaky.
    seed: u64,
    #[serde(skip)]
    throws: AtomicU64,
    #[serde(skip)]
    answered: AtomicUsize,
}

/// `{n}` in any text stands for the number of the reply.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Step {
    /// It stands outside the order, and answers every request that holds this text.
    when: Option<String>,
    times: Option<usize>,
    pub text: String,
    pub reasoning: Option<String>,
    /// Names and arguments. Arguments that are text are sent as they are.
    pub calls: Vec<(String, Value)>,
    /// Its text is `otherwise` with this chance.
    flakiness: f64,
    otherwise: String,
    /// It is held back until this file exists.
    pub until: Option<String>,
    /// It ends at the limit on output.
    pub cut: bool,
    /// An HTTP error, with `text` as its message.
    pub status: Option<u16>,
    pub headers: BTreeMap<String, String>,
    pub fault: Option<Fault>,
    #[serde(skip)]
    pub number: usize,
}

/// What happens part of the way through the stream.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    Stall,
    Break,
    Error,
}

impl Script {
    pub fn of(&self, model: &Value) -> &Self {
        model.as_str().and_then(|name| self.models.get(name)).unwrap_or(self)
    }

    pub fn next(&self, request: &str, replies: usize) -> Option<Step> {
        let step = self.step_for(request, replies)?;
        Some(if self.throw() < step.flakiness {
            Step { text: step.otherwise.clone(), ..step }
        } else {
            step
        })
    }

    /// From 0 to 1. The standard hasher has a fixed key.
    fn throw(&self) -> f64 {
        let hash = BuildHasherDefault::<DefaultHasher>::default()
            .hash_one((self.seed, self.throws.fetch_add(1, Relaxed)));
        (hash >> 11) as f64 / (1_u64 << 53) as f64
    }

    fn step_for(&self, request: &str, replies: usize) -> Option<Step> {
        if let Some(step) = self
            .steps
            .iter()
            .find(|step| step.when.as_ref().is_some_and(|text| request.contains(text)))
        {
            return Some(step.clone());
        }
        let number =
            if self.per_conversation { replies } else { self.answered.fetch_add(1, Relaxed) };
        let ordered = self.steps.iter().filter(|step| step.when.is_none());
        let step = ordered
            .flat_map(|step| std::iter::repeat_n(step, step.times.unwrap_or(1)))
            .nth(number)?;
        let filled = serde_json::to_string(step).ok()?.replace("{n}", &number.to_string());
        Some(Step { number, ..serde_json::from_str(&filled).ok()? })
    }
}

/// What vouches for some reasoning.
pub fn signature(reasoning: &str) -> String {
    format!("signed:{reasoning}")
}
