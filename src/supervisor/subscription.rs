//! One subscription to a resource at a backend, shared by every client that wants it.

use super::backend::Backend;
use crate::wire::era::Era;
use crate::wire::{Event, Object, Raw, RpcError, Unanswered};
use std::sync::{Arc, Weak};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// None until the backend has answered. The sender is dropped when the subscription ends.
type Standing = Option<Result<(), RpcError>>;

/// Dropping the last reference unsubscribes.
pub struct Subscription {
    backend: Arc<Backend>,
    uri: String,
    standing: watch::Receiver<Standing>,
    _keeping: AbortOnDropHandle<()>,
}

impl Backend {
    pub fn subscribe(self: &Arc<Self>, uri: &str) -> Arc<Subscription> {
        let mut subscriptions = self.subscriptions.lock();
        if let Some(shared) = subscriptions.get(uri).and_then(Weak::upgrade) {
            return shared;
        }
        let (report, standing) = watch::channel(None);
        let keeping =
            AbortOnDropHandle::new(tokio::spawn(keep(self.clone(), Raw::of(uri), report)));
        let subscription = Arc::new(Subscription {
            backend: self.clone(),
            uri: uri.into(),
            standing,
            _keeping: keeping,
        });
        subscriptions.insert(uri.into(), Arc::downgrade(&subscription));
        subscription
    }
}

async fn keep(backend: Arc<Backend>, uri: Raw, report: watch::Sender<Standing>) {
    let lost = |why: Unanswered| RpcError::internal(format!("the server {}", why.reason()));
    if backend.greeting.era == Era::Legacy {
        let answer =
            backend.ask("resources/subscribe", Object::default().with("uri", uri)).answer().await;
        report.send_replace(Some(answer.map_err(lost).flatten().map(drop)));
        backend.connection.peer.closed().await;
        return;
    }
    // A listen for each URI, so that one coming or going leaves the others undisturbed.
    let filter = Object::default().with("resourceSubscriptions", Raw::array([&uri]));
    let mut listen =
        backend.ask("subscriptions/listen", Object::default().with("notifications", filter));
    let ending = loop {
        match listen.next().await {
            Event::Answered(outcome) => break outcome.map(drop),
            Event::Failed(why) => break Err(lost(why)),
            _ => _ = report.send_replace(Some(Ok(()))),
        }
    };
    report.send_modify(|standing| _ = standing.get_or_insert(ending));
}

impl Subscription {
    pub async fn accepted(&self) -> Result<(), RpcError> {
        let standing = self
            .standing
            .clone()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|found| found.clone());
        standing.unwrap_or(Ok(()))
    }

    pub async fn ended(&self) {
        let mut standing = self.standing.clone();
        while standing.changed().await.is_ok() {}
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.backend.subscriptions.lock().remove(&self.uri);
        if self.backend.greeting.era == Era::Legacy {
            self.backend
                .ask("resources/unsubscribe", Object::default().with("uri", Raw::of(&self.uri)))
                .uncancellable();
        }
    }
}
