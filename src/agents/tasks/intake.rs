//! From a job to a task that is accepted, and so will reach an end.

use super::{Task, input};
use crate::agents::opening::rules;
use crate::agents::{Agents, DEFAULT_AGENT, Seat};
use crate::config::{Objection, digest};
use crate::models::tape::{Places, Taping, Track};
use crate::store::shelf::{FORMAT, Header, Job, Line, Lineage, Mode, Order, Record, Report, Shelf};
use crate::supervisor::Caller;
use crate::wire::Outbox;
use anyhow::{Result, ensure};
use serde_json::json;
use std::sync::Arc;

const MAX_UNFINISHED: usize = 2000;
const MAX_UNFINISHED_OF_TOKEN: usize = 500;

#[derive(Default)]
pub struct Submission {
    pub job: Job,
    pub lineage: Lineage,
    pub schedule: Option<String>,
    pub seat: Arc<Seat>,
    /// The hub has judged it as a tool call, and it may repeat one whose caller was cut off.
    pub is_call: bool,
    pub taping: Option<Taping>,
}

impl Agents {
    /// A detached task is on disk when this returns.
    pub async fn submit(
        self: &Arc<Self>,
        caller: Caller,
        Submission { mut job, lineage, schedule, seat, is_call, taping }: Submission,
    ) -> Result<Arc<Task>> {
        // A task right after a save must not beat the file watcher.
        self.hub.reload();
        let places = || {
            Places::new(
                &caller.folder(&self.hub.home),
                self.hub.home.path(),
                caller.origin.environment.get("HOME"),
            )
        };
        if let Some(Taping::Replay { .. }) = taping {
            job.allow
                .iter_mut()
                .chain([&mut job.input])
                .for_each(|text| *text = places().filled(text));
        }
        let key = lineage.key.clone();
        let order = self.draw_up(&caller, job, lineage, schedule, is_call)?;
        let secrets = self.hub.supervisor.resolver(Vec::new(), &caller).await?.callers_secrets();
        self.lend(&caller);
        let task = match self.first_run(&order) {
            Some(id) => self.any_task(&id).await?,
            None => {
                self.check_room(&caller)?;
                let mut task = Task::new(self, order.clone(), Report::default(), seat);
                if let Some(parent) = self
                    .parent(&order.lineage, &caller.principal)
                    .filter(|_| caller.agent.is_some())
                {
                    (task.secrets, task.track) = (
                        parent.secrets.clone(),
                        parent.track.as_ref().map(|track| track.child(&order.header.agent, key)),
                    );
                }
                if let Some(taping) = taping {
                    let secrets = task.secrets.clone();
                    task.track = Some(Track::root(taping, &order.job, places(), move |text| {
                        secrets.redacted(text.into())
                    })?);
                }
                let task = Arc::new(task);
                task.secrets.add(secrets);
                // A token does not see what is dated before itself.
                let earliest = caller.since.unwrap_or_default();
                task.note_line(Line::no_earlier_than(earliest, Record::Task(order.into())));
                self.launch(caller, task.clone());
                task
            }
        };
        task.accepted().await.map(|()| task)
    }

    fn draw_up(
        &self,
        caller: &Caller,
        mut job: Job,
        mut lineage: Lineage,
        schedule: Option<String>,
        is_call: bool,
    ) -> Result<Order> {
        let earlier = job
            .session_id
            .as_ref()
            .map(|id| self.partner(caller, id))
            .transpose()?
            .filter(|name| !name.is_empty());
        let name = job.agent.as_deref().or(earlier.as_deref()).unwrap_or(DEFAULT_AGENT);
        let agent =
            if is_call { self.roster(caller).get(name) } else { self.definition(caller, name) }?
                .name;
        let session = job.session_id.clone().unwrap_or_else(Shelf::new_id);
        let other = earlier.filter(|earlier| !earlier.eq_ignore_ascii_case(&agent));
        ensure!(
            other.is_none(),
            "session {session} is with the agent `{}`",
            other.unwrap_or_default()
        );
        input::gather(&mut job, caller, &self.hub.home)?;
        [&job.allow, &lineage.deny, &lineage.ask]
            .into_iter()
            .try_for_each(|texts| rules(texts).map(drop))?;
        self.check_descent(&agent, &lineage)?;
        if !lineage.chain.is_empty() {
            (job.mode, job.can_ask) = (Mode::Called, !lineage.is_unattended);
        }
        if let Some(parent) =
            caller.agent.as_ref().and_then(|acting| self.live.lock().get(&acting.task).cloned())
        {
            (job.allow, job.is_detached) =
                (parent.order.job.allow.clone(), parent.order.job.is_detached);
        }
        let schedule = schedule
            .or_else(|| self.parent(&lineage, &caller.principal)?.order.header.schedule.clone());
        let scoped = |what| {
            digest(
                &json!([
                    caller.principal,
                    caller.since,
                    caller.folder(&self.hub.home).to_string_lossy(),
                    agent,
                    lineage.parent,
                    what
                ])
                .to_string(),
            )[..16]
                .to_owned()
        };
        let id = job
            .key
            .as_ref()
            .or(lineage.key.as_ref())
            .map_or_else(Shelf::new_id, |key| scoped(json!(key)));
        let fingerprint =
            if is_call { scoped(json!([job.session_id, job.input])) } else { String::new() };
        let storable =
            |path: &Option<std::path::PathBuf>| path.clone().filter(|path| path.to_str().is_some());
        let header = Header {
            format: FORMAT,
            id,
            agent,
            principal: caller.principal.to_string(),
            workspace: storable(&caller.workspace),
            schedule,
        };
        lineage.key = None;
        Ok(Order {
            header,
            session,
            folder: storable(&caller.origin.folder),
            job,
            lineage,
            fingerprint,
        })
    }

    /// The id of the task that this order only repeats.
    fn first_run(&self, order: &Order) -> Option<String> {
        let id = &order.header.id;
        if self.live.lock().contains_key(id) || self.tasks.path_of(id).is_ok() {
            return Some(id.clone());
        }
        // An agent's repeats have a key, so its identical calls are meant.
        let may_be_retry = !order.fingerprint.is_empty()
            && order.job.key.is_none()
            && order.lineage.chain.is_empty();
        let is_it = |task: &Task| {
            may_be_retry
                && task.order.fingerprint == order.fingerprint
                && task.line.lock().take_if(|line| Outbox::is_closed(line)).is_some()
        };
        self.live.lock().values().find(|task| is_it(task)).map(|task| task.id().into())
    }

    fn check_room(&self, caller: &Caller) -> Result<()> {
        ensure!(!self.hub.stopping.is_cancelled(), "the daemon is stopping");
        let own = self
            .unfinished(|task| {
                !caller.is_owner() && task.order.header.principal == *caller.principal
            })
            .len();
        match (self.live.lock().len(), own) {
            (MAX_UNFINISHED.., _) => Err(Objection::Busy
                .because(format!("the hub is at its limit of {MAX_UNFINISHED} unfinished tasks"))),
            (_, MAX_UNFINISHED_OF_TOKEN..) => Err(Objection::Busy.because(format!(
                "this token is at its limit of {MAX_UNFINISHED_OF_TOKEN} unfinished tasks"
            ))),
            _ => Ok(()),
        }
    }
}
