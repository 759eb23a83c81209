//! One tick, from its task to its verdict. Each step is stored first, so a new daemon can go on.

use super::{Delivery, Schedules, Tick, Verdict};
use crate::agents::{Definition, Roster, Submission, Task};
use crate::config::Schedule;
use crate::store::shelf::{Job, Report, Status};
use crate::supervisor::{Caller, Origin};
use anyhow::{Result, ensure};
use std::sync::Arc;
use tokio::sync::oneshot;

const HEARTBEAT_RULE: &str = "If nothing needs attention, answer only HEARTBEAT_OK. Otherwise answer HEARTBEAT_ALERT: and what does.";
const MAX_MESSAGE: usize = 2000;

/// By workspace, so that a report of many schedules reads each folder of agents once.
pub(super) type Rosters = foldhash::HashMap<Option<std::path::PathBuf>, Roster>;

impl Schedules {
    pub(super) async fn caller(&self, schedule: &Schedule) -> Result<Caller> {
        let mut origin = Origin { environment: self.environment.clone(), ..Origin::default() };
        if let Some(template) = &schedule.workspace {
            let nowhere = Caller::owner(origin.clone());
            let written = self
                .hub
                .supervisor
                .resolver(template.references().collect(), &nowhere)
                .await?
                .text(template)?;
            let folder = std::path::PathBuf::from(written);
            ensure!(
                folder.is_absolute() && folder.is_dir(),
                "its workspace {} is not the full path of a folder",
                folder.display()
            );
            origin.workspace = Some(folder);
        }
        Ok(Caller::owner(origin))
    }

    fn job(&self, schedule: &Schedule, agent: &Definition) -> Result<Job> {
        let mut parts = vec![schedule.input.clone()];
        if schedule.heartbeat {
            parts.insert(0, self.agents.heartbeat(agent)?.trim().into());
            parts.push(HEARTBEAT_RULE.into());
        }
        parts.retain(|part| !part.is_empty());
        ensure!(!parts.is_empty(), "it needs an `input`, or `heartbeat: true`");
        let (agent, allow) = (Some(schedule.agent.clone()), schedule.allow.clone());
        Ok(Job { agent, input: parts.join("\n\n"), allow, is_detached: true, ..Job::default() })
    }

    /// Says what would keep a tick from running, or from being heard of.
    pub(super) async fn check(&self, schedule: &Schedule, rosters: &mut Rosters) -> Result<()> {
        let caller = self.caller(schedule).await?;
        let roster =
            rosters.entry(caller.workspace.clone()).or_insert_with(|| self.agents.roster(&caller));
        self.job(schedule, &roster.get(&schedule.agent)?)?;
        self.check_channel(schedule, &caller).await
    }

    async fn begin(self: &Arc<Self>, name: &str, tick: &Tick) -> Result<Arc<Task>> {
        if let Some(id) = &tick.task_id {
            return self.agents.task(&Caller::owner(Origin::default()), id).await;
        }
        self.save(name).await?;
        let schedule = self.schedule(name)?;
        let caller = self.caller(&schedule).await?;
        // The key finds the task again if the daemon dies before its id is stored.
        let job = Job {
            key: Some(format!("tick {} of {name} at {}", tick.number, tick.at)),
            ..self.job(&schedule, &self.agents.definition(&caller, &schedule.agent)?)?
        };
        self.agents
            .submit(
                caller,
                Submission { job, schedule: Some(name.into()), ..Submission::default() },
            )
            .await
    }

    pub(super) async fn keep(self: &Arc<Self>, name: &str, tick: &Tick) {
        _ = self.with_state(name, |state| {
            state
                .history
                .iter_mut()
                .filter(|own| own.number == tick.number)
                .for_each(|own| *own = tick.clone())
        });
        _ = self.save(name).await;
    }

    pub(super) async fn see_through(
        self: Arc<Self>,
        name: String,
        mut tick: Tick,
        accepted: oneshot::Sender<Result<Arc<Task>>>,
    ) {
        if tick.result == Verdict::Running {
            let (verdict, message) = match self.begin(&name, &tick).await {
                Err(_) if self.hub.stopping.is_cancelled() => return,
                Err(error) => {
                    _ = accepted
                        .send(Err(anyhow::anyhow!("schedule `{name}` cannot run: {error:#}")));
                    (Verdict::Failed, format!("{error:#}"))
                }
                Ok(task) => {
                    tick.task_id = Some(task.id().into());
                    self.keep(&name, &tick).await;
                    _ = accepted.send(Ok(task.clone()));
                    let (verdict, message) = judge(task.end().await);
                    (verdict, task.redacted(message))
                }
            };
            let needs_attention =
                matches!(verdict, Verdict::Alert | Verdict::Refused | Verdict::Failed);
            let has_channel =
                self.schedule(&name).is_ok_and(|schedule| schedule.alert_channel.is_some());
            match needs_attention {
                true => tracing::warn!("schedule `{name}`: {message:.200}"),
                false => tracing::debug!("schedule `{name}`: {message:.200}"),
            }
            (tick.result, tick.message) = (verdict, Some(format!("{message:.MAX_MESSAGE$}")));
            tick.alert =
                (needs_attention && has_channel).then_some(Delivery::Pending { error: None });
            self.keep(&name, &tick).await;
        }
        if tick.is_open() {
            self.deliver(&name, tick).await;
        }
    }
}

fn judge(Report { summary, outcome, .. }: Report) -> (Verdict, String) {
    let output = outcome.output.trim();
    let alert = output.split_once("HEARTBEAT_ALERT").filter(|(before, after)| {
        before.rsplit('\n').next().is_some_and(|start| !start.contains(char::is_alphanumeric))
            || after.trim_start_matches(['*', '`']).starts_with(':')
    });
    let refused = outcome.refused.iter().map(|refusal| {
        let remedy = refusal
            .rules
            .iter()
            .map(|rule| format!("\nhint: add `{rule}` to the schedule's `allow`"));
        format!(
            "refused, as a schedule has nobody to ask: {}{}",
            refusal.question,
            String::from_iter(remedy)
        )
    });
    let (verdict, text) = match (summary.status, alert) {
        (Status::Canceled, _) => return (Verdict::Canceled, summary.error.unwrap_or_default()),
        (Status::Failed, _) => (Verdict::Failed, summary.error),
        (_, Some((_, text))) => (
            Verdict::Alert,
            Some(text.trim_start_matches(['*', '`', ':', ' ', '\n']))
                .filter(|text| !text.is_empty())
                .or(Some(output))
                .map(String::from),
        ),
        _ if !outcome.refused.is_empty() => (Verdict::Refused, None),
        _ => (Verdict::Ok, Some(output.into())),
    };
    (verdict, Vec::from_iter(text.into_iter().chain(refused)).join("\n"))
}
