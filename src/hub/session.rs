//! One client of the hub, and the methods that it can call.
//!
//! The era is decided for each request, since some clients probe in one and go on in the other.

use super::Hub;
use super::bridge::Parked;
use super::consent::Consent;
use super::inquiry::{Client, Inquiry};
use super::reach::Reach;
use crate::supervisor::{Caller, Kind};
use crate::wire::era::{self, Era};
use crate::wire::{Handler, Notification, Object, Outbox, Outcome, Peer, Raw, Request, RpcError};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// How a client is tied to the hub.
#[derive(Clone, Copy, PartialEq)]
pub enum Attachment {
    /// Through the stdio shim, which outlives the daemon and attaches to the next one.
    Shim,
    /// By an HTTP session.
    Session,
    /// Not at all: sessionless HTTP, or one command.
    None,
}

pub struct Session {
    pub peer: Arc<Peer>,
    pub(super) hub: Arc<Hub>,
    pub(super) attachment: Attachment,
    /// The caller's number.
    pub(super) client: u64,
    pub(super) state: Mutex<State>,
    /// Calls that wait for a modern client's answers, by `requestState`.
    pub(super) parked: Mutex<HashMap<String, Parked>>,
    /// Held while the client is asked for its roots.
    pub(super) asking_roots: tokio::sync::Mutex<()>,
}

pub(super) struct State {
    pub caller: Arc<Caller>,
    pub reach: Option<Arc<Reach>>,
    /// What a legacy client said in `initialize`.
    pub legacy: Option<Arc<Client>>,
    pub log_level: Option<usize>,
    /// A legacy client's subscriptions, by URI.
    pub subscriptions: HashMap<String, AbortOnDropHandle<()>>,
    pub needs_roots: bool,
    pub has_listed: bool,
    pub is_resumed: bool,
    pub is_watching_lists: bool,
    /// For each server that this client has called, the last call.
    pub used: HashMap<String, Use>,
}

#[derive(Clone, Copy)]
pub(super) struct Use {
    pub run: u64,
    pub at: Instant,
}

impl Session {
    pub fn new(hub: Arc<Hub>, caller: Caller, attachment: Attachment) -> Arc<Self> {
        hub.activity.lock().sessions += 1;
        let client = caller.client;
        let state = State {
            caller: Arc::new(caller),
            reach: None,
            legacy: None,
            log_level: None,
            subscriptions: HashMap::default(),
            needs_roots: false,
            has_listed: false,
            is_resumed: false,
            is_watching_lists: false,
            used: HashMap::default(),
        };
        let (parked, asking_roots) = Default::default();
        // An editor may yet answer a question from an earlier daemon, so ids must not repeat.
        let first_id = jiff::Timestamp::now().as_millisecond().unsigned_abs() % 1_000_000_000;
        let peer = Arc::new(Peer::counting_from(first_id));
        Arc::new(Self {
            peer,
            hub,
            attachment,
            client,
            parked,
            state: Mutex::new(state),
            asking_roots,
        })
    }

    /// Cancels what the client has in flight. Its instances are let go with the last reference.
    pub fn close(&self) {
        self.peer.close("has left");
    }

    /// Takes over from an earlier daemon, through which the client had called `servers`.
    pub fn resume(&self, servers: Vec<String>) {
        let earlier = Use { run: 0, at: Instant::now() };
        let mut state = self.state.lock();
        (state.is_resumed, state.has_listed) = (true, true);
        state.used.extend(servers.into_iter().map(|server| (server, earlier)));
    }

    pub fn caller(&self) -> Arc<Caller> {
        self.state.lock().caller.clone()
    }

    /// What the session can reach now. It starts nothing.
    pub fn reach(&self) -> Arc<Reach> {
        let mut state = self.state.lock();
        let is_current = |reach: &&Arc<Reach>| {
            reach.change_count == self.hub.supervisor.change_count()
                && Arc::ptr_eq(&reach.caller, &state.caller)
        };
        if let Some(reach) = state.reach.as_ref().filter(is_current) {
            return reach.clone();
        }
        let is_attached = self.attachment != Attachment::None;
        let reach =
            Reach::new(&self.hub, state.caller.clone(), is_attached, state.reach.as_deref());
        state.reach.insert(Arc::new(reach)).clone()
    }

    /// The reach for a listing: servers with no catalog are discovered, and briefly waited for.
    pub async fn survey(&self) -> Result<Arc<Reach>, RpcError> {
        let reach = self.reach();
        reach.check()?;
        reach.links.iter().for_each(|link| link.discover());
        reach.settled().await;
        Ok(self.reach())
    }

    /// Calls a tool for the command line.
    pub async fn call(&self, tool: &str, arguments: Raw, consent: Consent) -> Outcome {
        let params = Object::default().with("name", Raw::of(tool)).with("arguments", arguments);
        self.forward(&Inquiry::from_within("khabot", consent), "tools/call", params).await
    }

    fn inquiry(&self, meta: Object, stream: Outbox) -> Result<Inquiry, RpcError> {
        let (era, state) = (Era::claimed_by(&meta)?, self.state.lock());
        let client = match era {
            Era::Modern => {
                Client::new(era::MODERN, meta.get(era::CLIENT_KEY), meta.get(era::CAPABILITIES_KEY))
                    .into()
            }
            Era::Legacy => {
                state.legacy.clone().ok_or_else(|| era::missing_meta(era::VERSION_KEY))?
            }
        };
        Ok(Inquiry::new(era, client, meta, stream, state.log_level))
    }

    /// The methods that do not take the road to a backend.
    async fn answer(self: &Arc<Self>, inquiry: &Inquiry, request: Request) -> Outcome {
        let uri = || super::road::required(&request.params, "uri");
        match (&*request.method, inquiry.era) {
            ("server/discover", Era::Modern) => Ok(self.discover()),
            ("subscriptions/listen", Era::Modern) => self.listen(inquiry, request).await,
            ("tasks/get", Era::Modern) => self.steer_task(inquiry, "tasks/get", request).await,
            ("tasks/update", Era::Modern) => {
                self.steer_task(inquiry, "tasks/update", request).await
            }
            ("tasks/cancel", Era::Modern) => {
                self.steer_task(inquiry, "tasks/cancel", request).await
            }
            ("tasks/get" | "tasks/result" | "tasks/cancel" | "tasks/list", Era::Legacy) => {
                self.steer_legacy_task(inquiry, request).await
            }
            ("resources/subscribe", Era::Legacy) => self.subscribe(uri()?.into()).await,
            ("resources/unsubscribe", Era::Legacy) => {
                self.state.lock().subscriptions.remove(&*uri()?);
                Ok(Raw::EMPTY)
            }
            ("logging/setLevel", Era::Legacy) => {
                let level = request.params.get("level").and_then(era::log_level);
                let unknown = || {
                    RpcError::invalid_params(format!(
                        "`level` must be one of: {}",
                        era::LOG_LEVELS.join(", ")
                    ))
                };
                self.state.lock().log_level = Some(level.ok_or_else(unknown)?);
                Ok(Raw::EMPTY)
            }
            (method, _) => match Kind::listed_by(method) {
                Some(kind) => self.list(inquiry, kind, &request).await,
                None => Err(RpcError::unknown_method(method)),
            },
        }
    }

    async fn list(self: &Arc<Self>, inquiry: &Inquiry, kind: Kind, request: &Request) -> Outcome {
        if request.params.string("cursor").is_some_and(|cursor| !cursor.is_empty()) {
            return Err(RpcError::invalid_params("invalid cursor: every list is one page"));
        }
        self.state.lock().has_listed = true;
        let listing = self.survey().await.map(|reach| {
            if kind == Kind::Tools && reach.view.is_searched() {
                self.hub.prepare_search(&reach.view);
            }
            reach.view.listing(kind, inquiry.era, &inquiry.client.name)
        });
        self.watch_lists(inquiry.era);
        listing
    }

    /// Answers a request from which `meta` has been taken.
    pub async fn serve(self: Arc<Self>, request: Request, meta: Object, stream: Outbox) -> Outcome {
        if meta.get(era::VERSION_KEY).is_none() {
            match &*request.method {
                "initialize" => return self.initialize(&request.params),
                "ping" => return Ok(Raw::EMPTY),
                _ => {}
            }
        }
        let inquiry = self.inquiry(meta, stream)?;
        if self.state.lock().needs_roots {
            Box::pin(self.learn_roots(inquiry.stream())).await;
        }
        match super::road::RELAYED.into_iter().find(|method| *method == &*request.method) {
            Some(method)
                if inquiry.era == Era::Modern && inquiry.client.capabilities != Raw::EMPTY =>
            {
                self.forward_in_rounds(inquiry, method, request.params).await
            }
            Some(method) => {
                self.watch_lists(inquiry.era);
                self.forward(&inquiry, method, request.params).await
            }
            // Boxed to keep the future of a call small.
            None => Box::pin(self.answer(&inquiry, request)).await,
        }
    }
}

impl Handler for Session {
    fn request(
        self: Arc<Self>,
        mut request: Request,
        stream: Outbox,
    ) -> impl Future<Output = Outcome> {
        let meta = request.take_meta();
        self.serve(request, meta, stream)
    }

    fn notification(&self, notification: Notification) {
        if notification.method == "notifications/roots/list_changed" {
            let mut state = self.state.lock();
            state.needs_roots = state.caller.is_owner();
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut activity = self.hub.activity.lock();
        activity.sessions -= 1;
        activity.last_departure = Instant::now();
    }
}
