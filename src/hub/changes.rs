//! Tells a client when what it would be listed has changed.

use super::Session;
use super::inquiry::Inquiry;
use super::view::View;
use crate::supervisor::Kind;
use crate::wire::era::{self, Era};
use crate::wire::{Message, Object, Outbox, Outcome, Raw, Request, RpcError};
use futures_util::future::join_all;
use std::sync::Arc;
use tokio::time::{Instant, sleep_until};

impl Session {
    /// A legacy client hears of every change, from its first use of the catalog on.
    pub(super) fn watch_lists(self: &Arc<Self>, era: Era) {
        if era == Era::Modern || std::mem::replace(&mut self.state.lock().is_watching_lists, true) {
            return;
        }
        let (session, seen) = (self.clone(), self.last_seen());
        tokio::spawn(async move {
            let announcing =
                session.announce(seen, &Kind::ALL, &session.peer.outbox, Object::default());
            tokio::select! {
                _ = session.peer.closed() => {}
                () = announcing => {}
            }
        });
    }

    /// A modern client hears of the changes that it asks for, while its request is open.
    pub(super) async fn listen(&self, inquiry: &Inquiry, request: Request) -> Outcome {
        let filter = request.params.object("notifications");
        let filter =
            filter.ok_or_else(|| RpcError::invalid_params("`notifications` must be an object"))?;
        let is_wanted = |kind: &Kind| filter.get(kind.listen_flag()).is_some_and(Raw::is_true);
        let kinds: Vec<_> = Kind::ALL.into_iter().filter(is_wanted).collect();
        let mut honoured = Object::default();
        kinds.iter().for_each(|kind| honoured.set(kind.listen_flag(), Raw::literal("true")));

        let uris: Vec<String> =
            filter.get("resourceSubscriptions").and_then(Raw::decode).unwrap_or_default();
        Self::check_subscription_count(uris.len())?;
        let (seen, watches) =
            (self.last_seen(), join_all(uris.iter().map(|uri| self.watch(uri))).await);
        let watches: Vec<_> =
            uris.iter().zip(watches).filter_map(|(uri, watch)| Some((uri, watch.ok()??))).collect();
        if !uris.is_empty() {
            honoured.set(
                "resourceSubscriptions",
                Raw::of(&Vec::from_iter(watches.iter().map(|(uri, _)| uri))),
            );
        }

        let stream = inquiry.stream();
        let tag = Object::default()
            .with("_meta", Object::default().with(era::SUBSCRIPTION_KEY, request.id));
        let acknowledgement = tag.clone().with("notifications", honoured);
        stream.send(Message::notification(
            "notifications/subscriptions/acknowledged",
            acknowledgement,
        ));
        let following = join_all(
            watches.into_iter().map(|(uri, watch)| self.follow(uri, watch, &stream, &tag)),
        );
        tokio::join!(self.announce(seen, &kinds, &stream, tag.clone()), following);
        Ok(Era::Modern.authored(&request.method, tag))
    }

    /// What the client is taken to have seen. After another daemon, that is not known.
    fn last_seen(&self) -> Arc<View> {
        if self.state.lock().is_resumed {
            return Arc::default();
        }
        self.reach().view.clone()
    }

    async fn announce(&self, mut seen: Arc<View>, kinds: &[Kind], stream: &Outbox, params: Object) {
        let mut changes = self.hub.supervisor.changes();
        loop {
            let (reach, has_listed) = (self.reach(), self.state.lock().has_listed);
            // A first catalog is no news to a client that has only made calls.
            let is_news = !Arc::ptr_eq(&seen, &reach.view)
                && (has_listed || seen.unknown() <= reach.view.unknown());
            let changed =
                kinds.iter().filter(|kind| is_news && !seen.lists_alike(&reach.view, **kind));
            let mut methods: Vec<_> = changed.map(|kind| kind.change_notification()).collect();
            methods.dedup();
            for method in methods {
                stream.send(Message::notification(method, params.clone()));
            }
            seen = reach.view.clone();

            let due = reach
                .links
                .iter()
                .filter(|_| has_listed)
                .filter_map(|link| link.discovery_due())
                .min();
            drop(reach);
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
            // A client that has listed is shown new and mended servers without asking again.
            if self.state.lock().has_listed {
                let reach = self.reach();
                for link in &reach.links {
                    if link.discovery_due().is_some_and(|at| at <= Instant::now()) {
                        link.discover();
                    }
                }
                reach.settled().await;
            }
        }
    }
}
