//! One end of a JSON-RPC conversation, toward a client or a backend, on any transport.
//!
//! The peer pairs responses and progress with the calls that it made, and cancellations with the
//! requests that it serves. All else goes to a [`Handler`].

mod attribution;
mod call;

pub use attribution::Unattributed;
pub use call::Call;

use super::outbox::wake;
use super::{
    Malformed, Message, Notification, Object, Outbox, Outcome, Raw, Request, RpcError, code,
};
use bytestring::ByteString;
use foldhash::HashMap;
use futures_util::future::{AbortHandle, Abortable, BoxFuture, join_all, ready};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::task::Waker;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Requests that one peer may have running at once.
const MAX_SERVING: usize = 10_000;
/// Notifications kept for a call whose owner is not reading them.
const MAX_UNREAD: usize = 1024;

pub trait Handler: Send + Sync + 'static {
    /// Messages that belong to the request, such as progress, go to `stream`.
    fn request(
        self: Arc<Self>,
        request: Request,
        stream: Outbox,
    ) -> impl Future<Output = Outcome> + Send;

    fn notification(&self, _: Notification) {}

    /// Gives the response, if the sender should have one.
    fn malformed(&self, frame: Malformed) -> Option<Message> {
        Some(frame.into_response())
    }
}

/// The work that answers a message. It gives nothing if the request was cancelled.
pub type Reply = BoxFuture<'static, Option<Message>>;

pub enum Event {
    Progress(Object),
    /// A notification that belongs to this call.
    Notice(Notification),
    /// A request that the other side needs answered before it can finish this call.
    Question(Request, oneshot::Sender<Outcome>),
    Answered(Outcome),
    Failed(Unanswered),
}

/// Why a call will never get its response.
#[derive(Clone, Debug)]
pub enum Unanswered {
    /// It certainly did not run.
    NotSent(Arc<str>),
    /// The server has forgotten the session, and did not run it.
    SessionExpired,
    /// It may have had its effect.
    Lost(Arc<str>),
}

impl Unanswered {
    pub fn reason(&self) -> &str {
        match self {
            Self::NotSent(reason) | Self::Lost(reason) => reason,
            Self::SessionExpired => "no longer knows its session",
        }
    }
}

#[derive(Default)]
pub struct Peer {
    pub outbox: Outbox,
    state: Mutex<State>,
    closed: CancellationToken,
}

#[derive(Default)]
struct State {
    last_id: u64,
    calls: HashMap<u64, Mailbox>,
    serving: HashMap<Raw, AbortHandle>,
    /// The owners of calls that were cancelled lately, and when.
    cancelled: VecDeque<(u64, Instant)>,
    closed_because: Option<Arc<str>>,
}

#[derive(Default)]
struct Mailbox {
    /// The request's place in the outbox.
    place: usize,
    /// The client on whose behalf the call is made.
    owner: Option<u64>,
    /// For each, the peer's last id when it was asked.
    open_questions: Vec<u64>,
    interim: VecDeque<Event>,
    last: Option<Event>,
    waker: Option<Waker>,
}

impl Peer {
    /// A peer whose ids start after `last_id`, so that answers meant for an earlier one are strays.
    pub fn counting_from(last_id: u64) -> Self {
        Self { state: Mutex::new(State { last_id, ..State::default() }), ..Self::default() }
    }

    pub fn call(self: &Arc<Self>, method: &'static str, params: Object) -> Call {
        self.call_on(&self.outbox, method, |_| params)
    }

    /// Sends a request on `stream`. `params` is given the call's id, which is also the token
    /// under which progress finds its way back.
    pub fn call_on(
        self: &Arc<Self>,
        stream: &Outbox,
        method: &'static str,
        params: impl FnOnce(&Raw) -> Object,
    ) -> Call {
        let mut state = self.state.lock();
        state.last_id += 1;
        let key = state.last_id;
        let refusal = match &state.closed_because {
            None if stream.is_full() => Some("is not reading its input".into()),
            reason => reason.clone(),
        };
        let last = refusal.map(|reason| Event::Failed(Unanswered::NotSent(reason)));
        let mut mailbox = Mailbox { last, ..Mailbox::default() };
        if mailbox.last.is_none() {
            let id = Raw::number(key);
            let (method, params) = (ByteString::from_static(method), params(&id));
            mailbox.place =
                stream.enqueue(Message::Request(Request { id, method, params, parent: None }));
        }
        state.calls.insert(key, mailbox);
        Call::new(self.clone(), key)
    }

    pub fn notify(&self, method: &'static str, params: Object) {
        self.outbox.send(Message::notification(method, params));
    }

    /// Ends one call that the transport could not carry.
    pub fn fail(&self, id: &Raw, why: Unanswered) {
        self.deliver(id, Event::Failed(why));
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.state.lock().calls.is_empty()
    }

    /// Fails every open call, and cancels every request being served.
    pub fn close(&self, reason: &str) {
        let mut state = self.state.lock();
        let reason = state.closed_because.get_or_insert_with(|| reason.into()).clone();
        for mailbox in state.calls.values_mut() {
            let has_left = self.outbox.has_left(mailbox.place);
            let why = if has_left { Unanswered::Lost } else { Unanswered::NotSent };
            mailbox.last.get_or_insert_with(|| Event::Failed(why(reason.clone())));
            wake(&mut mailbox.waker);
        }
        state.serving.values().for_each(AbortHandle::abort);
        self.outbox.close();
        self.closed.cancel();
    }

    pub fn closed_because(&self) -> Option<Arc<str>> {
        self.state.lock().closed_because.clone()
    }

    /// Waits for the end of the conversation.
    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Takes a frame from a stream that all messages share, and answers on the outbox.
    pub fn accept(
        self: &Arc<Self>,
        handler: &Arc<impl Handler>,
        frame: Result<Message, Malformed>,
    ) {
        let message = match frame {
            Ok(message) => message,
            Err(malformed) => return self.reject(&**handler, malformed),
        };
        if let Some(reply) = self.dispatch(handler, message, &self.outbox) {
            let outbox = self.outbox.clone();
            tokio::spawn(async move { reply.await.map(|response| outbox.send(response)) });
        }
    }

    fn reject(&self, handler: &impl Handler, malformed: Malformed) {
        let outline = &malformed.outline;
        match &outline.id {
            Some(id) if outline.is_json_rpc && outline.method.is_none() && self.is_open(id) => {
                let reason = format!("sent a reply that cannot be used: {}", malformed.error);
                self.fail(id, Unanswered::Lost(reason.into()));
            }
            _ => _ = handler.malformed(malformed).map(|response| self.outbox.send(response)),
        }
    }

    /// Takes a message, and gives the work that answers it if it needs an answer.
    pub fn dispatch(
        self: &Arc<Self>,
        handler: &Arc<impl Handler>,
        message: Message,
        stream: &Outbox,
    ) -> Option<Reply> {
        match message {
            Message::Request(request) => return Some(self.serve(handler, request, stream)),
            Message::Response { id, outcome } => self.deliver(&id, Event::Answered(outcome)),
            Message::Notification(notification) => self.note(&**handler, notification),
            Message::Batch(messages) => {
                let each = messages.into_iter();
                let replies: Vec<_> =
                    each.filter_map(|message| self.dispatch(handler, message, stream)).collect();
                return (!replies.is_empty()).then(|| Box::pin(gather(replies)) as Reply);
            }
        }
        None
    }

    fn note(&self, handler: &impl Handler, notification: Notification) {
        let params = &notification.params;
        match &*notification.method {
            "notifications/progress" => {
                if let Some(token) = params.get("progressToken").cloned() {
                    self.deliver(&token, Event::Progress(notification.params));
                }
            }
            "notifications/cancelled" => {
                let state = self.state.lock();
                if let Some(work) = params.get("requestId").and_then(|id| state.serving.get(id)) {
                    work.abort();
                }
            }
            "notifications/subscriptions/acknowledged" => {
                if let Some(id) =
                    params.get("_meta").and_then(|meta| meta.member(super::era::SUBSCRIPTION_KEY))
                {
                    self.deliver(&id, Event::Notice(notification));
                }
            }
            _ => handler.notification(notification),
        }
    }

    /// Registers the request before returning, so that a cancellation right behind it finds it.
    fn serve(
        self: &Arc<Self>,
        handler: &Arc<impl Handler>,
        request: Request,
        stream: &Outbox,
    ) -> Reply {
        let id = request.id.clone();
        let refuse = |id, reason: &str| -> Reply {
            let outcome = Err(RpcError::new(code::INVALID_REQUEST, reason));
            Box::pin(ready(Some(Message::Response { id, outcome })))
        };
        let (handle, registration) = AbortHandle::new_pair();
        let mut state = self.state.lock();
        if state.serving.len() >= MAX_SERVING {
            return refuse(id, &format!("more than {MAX_SERVING} requests are in flight"));
        }
        match state.serving.entry(id.clone()) {
            Entry::Occupied(_) => return refuse(id, "a request with this id is still running"),
            Entry::Vacant(entry) => entry.insert(handle),
        };
        let serving = Serving { peer: self.clone(), id };
        let (handler, stream) = (handler.clone(), stream.clone());
        Box::pin(async move {
            let outcome = Abortable::new(handler.request(request, stream), registration).await;
            outcome.ok().map(|outcome| Message::Response { id: serving.id.clone(), outcome })
        })
    }

    pub(super) fn is_open(&self, id: &Raw) -> bool {
        let state = self.state.lock();
        key_of(id)
            .and_then(|key| state.calls.get(&key))
            .is_some_and(|mailbox| mailbox.last.is_none())
    }

    fn deliver(&self, id: &Raw, event: Event) {
        let mut state = self.state.lock();
        let mailbox = key_of(id).and_then(|key| state.calls.get_mut(&key));
        let Some(mailbox) = mailbox.filter(|mailbox| mailbox.last.is_none()) else { return };
        match event {
            Event::Answered(_) | Event::Failed(_) => mailbox.last = Some(event),
            _ if mailbox.interim.len() < MAX_UNREAD => mailbox.interim.push_back(event),
            _ => {}
        }
        wake(&mut mailbox.waker);
    }
}

/// Some servers send a numeric id or token back as a string.
fn key_of(id: &Raw) -> Option<u64> {
    id.text().trim_matches('"').parse().ok()
}

async fn gather(replies: Vec<Reply>) -> Option<Message> {
    let responses: Vec<_> = join_all(replies).await.into_iter().flatten().collect();
    (!responses.is_empty()).then_some(Message::Batch(responses))
}

struct Serving {
    peer: Arc<Peer>,
    id: Raw,
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.peer.state.lock().serving.remove(&self.id);
    }
}
