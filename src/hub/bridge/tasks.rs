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
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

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
        let principal = self.state.lock().caller.principal.clone();
        if !self.hub.tasks.0.lock().contains_key(&id) {
            return self.steer_own_task(inquiry, method, &id, &request.params).await;
        }
        let (mut call, backend, limit) = {
            let tasks = self.hub.tasks.0.lock();
            let task = tasks.get(&id).filter(|task| task.principal == principal);
            let task = task.ok_or_else(|| {
                RpcError::invalid_params("there is no such task; it may have ended with its server")
            })?;
            let params = request.params.with("taskId", task.own_id.clone());
            (
                task.backend.ask_as(inquiry.client.capabilities.clone(), method, params),
                task.backend.clone(),
                task.limit,
            )
        };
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
        let mut unfinished = CancelOnDrop(
            Some((&lease.backend, id.clone())),
            errand.lineage.is_some().then_some(&self.hub.stopping),
        );
        let send = async |method, params| {
            self.exchange(errand, lease, method, params)
                .await
                .map_err(|lapse| errand.setback(lease, &lapse))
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
                return Err(Setback::new(
                    Verdict::Unknown,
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
                let responses = match self
                    .gather(errand.inquiry, &lease.backend, Some(requests.into()))
                    .await
                {
                    Ok(responses) => responses,
                    Err(error) => return Ok(Err(error)),
                };
                if let Err(error) =
                    send("tasks/update", id.clone().with("inputResponses", responses)).await?
                {
                    return Ok(Err(error));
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
/// An agent's task outlives a daemon that stops, as the next one attaches to it again.
struct CancelOnDrop<'a>(Option<(&'a Backend, Object)>, Option<&'a CancellationToken>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some((backend, id)) =
            self.0.take().filter(|_| !self.1.is_some_and(CancellationToken::is_cancelled))
        {
            backend.ask_as(extension(), "tasks/cancel", id).uncancellable();
        }
    }
}
