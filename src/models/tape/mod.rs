//! Record and replay. A replay runs khabot itself for real, and has the model and the backends from the tape.

mod dialogue;
mod recording;
mod volatile;

pub use recording::{Entry, Recording};
pub use volatile::Places;

use crate::store::shelf::Job;
use crate::supervisor::{Catalog, Tap};
use anyhow::Result;
use parking_lot::Mutex;
use recording::{Exchange, rewritten};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

const ROOT: &str = "/";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Taping {
    Record,
    /// The same for an eval, whose runs must not change the memory that the next starts with.
    Trial,
    Replay {
        recording: Box<Recording>,
        has_live_model: bool,
    },
}

/// What a run leaves on its tape.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Take {
    /// None after a replay.
    pub recording: Option<Recording>,
    /// The tools that it and its children called, in order.
    pub calls: Vec<String>,
    /// A replay has made each recorded call and no other, so the recorded files are what it would leave.
    pub is_faithful: bool,
    /// Why the model of one of its tasks failed.
    pub outage: Option<String>,
    /// Where a replay left its recording.
    pub difference: Option<String>,
}

/// One run's, with the tasks that it starts.
pub struct Tape {
    recording: Mutex<Recording>,
    is_replay: bool,
    plays_model: bool,
    spares_memory: bool,
    has_strayed: AtomicBool,
    outage: OnceLock<String>,
    places: Places,
    redacted: Box<dyn Fn(&str) -> String + Send + Sync>,
    played_exchanges: Mutex<BTreeSet<usize>>,
    played_steps: AtomicUsize,
    calls: Mutex<Vec<String>>,
    difference: OnceLock<String>,
}

/// One task's part of it.
pub struct Track {
    tape: Arc<Tape>,
    name: String,
    unkeyed_children: AtomicUsize,
}

impl Track {
    pub fn root(
        taping: Taping,
        job: &Job,
        places: Places,
        redacted: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let spares_memory = matches!(taping, Taping::Trial);
        let (recording, is_replay, plays_model) = match taping {
            Taping::Record | Taping::Trial => (
                Recording { format: recording::FORMAT, job: job.clone(), ..Recording::default() },
                false,
                false,
            ),
            Taping::Replay { recording, has_live_model } => {
                (rewritten(&*recording, &|text| places.filled(text))?, true, !has_live_model)
            }
        };
        let (played_exchanges, played_steps, calls, difference, has_strayed, outage) =
            Default::default();
        let tape = Tape {
            recording: recording.into(),
            is_replay,
            plays_model,
            spares_memory,
            has_strayed,
            outage,
            places,
            redacted: Box::new(redacted),
            played_exchanges,
            played_steps,
            calls,
            difference,
        };
        Ok(Arc::new(Self { tape: tape.into(), name: ROOT.into(), unkeyed_children: 0.into() }))
    }

    /// `key` tells the call from its parent's others, in whatever order they start.
    pub fn child(&self, agent: &str, key: Option<String>) -> Arc<Self> {
        let key =
            key.unwrap_or_else(|| format!("code {}", self.unkeyed_children.fetch_add(1, Relaxed)));
        Arc::new(Self {
            tape: self.tape.clone(),
            name: format!("{}{agent} {key}/", self.name),
            unkeyed_children: 0.into(),
        })
    }

    /// A search finds other things with and without the search model. The recorded answer stands
    /// for as long as the real one has each tool that the agent went on to call.
    pub fn settle_search(&self, request: Value, found: Value) -> Value {
        let recorded = self.play(&request).and_then(Result::ok).filter(|_| self.tape.plays_model);
        self.keep(request, &found);
        let has =
            |answer: &Value, tool: &str| answer.to_string().contains(&format!(r#"\"{tool}\""#));
        let recording = self.tape.recording.lock();
        let replies = recording
            .tracks
            .get(&self.name)
            .into_iter()
            .flat_map(|own| &own.steps)
            .filter_map(|step| step.outcome.as_ref().ok());
        let mut called = replies
            .flat_map(|reply| &reply.message.calls)
            .flat_map(|call| [Some(&*call.name), call.arguments["name"].as_str()])
            .flatten();
        recorded
            .filter(|recorded| called.all(|tool| !has(recorded, tool) || has(&found, tool)))
            .unwrap_or(found)
    }

    pub fn scrub<T: Serialize + serde::de::DeserializeOwned>(&self, data: &T) -> Result<T> {
        rewritten(data, &|text| self.tape.places.named(&(self.tape.redacted)(text)))
    }

    pub fn take(&self) -> Result<Take> {
        let (tape, recording) = (&self.tape, self.tape.recording.lock());
        let left = recording
            .tracks
            .values()
            .map(|own| own.steps.len())
            .sum::<usize>()
            .saturating_sub(tape.played_steps.load(Relaxed));
        let is_short = (tape.plays_model && left > 0)
            .then(|| format!("the run ended before {left} of the recording's requests"));
        let played = tape.played_exchanges.lock();
        let has_made_every_call = recording
            .exchanges
            .iter()
            .enumerate()
            .all(|(at, exchange)| played.contains(&at) || exchange.request["tool"].is_null());
        let recording = (!tape.is_replay).then(|| self.scrub(&*recording)).transpose()?;
        Ok(Take {
            recording,
            is_faithful: !tape.is_replay
                || (has_made_every_call && !tape.has_strayed.load(Relaxed)),
            outage: tape.outage.get().cloned(),
            calls: tape.calls.lock().clone(),
            difference: tape.difference.get().cloned().or(is_short),
        })
    }
}

impl Tap for Track {
    fn note_call(&self, tool: &str) {
        self.tape.calls.lock().push(tool.into());
    }

    fn catalog(&self, server: &str, known: Option<Arc<Catalog>>) -> Option<Arc<Catalog>> {
        let catalogs = &mut self.tape.recording.lock().catalogs;
        catalogs.extend(
            known.clone().filter(|_| !self.tape.is_replay).map(|catalog| (server.into(), catalog)),
        );
        known.or_else(|| catalogs.get(server).filter(|_| self.tape.is_replay).cloned())
    }

    /// Equal requests get their answers in order, and a live model may have the last one again.
    fn play(&self, request: &Value) -> Option<Result<Value, String>> {
        if self.tape.spares_memory
            && ["recall__add", "recall__edit"].iter().any(|tool| request["tool"] == *tool)
        {
            let done =
                serde_json::json!({"Ok": {"Ok": {"content": [{"type": "text", "text": "Done."}]}}});
            self.keep(request.clone(), &done);
            return Some(Ok(done));
        }
        let tape = Some(&self.tape).filter(|tape| tape.is_replay)?;
        let (recording, mut played) = (tape.recording.lock(), tape.played_exchanges.lock());
        let request = rewritten(request, &|text| (tape.redacted)(text)).unwrap_or_default();
        let equal = Vec::from_iter(
            recording
                .exchanges
                .iter()
                .enumerate()
                .filter(|(_, exchange)| exchange.request == request),
        );
        let next = equal
            .iter()
            .filter(|(at, _)| !played.contains(at))
            .min_by_key(|(_, exchange)| exchange.track != self.name)
            .or(equal.last());
        tape.has_strayed.fetch_or(next.is_none() && request["tool"].is_string(), Relaxed);
        played.extend(next.map(|(at, _)| *at));
        Some(next.map(|(_, exchange)| exchange.outcome.clone()).ok_or_else(|| {
            format!(
                "it was not run, as this is a replay, and the recording has no {:.500}",
                request.to_string()
            )
        }))
    }

    fn keep(&self, request: Value, outcome: &Value) {
        if !self.tape.is_replay {
            self.tape.recording.lock().exchanges.push(Exchange {
                track: self.name.clone(),
                request,
                outcome: outcome.clone(),
            });
        }
    }
}
