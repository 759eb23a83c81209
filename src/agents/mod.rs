//! Agents: their definitions, their prompt, and the one loop that chat and tasks both run.

mod attendant;
mod calls;
mod compaction;
mod conversation;
mod definition;
mod event;
mod journal;
mod opening;
mod output;
mod prompt;
mod repetition;
mod retention;
mod turn;

pub use attendant::Attendant;
pub use definition::{DEFAULT_AGENT, Source};
pub use event::{Answer, Cause, Event, Job, Outcome};
pub use journal::blocking;
pub use prompt::{Mode, Prompt, tokens};

use crate::config::Settings;
use crate::hub::{Attachment, Hub, Session};
use crate::models::Models;
use crate::store::sessions::Sessions;
use crate::supervisor::{Caller, Workspace};
use anyhow::{Result, anyhow};
use definition::Roster;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub struct Agents {
    pub sessions: Arc<Sessions>,
    hub: Arc<Hub>,
    models: Models,
    turns: TaskTracker,
    shutdown: CancellationToken,
}

/// What one user keeps between the turns of a chat: its servers' instances, and their "always".
#[derive(Default)]
pub struct Seat {
    session: Mutex<Option<(String, Arc<Session>)>>,
    /// A turn of that session has got past its opening hooks.
    has_begun: AtomicBool,
    granted: attendant::Granted,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AgentList {
    pub agents: Vec<AgentSummary>,
    pub problems: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AgentSummary {
    pub name: String,
    pub description: String,
    pub model: Option<String>,
    pub source: Source,
    pub path: Option<PathBuf>,
}

impl Seat {
    /// Also says whether the session has begun here.
    fn take(&self, id: &str, new: impl FnOnce() -> Arc<Session>) -> (Arc<Session>, bool) {
        let mut held = self.session.lock();
        match held.as_ref().filter(|(own, _)| own == id) {
            Some((_, session)) => (session.clone(), self.has_begun.load(Relaxed)),
            None => {
                self.has_begun.store(false, Relaxed);
                (held.insert((id.into(), new())).1.clone(), false)
            }
        }
    }
}

impl Agents {
    pub fn new(hub: Arc<Hub>) -> Arc<Self> {
        let (models, turns, shutdown) = Default::default();
        Arc::new(Self { sessions: Sessions::new(&hub.home), hub, models, turns, shutdown })
    }

    /// Starts a turn. Its last event is `Done`.
    pub fn start(
        self: &Arc<Self>,
        caller: Caller,
        job: Job,
        seat: Arc<Seat>,
    ) -> (Arc<Attendant>, UnboundedReceiver<Event>) {
        let granted = job.can_ask.then(|| seat.granted.clone());
        let (attendant, events) =
            Attendant::new(self.hub.clone(), self.shutdown.child_token(), granted);
        let (agents, own) = (self.clone(), attendant.clone());
        self.turns.spawn(async move {
            // A turn right after a save must not beat the file watcher.
            agents.hub.reload();
            let outcome = match agents.open(&caller, &job, &seat, &own).await {
                Ok(turn) => turn.run(job).await,
                Err(error) => Outcome::default().halted(error.into()),
            };
            seat.has_begun.fetch_or(outcome.session_id.is_some(), Relaxed);
            own.tell(Event::Done(outcome));
        });
        (attendant, events)
    }

    pub fn are_working(&self) -> bool {
        !self.turns.is_empty()
    }

    fn workspace(&self, caller: &Caller) -> Option<Arc<Workspace>> {
        self.hub.supervisor.workspace(caller.workspace.as_ref()?)
    }

    fn roster(&self, caller: &Caller) -> Roster {
        Roster::of(&self.hub.home, self.workspace(caller).as_deref())
    }

    fn trusted_settings(&self, caller: &Caller) -> Arc<Settings> {
        self.workspace(caller).map(|workspace| workspace.trusted_settings()).unwrap_or_default()
    }

    pub fn list(&self, caller: &Caller) -> AgentList {
        let roster = self.roster(caller);
        let usual = self.trusted_settings(caller).model.clone().or(self
            .hub
            .supervisor
            .settings()
            .model
            .clone());
        let mut list = AgentList {
            agents: Vec::new(),
            problems: [self.hub.settings_problems(), roster.withheld.clone()].concat(),
        };
        for agent in roster.all() {
            let Ok(agent) = agent.map_err(|error| list.problems.push(format!("{error:#}"))) else {
                continue;
            };
            list.problems.extend(agent.warnings);
            let (description, model) =
                (agent.settings.description, agent.settings.model.or(usual.clone()));
            list.agents.push(AgentSummary {
                name: agent.name,
                description,
                model,
                source: agent.source,
                path: agent.path,
            });
        }
        list
    }

    /// What a new session would start with.
    pub async fn prompt(&self, caller: &Caller, name: &str, mode: Mode) -> Result<Prompt> {
        let roster = self.roster(caller);
        let agent = roster.get(name)?;
        let session = Session::new(
            self.hub.clone(),
            self.acting(caller, &agent, "", Vec::new()),
            Attachment::None,
        );
        let reach = session.survey().await.map_err(|error| anyhow!("{error}"))?;
        let mut prompt = Prompt::build(&self.hub.home, &agent, &reach, mode)?;
        prompt
            .warnings
            .extend(agent.warnings.into_iter().chain(roster.withheld).chain(reach.absences()));
        Ok(prompt)
    }

    /// Interrupts every turn, and waits until each has saved its end.
    pub async fn shut_down(&self) {
        self.shutdown.cancel();
        self.turns.close();
        self.turns.wait().await;
    }
}
