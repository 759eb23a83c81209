//! Streamable HTTP for clients of both eras, on one endpoint.

use super::pulse::Pulse;
use super::read_message;
use super::refusal::Refusal;
use super::response::{self, Exchange, Response};
use super::sessions::{Seat, Sessions};
use crate::api::keys::Grant;
use crate::supervisor::Kind;
use crate::wire::era::{self, Era};
use crate::wire::{Message, Object, Outbox, Raw, Reply, Request, RpcError, headers};
use futures_util::{FutureExt, StreamExt, stream};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use hyper::body::Incoming;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub async fn answer(
    sessions: &Sessions,
    grant: Option<Arc<Grant>>,
    request: http::Request<Incoming>,
    pulse: &Pulse,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let text = |name| head.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let version = text(headers::VERSION);
    let session = text(headers::SESSION).filter(|_| version != Some(era::MODERN));
    if let (Some(_), Some(version)) = (session, version)
        && !era::LEGACY.contains(&version)
    {
        return Err(Refusal::rpc(None, era::unsupported(version)));
    }
    let grant = grant.as_ref();
    match (&head.method, session) {
        (&Method::POST, _) => {}
        (&Method::GET, Some(id)) => return Ok(listen(sessions.find(grant, id)?)),
        (&Method::DELETE, Some(id)) => {
            sessions.find(grant, id)?;
            sessions.end(id);
            return Ok(response::empty(StatusCode::OK));
        }
        _ => return Err(Refusal::method("POST")),
    }
    let mut message = read_message(&head.headers, body).await?;
    let (mut opened, mut modern_meta, stream) = (None, None, Outbox::default());
    let seat = match (&mut message, session) {
        (Message::Request(request), _) if is_handshake(request) => {
            let (id, seat) = sessions.open(grant, &head.uri)?;
            opened = HeaderValue::try_from(id).ok();
            seat
        }
        (_, Some(id)) => sessions.find(grant, id)?,
        (Message::Request(request), None) => {
            let meta = modern_meta.insert(request.take_meta());
            verify(request, meta, &head)
                .map_err(|error| Refusal::rpc(Some(request.id.clone()), error))?;
            let seat = sessions.sessionless(grant, &head.uri)?;
            verify_arguments(&seat, request, &head)
                .await
                .map_err(|error| Refusal::rpc(Some(request.id.clone()), error))?;
            seat
        }
        (Message::Notification(_), None) => return Ok(response::empty(StatusCode::ACCEPTED)),
        (_, None) => {
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                "this needs an `Mcp-Session-Id` header",
            ));
        }
    };
    let (reply, era) = match (message, modern_meta) {
        // Clients that share a seat choose their ids alone, so the peer does not track these.
        (Message::Request(request), Some(meta)) => {
            let (session, id, stream) = (seat.session.clone(), request.id.clone(), stream.clone());
            let reply = async {
                Some(Message::Response { id, outcome: session.serve(request, meta, stream).await })
            };
            (Some(Box::pin(reply) as _), Era::Modern)
        }
        (message, _) => (seat.session.peer.dispatch(&seat.session, message, &stream), Era::Legacy),
    };
    let Some(reply) = reply else { return Ok(response::empty(StatusCode::ACCEPTED)) };
    let reply: Reply = match grant {
        Some(grant) => {
            Box::pin(grant.revoked.clone().run_until_cancelled_owned(reply).map(Option::flatten))
        }
        None => reply,
    };
    let mut response =
        Exchange::new(reply, stream, Some((seat, era))).respond(head.headers, pulse).await;
    response.headers_mut().extend(opened.map(|id| (headers::SESSION, id)));
    Ok(response)
}

fn is_handshake(request: &Request) -> bool {
    request.method == "initialize"
        && request.params.get("_meta").and_then(|meta| meta.member(era::VERSION_KEY)).is_none()
}

/// A request outside any session must be a valid modern one.
fn verify(request: &Request, meta: &Object, head: &Parts) -> Result<(), RpcError> {
    let version = meta.get(era::VERSION_KEY).and_then(Raw::string);
    headers::verify(
        request,
        &version.ok_or_else(|| era::missing_meta(era::VERSION_KEY))?,
        &head.headers,
    )?;
    Era::claimed_by(meta).map(drop)
}

/// Checks the headers in which a tool wants its arguments repeated.
async fn verify_arguments(seat: &Seat, request: &Request, head: &Parts) -> Result<(), RpcError> {
    let Some(name) = request.params.string("name").filter(|_| request.method == "tools/call")
    else {
        return Ok(());
    };
    // The call itself reports a tool that cannot be found.
    let Ok(tool) = seat.session.find(Kind::Tools, &name).await else { return Ok(()) };
    tool.entry().mirrors().verify(request.params.get("arguments"), &head.headers)
}

/// The legacy stream for messages that belong to no request.
fn listen(seat: Arc<Seat>) -> Response {
    let replaced = seat
        .grant
        .as_ref()
        .map_or_else(CancellationToken::new, |grant| grant.revoked.child_token());
    std::mem::replace(&mut *seat.stream.lock(), replaced.clone()).cancel();
    let messages = stream::poll_fn(move |context| seat.session.peer.outbox.poll_next(context));
    response::events(messages.take_until(replaced.cancelled_owned()))
}
