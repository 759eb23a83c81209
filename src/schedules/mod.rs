//! Schedules: triggers that make tasks, and tell of those that need attention.

mod alert;
mod run;
mod state;

pub use state::{Delivery, Tick, Verdict};

use crate::agents::{Agents, Task};
use crate::config::{Conflict, Environment, Home, Objection, Schedule, did_you_mean};
use crate::hub::Hub;
use crate::store::document;
use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use parking_lot::Mutex;
use run::Rosters;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use state::State;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

/// Timers stand still while the machine sleeps, and know nothing of a clock that is set.
const LONGEST_NAP: Duration = Duration::from_secs(1);
const MAX_QUEUED: usize = 10;

pub struct Schedules {
    hub: Arc<Hub>,
    agents: Arc<Agents>,
    environment: Arc<Environment>,
    /// A file that cannot be read has its fault here, and is left as it is.
    states: Mutex<BTreeMap<String, Result<State, String>>>,
    /// Keeps an older state from being written over a newer one.
    saving: Mutex<()>,
    /// Those whose last save failed, and is tried again.
    unsaved: Mutex<BTreeSet<String>>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleReport {
    pub name: String,
    pub agent: Option<String>,
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub is_active: bool,
    /// Why its ticks cannot run.
    pub error: Option<String>,
    #[schemars(with = "Option<String>")]
    pub last_tick: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub next_tick: Option<Timestamp>,
    /// The next few.
    #[schemars(with = "Vec<String>")]
    pub next_ticks: Vec<Timestamp>,
    pub last_result: Option<Verdict>,
    pub tick_count: u64,
    pub history: Vec<Tick>,
}

impl Schedules {
    pub fn new(hub: Arc<Hub>, agents: Arc<Agents>, environment: Arc<Environment>) -> Arc<Self> {
        Arc::new(Self {
            hub,
            agents,
            environment,
            states: Mutex::default(),
            saving: Mutex::default(),
            unsaved: Mutex::default(),
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.hub.home.schedules().join(format!("{}.json", Home::file_name(name)))
    }

    fn schedule(&self, name: &str) -> Result<Arc<Schedule>> {
        let all = &self.hub.supervisor.settings().schedules;
        let missing = || {
            Objection::NotFound.because(format!(
                "there is no schedule called `{name:.100}`{}",
                did_you_mean(name, all.keys().map(String::as_str))
            ))
        };
        all.get(name).ok_or_else(missing)?.clone().map_err(|problem| anyhow!("{}", problem.message))
    }

    /// The first look at a state takes up what the last daemon left open.
    fn with_state<T>(
        self: &Arc<Self>,
        name: &str,
        look: impl FnOnce(&mut State) -> T,
    ) -> Result<T> {
        let load = || {
            let state: State = document::load(&self.path(name))
                .inspect_err(|error| tracing::error!("{error:#}"))
                .map_err(|error| format!("{error:#}"))?
                .unwrap_or_default();
            for tick in state.history.iter().rev().filter(|tick| tick.is_open()) {
                tokio::spawn(self.clone().see_through(
                    name.into(),
                    tick.clone(),
                    oneshot::channel().0,
                ));
            }
            Ok(state)
        };
        self.states
            .lock()
            .entry(name.into())
            .or_insert_with(load)
            .as_mut()
            .map(look)
            .map_err(|why| anyhow!("{why}"))
    }

    fn save(self: &Arc<Self>, name: &str) -> impl Future<Output = Result<()>> + use<> {
        let (schedules, name) = (self.clone(), name.to_owned());
        crate::store::blocking(move || {
            let _alone = schedules.saving.lock();
            let state = schedules.with_state(&name, |state| state.clone())?;
            let saved = document::save(&schedules.path(&name), &state);
            let mut unsaved = schedules.unsaved.lock();
            match &saved {
                Ok(()) => _ = unsaved.remove(&name),
                Err(error) if unsaved.insert(name) => tracing::error!("{error:#}"),
                Err(_) => {}
            }
            saved
        })
    }

    fn each(&self) -> Vec<(String, Arc<Schedule>)> {
        let all = &self.hub.supervisor.settings().schedules;
        all.iter()
            .filter_map(|(name, schedule)| Some((name.clone(), schedule.clone().ok()?)))
            .collect()
    }

    /// Whether the daemon is needed for a tick to come, or for an alert.
    pub fn are_active(self: &Arc<Self>) -> bool {
        let is_active = |state: &mut State, schedule| {
            state.is_active(schedule) || state.history.iter().any(Tick::is_open)
        };
        self.each().iter().any(|(name, schedule)| {
            self.with_state(name, |state| is_active(state, schedule)).unwrap_or(false)
        })
    }

    pub async fn keep_time(self: &Arc<Self>) {
        loop {
            let (now, mut nap) = (Timestamp::now(), LONGEST_NAP);
            for (name, schedule) in self.each() {
                let looked = self.with_state(&name, |state| {
                    (
                        state.follow(&schedule, now),
                        state.take_due(&schedule, now),
                        state.next_tick(&schedule),
                    )
                });
                let Ok((has_changed, due, next)) = looked else { continue };
                match due {
                    Some((at, true)) => _ = self.tick(&name, &schedule, at),
                    Some((at, false)) => {
                        self.pass_over(&name, at, Verdict::Missed, "khabot was stopped or asleep")
                    }
                    None if has_changed || self.unsaved.lock().contains(&name) => {
                        drop(self.save(&name))
                    }
                    None => {}
                }
                nap = next.map_or(nap, |next| nap.min(next.duration_since(now).unsigned_abs()));
            }
            tokio::time::sleep(nap).await;
        }
    }

    fn pass_over(self: &Arc<Self>, name: &str, at: Timestamp, verdict: Verdict, why: &str) {
        _ = self.with_state(name, |state| state.add(at, verdict, Some(why)));
        drop(self.save(name));
    }

    /// Gives the task once it is accepted.
    fn tick(
        self: &Arc<Self>,
        name: &str,
        schedule: &Schedule,
        at: Timestamp,
    ) -> Result<oneshot::Receiver<Result<Arc<Task>>>> {
        let running = self.with_state(name, |state| {
            state.history.iter().filter(|tick| tick.result == Verdict::Running).count()
        })?;
        if running > if schedule.on_conflict == Conflict::Skip { 0 } else { MAX_QUEUED } {
            let why = "an earlier tick is still at work";
            self.pass_over(name, at, Verdict::Skipped, why);
            return Err(anyhow!("schedule `{name}` has skipped this tick, as {why}"));
        }
        if schedule.on_conflict == Conflict::Replace {
            let earlier =
                self.agents.unfinished(|task| task.order.header.schedule.as_deref() == Some(name));
            earlier.iter().for_each(|task| task.interrupt("a later tick has replaced it"));
        }
        let (tick, (accepted, task)) = (
            self.with_state(name, |state| state.add(at, Verdict::Running, None))?,
            oneshot::channel(),
        );
        tokio::spawn(self.clone().see_through(name.into(), tick, accepted));
        Ok(task)
    }

    /// A tick out of turn, even of a schedule that is stopped.
    pub async fn trigger(self: &Arc<Self>, name: &str) -> Result<Arc<Task>> {
        self.hub.reload();
        self.tick(name, &*self.schedule(name)?, Timestamp::now())?
            .await
            .context("the daemon is stopping")?
    }

    /// It lasts over restarts. A task that is running goes on.
    pub async fn switch(self: &Arc<Self>, name: &str, is_on: bool) -> Result<ScheduleReport> {
        self.hub.reload();
        let schedule = self.schedule(name)?;
        let before = self.with_state(name, |state| {
            let before = (state.is_switched_on, state.timing.clone(), state.seen);
            state.is_switched_on = (is_on != schedule.enabled).then_some(is_on);
            state.follow(&schedule, Timestamp::now());
            before
        })?;
        if let Err(error) = self.save(name).await {
            self.with_state(name, |state| {
                (state.is_switched_on, state.timing, state.seen) = before
            })?;
            return Err(error);
        }
        self.inspect(name, &mut Rosters::default()).await
    }

    pub async fn reports(self: &Arc<Self>) -> Result<Vec<ScheduleReport>> {
        self.hub.reload();
        self.hub.settings_fault().map_or(Ok(()), |fault| Err(anyhow!(fault)))?;
        let settings = self.hub.supervisor.settings();
        let (mut reports, mut rosters) = (Vec::new(), Rosters::default());
        for name in settings.schedules.keys() {
            reports.push(self.inspect(name, &mut rosters).await?);
        }
        Ok(reports)
    }

    pub async fn report(self: &Arc<Self>, name: &str) -> Result<ScheduleReport> {
        self.hub.reload();
        self.inspect(name, &mut Rosters::default()).await
    }

    async fn inspect(
        self: &Arc<Self>,
        name: &str,
        rosters: &mut Rosters,
    ) -> Result<ScheduleReport> {
        let schedule = match self.schedule(name) {
            Err(missing) if Objection::of(&missing).is_some() => return Err(missing),
            found => found,
        };
        let mut report = ScheduleReport { name: name.into(), ..ScheduleReport::default() };
        let filled = self.with_state(name, |state| {
            let last = state.history.first();
            (report.last_tick, report.last_result) =
                (last.map(|tick| tick.at), last.map(|tick| tick.result));
            (report.tick_count, report.history) = (state.tick_count, state.history.clone());
            let schedule = schedule?;
            state.follow(&schedule, Timestamp::now()).then(|| drop(self.save(name)));
            (report.is_active, report.next_tick) =
                (state.is_active(&schedule), state.next_tick(&schedule));
            (report.agent, report.cron) =
                (Some(schedule.agent.clone()), Some(schedule.cron.to_string()));
            report.next_ticks =
                std::iter::successors(report.next_tick, |tick| schedule.tick_after(*tick))
                    .take(3)
                    .collect();
            report.timezone = schedule.zone().iana_name().map(String::from);
            anyhow::Ok(schedule)
        });
        let checked = async { self.check(&*filled??, rosters).await }.await;
        Ok(ScheduleReport { error: checked.err().map(|error| format!("{error:#}")), ..report })
    }
}
