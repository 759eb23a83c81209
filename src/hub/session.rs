//! One client of the hub, and the methods that it can call.
//!
//! The era is decided for each request, since some clients probe in one and go on in the other.

use super::Hub;
use super::reach::Reach;
use crate::supervisor::{Caller, Kind};
use crate::wire::era::{self, Era};
use crate::wire::{Handler, Notification, Object, Outbox, Outcome, Peer, Raw, Request, RpcError};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::time::Instant;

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
    pub(super) state: Mutex<State>,
    /// Held while the client is asked for its roots.
    pub(super) asking_roots: tokio::sync::Mutex<()>,
}

pub(super) struct State {
    pub caller: Arc<Caller>,
    pub reach: Option<Arc<Reach>>,
    /// What a legacy client said in `initialize`.
    pub legacy: Option<Arc<Client>>,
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

/// A client as it describes itself: once in the legacy era, with each request in the modern.
pub(super) struct Client {
    pub name: Raw,
    pub capabilities: Raw,
}

impl Client {
    pub fn new(info: Option<&Raw>, capabilities: Option<&Raw>) -> Arc<Self> {
        let name = info.and_then(|info| info.member("name")).filter(|name| name.size() <= 128);
        let capabilities = capabilities.cloned().unwrap_or(Raw::EMPTY);
        Arc::new(Self { name: name.unwrap_or(Raw::NULL), capabilities })
    }
}

/// A request that is being answered.
pub(super) struct Inquiry {
    pub era: Era,
    pub client: Arc<Client>,
    pub meta: Object,
    /// Where messages that belong to this request go.
    pub stream: Outbox,
}

impl Session {
    pub fn new(hub: Arc<Hub>, caller: Caller, attachment: Attachment) -> Arc<Self> {
        hub.activity.lock().sessions += 1;
        let state = State {
            caller: Arc::new(caller),
            reach: None,
            legacy: None,
            needs_roots: false,
            has_listed: false,
            is_resumed: false,
            is_watching_lists: false,
            used: HashMap::default(),
        };
        let (peer, asking_roots) = Default::default();
        Arc::new(Self { peer, hub, attachment, state: Mutex::new(state), asking_roots })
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
        if let Some(fault) = self.hub.settings_fault() {
            return Err(RpcError::internal(fault));
        }
        let reach = self.reach();
        reach.links.iter().for_each(|link| link.discover());
        reach.settled().await;
        Ok(self.reach())
    }

    /// Calls a tool for a caller that is no MCP client.
    pub async fn call(&self, client: &str, tool: &str, arguments: Raw) -> Outcome {
        let client = Arc::new(Client { name: Raw::of(client), capabilities: Raw::EMPTY });
        // Nobody reads progress here, so the stream is closed.
        let stream = Outbox::default();
        stream.close();
        let inquiry = Inquiry { era: Era::Legacy, client, meta: Object::default(), stream };
        let params = Object::default().with("name", Raw::of(tool)).with("arguments", arguments);
        self.forward(&inquiry, "tools/call", params).await
    }

    fn inquiry(&self, meta: Object, stream: Outbox) -> Result<Inquiry, RpcError> {
        let era = Era::claimed_by(&meta)?;
        let client = match era {
            Era::Modern => Client::new(meta.get(era::CLIENT_KEY), meta.get(era::CAPABILITIES_KEY)),
            Era::Legacy => self
                .state
                .lock()
                .legacy
                .clone()
                .ok_or_else(|| era::missing_meta(era::VERSION_KEY))?,
        };
        Ok(Inquiry { era, client, meta, stream })
    }

    /// The methods that the hub answers itself.
    async fn answer(self: &Arc<Self>, inquiry: &Inquiry, request: Request) -> Outcome {
        let Some(kind) = Kind::listed_by(&request.method) else {
            return match (&*request.method, inquiry.era) {
                ("server/discover", Era::Modern) => Ok(self.discover()),
                ("subscriptions/listen", Era::Modern) => self.listen(inquiry, request).await,
                (method, _) => Err(RpcError::unknown_method(method)),
            };
        };
        if request.params.string("cursor").is_some_and(|cursor| !cursor.is_empty()) {
            return Err(RpcError::invalid_params("invalid cursor: every list is one page"));
        }
        self.state.lock().has_listed = true;
        let listing = self.survey().await.map(|reach| reach.view.listing(kind, inquiry.era));
        self.watch_lists(inquiry.era);
        listing
    }
}

impl Handler for Session {
    async fn request(self: Arc<Self>, mut request: Request, stream: Outbox) -> Outcome {
        let meta =
            request.params.remove("_meta").and_then(|meta| meta.object()).unwrap_or_default();
        if meta.get(era::VERSION_KEY).is_none() {
            match &*request.method {
                "initialize" => return self.initialize(&request.params),
                "ping" => return Ok(Raw::EMPTY),
                _ => {}
            }
        }
        let inquiry = self.inquiry(meta, stream)?;
        if self.state.lock().needs_roots {
            Box::pin(self.learn_roots(&inquiry.stream)).await;
        }
        match super::road::RELAYED.into_iter().find(|method| *method == &*request.method) {
            Some(method) => {
                self.watch_lists(inquiry.era);
                self.forward(&inquiry, method, request.params).await
            }
            // Boxed to keep the future of a call small.
            None => Box::pin(self.answer(&inquiry, request)).await,
        }
    }

    fn notification(&self, notification: Notification) {
        if notification.method == "notifications/roots/list_changed" {
            self.state.lock().needs_roots = true;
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
