//! The loop: ask the model, run its calls, and again, until it answers or meets a limit.

use super::calls::Flaw;
use super::conversation::cost;
use super::definition::Definition;
use super::event::{Event, Halt};
use super::journal::Journal;
use super::repetition::{Repetition, Verdict};
use super::tasks::Task;
use crate::config::{Home, HookEvent};
use crate::hub::{Ruling, Session};
use crate::models::{Failure, Model, News, Reply, Request};
use crate::store::shelf::{Cause, Message, Role, Status, Usage};
use crate::wire::{Object, Raw};
use std::sync::Arc;

/// How often in a row an answer is sent back, for being cut, empty or not to the schema.
const MAX_NUDGES: usize = 3;

pub struct Turn {
    pub home: Home,
    pub agent: Definition,
    /// It is a client of the hub like any other.
    pub session: Arc<Session>,
    /// Its user has had a turn of this session before, and has not left since.
    pub is_seated: bool,
    pub model: Box<dyn Model>,
    /// Less than the model claims, once a request has overflowed.
    pub window: usize,
    pub journal: Journal,
    pub task: Arc<Task>,
}

/// The answer so far, and how often it has been sent back.
#[derive(Default)]
struct Draft {
    text: String,
    nudges: usize,
    was_stopped_by_hook: bool,
}

impl Turn {
    pub async fn run(mut self) -> Result<String, Halt> {
        self.task.start_clock(&self.agent.settings);
        let (task, last) = (self.task.clone(), self.journal.conversation.last_change.clone());
        let is_resumed = last.task.as_deref() == Some(task.id());
        match (is_resumed, last.status) {
            (false, _) => self.begin().await?,
            (true, Status::Failed) => {
                return Err(Halt::new(Cause::Error, last.error.unwrap_or_default()));
            }
            (true, Status::Canceled) => {
                return Err(Halt::new(Cause::Interrupted, last.error.unwrap_or_default()));
            }
            (true, _) => _ = self.survey().await?,
        }
        let (session_id, agent, model) =
            (self.journal.id.clone(), self.agent.name.clone(), self.model.name().into());
        task.tell(Event::Started { session_id, agent, model });
        let ending = self.work(is_resumed).await;
        match &ending {
            Ok(_) => self.journal.set_status(task.id(), Status::Finished, None),
            Err(_) if task.is_suspended() => {}
            Err(halt) => {
                self.give_up_on(usize::MAX);
                self.journal.set_status(task.id(), halt.status(), Some(halt.text.clone()));
            }
        }
        self.journal.save(true).await?;
        ending
    }

    async fn work(&mut self, is_resumed: bool) -> Result<String, Halt> {
        let (mut draft, mut repetition) = (Draft::default(), Repetition::default());
        let last = self
            .journal
            .conversation
            .last_step()
            .filter(|(last, _)| is_resumed && last.role == Role::Assistant);
        match last.map(|(reply, _)| (reply.calls.is_empty(), reply.text.clone())) {
            Some((true, text)) => {
                if let Some(output) = self.consider_answer(&mut draft, &text, false).await? {
                    return Ok(output);
                }
            }
            Some(_) => self.resume_calls().await?,
            None => {}
        }
        loop {
            self.check_limits()?;
            let iterations = self.task.spent().0;
            if iterations + 1 == self.agent.settings.max_iterations && iterations > 0 {
                self.journal.remind("This is your last step. Call no tool: answer with what you have, and say what is left.");
            }
            let Reply { message, is_cut } = self.next_reply().await?;
            let (calls, text) = (message.calls.clone(), message.text.clone());
            self.journal.say(message);
            if calls.is_empty() {
                match self.consider_answer(&mut draft, &text, is_cut).await? {
                    Some(output) => return Ok(output),
                    None => continue,
                }
            }
            (draft.text, draft.nudges) = Default::default();
            // What the calls gave would never be read.
            if let Err(halt) = self.check_limits() {
                calls.iter().for_each(|call| {
                    self.journal.say(Message::result(
                        call,
                        "It was not run: a limit was reached.",
                        true,
                    ))
                });
                return Err(halt);
            }
            let began = tokio::time::Instant::now();
            self.run_calls(is_cut.then_some(Flaw::Cut)).await?;
            let messages = &self.journal.conversation.messages;
            match repetition.note(&calls, &messages[messages.len() - calls.len()..], began.elapsed()) {
                Verdict::Fine => {}
                Verdict::Warn => self.journal.remind("You keep making the same calls, with the same results. Try another way, or say what stops you."),
                Verdict::Stop => return Err(Halt::new(Cause::Limit, "the agent kept repeating the same calls, with the same results")),
            }
        }
    }

    fn check_limits(&self) -> Result<(), Halt> {
        let (settings, (iterations, usage)) = (&self.agent.settings, self.task.spent());
        let is_used_up = |most: &usize| usage.total() >= *most;
        if let Some(left) = self.task.order.lineage.tokens.filter(is_used_up) {
            return Err(Halt::new(
                Cause::Limit,
                format!("the agent used up the {left} tokens that its callers had left"),
            ));
        }
        let (limit, unit, key) = match settings.max_tokens.filter(is_used_up) {
            _ if iterations >= settings.max_iterations => {
                (settings.max_iterations, "iterations", "max_iterations")
            }
            Some(most) => (most, "tokens", "max_tokens"),
            None => return Ok(()),
        };
        Err(Halt::new(
            Cause::Limit,
            format!("the agent reached its limit of {limit} {unit}\nhint: raise its `{key}`"),
        ))
    }

    /// Compacts first if the window is nearly full, and once more if it overflows all the same.
    async fn next_reply(&mut self) -> Result<Reply, Halt> {
        self.window = self.window.min(self.model.window());
        if self.journal.conversation.tokens() > self.window / 5 * 4 {
            self.compact_early().await?;
        }
        let mut reply = self.request().await?;
        if let Err(Failure::Overflow(_)) = reply {
            self.window = self.window.min(self.journal.conversation.tokens());
            if self.compact(0).await? {
                reply = self.request().await?;
            }
        }
        let mut reply = reply.map_err(Halt::from)?;
        // Limits must hold with a service that counts nothing.
        let usage =
            reply.message.usage.filter(|usage| usage.total() > 0).unwrap_or_else(|| Usage {
                input_tokens: self.journal.conversation.tokens(),
                cached_tokens: 0,
                output_tokens: cost(&reply.message),
            });
        self.task.consume(self.model.name(), 1, *reply.message.usage.insert(usage));
        self.task.checkpoint(false).await?;
        Ok(reply)
    }

    async fn request(&mut self) -> Result<Result<Reply, Failure>, Halt> {
        self.journal.save(false).await?;
        let (seen, task) = (&self.journal.conversation, &self.task);
        let request = Request {
            system: &seen.system,
            tools: &seen.tools,
            messages: &seen.messages,
            cache_key: Some(&self.journal.id),
        };
        let shown = parking_lot::Mutex::new(String::new());
        let listener = |news| {
            match &news {
                News::Text(text) => *shown.lock() += text,
                News::Retry { .. } => shown.lock().clear(),
                News::Reasoning(_) => {}
            }
            task.tell(news.into());
        };
        let span = task.begin_span(self.model.name());
        let reply = task.watch(self.model.reply(request, &listener)).await;
        if let (Some(mut span), Ok(Ok(Reply { message: Message { usage: Some(usage), .. }, .. }))) =
            (span, &reply)
        {
            span.count("gen_ai.usage.input_tokens", usage.input_tokens);
            span.count("gen_ai.usage.output_tokens", usage.output_tokens);
        }
        // The user has read it, and may answer to it.
        if reply.is_err() && !task.is_suspended() && !shown.lock().trim().is_empty() {
            self.journal
                .say(Message::new(Role::Assistant, shown.into_inner() + "\n[Interrupted.]"));
        }
        reply
    }

    /// Gives the output, or else has told the model why not.
    async fn consider_answer(
        &mut self,
        draft: &mut Draft,
        text: &str,
        is_cut: bool,
    ) -> Result<Option<String>, Halt> {
        draft.text += text;
        let checked = match is_cut {
            true => Err("it was cut at the limit on output".into()),
            false => super::output::checked(
                &std::mem::take(&mut draft.text),
                self.agent.settings.output_schema.as_ref(),
            ),
        };
        let output = match checked {
            Ok(output) => output,
            Err(fault) if draft.nudges + 1 == MAX_NUDGES => {
                let output = if is_cut { std::mem::take(&mut draft.text) } else { text.into() };
                let text = format!("the model's answer cannot be used, as {fault}");
                return Err(Halt { cause: Cause::Error, text, output });
            }
            Err(fault) => {
                let remedy =
                    if is_cut { "Go on exactly where you stopped." } else { "Answer again." };
                self.journal.remind(format!("Your answer is not finished, as {fault}\n{remedy}"));
                draft.nudges += 1;
                return Ok(None);
            }
        };
        self.journal.save(false).await?;
        let facts = Object::default()
            .with("stop_hook_active", Raw::of(&draft.was_stopped_by_hook))
            .with("last_assistant_message", Raw::of(&output));
        let Some(reason) = self.hooks(HookEvent::Stop, &[], facts).await?.block else {
            return Ok(Some(output));
        };
        self.journal.remind(format!("A hook of the user's does not let you stop yet: {reason}"));
        *draft = Draft { was_stopped_by_hook: true, ..Draft::default() };
        Ok(None)
    }

    pub(super) async fn hooks(
        &self,
        event: HookEvent,
        names: &[&str],
        facts: Object,
    ) -> Result<Ruling, Halt> {
        let ruling = self.task.watch(self.session.run_hooks(event, names, facts)).await?;
        self.task.warn(ruling.faults.clone());
        Ok(ruling)
    }
}

impl From<News> for Event {
    fn from(news: News) -> Self {
        match news {
            News::Text(text) => Self::Text { text },
            News::Reasoning(text) => Self::Reasoning { text },
            News::Retry { reason, wait } => Self::Retry { reason, seconds: wait.as_secs_f64() },
        }
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::new(
            Cause::Error,
            match failure {
                Failure::Overflow(text) => {
                    text + "\nhint: shorten the input or the prompt, or give the agent fewer tools"
                }
                Failure::Other(text) => text,
            },
        )
    }
}
