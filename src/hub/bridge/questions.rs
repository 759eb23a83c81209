//! Asking a client for its user's input, its model's output, or its roots.

use crate::config::random_id;
use crate::hub::Session;
use crate::hub::inquiry::{Client, Inquiry};
use crate::supervisor::Backend;
use crate::wire::era::Era;
use crate::wire::{Message, Object, Outcome, Raw, Request, RpcError, code};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::oneshot;
use tokio::time::timeout;

/// How long a person has to answer. The call's own time limit stands still meanwhile.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Question {
    pub key: String,
    /// An entry of `inputRequests`.
    pub request: Raw,
    pub answer: oneshot::Sender<Raw>,
}

impl Session {
    /// `key` is the name that a modern backend gave the question.
    pub(in crate::hub) async fn ask(
        &self,
        inquiry: &Inquiry,
        key: Option<&str>,
        method: &str,
        mut params: Object,
    ) -> Outcome {
        let method = askable(&inquiry.client, method, &params)?;
        if method == "roots/list" && !self.state.lock().caller.is_owner() {
            return Ok(Raw::literal(r#"{"roots":[]}"#));
        }
        if let Some(mandator) = inquiry.mandator() {
            return Ok(mandator.elicit(params).await);
        }
        if inquiry.era == Era::Modern {
            params.remove("elicitationId");
            let request =
                Object::default().with("method", Raw::of(method)).with("params", params).into();
            let (answer, answered) = oneshot::channel();
            {
                let mut round = inquiry.round.lock();
                round.asked += 1;
                let key = key.map_or_else(|| format!("khabot-{}", round.asked), String::from);
                round.questions.push(Question { key, request, answer });
            }
            return answered.await.map_err(|_| RpcError::internal("the client did not answer"));
        }
        if is_url(&params) && params.get("elicitationId").is_none() {
            params.set("elicitationId", Raw::of(&random_id()));
        }
        // A legacy HTTP client may have hung up on this request, and still be there.
        let stream = Some(inquiry.stream()).filter(|stream| !stream.is_closed());
        let mut call =
            self.peer.call_on(stream.as_ref().unwrap_or(&self.peer.outbox), method, |_| params);
        match timeout(PATIENCE, call.answer()).await {
            Ok(Ok(outcome)) => outcome,
            _ => Err(RpcError::internal("the client did not answer")),
        }
    }

    /// Puts a legacy backend's request to the client, unless the backend withdraws it first.
    pub(in crate::hub) async fn pass_question(
        &self,
        inquiry: &Inquiry,
        backend: &Arc<Backend>,
        request: Request,
        mut reply: oneshot::Sender<Outcome>,
    ) {
        self.await_completion(inquiry, backend, &request.params);
        let outcome = tokio::select! {
            outcome = self.ask(inquiry, None, &request.method, request.params) => outcome,
            () = reply.closed() => return,
        };
        // A legacy backend does not know the modern code for a missing capability.
        let is_missing = |error: &RpcError| error.code() == Some(code::MISSING_CAPABILITY);
        _ = reply.send(outcome.map_err(|error| {
            if is_missing(&error) { RpcError::new(code::METHOD_NOT_FOUND, error) } else { error }
        }));
    }

    /// Tells a legacy client, and no other, when the page of a URL elicitation is done with.
    pub(super) fn await_completion(
        &self,
        inquiry: &Inquiry,
        backend: &Backend,
        elicitation: &Object,
    ) {
        let Some(id) =
            elicitation.get("elicitationId").filter(|_| inquiry.era == Era::Legacy).cloned()
        else {
            return;
        };
        let (mut announcements, peer) =
            (backend.inbox.announcements.subscribe(), self.peer.clone());
        tokio::spawn(timeout(PATIENCE, async move {
            loop {
                match announcements.recv().await {
                    Ok(done) if done.params.get("elicitationId") == Some(&id) => {
                        return peer.outbox.send(Message::Notification(done));
                    }
                    Err(RecvError::Closed) => return,
                    _ => {}
                }
            }
        }));
    }
}

fn is_url(params: &Object) -> bool {
    params.get("mode").is_some_and(|mode| mode.is_text("url"))
}

/// Checks that the client declared what the question needs.
fn askable(client: &Client, method: &str, params: &Object) -> Result<&'static str, RpcError> {
    let (method, needed): (_, &[&str]) = match method {
        "roots/list" => ("roots/list", &["roots"]),
        "sampling/createMessage" if params.get("tools").is_some() => {
            ("sampling/createMessage", &["sampling", "tools"])
        }
        "sampling/createMessage" => ("sampling/createMessage", &["sampling"]),
        "elicitation/create" if is_url(params) => ("elicitation/create", &["elicitation", "url"]),
        // Declaring elicitation with no mode means forms.
        "elicitation/create" if client.declares(&["elicitation", "url"]) => {
            ("elicitation/create", &["elicitation", "form"])
        }
        "elicitation/create" => ("elicitation/create", &["elicitation"]),
        other => return Err(RpcError::unknown_method(other)),
    };
    if client.declares(needed) {
        return Ok(method);
    }
    let required =
        needed.iter().rev().fold(json!({}), |inner, key| Value::from_iter([(*key, inner)]));
    let error = RpcError::new(
        code::MISSING_CAPABILITY,
        format!("this client does not support {}", needed.join(".")),
    );
    Err(error.with("data", json!({"requiredCapabilities": required})))
}
