//! A task that waits for an answer, and the elicitation that stands for it.

use super::Task;
use crate::agents::Answer;
use crate::config::{Objection, edit};
use crate::hub::Petition;
use crate::store::shelf::{Cause, Need, Refusal, Shelf, Status, Waiting};
use crate::supervisor::Tap;
use crate::wire::{Object, Raw};
use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::json;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// In an elicitation's `_meta`: the kind of need that it stands for.
const NEED_KEY: &str = "dev.khabot/need";

impl Waiting {
    pub fn new(kind: Need, message: String) -> Self {
        Self {
            id: Shelf::new_id(),
            kind,
            message,
            tool: None,
            rules: Vec::new(),
            can_be_allowed: false,
            schema: None,
            expires_at: Timestamp::MAX,
        }
    }

    /// None for what must be set up, as a form is no place for a key.
    pub fn elicitation(&self) -> Option<Object> {
        let form = |schema| {
            Object::default()
                .with("message", Raw::of(&self.message))
                .with("requestedSchema", schema)
        };
        let params = match self.kind {
            Need::Ask => Petition::form(&self.message),
            Need::Question => form(
                json!({"type": "object", "properties": {"answer": {"type": "string", "title": "Answer"}}, "required": ["answer"]}),
            ),
            Need::Form => form(self.schema.clone()?),
            Need::Setup => return None,
        };
        Some(params.with("_meta", json!({NEED_KEY: self.kind})))
    }

    /// None if the user has only dismissed the form.
    pub fn read_response(&self, response: &Raw) -> Option<Answer> {
        let content = |key| response.at(&["content", key]);
        match (&*response.member("action")?.lossy_string()?, self.kind) {
            ("decline", _) => Some(Answer::No),
            ("accept", Need::Ask) => {
                Some(if content("approve").is_some_and(|choice| choice.is_true()) {
                    Answer::Once
                } else {
                    Answer::No
                })
            }
            ("accept", Need::Question) => Some(Answer::Text(content("answer")?.lossy_string()?)),
            ("accept", Need::Form) => {
                Some(Answer::Form(response.member("content").unwrap_or(Raw::EMPTY).decode()?))
            }
            _ => None,
        }
    }

    fn check(&self, answer: &Answer) -> Result<()> {
        let fault = match (self.kind, answer) {
            (_, Answer::No)
            | (Need::Ask, Answer::Once | Answer::Always)
            | (Need::Question, Answer::Text(_)) => return Ok(()),
            (Need::Form, Answer::Form(content)) => {
                let validator =
                    self.schema.as_ref().and_then(|schema| khabot_kit::Validator::new(schema).ok());
                let Some(faults) = validator.and_then(|validator| validator.faults(content)) else {
                    return Ok(());
                };
                return Err(
                    Objection::Invalid.because(format!("that does not fit the form: {faults}"))
                );
            }
            (Need::Ask, _) => "a person's approval, which no text can give",
            (Need::Question, _) => "the answer to a question",
            (Need::Form, _) => "a person to fill in a form",
            (Need::Setup, _) => "something to be set up",
        };
        bail!("the task waits for {fault}: {}", self.message)
    }
}

/// The task goes on however the wait ends: code that is stopped drops its calls.
struct Pause<'a> {
    task: &'a Task,
    left: Option<Duration>,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.left.inspect(|left| self.task.clock.start(*left));
        let is_unanswered = self.task.reply.lock().take().is_some();
        if is_unanswered && !self.task.is_suspended() {
            self.task.set_status(Status::Processing, None);
            self.task.has_left_wait.store(true, Relaxed);
            drop(self.task.save(false));
        }
    }
}

impl Task {
    /// With an `id`, the answer is for that need and no later one.
    pub fn answer(&self, id: Option<&str>, answer: Answer) -> Result<()> {
        let Some(waiting) = self.state.borrow().waiting.clone() else {
            bail!("task {} is {}, and waits for nothing", self.id(), self.status().name());
        };
        anyhow::ensure!(
            id.is_none_or(|id| id == waiting.id),
            "task {} now waits for something else",
            self.id()
        );
        waiting.check(&answer)?;
        if let Some(reply) = self.reply.lock().take() {
            self.set_status(Status::Processing, None);
            _ = reply.send(answer);
        }
        Ok(())
    }

    pub(in crate::agents) async fn wait_for(&self, waiting: Waiting) -> Answer {
        let _turn = self.asking.lock().await;
        self.wait_in_turn(waiting).await
    }

    pub(super) fn expiry(&self, waited: Duration) -> Timestamp {
        let left = self.hub.supervisor.settings().tasks.max_wait.saturating_sub(waited);
        Timestamp::now().checked_add(left).unwrap_or(Timestamp::MAX)
    }

    /// After a wait that was given up, this does what follows an answer.
    pub(in crate::agents) async fn regain_footing(&self) -> Result<()> {
        if self.has_left_wait.swap(false, Relaxed) {
            self.checkpoint(true).await?;
            self.take_slot().await;
        }
        Ok(())
    }

    async fn wait_in_turn(&self, waiting: Waiting) -> Answer {
        let Some(track) = &self.track else { return self.await_answer(waiting).await };
        // "Always" would change the settings, and so the replay.
        let (tap, request): (&dyn Tap, _) = (&**track, json!({"user": waiting.message}));
        let live = async {
            Some(self.await_answer(waiting).await)
                .filter(|answer| *answer != Answer::Always)
                .unwrap_or(Answer::Once)
        };
        tap.around(request, live).await.unwrap_or(Answer::No)
    }

    /// It gives up its slot meanwhile. If no answer comes, the task fails.
    async fn await_answer(&self, mut waiting: Waiting) -> Answer {
        let (longest, (reply, answer)) =
            (self.hub.supervisor.settings().tasks.max_wait, tokio::sync::oneshot::channel());
        let expiry = format!(
            "nobody answered in {} s: {}\nhint: raise `tasks.maxWaitSeconds`",
            longest.as_secs(),
            waiting.message
        );
        waiting.expires_at = waiting.expires_at.min(self.expiry(Duration::ZERO));
        let left =
            waiting.expires_at.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let _paused = Pause { task: self, left: self.clock.stop() };
        (*self.reply.lock(), *self.slot.lock()) = (Some(reply), None);
        self.set_status(Status::Waiting, Some(waiting));
        _ = self.save(false).await;
        let Ok(Ok(answer)) = tokio::time::timeout(left, answer).await else {
            self.halt(Cause::Limit, &expiry);
            return std::future::pending().await;
        };
        // Were the file still to show it waiting after a crash, an approved call would run twice.
        if let Err(error) = self.store(|| self.save(self.order.job.is_detached)).await {
            self.halt(Cause::Error, &format!("{error:#}"));
            return std::future::pending().await;
        }
        self.take_slot().await;
        answer
    }

    /// The error says why the call is not run.
    pub(super) async fn seek_approval(
        &self,
        Petition { tool, question, need, rules, can_be_allowed }: Petition,
    ) -> Result<(), String> {
        if !self.order.job.can_ask {
            self.note_refusal(Refusal { question, rules });
            return Err(format!(
                "{need}, and nobody is here to ask. Do without it, or say what you need."
            ));
        }
        let _turn = self.asking.lock().await;
        let (granted, grants) = (
            &self.seat.granted,
            Vec::from_iter(rules.iter().map(|rule| (need.clone(), rule.clone()))),
        );
        if !grants.is_empty() && grants.iter().all(|grant| granted.lock().contains(grant)) {
            return Ok(());
        }
        let ask = Waiting {
            tool: Some(tool),
            rules: rules.clone(),
            can_be_allowed,
            ..Waiting::new(Need::Ask, question)
        };
        match self.wait_in_turn(ask).await {
            Answer::Once => return Ok(()),
            Answer::Always => granted.lock().extend(grants),
            _ => return Err(Petition::DECLINED.into()),
        }
        if can_be_allowed && !rules.is_empty() {
            let saved = edit::add_allow_rules(&self.hub.home.settings(), &rules);
            self.warn(
                saved.err().map(|error| format!("the rule lasts only for this chat: {error:#}")),
            );
        }
        Ok(())
    }

    /// Makes a server's elicitation, or a child's, this task's own.
    pub(super) async fn pass_on(&self, params: Object) -> Raw {
        let kind = params
            .get("_meta")
            .and_then(|meta| meta.member(NEED_KEY)?.decode())
            .filter(|kind| *kind != Need::Setup)
            .unwrap_or(Need::Form);
        let answer = match params
            .get("requestedSchema")
            .and_then(Raw::decode)
            .filter(|_| self.order.job.can_ask)
        {
            Some(schema) => {
                let message = params.string("message").unwrap_or_default().into();
                self.wait_for(Waiting {
                    schema: (kind == Need::Form).then_some(schema),
                    ..Waiting::new(kind, message)
                })
                .await
            }
            None => Answer::No,
        };
        let content = match answer {
            Answer::No => return json!({"action": "decline"}).into(),
            Answer::Once | Answer::Always => json!({"approve": true}),
            Answer::Text(text) => json!({"answer": text}),
            Answer::Form(content) => content,
        };
        json!({"action": "accept", "content": content}).into()
    }
}
