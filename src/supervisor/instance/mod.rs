//! One copy of a server, for one scope. It outlives its processes, and knows their history.

mod lease;
mod run;

pub use lease::{Hold, Lease};

use super::backend::Backend;
use super::backoff::Backoff;
use super::launch::{Launch, Target};
use super::server_log::ServerLog;
use super::status::InstanceStatus;
use super::{Catalog, Failure, Server};
use futures_util::FutureExt;
use futures_util::future::Shared;
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// A call waits out a backoff this short. A longer one fails the call at once.
const WORTH_WAITING: Duration = Duration::from_secs(1);
/// How long failures count against an instance that nobody holds.
const GRUDGE: Duration = Duration::from_secs(600);

static LAST_RUN: AtomicU64 = AtomicU64::new(0);

pub struct Instance {
    server: Arc<Server>,
    pub launch: Launch,
    log: Arc<ServerLog>,
    state: Mutex<State>,
    /// Wakes the run to work out again when it should stop.
    reconsider: Notify,
}

type Started = Shared<oneshot::Receiver<Result<Arc<Backend>, Failure>>>;

enum Phase {
    Stopped,
    Starting(Started),
    Running(Arc<Backend>),
}

struct State {
    phase: Phase,
    /// Ends the current run.
    stop: CancellationToken,
    /// Cancelled when the current run's processes are gone.
    gone: Option<CancellationToken>,
    /// The number of the current or last run.
    run: u64,
    starts: u32,
    backoff: Backoff,
    last_failure: Option<Failure>,
    catalog: Option<Arc<Catalog>>,
    leases: usize,
    /// Attached clients that have used it, and may have state in it.
    holders: usize,
    /// Its settings or secrets have changed, so it only finishes the calls that it has.
    is_superseded: bool,
    is_ailing: bool,
    last_used: Instant,
    answers: u64,
    /// Stands in for the idle limit while the instance has only been asked for its catalog.
    linger: Option<Duration>,
}

impl Instance {
    pub fn new(server: Arc<Server>, launch: Launch) -> Self {
        let state = State {
            phase: Phase::Stopped,
            stop: CancellationToken::new(),
            gone: None,
            run: 0,
            starts: 0,
            backoff: Backoff::default(),
            last_failure: None,
            catalog: None,
            leases: 0,
            holders: 0,
            is_ailing: false,
            is_superseded: false,
            last_used: Instant::now(),
            answers: 0,
            linger: Some(Duration::ZERO),
        };
        Self {
            log: Arc::new(ServerLog::new(server.log.clone(), &launch)),
            server,
            launch,
            state: Mutex::new(state),
            reconsider: Notify::new(),
        }
    }

    /// The state, brought up to date if the backend has just died.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if let Phase::Running(backend) = &state.phase
            && let Some(reason) = backend.connection.peer.closed_because()
        {
            self.record_failure(&mut state, &reason);
        }
        state
    }

    fn record_failure(&self, state: &mut State, what: &str) -> Failure {
        state.phase = Phase::Stopped;
        state.backoff.fail();
        self.note_leaving(state);
        state.last_failure.insert(self.server.fail(&self.log.redact(what))).clone()
    }

    fn note_leaving(&self, state: &mut State) {
        if let (Some(gone), Target::Process(_)) = (state.gone.take(), &self.launch.target) {
            self.server.note_leaving(&gone);
        }
    }

    /// Starts the instance if need be, and keeps it running while the lease lives.
    pub async fn lease(self: &Arc<Self>) -> Result<Lease, Failure> {
        let claim = lease::Claim::new(self.clone());
        loop {
            let (started, run) = {
                let state = self.state();
                match &state.phase {
                    Phase::Running(backend) => return Ok(claim.on(backend.clone(), state.run)),
                    Phase::Starting(started) => (Some(started.clone()), state.run),
                    Phase::Stopped => (None, 0),
                }
            };
            match started {
                None => self.start()?,
                // With no outcome, the start was called off, and whoever waits begins another.
                Some(started) => {
                    if let Ok(outcome) = started.await {
                        return Ok(claim.on(outcome?, run));
                    }
                }
            }
        }
    }

    fn start(self: &Arc<Self>) -> Result<(), Failure> {
        if self.is_superseded() {
            let name = &self.server.name;
            return Err(format!("server `{name}` was stopped or reconfigured; try again").into());
        }
        self.server.make_room()?;
        let mut state = self.state();
        let pause = state.backoff.remaining();
        if let Some(failure) = state.last_failure.as_ref().filter(|_| pause > WORTH_WAITING) {
            let (name, failures) = (&self.server.name, state.backoff.failures);
            return Err(format!(
                "{failure}\nIt has failed {failures} times in a row. It can be tried again in {} s, \
                 or now with `khabot restart {name}`.",
                pause.as_secs() + 1
            )
            .into());
        }
        let (report, started) = oneshot::channel();
        state.phase = Phase::Starting(started.shared());
        state.stop = self.server.common.shutdown.child_token();
        state.run = LAST_RUN.fetch_add(1, Ordering::Relaxed) + 1;
        state.starts += 1;
        let gone = state.gone.insert(CancellationToken::new()).clone().drop_guard();
        let run = self.clone().run(state.run, pause, state.stop.clone(), report);
        self.server.common.runs.spawn(run.map(|()| drop(gone)));
        Ok(())
    }

    /// Stops it now, failing its calls with `why`, and forgives its failures.
    pub fn stop(&self, why: &str) {
        let mut state = self.state.lock();
        if let Phase::Running(backend) = std::mem::replace(&mut state.phase, Phase::Stopped) {
            self.log.write("khabot", why);
            backend.connection.peer.close(why);
        }
        state.stop.cancel();
        self.note_leaving(&mut state);
        state.backoff = Backoff::default();
    }

    pub fn reconsider(&self) {
        self.reconsider.notify_one();
    }

    pub fn supersede(&self) {
        let mut state = self.state.lock();
        state.is_superseded = true;
        self.note_leaving(&mut state);
        self.reconsider();
    }

    /// Whether whoever was waiting for it to start should ask the server for another.
    pub fn has_successor(&self) -> bool {
        self.is_superseded() && !self.server.is_retired()
    }

    pub fn is_superseded(&self) -> bool {
        self.state.lock().is_superseded
    }

    /// Lets an instance that nobody has called yet stay this long, in case somebody does.
    pub fn linger(&self, time: Duration) {
        let mut state = self.state.lock();
        state.linger = state.linger.map(|earlier| earlier.max(time));
    }

    pub fn mark_called(&self) {
        self.state.lock().linger = None;
    }

    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        self.state.lock().catalog.clone()
    }

    pub fn backend(&self) -> Option<Arc<Backend>> {
        match &self.state().phase {
            Phase::Running(backend) => Some(backend.clone()),
            _ => None,
        }
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.state().phase, Phase::Stopped)
    }

    pub fn is_worth_keeping(&self) -> bool {
        self.is_live() || self.state().backoff.retry_at.is_some_and(|at| at.elapsed() < GRUDGE)
    }

    pub fn unused_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        (state.leases == 0 && state.holders == 0).then_some(state.last_used)
    }

    /// None while it is stopped.
    pub fn status(&self) -> Option<InstanceStatus> {
        let backend = self.backend();
        let state = self.state.lock();
        (!matches!(state.phase, Phase::Stopped)).then(|| InstanceStatus {
            pid: backend.as_ref().and_then(|backend| backend.connection.pid),
            protocol: backend.map(|backend| backend.greeting.version.clone()),
            workspace: self.launch.workspace.clone(),
            clients: state.holders,
            calls: state.leases,
            restarts: state.starts - 1,
        })
    }
}
