//! What the shim must remember for a daemon's death to cost the editor only its calls in flight.

use crate::hub::USED_NOTIFICATION;
use crate::wire::{Message, Notification, Object, Outline, Raw, Request, RpcError};
use bytes::Bytes;
use foldhash::HashSet;

const LISTEN: &str = "subscriptions/listen";
/// Requests that a session's state is made of.
const STANDING: [&str; 4] = ["initialize", "logging/setLevel", "resources/subscribe", LISTEN];
const ENDING: [&str; 2] = ["resources/unsubscribe", "notifications/cancelled"];
/// Starts the ids of repeated requests, whose answers the editor has had already.
const REPEAT: &str = "khabot-repeat-";

/// A line from the editor, read only as far as the ledger needs.
#[derive(Default)]
pub struct Sent {
    /// The requests that it holds.
    pub ids: Vec<Raw>,
    notable: Vec<Message>,
}

impl Sent {
    pub fn read(frame: &Bytes) -> Self {
        let Outline { id, method, .. } = Outline::of(frame);
        let is_notable = |method: &str| STANDING.contains(&method) || ENDING.contains(&method);
        let is_batch = frame.trim_ascii_start().starts_with(b"[");
        if !is_batch && !method.as_deref().is_some_and(is_notable) {
            return Self { ids: Vec::from_iter(method.and(id)), notable: Vec::new() };
        }
        let notable = match Message::parse(frame.clone()) {
            Ok(Message::Batch(messages)) => messages,
            Ok(message) => vec![message],
            Err(_) => return Self { ids: Vec::from_iter(id), notable: Vec::new() },
        };
        let id = |message: &Message| match message {
            Message::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        Self { ids: notable.iter().filter_map(id).collect(), notable }
    }
}

#[derive(Default)]
pub struct Ledger {
    pub is_attached: bool,
    unanswered: HashSet<Raw>,
    standing: Vec<Request>,
    /// How many repeated listens are yet to be acknowledged a second time.
    repeated_listens: usize,
    used_servers: Vec<String>,
}

impl Ledger {
    /// Notes a line that is about to be written, and says whether there is a daemon to take it.
    pub fn open(&mut self, sent: &Sent) -> bool {
        if !self.is_attached && !sent.ids.is_empty() {
            return false;
        }
        self.unanswered.extend(sent.ids.iter().cloned());
        for message in &sent.notable {
            match message {
                Message::Request(request) => self.note(request),
                Message::Notification(Notification { method, params, .. })
                    if *method == ENDING[1] =>
                {
                    params.get("requestId").inspect(|id| self.close(id));
                }
                _ => {}
            }
        }
        self.is_attached
    }

    fn note(&mut self, request: &Request) {
        let method =
            if request.method == ENDING[0] { "resources/subscribe" } else { &request.method };
        let is_replaced = |earlier: &Request| {
            earlier.method == method && earlier.params.get("uri") == request.params.get("uri")
        };
        if method == LISTEN {
            self.unanswered.remove(&request.id);
        } else {
            self.standing.retain(|earlier| !is_replaced(earlier));
        }
        if STANDING.contains(&&*request.method) {
            self.standing.push(request.clone());
        }
    }

    fn close(&mut self, id: &Raw) {
        if !self.unanswered.remove(id) {
            self.standing.retain(|request| request.method != LISTEN || request.id != *id);
        }
    }

    /// Undoes `open` for a line that no daemon got, and says whether it still needs sending.
    /// It does not if its requests have been failed in the meantime.
    pub fn take_back(&mut self, sent: &Sent, was_opened: bool) -> bool {
        let is_listen = |id: &Raw| {
            self.standing.iter().any(|request| request.method == LISTEN && request.id == *id)
        };
        let is_owed =
            sent.ids.iter().any(|id| !was_opened || self.unanswered.contains(id) || is_listen(id));
        sent.ids.iter().for_each(|id| self.close(id));
        is_owed
    }

    /// Notes a line from the daemon, and says whether it is for the editor.
    pub fn receive(&mut self, line: &[u8]) -> bool {
        let outline = Outline::of(line);
        let parsed = || Message::parse(Bytes::copy_from_slice(line)).ok();
        match (outline.method.as_deref(), outline.id) {
            (None, Some(id)) if id.text()[1..].starts_with(REPEAT) => return false,
            (None, Some(id)) => self.close(&id),
            (None, None) => {
                let Some(Message::Batch(responses)) = parsed() else { return true };
                for response in responses {
                    if let Message::Response { id, .. } = response {
                        self.close(&id);
                    }
                }
            }
            (Some(USED_NOTIFICATION), _) => {
                if let Some(Message::Notification(Notification { params, .. })) = parsed() {
                    self.used_servers.extend(params.string("server").map(String::from));
                }
                return false;
            }
            (Some("notifications/subscriptions/acknowledged"), _) if self.repeated_listens > 0 => {
                self.repeated_listens -= 1;
                return false;
            }
            (Some(_), _) => {}
        }
        true
    }

    pub fn awaits_answers(&self) -> bool {
        !self.unanswered.is_empty()
    }

    /// No more answers will come. Gives a line of error for each request that awaits one.
    pub fn detach(&mut self, why: &str) -> String {
        self.is_attached = false;
        let failed =
            |id| Message::Response { id, outcome: Err(RpcError::internal(why)) }.encode() + "\n";
        self.unanswered.drain().map(failed).collect()
    }

    /// Gives the servers used so far, and the lines that rebuild the session in a new daemon.
    pub fn reattach(&mut self) -> (Vec<String>, String) {
        self.repeated_listens =
            self.standing.iter().filter(|request| request.method == LISTEN).count();
        let mut lines = String::new();
        for (index, request) in self.standing.iter().enumerate() {
            let id = if request.method == LISTEN {
                request.id.clone()
            } else {
                Raw::of(&format!("{REPEAT}{index}"))
            };
            lines += &(Message::Request(Request { id, ..request.clone() }).encode() + "\n");
            if request.method == "initialize" {
                lines += &(Message::notification("notifications/initialized", Object::default())
                    .encode()
                    + "\n");
            }
        }
        (self.used_servers.clone(), lines)
    }
}
