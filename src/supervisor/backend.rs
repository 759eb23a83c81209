//! A live backend that has finished its handshake.

use super::connection::Connection;
use super::handshake::Greeting;
use super::inbox::Inbox;
use super::subscription::Subscription;
use super::{Catalog, Kind, approvals, repair};
use crate::wire::era::{self, Era};
use crate::wire::mirror::Mirrors;
use crate::wire::{Call, MAX_FRAME, Object, Outcome, Raw, RpcError, code};
use foldhash::{HashMap, HashSet, HashSetExt};
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

const MAX_PAGES: usize = 10_000;
/// Editors ask for all their lists at once, and one reading serves them all.
const SHORTEST_TTL: Duration = Duration::from_millis(500);

pub struct Backend {
    pub connection: Connection,
    pub greeting: Greeting,
    pub inbox: Arc<Inbox>,
    /// How many of the inbox's list changes the catalog reflects.
    pub(super) lists_fetched: watch::Sender<u64>,
    fresh_until: Mutex<Option<Instant>>,
    log_level: Mutex<Option<usize>>,
    pub(super) subscriptions: Mutex<HashMap<String, Weak<Subscription>>>,
}

impl Backend {
    pub(super) fn new(connection: Connection, greeting: Greeting, inbox: Arc<Inbox>) -> Self {
        let (lists_fetched, fresh_until, log_level, subscriptions) = Default::default();
        Self { connection, greeting, inbox, lists_fetched, fresh_until, log_level, subscriptions }
    }

    pub fn declares(&self, path: &[&str]) -> bool {
        self.greeting
            .capabilities
            .at(path)
            .is_some_and(|value| value.is_object() || value.is_true())
    }

    /// Sends a request of the hub's own.
    pub fn ask(&self, method: &'static str, params: Object) -> Call {
        self.ask_as(self.inbox.capabilities(Era::Modern), method, params)
    }

    pub fn ask_as(&self, capabilities: Raw, method: &'static str, params: Object) -> Call {
        self.connection
            .peer
            .call(method, self.greeting.era.envelope(params, Object::default(), capabilities))
    }

    /// Sends a client's request. It always asks for progress, which extends the time limit.
    pub fn relay(
        &self,
        method: &'static str,
        params: Object,
        meta: Object,
        capabilities: Raw,
    ) -> Call {
        let peer = &self.connection.peer;
        peer.call_on(&peer.outbox, method, |id| {
            self.greeting.era.envelope(params, meta.with("progressToken", id.clone()), capabilities)
        })
    }

    /// A legacy backend has one log level, so it gets the finest that any client has asked for.
    pub async fn lower_log_level(&self, level: usize) {
        let is_lower = self.log_level.lock().is_none_or(|current| level < current);
        if is_lower && self.declares(&["logging"]) {
            *self.log_level.lock() = Some(level);
            let params = Object::default().with("level", Raw::of(era::LOG_LEVELS[level]));
            _ = timeout(Duration::from_secs(2), self.ask("logging/setLevel", params).answer())
                .await;
        }
    }

    /// Has the lists read again if their time to live has run out.
    pub(super) fn refresh_if_stale(&self) {
        if self.fresh_until.lock().take_if(|until| *until <= Instant::now()).is_some() {
            self.inbox.lists_changed();
        }
    }

    fn announces_changes(&self, kind: Kind) -> bool {
        self.declares(&[kind.capability(), &["listChanged"]].concat())
    }

    /// Notes how long a list stays fresh, unless the backend will say when it changes. Legacy lists
    /// have no such hint; their tools and prompts are taken to be fixed, and their resources not.
    fn note_freshness(&self, kind: Kind, page: &Object) {
        let hint = page.get("ttlMs").map(|ttl| ttl.decode().unwrap_or(0));
        let ttl = hint
            .or((kind == Kind::Resources).then_some(0))
            .filter(|_| !self.announces_changes(kind));
        if let Some(until) = ttl
            .and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms).max(SHORTEST_TTL)))
        {
            let mut fresh_until = self.fresh_until.lock();
            *fresh_until = Some(fresh_until.map_or(until, |earlier| earlier.min(until)));
        }
    }

    /// On modern HTTP a tool's schema can ask for headers. The error is why it cannot be called.
    fn note_mirrors(&self, name: &str, tool: &Raw) -> Result<(), String> {
        if let Some(remote) =
            self.connection.remote.as_ref().filter(|_| self.greeting.era == Era::Modern)
        {
            let mirrors = Mirrors::of(tool.member("inputSchema").as_ref())
                .map_err(|why| format!("`{name}`: {why}"))?;
            remote.mirrors.lock().insert(name.into(), mirrors);
        }
        Ok(())
    }

    pub fn redact(&self, text: &str) -> String {
        self.inbox.log.redact(text)
    }

    /// Errors often quote the key that was refused. Other results are the tool's own business.
    pub fn without_secrets(&self, outcome: Outcome) -> Outcome {
        let redacted = |json: &Raw| Raw::parse(&self.redact(json.text())).ok();
        let withheld = || RpcError::internal("the server's error held a secret, and is withheld");
        let may_quote_one = |result: &Raw| {
            result.may_have("isError", |value| value.starts_with("true"))
                || result.may_have("status", |value| value.starts_with(r#""failed""#))
        };
        match outcome {
            Err(error) => Err(redacted(&error.0).map_or_else(withheld, RpcError)),
            Ok(result) if self.inbox.log.has_secrets() && may_quote_one(&result) => {
                redacted(&result).ok_or_else(withheld)
            }
            result => result,
        }
    }

    /// Any answer at all, even an error, shows that it is alive.
    pub async fn responds_within(&self, limit: Duration) -> bool {
        let method = if self.greeting.era == Era::Modern { "server/discover" } else { "ping" };
        timeout(limit, self.ask(method, Object::default()).answer()).await.is_ok()
    }

    /// Reads all the lists. One that fails stays as it is in `known`, unless it is the tools.
    /// One that takes longer than `patience` is read again later, so that tools need not wait.
    pub async fn catalog(
        &self,
        known: Option<&Catalog>,
        patience: Duration,
    ) -> Result<Catalog, String> {
        let read = async |kind: Kind| {
            if kind == Kind::Tools {
                return self.list(kind).await;
            }
            match timeout(patience, self.list(kind)).await {
                Ok(Ok(list)) => return Ok(list),
                Ok(Err(reason)) => self.inbox.log.write("khabot", &reason),
                Err(_) if *self.inbox.list_changes.borrow() == 0 => self.inbox.lists_changed(),
                Err(_) => {}
            }
            Ok(known.map(|known| known.list(kind).to_vec()).unwrap_or_default())
        };
        let mut lists: [Vec<Raw>; 5] = Default::default();
        for (slot, list) in lists.iter_mut().zip(join_all(Kind::ALL.map(read)).await) {
            *slot = list?;
        }
        let Greeting { capabilities, instructions, .. } = &self.greeting;
        Ok(Catalog {
            fingerprints: lists[Kind::Tools as usize].iter().map(approvals::fingerprint).collect(),
            capabilities: capabilities.clone(),
            instructions: instructions.clone(),
            lists,
        })
    }

    /// Every page of one list.
    async fn list(&self, kind: Kind) -> Result<Vec<Raw>, String> {
        let (mut entries, mut keys, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        if !self.declares(kind.capability()) {
            return Ok(entries);
        }
        let (method, mut params, mut size) = (kind.method(), Object::default(), 0);
        loop {
            let page = match self.ask(method, params).answer().await {
                Ok(Ok(page)) => page,
                Ok(Err(error)) if error.code() == Some(code::METHOD_NOT_FOUND) => {
                    return Ok(entries);
                }
                Ok(Err(error)) => return Err(format!("refused `{method}`: {error}")),
                Err(why) => return Err(why.reason().into()),
            };
            size += page.size();
            if size > MAX_FRAME || cursors.len() >= MAX_PAGES {
                let limit = format!("{} MiB or {MAX_PAGES} pages", MAX_FRAME >> 20);
                return Err(format!("answered `{method}` with more than {limit}"));
            }
            let page = page.object().unwrap_or_default();
            self.note_freshness(kind, &page);
            for entry in page.get(kind.field()).and_then(Raw::items).unwrap_or_default() {
                let usable = repair::entry(kind, &entry).and_then(|(key, entry)| {
                    self.note_mirrors(&key, &entry).map(|()| (key, entry))
                });
                match usable {
                    Ok((key, entry)) => entries.extend(keys.insert(key).then_some(entry)),
                    Err(why) => {
                        self.inbox.log.write("khabot", &format!("withheld from {method}: {why}"))
                    }
                }
            }
            // A cursor that comes round again would never end.
            match page.get("nextCursor").filter(|cursor| **cursor != Raw::NULL) {
                Some(cursor) if cursors.insert(cursor.clone()) => {
                    params = Object::default().with("cursor", cursor.clone());
                }
                _ => return Ok(entries),
            }
        }
    }

    /// A modern backend announces changes only while a `subscriptions/listen` is open.
    pub async fn listen(self: Arc<Self>) {
        let mut filter = Object::default();
        for kind in Kind::ALL {
            if self.announces_changes(kind) {
                filter.set(kind.listen_flag(), Raw::literal("true"));
            }
        }
        if self.greeting.era == Era::Legacy || filter.is_empty() {
            return;
        }
        let params = Object::default().with("notifications", filter);
        let mut pause = Duration::from_secs(1);
        while !matches!(self.ask("subscriptions/listen", params.clone()).answer().await, Ok(Err(_)))
        {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(30));
            // Whatever was announced in between is lost.
            self.inbox.lists_changed();
        }
    }
}
