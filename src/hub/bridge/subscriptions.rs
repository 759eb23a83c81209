//! A client's interest in a resource, kept up across restarts of its server.

use crate::hub::Session;
use crate::hub::routing::Location;
use crate::supervisor::{Hold, Subscription};
use crate::wire::{Message, Notification, Object, Outbox, Outcome, Raw, RpcError};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

const MAX_SUBSCRIPTIONS: usize = 4096;

pub struct Watch {
    own_uri: String,
    subscription: Arc<Subscription>,
    announcements: broadcast::Receiver<Notification>,
    _hold: Hold,
}

impl Session {
    /// None if the resource's server sends no updates.
    pub(in crate::hub) async fn watch(&self, uri: &str) -> Result<Option<Watch>, RpcError> {
        let (reach, Location::Backend { source, own_uri }) = self.locate(uri).await? else {
            return Ok(None);
        };
        let link = &reach.links[source];
        let lease = link.lease(false).await.map_err(RpcError::internal)?;
        if !lease.backend.declares(&["resources", "subscribe"]) {
            return Ok(None);
        }
        let announcements = lease.backend.inbox.announcements.subscribe();
        let subscription = lease.backend.subscribe(&own_uri);
        let accepted = timeout(link.server.settings().startup, subscription.accepted()).await;
        let accepted = accepted.map_err(|_| {
            RpcError::internal(format!("server `{}` does not answer", link.server.name))
        })?;
        lease.backend.without_secrets(accepted.map(|()| Raw::EMPTY))?;
        Ok(Some(Watch { own_uri, subscription, announcements, _hold: lease.hold() }))
    }

    /// Sends each update, with the members of `tag`, for as long as this is polled.
    pub(in crate::hub) async fn follow(
        &self,
        uri: &str,
        mut watch: Watch,
        stream: &Outbox,
        tag: &Object,
    ) {
        let tell = |part: &str| {
            // A part may be hidden, and the profile may have been narrowed since.
            let updated = format!("{uri}{part}");
            if self.is_still_reachable(&updated) {
                let params = tag.clone().with("uri", Raw::of(&updated));
                stream.send(Message::notification("notifications/resources/updated", params));
            }
        };
        loop {
            let announcement = tokio::select! {
                announcement = watch.announcements.recv() => announcement,
                () = watch.subscription.ended() => Err(RecvError::Closed),
            };
            match announcement {
                Ok(update) => {
                    // An update may be to a part of what was subscribed to.
                    let updated = update.params.string("uri").unwrap_or_default();
                    let is_part = |part: &&str| {
                        part.is_empty() || part.starts_with('/') || watch.own_uri.ends_with('/')
                    };
                    updated.strip_prefix(&watch.own_uri).filter(is_part).into_iter().for_each(tell);
                }
                Err(RecvError::Lagged(_)) => tell(""),
                Err(RecvError::Closed) => {
                    drop(watch);
                    watch = self.watch_again(uri).await;
                    // Whatever happened in between went unseen.
                    tell("");
                }
            }
        }
    }

    async fn watch_again(&self, uri: &str) -> Watch {
        let mut pause = Duration::from_millis(250);
        loop {
            sleep(pause).await;
            if let Ok(Some(watch)) = self.watch(uri).await {
                return watch;
            }
            pause = (pause * 2).min(Duration::from_secs(30));
        }
    }

    /// The legacy `resources/subscribe`.
    pub(in crate::hub) async fn subscribe(self: &Arc<Self>, uri: String) -> Outcome {
        Self::check_subscription_count(self.state.lock().subscriptions.len() + 1)?;
        if let Some(watch) = self.watch(&uri).await? {
            let (session, key, tag) = (self.clone(), uri.clone(), Object::default());
            let following = tokio::spawn(async move {
                tokio::select! {
                    _ = session.peer.closed() => {}
                    () = session.follow(&uri, watch, &session.peer.outbox, &tag) => {}
                }
            });
            self.state.lock().subscriptions.insert(key, AbortOnDropHandle::new(following));
        }
        Ok(Raw::EMPTY)
    }

    pub(in crate::hub) fn check_subscription_count(count: usize) -> Result<(), RpcError> {
        let error = || {
            RpcError::invalid_params(format!(
                "a client can subscribe to at most {MAX_SUBSCRIPTIONS} resources"
            ))
        };
        if count > MAX_SUBSCRIPTIONS { Err(error()) } else { Ok(()) }
    }
}
