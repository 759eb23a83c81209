//! One run of an instance: from its start, through its handshake, to the end of its processes.

use super::{Instance, Phase};
use crate::supervisor::backend::Backend;
use crate::supervisor::connection::Connection;
use crate::supervisor::handshake;
use crate::supervisor::inbox::Inbox;
use crate::supervisor::{Catalog, Failure};
use crate::wire::era::{self, Era};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

/// How long a start waits for prompts and resources once it could serve tools.
const OTHER_LISTS: Duration = Duration::from_secs(2);
/// Spaces out the refreshes of a backend that announces changes without pause.
const BETWEEN_REFRESHES: Duration = Duration::from_millis(20);
/// A crash after this long is no part of a crash loop.
const STABLE: Duration = Duration::from_secs(60);

type Report = oneshot::Sender<Result<Arc<Backend>, Failure>>;

impl Instance {
    pub(super) async fn run(
        self: Arc<Self>,
        run: u64,
        pause: Duration,
        stop: CancellationToken,
        report: Report,
    ) {
        let tasks = TaskTracker::new();
        let mut running = None;
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            () = self.until_unwanted(run) => {}
            () = self.serve(pause, &tasks, report, &mut running) => {}
        }
        {
            // Notes a crash, if that is what ended the run, before the close could pass for one.
            let mut state = self.state();
            if state.run == run {
                state.phase = Phase::Stopped;
            }
        }
        if let Some(backend) = running {
            backend.connection.peer.close("was stopped");
        }
        tasks.close();
        tasks.wait().await;
    }

    async fn serve(
        &self,
        pause: Duration,
        tasks: &TaskTracker,
        report: Report,
        running: &mut Option<Arc<Backend>>,
    ) {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        self.server.predecessors_gone().await;
        let limit = self.server.settings().startup;
        let started = timeout(limit, self.connect(tasks)).await.unwrap_or_else(|_| {
            // Some old servers never recover from the probe, so the next try goes without it.
            self.server.saved.learn(|habits| _ = habits.era.get_or_insert(Era::Legacy));
            let (seconds, tail) = (limit.as_secs_f64(), self.log.tail());
            Err(format!(
                "did not finish its handshake within {seconds} s{tail}\n\
                 hint: if it is only slow, raise its `startupSeconds`"
            ))
        });
        let (backend, _listening) = match started {
            Ok(started) => started,
            Err(what) => {
                self.log.write("khabot", what.lines().next().unwrap_or_default());
                _ = report.send(Err(self.record_failure(&mut self.state.lock(), &what)));
                return;
            }
        };
        self.state.lock().phase = Phase::Running(running.insert(backend.clone()).clone());
        self.server.trouble.lock().take();
        _ = report.send(Ok(backend.clone()));
        let forgive = async {
            sleep(STABLE).await;
            self.state.lock().backoff = Default::default();
        };
        tokio::select! {
            _ = backend.connection.peer.closed() => {}
            _ = async { tokio::join!(self.keep_catalog_fresh(&backend), forgive) } => {}
        }
    }

    /// The error completes the sentence "server X …".
    async fn connect(
        &self,
        tasks: &TaskTracker,
    ) -> Result<(Arc<Backend>, AbortOnDropHandle<()>), String> {
        let mut last_seen = self.server.saved.habits().era;
        let backend = loop {
            let inbox = Arc::new(Inbox::new(
                self.server.clone(),
                self.log.clone(),
                self.launch.roots.clone(),
            ));
            let connection = Connection::open(&self.launch.target, inbox.clone(), tasks).await;
            let connection = connection.map_err(|error| format!("cannot start: {error:#}"))?;
            let shaken = handshake::shake(&connection, &inbox, last_seen).await;
            match (shaken, connection.peer.closed_because()) {
                (Ok(greeting), _)
                    if era::hub_id(&greeting.capabilities).as_deref()
                        == Some(&self.server.common.hub_id) =>
                {
                    return Err("is this very hub, and khabot cannot be one of its own servers\nhint: remove its entry from the settings".into());
                }
                (Ok(greeting), _) => {
                    break Arc::new(Backend::new(connection, greeting, inbox));
                }
                // Some old servers exit on the probe.
                (Err(_), Some(_)) if last_seen != Some(Era::Legacy) => {
                    last_seen = Some(Era::Legacy)
                }
                (Err(_), Some(ending)) => {
                    return Err(ending.replacen("exited", "exited before its handshake", 1));
                }
                (Err(what), None) => return Err(what),
            }
        };
        self.server.saved.learn(|habits| habits.era = Some(backend.greeting.era));
        let pid = backend.connection.pid.map_or(String::new(), |pid| format!(" as process {pid}"));
        let note = format!("started{pid}, speaking {}", backend.greeting.version);
        self.log.write("khabot", &note);
        tracing::info!("server `{}` {note}", self.server.name);

        let listening = AbortOnDropHandle::new(tokio::spawn(backend.clone().listen()));
        // The listen goes out first, so that no change falls between the two.
        tokio::task::yield_now().await;
        let known = self.server.saved.catalog(&self.launch.catalog_key);
        let catalog = backend.catalog(known.as_deref(), OTHER_LISTS).await?;
        self.publish(self.server.saved.keep(&self.launch.catalog_key, catalog));
        Ok((backend, listening))
    }

    async fn keep_catalog_fresh(&self, backend: &Backend) {
        let mut changes = backend.inbox.list_changes.subscribe();
        let is_news = |count: &u64| *count > *backend.lists_fetched.borrow();
        while let Ok(count) = changes.wait_for(is_news).await.map(|count| *count) {
            let limit = self.server.settings().startup;
            match timeout(2 * limit, backend.catalog(self.catalog().as_deref(), limit)).await {
                // What one client made of its own instance is nobody else's starting point.
                Ok(Ok(catalog)) if self.launch.client.is_some() => self.publish(Arc::new(catalog)),
                Ok(Ok(catalog)) => {
                    self.publish(self.server.saved.keep(&self.launch.catalog_key, catalog))
                }
                Ok(Err(what)) => self.log.write("khabot", &what),
                Err(_) => self.log.write("khabot", "did not answer `tools/list`"),
            }
            backend.lists_fetched.send_replace(count);
            sleep(BETWEEN_REFRESHES).await;
        }
    }

    fn publish(&self, catalog: Arc<Catalog>) {
        self.server.approvals.observe(&catalog, self.server.settings().pin);
        if self.state.lock().catalog.replace(catalog.clone()) != Some(catalog) {
            self.server.common.announce_change();
        }
    }

    async fn until_unwanted(&self, run: u64) {
        loop {
            let deadline = {
                let state = self.state.lock();
                let idle = self.server.settings().idle;
                // Nobody else can use the instance of a client that has left.
                let stay =
                    state.linger.or(self.launch.client.map(|_| Duration::ZERO)).unwrap_or(idle);
                let is_starting = matches!(state.phase, Phase::Starting(_));
                if state.run != run {
                    break;
                } else if state.is_superseded && (state.leases == 0 || is_starting) {
                    drop(state);
                    return self.stop("was stopped, as its settings changed");
                } else if state.leases > 0 || state.holders > 0 {
                    Instant::now() + idle
                } else if state.last_used.elapsed() >= stay {
                    drop(state);
                    return self.stop("was stopped, as nobody is using it");
                } else {
                    state.last_used + stay
                }
            };
            tokio::select! {
                () = sleep_until(deadline) => {}
                () = self.reconsider.notified() => {}
            }
        }
        // A later run has taken over, and this one is ended by its token.
        self.reconsider();
        std::future::pending().await
    }
}
