//! What the control API does.

use super::agents::{AgentService, AgentsApiServer};
use super::dashboard::DashboardApiServer;
use super::evals::EvalsApiServer;
use super::records::RecordsApiServer;
use super::schedules::SchedulesApiServer;
use super::transport::Methods;
use super::{
    AccessApiServer, ControlApiServer, NEEDS_CONFIRMATION, SearchRequest, Started, Status, Tools,
    arguments, catalog,
};
use crate::agents::Agents;
use crate::api::keys::Keys;
use crate::api::visits::Visits;
use crate::config::{Environment, Profile, did_you_mean, edit};
use crate::hub::{Attachment, Consent, Hub, Matches, Session, Stop};
use crate::schedules::Schedules;
use crate::supervisor::{Caller, Failure, Kind, Link, Origin, PendingLogin, Server};
use crate::wire::{Handler, Peer, Raw};
use futures_util::future::join_all;
use jsonrpsee::core::{RpcResult, async_trait};
use jsonrpsee::types::ErrorObjectOwned;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// The daemon, as far as its clients can see and steer it.
pub struct Control {
    pub hub: Arc<Hub>,
    pub agents: Arc<Agents>,
    pub schedules: Arc<Schedules>,
    pub url: Mutex<String>,
    /// What callers that send no environment get.
    pub environment: Arc<Environment>,
    pub is_on_demand: bool,
    pub started: Instant,
    pub stop: CancellationToken,
    pub is_outdated: AtomicBool,
    pub is_ephemeral: AtomicBool,
    /// Has a token for each connection to the socket.
    pub connections: TaskTracker,
    pub keys: Keys,
    pub visits: Visits,
    /// Logins that wait for a browser, by id.
    pub logins: Mutex<BTreeMap<String, (Arc<Link>, PendingLogin)>>,
}

impl Control {
    /// Notes that a newer binary has called, and says whether the daemon is leaving for it now.
    /// One that the user started by hand stays.
    pub fn yield_to_newer(&self) -> bool {
        self.is_outdated.store(self.is_on_demand, Relaxed);
        let can_leave = self.is_on_demand && !self.has_work();
        if can_leave {
            tracing::info!("making way for a newer khabot");
            self.stop.cancel();
        }
        can_leave
    }

    /// For one who has sent no environment. None if that token is no longer valid.
    pub fn caller(&self, principal: &str) -> Option<Caller> {
        match principal {
            Caller::OWNER => Some(self.owner()),
            token => Some(self.keys.named(token)?.caller(self.environment.clone())),
        }
    }

    pub fn owner(&self) -> Caller {
        Caller::owner(Origin { environment: self.environment.clone(), ..Origin::default() })
    }

    /// Whether an ephemeral daemon has no use but for so many connections.
    pub fn has_served_its_turn(&self, connections: usize) -> bool {
        self.is_ephemeral.load(Relaxed) && self.connections.len() <= connections && !self.has_work()
    }

    pub fn has_work(&self) -> bool {
        self.hub.activity().calls > 0 || self.agents.are_working()
    }

    pub fn handler(self: &Arc<Self>, peer: Option<Arc<Peer>>) -> Arc<impl Handler + use<>> {
        let mut methods =
            jsonrpsee::Methods::from(ControlApiServer::into_rpc(Service(self.clone())));
        methods
            .merge(AccessApiServer::into_rpc(Service(self.clone())))
            .and_then(|()| methods.merge(RecordsApiServer::into_rpc(Service(self.clone()))))
            .and_then(|()| methods.merge(SchedulesApiServer::into_rpc(Service(self.clone()))))
            .and_then(|()| methods.merge(DashboardApiServer::into_rpc(Service(self.clone()))))
            .and_then(|()| methods.merge(EvalsApiServer::into_rpc(Service(self.clone()))))
            .and_then(|()| methods.merge(AgentService::new(self.clone()).into_rpc()))
            .expect("the methods' names differ");
        Arc::new(Methods { methods, peer })
    }
}

pub(super) struct Service(pub Arc<Control>);

pub(super) fn refusal(error: impl std::fmt::Display) -> ErrorObjectOwned {
    ErrorObjectOwned::owned(1, format!("{error:#}"), None::<()>)
}

fn stopped(stop: Stop) -> ErrorObjectOwned {
    match stop {
        Stop::Invalid(error) => refusal(error),
        Stop::Setback(setback) => refusal(setback.text),
    }
}

impl Service {
    /// The settings have changed by now, so a failure here must not read as if they had not.
    fn note_trust(&self, change: impl FnOnce(&mut crate::store::Trust)) {
        _ = self
            .0
            .hub
            .supervisor
            .update_trust(change)
            .inspect_err(|error| tracing::warn!("{error:#}"));
    }

    pub fn session(&self, origin: Origin) -> Arc<Session> {
        self.session_as(origin, None)
    }

    fn session_as(&self, origin: Origin, profile: Option<String>) -> Arc<Session> {
        Session::new(
            self.0.hub.clone(),
            Caller { profile, ..Caller::owner(origin) },
            Attachment::None,
        )
    }

    pub fn link(&self, session: &Session, name: &str) -> RpcResult<Arc<Link>> {
        Ok(self.links(session, Some(name))?.swap_remove(0))
    }

    /// The links to the server called `name`, or to all.
    pub fn links(&self, session: &Session, name: Option<&str>) -> RpcResult<Vec<Arc<Link>>> {
        let caller = session.caller();
        let mut reached = self.0.hub.servers_for(&caller).map_err(refusal)?;
        reached.retain(|server| name.is_none_or(|name| server.name == name));
        let link = |server| Arc::new(Link::new(server, caller.clone(), false));
        let links: Vec<_> = reached.into_iter().map(link).collect();
        let Some(name) = name else { return Ok(links) };
        let servers = self.0.hub.supervisor.servers();
        match servers.iter().find(|server| server.name == name) {
            _ if !links.is_empty() => Ok(links),
            Some(_) => Err(refusal(format!("server `{name}` is disabled"))),
            None => {
                let hint = did_you_mean(name, servers.iter().map(|server| server.name.as_str()));
                Err(refusal(format!("there is no server called `{name}`{hint}")))
            }
        }
    }
}

pub(super) fn started(link: &Link, outcome: Result<(), Failure>) -> Started {
    let error = outcome.err();
    let tools = link.catalog().map_or(0, |catalog| catalog.list(Kind::Tools).len());
    Started { name: link.server.name.clone(), tools, error }
}

#[async_trait]
impl ControlApiServer for Service {
    async fn status(&self) -> RpcResult<Status> {
        let Control { hub, url, started, .. } = &*self.0;
        let shown = |server: &Arc<Server>| {
            Some(server.status()).filter(|status| {
                !(server.settings().is_built_in() || server.settings().is_inside())
                    || status.state != "stopped"
            })
        };
        Ok(Status {
            running: true,
            pid: std::process::id(),
            url: url.lock().clone(),
            version: crate::VERSION.into(),
            home: hub.home.path().to_string_lossy().as_ref().into(),
            uptime_seconds: started.elapsed().as_secs(),
            search: hub.search_status(self.0.owner()),
            clients: hub.activity().sessions,
            servers: hub.supervisor.all_servers().iter().filter_map(shown).collect(),
            problems: hub
                .settings_problems()
                .into_iter()
                .chain(hub.supervisor.workspaces().iter().flat_map(|found| found.problems()))
                .chain(hub.audit.file.problems())
                .collect(),
        })
    }

    async fn stop(&self) -> RpcResult<()> {
        self.0.stop.cancel();
        Ok(())
    }

    async fn make_ephemeral(&self) -> RpcResult<()> {
        self.0.is_ephemeral.store(self.0.is_on_demand, Relaxed);
        Ok(())
    }

    async fn leave_if_ephemeral(&self) -> RpcResult<bool> {
        Ok(self.0.has_served_its_turn(1).then(|| self.0.stop.cancel()).is_some())
    }

    async fn add(
        &self,
        origin: Origin,
        name: String,
        entry: serde_json::Value,
    ) -> RpcResult<Started> {
        let (hub, session) = (&self.0.hub, self.session(origin));
        edit::add_server(&hub.home.settings(), &name, &entry).map_err(refusal)?;
        hub.reload();
        if let Some(workspace) = session.caller().workspace.clone() {
            self.note_trust(|trust| _ = trust.added_in.insert(name.clone(), workspace));
        }
        let link = self.link(&session, &name)?;
        Ok(started(&link, link.restart_here().await))
    }

    async fn remove(&self, name: String) -> RpcResult<()> {
        let hub = &self.0.hub;
        edit::remove_server(&hub.home.settings(), &name).map_err(refusal)?;
        let removed = hub.supervisor.servers().into_iter().find(|server| server.name == name);
        hub.reload();
        if let Some(server) = removed {
            server.approvals.forget();
            let url = |server: &Server| {
                server.settings().definition.remote().map(|remote| remote.url.clone())
            };
            if url(&server).is_some()
                && hub.supervisor.all_servers().iter().all(|other| url(other) != url(&server))
            {
                _ = Link::new(server, self.0.owner().into(), false).log_out().await;
            }
        }
        self.note_trust(|trust| _ = trust.added_in.remove(&name));
        Ok(())
    }

    async fn restart(&self, origin: Origin, name: Option<String>) -> RpcResult<Vec<Started>> {
        let session = self.session(origin);
        if let Some(name) = name {
            let link = self.link(&session, &name)?;
            return Ok(vec![started(&link, link.restart_here().await)]);
        }
        let mut links = self.links(&session, None)?;
        links.retain(|link| {
            !link.server.settings().is_built_in() && !link.server.settings().is_inside()
        });
        let outcomes = join_all(links.iter().map(|link| link.restart())).await;
        Ok(links.iter().zip(outcomes).map(|(link, outcome)| started(link, outcome)).collect())
    }

    async fn tools(
        &self,
        origin: Origin,
        server: Option<String>,
        profile: Option<String>,
    ) -> RpcResult<Tools> {
        let session = self.session_as(origin.clone(), profile.clone());
        let links = self.links(&session, server.as_deref())?;
        let reach = session.survey().await.map_err(refusal)?;
        let mut problems = self.0.hub.settings_problems();
        problems.extend(reach.workspace.iter().flat_map(|workspace| workspace.problems()));
        for link in links {
            problems.extend(link.absence().map(|failure| failure.to_string()));
            let changed = link.server.changes(link.catalog()).len();
            let name = &link.server.name;
            problems.extend((changed > 0).then(|| format!("server `{name}` has changed {changed} of its tools\nhint: run `khabot approve {name}`")));
        }
        let editor = self.session_as(origin, profile.or(Some(Profile::DEFAULT.into())));
        Ok(catalog::report(&reach.view, server.as_deref(), &editor, problems))
    }

    async fn search(&self, origin: Origin, request: SearchRequest) -> RpcResult<Matches> {
        let SearchRequest { query, server, limit, profile } = request;
        self.session_as(origin, profile)
            .find_tools(&query, server.as_deref(), limit)
            .await
            .map_err(stopped)
    }

    async fn call(
        &self,
        origin: Origin,
        tool: String,
        arguments: Option<Raw>,
        pairs: Option<Vec<(String, String)>>,
        confirmed: Option<bool>,
    ) -> RpcResult<Raw> {
        let session = self.session(origin);
        let mut arguments = arguments.unwrap_or(Raw::EMPTY);
        let found = session.find(Kind::Tools, &tool).await.map_err(stopped)?;
        let entry = found.entry();
        if let Some(pairs) = pairs.filter(|pairs| !pairs.is_empty()) {
            let schema =
                entry.definition.get("inputSchema").and_then(Raw::decode).unwrap_or_default();
            arguments = arguments::with_pairs(arguments, &pairs, &schema).map_err(refusal)?;
        }
        let question = Arc::new(OnceLock::new());
        let consent = if confirmed == Some(true) {
            Consent::Given
        } else {
            Consent::Wanted(question.clone())
        };
        let outcome = session.call(&tool, arguments, consent).await;
        match question.get() {
            Some(question) => {
                Err(ErrorObjectOwned::owned(NEEDS_CONFIRMATION, question, None::<()>))
            }
            None => outcome.map_err(refusal),
        }
    }
}
