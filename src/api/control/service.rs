//! What the control API does.

use super::{ControlApiServer, Started, Status, Tool, Tools, arguments};
use crate::config::{Environment, did_you_mean, edit};
use crate::hub::{Attachment, Hub, Miss, Session};
use crate::supervisor::{Caller, Kind, Link, Origin};
use crate::wire::{Handler, Message, Outbox, Outcome, Raw, Request, RpcError};
use futures_util::future::join_all;
use jsonrpsee::core::{RpcResult, async_trait};
use jsonrpsee::types::ErrorObjectOwned;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;
use tokio_util::sync::CancellationToken;

/// The daemon, as far as its clients can see and steer it.
pub struct Control {
    pub hub: Arc<Hub>,
    pub url: String,
    /// What callers that send no environment get.
    pub environment: Arc<Environment>,
    pub is_on_demand: bool,
    pub started: Instant,
    pub stop: CancellationToken,
    pub is_outdated: AtomicBool,
}

impl Control {
    /// Notes that a newer binary has called, and says whether the daemon is leaving for it now.
    /// One that the user started by hand stays.
    pub fn yield_to_newer(&self) -> bool {
        self.is_outdated.store(self.is_on_demand, Relaxed);
        let can_leave = self.is_on_demand && self.hub.activity().calls == 0;
        if can_leave {
            tracing::info!("making way for a newer khabot");
            self.stop.cancel();
        }
        can_leave
    }

    pub fn handler(self: &Arc<Self>) -> Arc<impl Handler + use<>> {
        Arc::new(Methods(Service(self.clone()).into_rpc().into()))
    }
}

/// Lets the same peer and transports as MCP's carry jsonrpsee's methods.
struct Methods(jsonrpsee::Methods);

impl Handler for Methods {
    async fn request(self: Arc<Self>, request: Request, _: Outbox) -> Outcome {
        let request = Message::Request(request).encode();
        let (response, _) =
            self.0.raw_json_request(&request, 1).await.map_err(RpcError::invalid_params)?;
        let response = Raw::from(&*response).object().unwrap_or_default();
        match response.get("error") {
            Some(error) => Err(RpcError(error.clone())),
            None => Ok(response.get("result").cloned().unwrap_or(Raw::NULL)),
        }
    }
}

struct Service(Arc<Control>);

fn refusal(error: impl std::fmt::Display) -> ErrorObjectOwned {
    ErrorObjectOwned::owned(1, format!("{error:#}"), None::<()>)
}

impl Service {
    fn session(&self, origin: Origin) -> Arc<Session> {
        Session::new(
            self.0.hub.clone(),
            Caller::new(Caller::OWNER.into(), origin),
            Attachment::None,
        )
    }

    /// The links to the server called `name`, or to all.
    fn links(&self, session: &Session, name: Option<&str>) -> RpcResult<Vec<Arc<Link>>> {
        let mut links = session.reach().links.clone();
        let Some(name) = name else { return Ok(links) };
        links.retain(|link| link.server.name == name);
        let servers = self.0.hub.supervisor.servers();
        match servers.iter().find(|server| server.name == name) {
            Some(_) if links.is_empty() => Err(refusal(format!("server `{name}` is disabled"))),
            Some(_) => Ok(links),
            None => {
                let hint = did_you_mean(name, servers.iter().map(|server| server.name.as_str()));
                Err(refusal(
                    self.0
                        .hub
                        .settings_fault()
                        .unwrap_or(format!("there is no server called `{name}`{hint}")),
                ))
            }
        }
    }
}

async fn restarted(link: &Arc<Link>) -> Started {
    let error = link.restart().await.err();
    let tools = link.catalog().map_or(0, |catalog| catalog.list(Kind::Tools).len());
    Started { name: link.server.name.clone(), tools, error }
}

#[async_trait]
impl ControlApiServer for Service {
    async fn status(&self) -> RpcResult<Status> {
        let Control { hub, url, started, .. } = &*self.0;
        Ok(Status {
            running: true,
            pid: std::process::id(),
            url: url.clone(),
            version: crate::VERSION.into(),
            home: hub.home.path().to_string_lossy().as_ref().into(),
            uptime_seconds: started.elapsed().as_secs(),
            clients: hub.activity().sessions,
            servers: hub.supervisor.servers().iter().map(|server| server.status()).collect(),
            problems: hub.settings_problems(),
        })
    }

    async fn stop(&self) -> RpcResult<()> {
        self.0.stop.cancel();
        Ok(())
    }

    async fn add(
        &self,
        origin: Origin,
        name: String,
        entry: serde_json::Value,
    ) -> RpcResult<Started> {
        let (hub, session) = (&self.0.hub, self.session(origin));
        edit::add_server(&hub.home.settings(), &name, &entry).map_err(refusal)?;
        if let Some(workspace) = session.reach().caller.workspace.clone() {
            hub.supervisor
                .update_trust(|trust| _ = trust.added_in.insert(name.clone(), workspace))
                .map_err(refusal)?;
        }
        hub.reload();
        Ok(restarted(&self.links(&session, Some(&name))?[0]).await)
    }

    async fn remove(&self, name: String) -> RpcResult<()> {
        let hub = &self.0.hub;
        edit::remove_server(&hub.home.settings(), &name).map_err(refusal)?;
        hub.reload();
        hub.supervisor.update_trust(|trust| _ = trust.added_in.remove(&name)).map_err(refusal)
    }

    async fn restart(&self, origin: Origin, name: Option<String>) -> RpcResult<Vec<Started>> {
        let session = self.session(origin);
        Ok(join_all(self.links(&session, name.as_deref())?.iter().map(restarted)).await)
    }

    async fn tools(&self, origin: Origin, server: Option<String>) -> RpcResult<Tools> {
        let session = self.session(origin);
        self.links(&session, server.as_deref())?;
        let reach = session.survey().await.map_err(refusal)?;
        let tools = reach.view.listed(Kind::Tools).map(|entry| Tool {
            name: entry.name.clone(),
            server: reach.view.sources[entry.source].server.name.clone(),
            tool: entry.own_name.clone(),
            description: entry.definition.string("description").unwrap_or_default().into(),
            input_schema: entry.definition.get("inputSchema").cloned(),
            read_only: entry
                .definition
                .get("annotations")
                .is_some_and(|hints| hints.has_flag("readOnlyHint")),
        });
        let tools = tools
            .filter(|tool| server.as_ref().is_none_or(|server| *server == tool.server))
            .collect();
        let mut problems = self.0.hub.settings_problems();
        problems.extend(reach.absences().iter().map(ToString::to_string));
        Ok(Tools { tools, problems })
    }

    async fn call(
        &self,
        origin: Origin,
        tool: String,
        arguments: Option<Raw>,
        pairs: Option<Vec<(String, String)>>,
    ) -> RpcResult<Raw> {
        let session = self.session(origin);
        let mut arguments = arguments.unwrap_or(Raw::EMPTY);
        if let Some(pairs) = pairs.filter(|pairs| !pairs.is_empty()) {
            let reach =
                session.reach_with(Kind::Tools, &tool).await.map_err(|miss| match miss {
                    Miss::Unknown(error) => refusal(error),
                    Miss::Down(failure) => refusal(failure),
                })?;
            let schema = reach
                .view
                .find(Kind::Tools, &tool)
                .and_then(|entry| entry.definition.get("inputSchema")?.decode());
            arguments = arguments::with_pairs(arguments, &pairs, &schema.unwrap_or_default())
                .map_err(refusal)?;
        }
        session.call("khabot", &tool, arguments).await.map_err(refusal)
    }
}
