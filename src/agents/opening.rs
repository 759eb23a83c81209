//! From a job to a turn that is ready for its first request.

use super::attendant::Attendant;
use super::definition::{DEFAULT_AGENT, Definition};
use super::event::{Cause, Event, Halt, Job, Outcome};
use super::journal::Journal;
use super::prompt::{Prompt, tokens};
use super::turn::Turn;
use super::{Agents, Seat};
use crate::config::{HookEvent, Rule, Terms, digest};
use crate::hub::{Attachment, Reach, Session};
use crate::models::Model;
use crate::store::sessions::{FORMAT, Header, Message, Record, Role, Status};
use crate::supervisor::{Acting, Caller};
use crate::wire::{Object, Raw};
use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::sync::Arc;

const MAX_INPUT: usize = 16 << 20;

impl Agents {
    /// `caller`, with what `agent` may do in place of its profile.
    pub(super) fn acting(
        &self,
        caller: &Caller,
        agent: &Definition,
        session: &str,
        granted: Vec<Rule>,
    ) -> Caller {
        let mut terms: Terms = agent.settings.terms.clone();
        terms.permissions.granted = granted;
        let acting = Acting {
            name: agent.name.clone(),
            session: session.into(),
            transcript: self.sessions.plain_path(session),
            terms: terms.into(),
        };
        Caller { agent: Some(acting.into()), exposure: None, ..caller.clone() }
    }

    async fn model_for(
        &self,
        caller: &Caller,
        agent: &Definition,
        chosen: Option<&String>,
    ) -> Result<(Box<dyn Model>, Vec<String>)> {
        self.hub.settings_fault().map_or(Ok(()), |fault| Err(anyhow!(fault)))?;
        let (supervisor, wanted) = (&self.hub.supervisor, chosen.or(agent.settings.model.as_ref()));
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
        Ok(format!(
            "{} on {}",
            agent.name,
            self.model_for(caller, &agent, job.model.as_ref()).await?.0.name()
        ))
    }

    pub(super) async fn open(
        &self,
        caller: &Caller,
        job: &Job,
        seat: &Seat,
        attendant: &Arc<Attendant>,
    ) -> Result<Turn> {
        ensure!(!job.input.trim().is_empty(), "the input is empty");
        ensure!(
            job.input.len() <= MAX_INPUT,
            "the input is larger than the limit of {} MiB",
            MAX_INPUT >> 20
        );
        let granted = job
            .allow
            .iter()
            .map(|rule| Rule::parse(rule))
            .collect::<Result<_, _>>()
            .map_err(|why| anyhow!(why))?;
        let (mut journal, damage) = match job.session_id.clone() {
            Some(id) => Journal::resume(self.sessions.clone(), id).await?,
            None => (Journal::new(self.sessions.clone()), None),
        };
        let (roster, earlier) = (self.roster(caller), &journal.conversation.header.agent);
        let name = job
            .agent
            .as_deref()
            .or(Some(&**earlier).filter(|name| !name.is_empty()))
            .unwrap_or(DEFAULT_AGENT);
        let agent = roster.get(name)?;
        ensure!(
            earlier.is_empty() || earlier.eq_ignore_ascii_case(&agent.name),
            "session {} is with the agent `{earlier}`",
            journal.id
        );

        let caller = self.acting(caller, &agent, &journal.id, granted);
        let (session, is_seated) = seat.take(&journal.id, || {
            Session::new(self.hub.clone(), caller.clone(), Attachment::Session)
        });
        session.continue_as(caller.clone());
        if !is_seated {
            let problems = self.hub.settings_problems().into_iter().chain(roster.withheld);
            attendant.warn(problems.chain(agent.warnings.clone()).chain(damage));
        }
        let (model, secrets) = self
            .model_for(&caller, &agent, job.model.as_ref().or(journal.conversation.model.as_ref()))
            .await?;
        journal.add_secrets(secrets);
        let (home, window) = (self.hub.home.clone(), model.window());
        let (attendant, outcome) = (attendant.clone(), Outcome::default());
        Ok(Turn {
            home,
            agent,
            session,
            is_seated,
            model,
            window,
            journal,
            attendant,
            mode: job.mode,
            outcome,
        })
    }
}

impl Turn {
    /// Stores the input, after whatever the model must be told first.
    pub(super) async fn begin(&mut self, job: Job) -> Result<(), Halt> {
        let reach = self
            .attendant
            .watch(self.session.survey())
            .await?
            .map_err(|error| anyhow!("{error}"))?;
        let prompt = Prompt::build(&self.home, &self.agent, &reach, self.mode)?;
        if !self.is_seated {
            self.attendant.warn(prompt.warnings.iter().cloned().chain(reach.absences()));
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
        let mut input = Message::new(Role::User, job.input);
        for encoded in &job.images {
            let bytes = BASE64_STANDARD.decode(encoded).context("an image is not valid base64")?;
            input.images.push(
                self.keep_image(bytes).map_err(|why| anyhow!("an image cannot be used: {why}"))?,
            );
        }
        let context = self.run_opening_hooks(job.session_id.is_some(), &input.text).await?;
        if job.session_id.is_none() {
            self.journal.record(Record::Session(self.header(&reach)));
        }
        self.journal
            .conversation
            .missing_results()
            .into_iter()
            .for_each(|result| self.journal.say(result));
        if let Some(model) =
            job.model.filter(|model| Some(model) != self.journal.conversation.model.as_ref())
        {
            self.journal.record(Record::Model { model });
        }
        self.journal.set_status(Status::Processing, None);
        match &self.journal.conversation.prefix {
            Some(prefix) if prefix.choice == self.choice() => self.journal.update_prompt(&prompt),
            _ => self.journal.set_prompt(prompt, self.choice()),
        }
        context.into_iter().for_each(|text| self.journal.remind(text));
        self.journal.say(input);
        self.journal.save(true).await?;
        let session_id = self.outcome.session_id.insert(self.journal.id.clone()).clone();
        self.attendant.tell(Event::Started {
            session_id,
            agent: self.agent.name.clone(),
            model: self.model.name().into(),
        });
        Ok(())
    }

    fn header(&self, Reach { caller, .. }: &Reach) -> Header {
        Header {
            format: FORMAT,
            id: self.journal.id.clone(),
            agent: self.agent.name.clone(),
            principal: caller.principal.to_string(),
            workspace: caller.workspace.clone().filter(|path| path.to_str().is_some()),
        }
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
                Err(Halt::new(Cause::Hook, format!("a hook blocked the input: {reason}")))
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
