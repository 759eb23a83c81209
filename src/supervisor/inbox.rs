//! What a backend says of its own accord.

use super::Server;
use super::server_log::ServerLog;
use crate::wire::{
    Handler, Malformed, Message, Notification, Outbox, Outcome, Raw, Request, RpcError,
};
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tokio::sync::watch;

pub struct Inbox {
    pub server: Arc<Server>,
    pub log: Arc<ServerLog>,
    pub roots: Vec<PathBuf>,
    /// Counts the times that the backend said its lists had changed.
    pub list_changes: watch::Sender<u64>,
}

impl Inbox {
    pub fn lists_changed(&self) {
        self.list_changes.send_modify(|count| *count += 1);
    }

    /// The capabilities that the backend is told its client has.
    pub fn capabilities(&self) -> Raw {
        Raw::literal(if self.roots.is_empty() { "{}" } else { r#"{"roots":{}}"# })
    }

    fn list_roots(&self) -> Raw {
        self.server.asks_for_roots.store(true, Ordering::Relaxed);
        let root = |path: &PathBuf| {
            let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
            Some(json!({"uri": url::Url::from_file_path(path).ok()?.as_str(), "name": name}))
        };
        json!({"roots": self.roots.iter().filter_map(root).collect::<Vec<_>>()}).into()
    }
}

impl Handler for Inbox {
    async fn request(self: Arc<Self>, request: Request, _: Outbox) -> Outcome {
        match &*request.method {
            "ping" => Ok(Raw::EMPTY),
            "roots/list" if !self.roots.is_empty() => Ok(self.list_roots()),
            method => Err(RpcError::unknown_method(method)),
        }
    }

    fn notification(&self, notification: Notification) {
        if notification.method.ends_with("/list_changed") {
            self.lists_changed();
        } else if notification.method == "notifications/message" {
            self.log.write("log", Raw::from(notification.params).text());
        }
    }

    fn malformed(&self, frame: Malformed) -> Option<Message> {
        self.log.write("stdout", &frame.excerpt);
        let is_request = frame.outline.method.is_some() && frame.outline.id.is_some();
        (is_request && frame.outline.is_json_rpc).then(|| frame.into_response())
    }
}
