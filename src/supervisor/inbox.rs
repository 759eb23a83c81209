//! What a backend says of its own accord.

use super::server_log::ServerLog;
use super::{OfferedRoots, Server};
use crate::wire::era::Era;
use crate::wire::{
    Handler, Malformed, Message, Notification, Outbox, Outcome, Peer, Raw, Request, RpcError,
    Unattributed,
};
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::{broadcast, oneshot, watch};

/// A legacy backend is told this once, for all its callers. What one of them lacks is refused.
const LEGACY_CAPABILITIES: Raw = Raw::literal(concat!(
    r#"{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"#,
    r#""extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}"#
));
/// What the hub's own modern requests declare, so that servers list their MCP Apps.
const MODERN_CAPABILITIES: Raw = Raw::literal(
    r#"{"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}"#,
);

pub struct Inbox {
    pub peer: Arc<Peer>,
    pub roots: OfferedRoots,
    /// Notifications that belong to no call: updated resources, and finished URL elicitations.
    pub announcements: broadcast::Sender<Notification>,
    pub(super) log: Arc<ServerLog>,
    /// Counts the times that the backend said its lists had changed.
    pub(super) list_changes: watch::Sender<u64>,
    server: Arc<Server>,
}

impl Inbox {
    pub(super) fn new(server: Arc<Server>, log: Arc<ServerLog>, roots: OfferedRoots) -> Self {
        let (peer, list_changes) = Default::default();
        Self { peer, roots, announcements: broadcast::Sender::new(64), log, list_changes, server }
    }

    pub fn lists_changed(&self) {
        self.list_changes.send_modify(|count| *count += 1);
    }

    pub(super) fn capabilities(&self, era: Era) -> Raw {
        match (era, &self.roots) {
            (Era::Modern, _) => MODERN_CAPABILITIES,
            (Era::Legacy, OfferedRoots::None) => LEGACY_CAPABILITIES,
            (Era::Legacy, _) => LEGACY_CAPABILITIES.extended(r#""roots":{}"#),
        }
    }

    /// The answer to `roots/list`, if the hub has it.
    pub fn known_roots(&self) -> Option<Raw> {
        self.server.note_roots(true);
        let OfferedRoots::Folders(folders) = &self.roots else { return None };
        let root = |path: &PathBuf| {
            let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
            Some(json!({"uri": url::Url::from_file_path(path).ok()?.as_str(), "name": name}))
        };
        Some(json!({"roots": folders.iter().filter_map(root).collect::<Vec<_>>()}).into())
    }

    /// Passes a question to the call that it belongs to.
    async fn ask_the_caller(&self, request: Request) -> Outcome {
        let (reply, answer) = oneshot::channel();
        let method = request.method.clone();
        let refusal = match self.peer.attribute_question(request, reply) {
            Ok(_open) => {
                return answer
                    .await
                    .unwrap_or_else(|_| Err(RpcError::internal("the call has ended")));
            }
            Err(Unattributed::NoCall) => {
                "no call is in flight, so there is no client to ask".into()
            }
            Err(Unattributed::SeveralOwners) => format!(
                "several clients have calls in flight, so khabot cannot tell which to ask; \
                 give server `{}` the setting `scope: client`",
                self.server.name
            ),
        };
        self.log.write("khabot", &format!("refused `{method}`: {refusal}"));
        Err(RpcError::internal(refusal))
    }
}

impl Handler for Inbox {
    async fn request(self: Arc<Self>, request: Request, _: Outbox) -> Outcome {
        match &*request.method {
            "ping" => Ok(Raw::EMPTY),
            "roots/list" if self.roots != OfferedRoots::None => match self.known_roots() {
                Some(roots) => Ok(roots),
                None => self.ask_the_caller(request).await,
            },
            "elicitation/create" | "sampling/createMessage" => self.ask_the_caller(request).await,
            method => Err(RpcError::unknown_method(method)),
        }
    }

    fn notification(&self, mut notification: Notification) {
        match &*notification.method {
            "notifications/message" => {
                let text = Raw::from(notification.params).text().to_owned();
                self.log.write("log", &text);
                notification.params = Raw::parse(&self.log.redact(&text))
                    .ok()
                    .and_then(|params| params.object())
                    .unwrap_or_default();
                self.peer.attribute_notice(notification);
            }
            "notifications/resources/updated" | "notifications/elicitation/complete" => {
                _ = self.announcements.send(notification)
            }
            method if method.ends_with("/list_changed") => self.lists_changed(),
            _ => {}
        }
    }

    fn malformed(&self, frame: Malformed) -> Option<Message> {
        self.log.write("stdout", &frame.excerpt);
        let is_request = frame.outline.method.is_some() && frame.outline.id.is_some();
        (is_request && frame.outline.is_json_rpc).then(|| frame.into_response())
    }
}
