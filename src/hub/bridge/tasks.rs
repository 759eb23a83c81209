//! Backends' tasks. A client that declares them gets a handle; for any other, the hub waits.

use crate::config::random_id;
use crate::hub::Session;
use crate::hub::audit::Verdict;
use crate::hub::inquiry::Inquiry;
use crate::hub::relay::{Errand, Setback};
use crate::supervisor::{Backend, Hold, Lease};
use crate::wire::era::{self, Era};
use crate::wire::{Object, Outcome, Raw, Request, RpcError, Unanswered, code};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
const MAX_TASKS: usize = 100_000;

/// Handles that clients hold, by an unguessable id. A backend's own ids may be mere counters.
#[derive(Clone, Default)]
pub struct Tasks(Arc<Mutex<HashMap<String, Task>>>);

struct Task {
    principal: Arc<str>,
    backend: Arc<Backend>,
    own_id: Raw,
    limit: Duration,
    /// Keeps the instance running until the task is seen to have ended.
    hold: Option<Hold>,
}

fn has_ended(task: &Raw) -> bool {
    task.member("status").is_some_and(|status| {
        ["completed", "failed", "cancelled"].iter().any(|end| status.is_text(end))
    })
}

fn extension() -> Raw {
    json!({"extensions": {era::TASKS: {}}}).into()
}

impl Session {
    /// Deals with a modern backend's `resultType: "task"`.
    pub(super) async fn take_task(
        &self,
        errand: &mut Errand<'_>,
        lease: &Lease,
        task: Raw,
    ) -> Result<Outcome, Setback> {
        let (inquiry, tasks) = (errand.inquiry, self.hub.tasks.clone());
        let takes_handles = inquiry.era == Era::Modern
            && inquiry.client.declares(&["extensions", era::TASKS])
            && !errand.via.is_in_code;
        let Some(own_id) =
            task.member("taskId").filter(|_| takes_handles && tasks.0.lock().len() < MAX_TASKS)
        else {
            errand.declares_tasks = true;
            return self.await_task(errand, lease, task).await;
        };
        let (id, backend) = (random_id(), lease.backend.clone());
        let (principal, limit) =
            (self.state.lock().caller.principal.clone(), errand.link.server.settings().timeout);
        tasks.0.lock().insert(
            id.clone(),
            Task { principal, backend: backend.clone(), own_id, limit, hold: Some(lease.hold()) },
        );
        let result = task.changing("taskId", |_| Raw::of(&id));
        tokio::spawn(async move {
            _ = timeout(LONGEST_LIFE, backend.connection.peer.closed()).await;
            let forgotten = tasks.0.lock().remove(&id);
            drop(forgotten);
        });
        Ok(Ok(result))
    }

    /// `tasks/get`, `tasks/update` and `tasks/cancel`.
    pub(in crate::hub) async fn steer_task(
        &self,
        inquiry: &Inquiry,
        method: &'static str,
        request: Request,
    ) -> Outcome {
        if !inquiry.client.declares(&["extensions", era::TASKS]) {
            let error = RpcError::new(code::MISSING_CAPABILITY, "this needs the tasks extension");
            return Err(
                error.with("data", Object::default().with("requiredCapabilities", extension()))
            );
        }
        let id = request.params.string("taskId").unwrap_or_default().into_owned();
        let caller = self.caller();
        let known = (self.hub.tasks.0.lock().get(&id))
            .filter(|task| task.principal == caller.principal)
            .map(|task| (task.backend.clone(), task.own_id.clone(), task.limit));
        let Some((backend, own_id, limit)) = known else {
            return self.steer_own_task(inquiry, method, &id, &request.params).await;
        };
        let params = request.params.with("taskId", own_id);
        let mut call = backend.ask_as(inquiry.client.capabilities.clone(), method, params);
        let answer = timeout(limit, call.answer())
            .await
            .map_err(|_| RpcError::internal("the task's server does not answer"))?;
        let lost =
            |why: Unanswered| RpcError::internal(format!("the task's server {}", why.reason()));
        let result = backend.without_secrets(answer.map_err(lost).flatten())?;
        if has_ended(&result)
            && let Some(task) = self.hub.tasks.0.lock().get_mut(&id)
        {
            task.hold = None;
        }
        Ok(result.changing("taskId", |_| Raw::of(&id)))
    }

    /// Polls a task of either generation to its end, and gives its result as the call's.
    pub(super) async fn await_task(
        &self,
        errand: &Errand<'_>,
        lease: &Lease,
        mut task: Raw,
    ) -> Result<Outcome, Setback> {
        let id = Object::default().with("taskId", task.member("taskId").unwrap_or(Raw::NULL));
        // An agent's task is left running if this hub or its own will attach to it again.
        let (mandator, is_lost) = (
            errand.inquiry.mandator().filter(|_| errand.lineage.is_some()),
            AtomicBool::new(false),
        );
        let is_left = || mandator.is_some_and(|own| own.is_suspended() || is_lost.load(Relaxed));
        let mut unfinished = CancelOnDrop(Some((&lease.backend, id.clone())), &is_left);
        let send = async |method, params| {
            self.exchange(errand, lease, method, params).await.map_err(|lapse| {
                is_lost.store(true, Relaxed);
                let setback = errand.setback(lease, &lapse);
                if mandator.is_some() {
                    Setback { verdict: Verdict::Unknown, ..setback }
                } else {
                    setback
                }
            })
        };
        let is_legacy = lease.backend.greeting.era == Era::Legacy;
        let (mut answered, mut polls) = (Vec::<String>::new(), 0);
        let outcome = loop {
            let status = task.member("status").unwrap_or(Raw::NULL);
            if is_legacy && !status.is_text("working") {
                // This waits for the end, and the task's questions arrive meanwhile.
                break send("tasks/result", id).await?;
            } else if let Some(result) = task.member("result").filter(|_| has_ended(&task)) {
                break Ok(result);
            } else if let Some(error) = task.member("error").filter(|_| has_ended(&task)) {
                break Err(RpcError(error));
            } else if has_ended(&task) && polls > 0 {
                let verdict = if mandator.is_some() { Verdict::Failed } else { Verdict::Unknown };
                return Err(Setback::new(
                    verdict,
                    format!("the server's task ended as {}", status.text()),
                ));
            }
            let mut requests = task
                .member("inputRequests")
                .and_then(|requests| requests.object())
                .unwrap_or_default();
            requests.retain(|key, _| answered.iter().all(|done| done != key));
            if !requests.is_empty() {
                answered.extend(requests.iter().map(|(key, _)| key.into()));
                let asked = task.member("inputRequests");
                // It can be answered on its own hub too.
                let is_settled = async {
                    while send("tasks/get", id.clone())
                        .await?
                        .is_ok_and(|now| now.member("inputRequests") == asked)
                    {
                        sleep(Duration::from_secs(1)).await;
                    }
                    Ok(())
                };
                let updated = tokio::select! {
                    responses = self.gather(errand.inquiry, &lease.backend, Some(requests.into())) => match responses {
                        Ok(responses) => send("tasks/update", id.clone().with("inputResponses", responses)).await?,
                        Err(error) => Err(error),
                    },
                    settled = is_settled, if mandator.is_some() => settled.map(|()| Ok(Raw::EMPTY))?,
                };
                if updated.is_err() {
                    return Ok(updated);
                }
            }
            polls += 1;
            let mut progress = Object::default().with("progress", Raw::number(polls));
            if let Some(message) = task.member("statusMessage") {
                progress.set("message", message);
            }
            errand.inquiry.report_progress(progress);
            let interval = task
                .member(if is_legacy { "pollInterval" } else { "pollIntervalMs" })
                .and_then(|ms| ms.decode());
            sleep(Duration::from_millis(interval.unwrap_or(500u64).clamp(20, 30_000))).await;
            match send("tasks/get", id.clone()).await? {
                Ok(latest) => task = latest,
                error => break error,
            }
        };
        unfinished.0 = None;
        Ok(outcome)
    }
}

/// Cancelling the call, or giving up on it, cancels its task.
struct CancelOnDrop<'a>(Option<(&'a Backend, Object)>, &'a (dyn Fn() -> bool + Sync));

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some((backend, id)) = self.0.take().filter(|_| !self.1()) {
            backend.ask_as(extension(), "tasks/cancel", id).uncancellable();
        }
    }
}
