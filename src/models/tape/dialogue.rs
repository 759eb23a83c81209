//! A model that is recorded, and one that is played back.

use super::recording::{Dialogue, Step, rewritten};
use super::volatile::{Ids, masked};
use super::{ROOT, Track};
use crate::config::digest;
use crate::models::{Failure, Listener, Model, News, Reply, Request};
use crate::store::shelf::Message;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const USER: &str = "[user]";
const MAX_DIFF_LINES: usize = 60;

struct Recorder {
    track: Arc<Track>,
    live: Box<dyn Model>,
    last: Mutex<Vec<String>>,
}

struct Player {
    track: Arc<Track>,
    dialogue: Dialogue,
    state: Mutex<Playing>,
}

#[derive(Default)]
struct Playing {
    played: usize,
    /// The last request, as it was recorded and as it was made now.
    recorded: Vec<String>,
    last: Vec<String>,
    ids: Ids,
}

impl Track {
    /// None if the model is to be a live one.
    pub fn player(self: &Arc<Self>) -> Option<Box<dyn Model>> {
        let nothing = || Dialogue {
            model: "no recorded model".into(),
            window: usize::MAX,
            steps: Vec::new(),
        };
        let dialogue = self.tape.plays_model.then(|| {
            self.tape.recording.lock().tracks.get(&self.name).cloned().unwrap_or_else(nothing)
        })?;
        Some(Box::new(Player { track: self.clone(), dialogue, state: Mutex::default() }))
    }

    pub fn recorder(self: &Arc<Self>, live: Box<dyn Model>) -> Box<dyn Model> {
        let dialogue =
            Dialogue { model: live.name().into(), window: live.window(), steps: Vec::new() };
        self.tape
            .recording
            .lock()
            .tracks
            .extend((!self.tape.is_replay).then(|| (self.name.clone(), dialogue)));
        Box::new(Recorder { track: self.clone(), live, last: Mutex::default() })
    }
}

/// A request as texts that a person can compare.
fn parts(Request { system, tools, messages, .. }: Request) -> Vec<String> {
    let tools = tools
        .iter()
        .map(|tool| format!("[tool {}]\n{}\n{}", tool.name, tool.description, tool.schema));
    let message = |message: &Message| {
        let author = crate::models::author(message);
        let calls =
            message.calls.iter().map(|call| format!("\ncalls {} {}", call.name, call.arguments));
        let images =
            message.images.iter().map(|image| format!("\nimage {:.10}", digest(&image.blob)));
        format!("[{author}]\n{}{}", message.text, String::from_iter(calls.chain(images)))
    };
    [format!("[system]\n{system}")]
        .into_iter()
        .chain(tools)
        .chain(messages.iter().map(message))
        .collect()
}

fn shared(before: &[String], now: &[String]) -> usize {
    before.iter().zip(now).take_while(|(old, new)| old == new).count()
}

impl Model for Recorder {
    fn name(&self) -> &str {
        self.live.name()
    }

    fn window(&self) -> usize {
        self.live.window()
    }

    fn reply<'a>(
        &'a self,
        request: Request<'a>,
        listener: Listener<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let (outcome, now) = (self.live.reply(request, listener).await, parts(request));
            if let Err(Failure::Other(text)) = &outcome {
                _ = self.track.tape.outage.set(text.clone());
            }
            if self.track.tape.is_replay {
                return outcome;
            }
            let kept = shared(&std::mem::replace(&mut *self.last.lock(), now.clone()), &now);
            let step = Step {
                kept,
                parts: now[kept..].into(),
                outcome: outcome.clone(),
                window: self.window(),
            };
            self.track
                .tape
                .recording
                .lock()
                .tracks
                .entry(self.track.name.clone())
                .or_default()
                .steps
                .push(step);
            outcome
        })
    }
}

impl Player {
    /// The error shows how the request differs.
    fn next(&self, request: Request) -> Result<Result<Reply, Failure>, String> {
        let (tape, state) = (&self.track.tape, &mut *self.state.lock());
        let (now, step) = (parts(request), self.dialogue.steps.get(state.played));
        state.played += 1;
        let whose = if self.track.name == ROOT {
            String::new()
        } else {
            format!(" of the call {}", self.track.name.trim_matches('/'))
        };
        let place = format!("request {}{whose}", state.played);
        let step = step.ok_or_else(|| {
            format!(
                "the recording has no {place}, which ends in:\n{:.2000}",
                (tape.redacted)(now.last().map_or("", |part| part))
            )
        })?;
        state.recorded.truncate(step.kept);
        state.recorded.extend(step.parts.iter().cloned());
        let checked = shared(&state.last, &now).min(step.kept);
        // A date in what the user has asked is meant. A compaction's request is khabot's own.
        let is_meant = |part: &str| {
            self.track.name == ROOT && request.cache_key.is_some() && part.starts_with(USER)
        };
        let plain = |parts: &[String]| {
            let texts =
                parts.iter().skip(checked).map(|part| tape.places.named(&(tape.redacted)(part)));
            String::from_iter(
                texts.map(|text| if is_meant(&text) { text } else { masked(&text, text.starts_with("[system]")) } + "\n"),
            )
        };
        let (old, new) = (plain(&state.recorded), plain(&now));
        if old != new {
            return Err(format!("{place} differs from the recording:\n{}", difference(&old, &new)));
        }
        state
            .recorded
            .iter()
            .zip(&now)
            .skip(checked)
            .for_each(|(old, new)| state.ids.learn(old, new));
        state.last = now;
        tape.played_steps.fetch_add(1, Relaxed);
        rewritten(&step.outcome, &|text| state.ids.renewed(text))
            .map_err(|error| format!("{error:#}"))
    }
}

fn difference(old: &str, new: &str) -> String {
    let patch = diffy::DiffOptions::new()
        .set_original_filename("recorded")
        .set_modified_filename("now")
        .create_patch(old, new)
        .to_string();
    // A schema or a result can be one long line.
    let lines = Vec::from_iter(patch.lines());
    let shortened = |(at, line): (usize, &&str)| {
        let twin = if line.starts_with('-') {
            lines.get(at + 1)
        } else {
            at.checked_sub(1).and_then(|before| lines.get(before))
        };
        let same = twin.map_or(0, |twin| {
            line.chars().zip(twin.chars()).skip(1).take_while(|(own, other)| own == other).count()
        });
        let start = if line.len() > 300 && line.starts_with(['-', '+']) {
            same.saturating_sub(60)
        } else {
            0
        };
        let rest = String::from_iter(line.chars().skip(1 + start).take(300));
        format!("{line:.1}{}{rest}", if start > 0 { "…" } else { "" })
    };
    Vec::from_iter(lines.iter().enumerate().take(MAX_DIFF_LINES).map(shortened)).join("\n")
}

impl Model for Player {
    fn name(&self) -> &str {
        &self.dialogue.model
    }

    fn window(&self) -> usize {
        let last =
            self.state.lock().played.checked_sub(1).and_then(|at| self.dialogue.steps.get(at));
        last.map_or(self.dialogue.window, |step| step.window)
    }

    /// After the first difference, every task of the run fails with that.
    fn reply<'a>(
        &'a self,
        request: Request<'a>,
        listener: Listener<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        let difference = &self.track.tape.difference;
        let played =
            difference.get().map_or_else(|| self.next(request), |first| Err(first.clone()));
        let outcome = played
            .unwrap_or_else(|text| Err(Failure::Other(difference.get_or_init(|| text).clone())));
        outcome
            .iter()
            .filter(|reply| !reply.message.text.is_empty())
            .for_each(|reply| listener(News::Text(reply.message.text.clone())));
        Box::pin(std::future::ready(outcome))
    }
}
