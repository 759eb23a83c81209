//! A live backend that has finished its handshake.

use super::connection::Connection;
use super::handshake::Greeting;
use super::inbox::Inbox;
use super::{Catalog, Kind, repair};
use crate::wire::era::Era;
use crate::wire::{Call, MAX_FRAME, Object, Raw, code};
use foldhash::{HashSet, HashSetExt};
use futures_util::future::join_all;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const MAX_PAGES: usize = 10_000;

pub struct Backend {
    pub connection: Connection,
    pub greeting: Greeting,
    pub inbox: Arc<Inbox>,
    /// How many of the inbox's list changes the catalog reflects.
    pub lists_fetched: watch::Sender<u64>,
}

impl Backend {
    /// Sends a request of the hub's own.
    pub fn ask(&self, method: &'static str, params: Object) -> Call {
        let params =
            self.greeting.era.envelope(params, Object::default(), self.inbox.capabilities());
        self.connection.peer.call(method, params)
    }

    /// Sends a client's request. It always asks for progress, which extends the time limit.
    pub fn relay(&self, method: &'static str, params: Object, meta: Object) -> Call {
        let peer = &self.connection.peer;
        peer.call_on(&peer.outbox, method, |id| {
            let meta = meta.with("progressToken", id.clone());
            self.greeting.era.envelope(params, meta, self.inbox.capabilities())
        })
    }

    /// Any answer at all, even an error, shows that it is alive.
    pub async fn responds_within(&self, limit: Duration) -> bool {
        let method = if self.greeting.era == Era::Modern { "server/discover" } else { "ping" };
        timeout(limit, self.ask(method, Object::default()).answer()).await.is_ok()
    }

    /// Reads all four lists. One that fails stays as it is in `known`, unless it is the tools.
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
        let mut lists: [Vec<Raw>; 4] = Default::default();
        for (slot, list) in lists.iter_mut().zip(join_all(Kind::ALL.map(read)).await) {
            *slot = list?;
        }
        let Greeting { capabilities, instructions, .. } = &self.greeting;
        Ok(Catalog {
            capabilities: capabilities.clone().into(),
            instructions: instructions.clone(),
            lists,
        })
    }

    /// Every page of one list.
    async fn list(&self, kind: Kind) -> Result<Vec<Raw>, String> {
        let (mut entries, mut keys, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        if self.greeting.capabilities.object(kind.capability()).is_none() {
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
            for entry in page.get(kind.field()).and_then(Raw::items).unwrap_or_default() {
                match repair::entry(kind, &entry) {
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
            let declared = self.greeting.capabilities.get(kind.capability());
            if declared.is_some_and(|capability| capability.has_flag("listChanged")) {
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
