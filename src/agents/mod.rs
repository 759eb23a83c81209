//! Agents: their definitions, their prompt, the one loop, the tasks that run it, and their MCP servers.

mod calls;
mod compaction;
pub mod conversation;
mod definition;
mod event;
mod journal;
mod opening;
mod output;
mod prompt;
mod records;
mod repetition;
mod retention;
mod seat;
mod secrets;
mod servers;
mod tasks;
mod turn;

pub use definition::{DEFAULT_AGENT, Definition, Roster, Source};
pub use event::{Answer, Event};
pub use output::checked as checked_output;
pub use prompt::{Prompt, tokens};
pub use seat::Seat;
pub use tasks::{Submission, Task};

use crate::config::{Objection, Settings};
use crate::hub::{Attachment, Hub, Session};
use crate::models::Models;
use crate::store::shelf::{Job, Mode, Order, Shelf, Subject};
use crate::supervisor::{Caller, Workspace};
use anyhow::{Context, Result, anyhow};
use khabot_kit::Markdown;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use tokio_util::task::TaskTracker;

const HEARTBEAT_FILE: &str = "HEARTBEAT.md";

pub struct Agents {
    sessions: Arc<Shelf>,
    tasks: Arc<Shelf>,
    hub: Arc<Hub>,
    models: Models,
    /// The tasks that have not ended, or whose end is not yet stored.
    live: Mutex<BTreeMap<String, Arc<Task>>>,
    queue: Arc<tasks::Queue>,
    lives: TaskTracker,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentList {
    pub agents: Vec<AgentSummary>,
    pub problems: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentSummary {
    pub name: String,
    pub description: String,
    pub model: Option<String>,
    pub source: Source,
    pub path: Option<PathBuf>,
    pub has_heartbeat: bool,
    /// Those with a task that has not ended.
    pub active_sessions: usize,
    pub active_tasks: usize,
    pub scheduled_by: Vec<String>,
}

impl Agents {
    /// From here on, the hub has them among its servers.
    pub fn new(hub: Arc<Hub>) -> Arc<Self> {
        let (models, live, lives) = Default::default();
        let [sessions, tasks] =
            [Subject::Session, Subject::Task].map(|subject| Shelf::new(&hub.home, subject));
        let agents = Arc::new(Self {
            sessions,
            tasks,
            queue: tasks::Queue::new(hub.clone()),
            hub,
            models,
            live,
            lives,
        });
        agents.join_hub();
        agents
    }

    fn workspace(&self, caller: &Caller) -> Option<Arc<Workspace>> {
        self.hub.supervisor.workspace(caller.workspace.as_ref()?)
    }

    pub fn roster(&self, caller: &Caller) -> Roster {
        Roster::of(&self.hub.home, self.workspace(caller).as_deref())
    }

    fn trusted_settings(&self, caller: &Caller) -> Arc<Settings> {
        self.workspace(caller).map(|workspace| workspace.trusted_settings()).unwrap_or_default()
    }

    /// Whether the caller may give that agent a job.
    fn admission(&self, caller: &Caller) -> impl Fn(&str) -> bool {
        let reach = (!caller.is_owner())
            .then(|| Session::new(self.hub.clone(), caller.clone(), Attachment::None).reach());
        move |agent| {
            reach
                .as_ref()
                .is_none_or(|reach| reach.check().is_ok() && reach.view.admits_agent(agent))
        }
    }

    /// A token is not told which other agents there are.
    pub fn definition(&self, caller: &Caller, name: &str) -> Result<Definition> {
        let found = Roster::find(&self.hub.home, self.workspace(caller).as_deref(), name);
        match self.admission(caller)(found.as_ref().map_or(name, |agent| &agent.name)) {
            true => found,
            false => Err(Objection::NotFound
                .because(format!("this token has no agent called `{name:.100}`"))),
        }
    }

    pub fn list(&self, caller: &Caller) -> AgentList {
        let (roster, admits) = (self.roster(caller), self.admission(caller));
        let (mut agents, mut problems) =
            (Vec::new(), [self.hub.settings_problems(), roster.withheld.clone()].concat());
        for agent in roster.all() {
            match agent {
                Ok(agent) if admits(&agent.name) => {
                    problems.extend(agent.warnings.clone());
                    agents.push(self.summary(caller, agent));
                }
                Ok(_) => {}
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        problems.retain(|_| caller.is_owner());
        AgentList { agents, problems }
    }

    pub fn describe(&self, caller: &Caller, name: &str) -> Result<AgentSummary> {
        Ok(self.summary(caller, self.definition(caller, name)?))
    }

    fn summary(&self, caller: &Caller, agent: Definition) -> AgentSummary {
        let settings = self.hub.supervisor.settings();
        let active = self
            .unfinished(|task| task.order.header.agent == agent.name && task.belongs_to(caller));
        let schedules = settings.schedules.iter().filter(|(_, schedule)| {
            caller.is_owner()
                && schedule
                    .as_ref()
                    .is_ok_and(|schedule| schedule.agent.eq_ignore_ascii_case(&agent.name))
        });
        AgentSummary {
            has_heartbeat: agent.file(&self.hub.home, HEARTBEAT_FILE).is_some(),
            active_sessions: BTreeSet::from_iter(active.iter().map(|task| &task.order.session))
                .len(),
            active_tasks: active.len(),
            scheduled_by: schedules.map(|(name, _)| name.clone()).collect(),
            model: agent
                .settings
                .model
                .or(self.trusted_settings(caller).model.clone())
                .or(settings.model.clone()),
            description: agent.settings.description,
            name: agent.name,
            source: agent.source,
            path: agent.path.filter(|_| caller.is_owner()),
        }
    }

    pub fn heartbeat(&self, agent: &Definition) -> Result<String> {
        let home = &self.hub.home;
        let missing = || {
            format!(
                "the agent `{}` has no {HEARTBEAT_FILE}\nhint: write {}",
                agent.name,
                agent.folder(home).join(HEARTBEAT_FILE).display()
            )
        };
        Markdown::text(&agent.file(home, HEARTBEAT_FILE).with_context(missing)?)
    }

    /// What a new session would start with, if somebody is there to answer.
    pub async fn prompt(&self, caller: &Caller, name: &str, mode: Mode) -> Result<Prompt> {
        let roster = self.roster(caller);
        let (agent, order) = (
            roster.get(name)?,
            Order { job: Job { mode, can_ask: true, ..Job::default() }, ..Order::default() },
        );
        let session = Session::new(
            self.hub.clone(),
            self.acting(caller, &agent, &order, None)?,
            Attachment::None,
        );
        let reach = session.survey().await.map_err(|error| anyhow!("{error}"))?;
        let mut prompt = Prompt::build(&self.hub.home, &agent, &reach, mode)?;
        prompt
            .warnings
            .extend(agent.warnings.into_iter().chain(roster.withheld).chain(reach.absences()));
        Ok(prompt)
    }
}
