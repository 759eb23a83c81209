//! The control API's methods for agents and their sessions.

use super::Control;
use super::service::refusal;
use crate::agents::{AgentList, Answer, Attendant, Event, Job, Mode, Prompt, Seat, blocking};
use crate::store::sessions::{Page, Query, Selection, Sessions, Summary, Tidied, Tidying};
use crate::supervisor::{Caller, Origin};
use anyhow::Context;
use jsonrpsee::PendingSubscriptionSink;
use jsonrpsee::core::{RpcResult, SubscriptionResult, async_trait, to_json_raw_value};
use jsonrpsee::proc_macros::rpc;
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;

#[rpc(server, client)]
pub trait AgentsApi {
    #[method(name = "agents", param_kind = map)]
    async fn agents(&self, origin: Origin) -> RpcResult<AgentList>;

    #[method(name = "prompt", param_kind = map)]
    async fn prompt(&self, origin: Origin, agent: String, mode: Mode) -> RpcResult<Prompt>;

    /// Says which agent and model would take a job.
    #[method(name = "checkJob", param_kind = map)]
    async fn check(&self, origin: Origin, job: Job) -> RpcResult<String>;

    /// Runs one turn. Leaving interrupts it.
    #[subscription(name = "turn" => "turnEvent", unsubscribe = "leaveTurn", item = Event, param_kind = map)]
    async fn turn(&self, origin: Origin, job: Job) -> SubscriptionResult;

    /// Answers an ask of this connection's turn.
    #[method(name = "answer", param_kind = map)]
    async fn answer(&self, ask: String, answer: Answer) -> RpcResult<bool>;

    #[method(name = "interrupt", param_kind = map)]
    async fn interrupt(&self) -> RpcResult<()>;

    #[method(name = "sessions", param_kind = map)]
    async fn sessions(&self, query: Query) -> RpcResult<Page>;

    /// A session by the start of its id, and its file, which may be too large for a message.
    #[method(name = "session", param_kind = map)]
    async fn session(&self, id: String) -> RpcResult<(Summary, PathBuf)>;

    /// The owner's session in this workspace that was last active.
    #[method(name = "lastSession", param_kind = map)]
    async fn last_session(&self, origin: Origin, agent: Option<String>) -> RpcResult<Summary>;

    /// The sessions that `tidy` would act on.
    #[method(name = "selectSessions", param_kind = map)]
    async fn select(&self, tidying: Tidying, selection: Selection) -> RpcResult<Vec<String>>;

    #[method(name = "tidySessions", param_kind = map)]
    async fn tidy(&self, tidying: Tidying, selection: Selection) -> RpcResult<Tidied>;
}

/// One for each connection.
pub(super) struct AgentService {
    control: Arc<Control>,
    seat: Arc<Seat>,
    turn: Mutex<Option<Arc<Attendant>>>,
}

impl AgentService {
    pub fn new(control: Arc<Control>) -> Self {
        Self { control, seat: Arc::default(), turn: Mutex::default() }
    }

    async fn stored<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Sessions>) -> anyhow::Result<T> + Send + 'static,
    ) -> RpcResult<T> {
        let sessions = self.control.agents.sessions.clone();
        blocking(move || work(&sessions)).await.map_err(refusal)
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
    ) -> SubscriptionResult {
        let sink = pending.accept().await?;
        let (attendant, mut events) =
            self.control.agents.start(Caller::owner(origin), job, self.seat.clone());
        let _interrupts_on_leaving = attendant.interruption.clone().drop_guard();
        *self.turn.lock() = Some(attendant);
        loop {
            let event = tokio::select! {
                () = sink.closed() => None,
                event = events.recv() => event,
            };
            let Some(event) = event else { return Ok(()) };
            sink.send(to_json_raw_value(&event)?).await?;
            if let Event::Done(_) = event {
                return Ok(());
            }
        }
    }

    async fn answer(&self, ask: String, answer: Answer) -> RpcResult<bool> {
        Ok(self.turn.lock().as_ref().is_some_and(|turn| turn.answer(&ask, answer)))
    }

    async fn interrupt(&self) -> RpcResult<()> {
        self.turn.lock().iter().for_each(|turn| turn.interruption.cancel());
        Ok(())
    }

    async fn sessions(&self, query: Query) -> RpcResult<Page> {
        self.stored(move |sessions| sessions.page(&query, |_| true)).await
    }

    async fn session(&self, id: String) -> RpcResult<(Summary, PathBuf)> {
        self.stored(move |sessions| {
            let id = sessions.resolve(&id)?;
            Ok((
                sessions.summary(&id)?,
                sessions.path_of(&id).context("the session has been deleted")?,
            ))
        })
        .await
    }

    async fn last_session(&self, origin: Origin, agent: Option<String>) -> RpcResult<Summary> {
        let (caller, query) =
            (Caller::owner(origin), Query { agent, limit: Some(200), ..Query::default() });
        self.stored(move |sessions| {
            let page = sessions.page(&query, |found| {
                found.workspace == caller.workspace && found.principal == *caller.principal
            })?;
            page.sessions
                .into_iter()
                .max_by_key(|found| found.updated_at)
                .context("there is no earlier session in this workspace")
        })
        .await
    }

    async fn select(&self, tidying: Tidying, selection: Selection) -> RpcResult<Vec<String>> {
        self.stored(move |sessions| sessions.select(tidying, &selection)).await
    }

    async fn tidy(&self, tidying: Tidying, selection: Selection) -> RpcResult<Tidied> {
        self.stored(move |sessions| sessions.tidy(tidying, &selection)).await
    }
}
