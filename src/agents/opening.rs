//! From a task to a turn that is ready for its first request.

use super::Agents;
use super::definition::{DEFAULT_AGENT, Definition};
use super::event::Halt;
use super::journal::Journal;
use super::prompt::{Prompt, tokens};
use super::tasks::Task;
use super::turn::Turn;
use crate::config::{HookEvent, Objection, Rule, digest};
use crate::hub::{Attachment, Reach, Session};
use crate::models::tape::Track;
use crate::models::{Model, Request};
use crate::store::shelf::{Cause, Header, Job, Message, Mode, Order, Record, Role, Status};
use crate::supervisor::Tap;
use crate::supervisor::{Acting, Caller};
use crate::wire::{Object, Raw};
use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::sync::Arc;

pub(super) fn rules(texts: &[String]) -> Result<Vec<Rule>> {
    texts
        .iter()
        .map(|text| Rule::parse(text).map_err(|why| Objection::Invalid.because(why)))
        .collect()
}

impl Agents {
    /// `caller`, with what `agent` may do in place of its profile.
    pub(super) fn acting(
        &self,
        caller: &Caller,
        agent: &Definition,
        Order { header, session, job, lineage, .. }: &Order,
        track: Option<Arc<Track>>,
    ) -> Result<Caller> {
        let mut terms = agent.settings.terms.clone();
        terms.name = agent.name.clone();
        terms.may_ask = job.can_ask && job.mode != Mode::Chat && terms.profile.has_tools();
        terms.permissions.granted = rules(&job.allow)?;
        terms.permissions.deny.extend(rules(&lineage.deny)?);
        terms.permissions.ask.extend(rules(&lineage.ask)?);
        let acting = Acting {
            name: agent.name.clone(),
            task: header.id.clone(),
            session: session.clone(),
            transcript: self.sessions.plain_path(session),
            terms: terms.into(),
            tap: track.map(|track| track as _),
        };
        // A token's limits are on the calls that it makes, and the one that began this may still be open.
        Ok(Caller { agent: Some(acting.into()), exposure: None, limiter: None, ..caller.clone() })
    }

    async fn model_for(
        &self,
        caller: &Caller,
        wanted: Option<&String>,
    ) -> Result<(Box<dyn Model>, Vec<String>)> {
        self.hub.settings_fault().map_or(Ok(()), |fault| Err(anyhow!(fault)))?;
        let supervisor = &self.hub.supervisor;
        self.models
            .open(
                wanted.map(String::as_str),
                [&self.trusted_settings(caller), &supervisor.settings()],
                supervisor,
                caller,
            )
            .await
    }

    /// Says whom a job would be given to, or why it could not begin.
    pub async fn check(&self, caller: &Caller, job: &Job) -> Result<String> {
        let agent = self.roster(caller).get(job.agent.as_deref().unwrap_or(DEFAULT_AGENT))?;
        let (model, _) =
            self.model_for(caller, job.model.as_ref().or(agent.settings.model.as_ref())).await?;
        Ok(format!("{} on {}", agent.name, model.name()))
    }

    /// One question to a model, with no tools and no session.
    pub async fn complete(
        &self,
        caller: &Caller,
        model: Option<String>,
        system: &str,
        question: String,
    ) -> Result<String> {
        let (model, _) = self.model_for(caller, model.as_ref()).await?;
        let request = Request {
            system,
            tools: &[],
            messages: &[Message::new(Role::User, question)],
            cache_key: None,
        };
        model
            .reply(request, &|_| {})
            .await
            .map(|reply| reply.message.text)
            .map_err(|failure| anyhow!(Halt::from(failure).text))
    }

    pub(super) async fn open(&self, caller: &Caller, task: &Arc<Task>) -> Result<Turn> {
        let order = &task.order;
        if let Some(folder) = &caller.workspace {
            ensure!(folder.is_dir(), "the workspace {} is gone", folder.display());
        }
        let (journal, damage) = Journal::open(self.sessions.clone(), task.clone()).await?;
        let roster = self.roster(caller);
        let agent = roster.get(&order.header.agent)?;
        let caller = self.acting(caller, &agent, order, task.track.clone())?;
        let chosen = order.job.model.as_ref().or(journal.conversation.model.as_ref());
        let (model, secrets) = match task.track.as_ref().and_then(Track::player) {
            Some(player) => (player, Vec::new()),
            None => self.model_for(&caller, chosen.or(agent.settings.model.as_ref())).await?,
        };
        let model = task.track.iter().fold(model, |model, track| track.recorder(model));
        task.secrets.add(secrets);
        let (session, is_seated) = task.seat.take(&journal.id, || {
            Session::new(self.hub.clone(), caller.clone(), Attachment::Session)
        });
        session.continue_as(caller);
        if !is_seated {
            let problems = self.hub.settings_problems().into_iter().chain(roster.withheld);
            task.warn(problems.chain(agent.warnings.clone()).chain(damage));
        }
        let (home, window, task) = (self.hub.home.clone(), model.window(), task.clone());
        Ok(Turn { home, agent, session, is_seated, model, window, journal, task })
    }
}

impl Turn {
    pub(super) async fn survey(&self) -> Result<Arc<Reach>, Halt> {
        Ok(self.task.watch(self.session.survey()).await?.map_err(|error| anyhow!("{error}"))?)
    }

    /// A recorded run may have changed the memory, so its replay has the memory from the tape.
    pub(super) async fn prompt(&self, reach: &Reach) -> Result<Prompt> {
        let mut prompt = Prompt::build(&self.home, &self.agent, reach, self.task.order.job.mode)?;
        if let Some(track) = &self.task.track {
            let (tap, at): (&dyn Tap, _) =
                (&**track, prompt.layers.iter().position(|layer| layer.name == "memory"));
            let now = at.map(|at| (at, prompt.layers.remove(at)));
            let then = tap
                .around(
                    serde_json::json!({"memory": self.agent.name}),
                    std::future::ready(now.clone()),
                )
                .await;
            then.unwrap_or(now)
                .into_iter()
                .for_each(|(at, layer)| prompt.layers.insert(at.min(prompt.layers.len()), layer));
        }
        Ok(prompt)
    }

    /// Stores the input, after whatever the model must be told first.
    pub(super) async fn begin(&mut self) -> Result<(), Halt> {
        let (task, reach, is_new) =
            (self.task.clone(), self.survey().await?, self.journal.is_new());
        let job = &task.order.job;
        let prompt = self.prompt(&reach).await?;
        if !self.is_seated {
            self.task.warn(prompt.warnings.iter().cloned().chain(reach.absences()));
        }
        let size = tokens(&prompt.text()) + tokens(&job.input);
        if size > self.window {
            let text = format!(
                "the input and the prompt have about {size} tokens, and `{}` takes {}",
                self.model.name(),
                self.window
            );
            return Err(anyhow!("{text}\nhint: put it in a file for the agent to read, or set the provider's `contextWindow`").into());
        }
        let mut input = Message::new(Role::User, &job.input);
        for encoded in &job.images {
            let bytes = BASE64_STANDARD.decode(encoded).context("an image is not valid base64")?;
            input.images.push(
                self.keep_image(bytes).map_err(|why| anyhow!("an image cannot be used: {why}"))?,
            );
        }
        let context = self.run_opening_hooks(!is_new, &input.text).await?;
        if is_new {
            self.journal.record(Record::Session(Header {
                id: self.journal.id.clone(),
                ..task.order.header.clone()
            }));
        }
        self.give_up_on(usize::MAX);
        if let Some(model) = job
            .model
            .clone()
            .filter(|model| Some(model) != self.journal.conversation.model.as_ref())
        {
            self.journal.record(Record::Model { model });
        }
        match &self.journal.conversation.prefix {
            Some(prefix) if prefix.choice == self.choice() => self.journal.update_prompt(&prompt),
            _ => self.journal.set_prompt(prompt, self.choice()),
        }
        context.into_iter().for_each(|text| self.journal.remind(text));
        self.journal.say(input);
        // From this line on, the task counts as begun.
        self.journal.set_status(task.id(), Status::Processing, None);
        self.journal.save(true).await?;
        Ok(task.note_beginning().await?)
    }

    /// The tools in context change only with the definition's lists, or at a compaction.
    pub(super) fn choice(&self) -> String {
        digest(&self.agent.settings.terms.profile.patterns())[..8].into()
    }

    /// Gives what they have for the model.
    async fn run_opening_hooks(&self, is_resumed: bool, input: &str) -> Result<Vec<String>, Halt> {
        let mut context = Vec::new();
        if !self.is_seated {
            context = self.start_hooks(if is_resumed { "resume" } else { "startup" }).await?;
        }
        let ruling = self
            .hooks(
                HookEvent::UserPromptSubmit,
                &[],
                Object::default().with("prompt", Raw::of(input)),
            )
            .await?;
        match ruling.block {
            Some(reason) => {
                let why = format!("a hook blocked the input: {reason}");
                self.task.forget_input(&why).await;
                Err(Halt::new(Cause::Hook, why))
            }
            None => Ok([context, ruling.context].concat()),
        }
    }

    pub(super) async fn start_hooks(&self, source: &str) -> Result<Vec<String>, Halt> {
        let ruling = self
            .hooks(
                HookEvent::SessionStart,
                &[source],
                Object::default().with("source", Raw::of(source)),
            )
            .await?;
        match ruling.block {
            Some(reason) => {
                Err(Halt::new(Cause::Hook, format!("a hook blocked the session: {reason}")))
            }
            None => Ok(ruling.context),
        }
    }
}
