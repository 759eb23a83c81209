//! How the hub shows agents' tasks, and what it tells the servers inside the daemon of a call.

use super::Hub;
use super::consent::Consent;
use super::inquiry::Inquiry;
use crate::supervisor::Caller;
use crate::wire::{Object, Outbox, Outcome, Peer, Raw, Request, RpcError};
use foldhash::HashMap;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::Arc;

/// In the `_meta` of a tool's definition: `agent`, or for a task tool `steer` or `ask`.
pub const ROLE_KEY: &str = "khabot/role";
/// In the `_meta` of a call to a server inside the daemon: the number of its [`Ticket`].
pub const TICKET_KEY: &str = "khabot/ticket";
/// In the `_meta` of an agent's call to an agent. Unlike those, it passes from hub to hub.
pub const LINEAGE_KEY: &str = "dev.khabot/lineage";

/// Agents' tasks, for clients that poll them as MCP tasks. One that is not the caller's is not there.
pub trait Desk: Send + Sync {
    fn handle<'a>(&'a self, caller: &'a Caller, id: &'a str) -> BoxFuture<'a, Option<Handle>>;

    /// Newest first, and the cursor of the next page.
    fn handles<'a>(
        &'a self,
        caller: &'a Caller,
        cursor: Option<String>,
    ) -> BoxFuture<'a, anyhow::Result<(Vec<Handle>, Option<String>)>>;

    /// Takes the user's response to the elicitation with this key.
    fn respond(&self, caller: &Caller, id: &str, key: &str, response: &Raw);

    /// Returns once the task has ended.
    fn cancel<'a>(&'a self, caller: &'a Caller, id: &'a str) -> BoxFuture<'a, ()>;

    /// Returns once the task no longer waits for the elicitation `key`, or with none once it has
    /// ended or has an elicitation.
    fn change<'a>(&'a self, id: &'a str, key: Option<&'a str>) -> BoxFuture<'a, ()>;
}

pub struct Handle {
    pub id: String,
    pub message: String,
    pub created: jiff::Timestamp,
    pub updated: jiff::Timestamp,
    pub stage: Stage,
}

pub enum Stage {
    Working,
    /// The key and the params of an elicitation.
    Asking(String, Object),
    /// The call's result.
    Over {
        result: Raw,
        was_canceled: bool,
    },
}

/// What a server inside the daemon knows of a call, which is more than JSON could tell it.
pub struct Ticket {
    pub caller: Arc<Caller>,
    /// The client takes an MCP task, so the call is to return at once.
    pub wants_handle: bool,
    /// Closes if a client hangs up on a call that runs on.
    pub stream: Option<Outbox>,
    backend: Arc<Peer>,
}

#[derive(Default)]
pub struct Tickets(Mutex<HashMap<u64, Arc<Ticket>>>);

/// Dropping it withdraws the ticket.
pub(super) struct Issued<'a> {
    tickets: &'a Tickets,
    pub number: u64,
}

impl Drop for Issued<'_> {
    fn drop(&mut self) {
        self.tickets.0.lock().remove(&self.number);
    }
}

impl Hub {
    pub(super) fn issue_ticket(
        &self,
        caller: Arc<Caller>,
        inquiry: &Inquiry,
        backend: Arc<Peer>,
        wants_handle: bool,
    ) -> Issued<'_> {
        let (stream, number) = (
            matches!(inquiry.consent, Consent::ByForm).then(|| inquiry.stream()),
            Caller::new_number(),
        );
        self.tickets
            .0
            .lock()
            .insert(number, Ticket { caller, wants_handle, stream, backend }.into());
        Issued { tickets: &self.tickets, number }
    }

    pub fn ticket(&self, number: u64) -> Option<Arc<Ticket>> {
        self.tickets.0.lock().get(&number).cloned()
    }
}

impl Ticket {
    /// Asks the user of the call whose progress token is `call`. Dropping this withdraws the question.
    pub async fn elicit(&self, call: Raw, params: Object) -> Outcome {
        let (reply, answer) = tokio::sync::oneshot::channel();
        let request = Request {
            id: Raw::NULL,
            method: "elicitation/create".into(),
            params,
            parent: Some(call),
        };
        let _open = self.backend.attribute_question(request, reply);
        answer.await.unwrap_or_else(|_| Err(RpcError::internal("the call has ended")))
    }
}
