//! The control API's methods for agents and their tasks.

use super::Control;
use super::service::refusal;
use crate::agents::{AgentList, Answer, Event, Prompt, Seat, Submission, Task};
use crate::models::tape::{Take, Taping, Track};
use crate::store::shelf::{Job, Mode, Report, Subject};
use crate::supervisor::{Caller, Origin};
use jsonrpsee::PendingSubscriptionSink;
use jsonrpsee::core::{RpcResult, SubscriptionResult, async_trait, to_json_raw_value};
use jsonrpsee::proc_macros::rpc;
use parking_lot::Mutex;
use serde_json::Value;
use std::sync::Arc;

/// Where a method takes an `id`, its start will do.
#[rpc(server, client)]
pub trait AgentsApi {
    #[method(name = "agents", param_kind = map)]
    async fn agents(&self, origin: Origin) -> RpcResult<AgentList>;

    #[method(name = "prompt", param_kind = map)]
    async fn prompt(&self, origin: Origin, agent: String, mode: Mode) -> RpcResult<Prompt>;

    /// Says which agent and model would take a job.
    #[method(name = "checkJob", param_kind = map)]
    async fn check(&self, origin: Origin, job: Job) -> RpcResult<String>;

    /// Runs a task that leaving cancels.
    #[subscription(name = "turn" => "turnEvent", unsubscribe = "leaveTurn", item = Event, param_kind = map)]
    async fn turn(&self, origin: Origin, job: Job, taping: Option<Taping>) -> SubscriptionResult;

    /// What this connection's `turn` has left on its tape.
    #[method(name = "take", param_kind = map)]
    async fn take(&self) -> RpcResult<Take>;

    /// Takes that turn's secrets and paths out of `data`.
    #[method(name = "scrub", param_kind = map)]
    async fn scrub(&self, data: Value) -> RpcResult<Value>;

    /// Cancels the task of this connection's `turn`.
    #[method(name = "interrupt", param_kind = map)]
    async fn interrupt(&self) -> RpcResult<()>;

    /// Starts a task that outlives the connection and the daemon.
    #[method(name = "submit", param_kind = map)]
    async fn submit(&self, origin: Origin, job: Job) -> RpcResult<Report>;

    #[method(name = "task", param_kind = map)]
    async fn task(&self, origin: Origin, id: String) -> RpcResult<Report>;

    #[subscription(name = "followTask" => "taskEvent", unsubscribe = "leaveTask", item = Event, param_kind = map)]
    async fn follow(&self, origin: Origin, id: String) -> SubscriptionResult;

    /// `need` is the id of what the task waits for.
    #[method(name = "answer", param_kind = map)]
    async fn answer(&self, need: String, answer: Answer) -> RpcResult<()>;

    #[method(name = "cancelTask", param_kind = map)]
    async fn cancel(&self, origin: Origin, id: String) -> RpcResult<Report>;
}

/// One for each connection.
pub(super) struct AgentService {
    control: Arc<Control>,
    seat: Arc<Seat>,
    turn: Mutex<Option<Arc<Task>>>,
}

struct Attached(Arc<Task>);

impl Drop for Attached {
    fn drop(&mut self) {
        self.0.interrupt("its command has ended");
    }
}

impl AgentService {
    pub fn new(control: Arc<Control>) -> Self {
        Self { control, seat: Arc::default(), turn: Mutex::default() }
    }

    async fn start(
        &self,
        origin: Origin,
        mut job: Job,
        seat: Arc<Seat>,
        taping: Option<Taping>,
    ) -> RpcResult<Arc<Task>> {
        let agents = &self.control.agents;
        if let Some(start) = job.session_id {
            job.session_id = Some(agents.resolve(Subject::Session, start).await.map_err(refusal)?);
        }
        agents
            .submit(
                Caller::owner(origin),
                Submission { job, seat, taping, ..Submission::default() },
            )
            .await
            .map_err(refusal)
    }

    fn track(&self) -> RpcResult<Arc<Track>> {
        self.turn
            .lock()
            .as_ref()
            .and_then(|turn| turn.track.clone())
            .ok_or_else(|| refusal("the turn had no tape"))
    }

    async fn find(&self, origin: Origin, start: String) -> RpcResult<Arc<Task>> {
        let agents = &self.control.agents;
        let id = agents.resolve(Subject::Task, start).await.map_err(refusal)?;
        agents.task(&Caller::owner(origin), &id).await.map_err(refusal)
    }
}

async fn stream(
    pending: PendingSubscriptionSink,
    found: RpcResult<Arc<Task>>,
) -> SubscriptionResult {
    let (sink, mut events) = match found {
        Ok(task) => (pending.accept().await?, task.events(true)),
        Err(error) => {
            pending.reject(error).await;
            return Ok(());
        }
    };
    loop {
        let event = tokio::select! {
            () = sink.closed() => None,
            event = events.recv() => event,
        };
        let Some(event) = event else { return Ok(()) };
        sink.send(to_json_raw_value(&event)?).await?;
    }
}

#[async_trait]
impl AgentsApiServer for AgentService {
    async fn agents(&self, origin: Origin) -> RpcResult<AgentList> {
        Ok(self.control.agents.list(&Caller::owner(origin)))
    }

    async fn prompt(&self, origin: Origin, agent: String, mode: Mode) -> RpcResult<Prompt> {
        self.control.agents.prompt(&Caller::owner(origin), &agent, mode).await.map_err(refusal)
    }

    async fn check(&self, origin: Origin, job: Job) -> RpcResult<String> {
        self.control.agents.check(&Caller::owner(origin), &job).await.map_err(refusal)
    }

    async fn turn(
        &self,
        pending: PendingSubscriptionSink,
        origin: Origin,
        job: Job,
        taping: Option<Taping>,
    ) -> SubscriptionResult {
        let started = self
            .start(origin, Job { is_detached: false, key: None, ..job }, self.seat.clone(), taping)
            .await;
        let _attached = started.clone().map(Attached);
        *self.turn.lock() = started.clone().ok();
        stream(pending, started).await
    }

    async fn take(&self) -> RpcResult<Take> {
        self.track()?.take().map_err(refusal)
    }

    async fn scrub(&self, data: Value) -> RpcResult<Value> {
        self.track()?.scrub(&data).map_err(refusal)
    }

    async fn interrupt(&self) -> RpcResult<()> {
        self.turn.lock().iter().for_each(|turn| turn.interrupt("the user stopped it"));
        Ok(())
    }

    async fn submit(&self, origin: Origin, job: Job) -> RpcResult<Report> {
        Ok(self
            .start(origin, Job { is_detached: true, ..job }, Arc::default(), None)
            .await?
            .report())
    }

    async fn task(&self, origin: Origin, id: String) -> RpcResult<Report> {
        Ok(self.find(origin, id).await?.report())
    }

    async fn follow(
        &self,
        pending: PendingSubscriptionSink,
        origin: Origin,
        id: String,
    ) -> SubscriptionResult {
        stream(pending, self.find(origin, id).await).await
    }

    async fn answer(&self, need: String, answer: Answer) -> RpcResult<()> {
        let waiting = self
            .control
            .agents
            .unfinished(|task| task.report().waiting.is_some_and(|waiting| waiting.id == need));
        waiting
            .first()
            .ok_or_else(|| refusal("the task no longer waits for that"))?
            .answer(Some(&need), answer)
            .map_err(refusal)
    }

    async fn cancel(&self, origin: Origin, id: String) -> RpcResult<Report> {
        Ok(self.find(origin, id).await?.cancel().await)
    }
}
