//! A modern client cannot be sent a request. So a call that has a question is parked, the client
//! gets `input_required`, and its retry takes the call up again.

use super::questions::PATIENCE;
use crate::config::random_id;
use crate::hub::Session;
use crate::hub::inquiry::Inquiry;
use crate::wire::{Object, Outcome, Raw, RpcError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use tokio_util::task::AbortOnDropHandle;

/// Tells the hub's states from those of modern backends, which pass through.
pub(super) const STATE_PREFIX: &str = "khabot.";
/// A legacy backend sends questions one by one. Those this close together share a round.
const GATHERING: std::time::Duration = std::time::Duration::from_millis(20);
const MAX_PARKED: usize = 1024;

/// Dropping it cancels the call at its backend.
pub struct Parked {
    inquiry: Arc<Inquiry>,
    subject: Subject,
    call: BoxFuture<'static, Outcome>,
    _expiry: Option<AbortOnDropHandle<()>>,
}

/// The method, and the name or URI, that a retry must repeat.
type Subject = (&'static str, Option<String>);

impl Session {
    pub(in crate::hub) async fn forward_in_rounds(
        self: Arc<Self>,
        inquiry: Inquiry,
        method: &'static str,
        params: Object,
    ) -> Outcome {
        let subject = (method, params.string("name").or(params.string("uri")).map(String::from));
        let mut parked =
            match params.string("requestState").filter(|state| state.starts_with(STATE_PREFIX)) {
                Some(state) => self.unpark(
                    &state,
                    &subject,
                    inquiry,
                    params.object("inputResponses").unwrap_or_default(),
                )?,
                None => {
                    let (inquiry, session) = (Arc::new(inquiry), self.clone());
                    let shared = inquiry.clone();
                    let call =
                        Box::pin(async move { session.forward(&shared, method, params).await });
                    Parked { inquiry, subject, call, _expiry: None }
                }
            };
        let finished = poll_fn(|context| match parked.call.poll_unpin(context) {
            Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
            Poll::Pending => {
                let questions = &mut parked.inquiry.round.lock().questions;
                questions.retain(|question| !question.answer.is_closed());
                if questions.is_empty() { Poll::Pending } else { Poll::Ready(None) }
            }
        });
        if let Some(outcome) = finished.await {
            return outcome;
        }
        tokio::time::timeout(GATHERING, &mut parked.call)
            .await
            .unwrap_or_else(|_| self.park(parked))
    }

    fn park(self: &Arc<Self>, parked: Parked) -> Outcome {
        let mut requests = Object::default();
        for question in &parked.inquiry.round.lock().questions {
            requests.push(&question.key, question.request.clone());
        }
        let state = format!("{STATE_PREFIX}{}", random_id());
        let (session, key) = (self.clone(), state.clone());
        let expiry = tokio::spawn(async move {
            _ = tokio::time::timeout(PATIENCE, session.peer.closed()).await;
            let expired = session.parked.lock().remove(&key);
            drop(expired);
        });
        let parked = Parked { _expiry: Some(AbortOnDropHandle::new(expiry)), ..parked };
        if self.parked.lock().len() >= MAX_PARKED {
            return Err(RpcError::internal(format!(
                "{MAX_PARKED} calls are already waiting for this client's answers"
            )));
        }
        self.parked.lock().insert(state.clone(), parked);
        let result = Object::default()
            .with("resultType", Raw::of("input_required"))
            .with("inputRequests", requests);
        Ok(result.with("requestState", Raw::of(&state)).into())
    }

    /// A state works once. The call goes on with its first arguments, whatever the retry has.
    fn unpark(
        &self,
        state: &str,
        subject: &Subject,
        retry: Inquiry,
        responses: Object,
    ) -> Result<Parked, RpcError> {
        let mut all = self.parked.lock();
        let is_its_retry = all.get(state).is_some_and(|parked| parked.subject == *subject);
        let parked = is_its_retry.then(|| all.remove(state)).flatten();
        let parked = parked.ok_or_else(|| {
            RpcError::invalid_params(
                "this `requestState` is unknown, used or expired; call again without it",
            )
        })?;
        let (mut round, mut next) = (parked.inquiry.round.lock(), retry.round.into_inner());
        next.asked = round.asked;
        for question in round.questions.drain(..) {
            match responses.get(&question.key).filter(|response| response.is_object()) {
                Some(response) => _ = question.answer.send(response.clone()),
                None => next.questions.push(question),
            }
        }
        *round = next;
        drop(round);
        Ok(Parked { _expiry: None, ..parked })
    }
}
