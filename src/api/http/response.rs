//! HTTP responses: plain JSON where that is enough, an event stream where it is not.

use super::pulse::Pulse;
use super::sessions::Seat;
use crate::wire::era::Era;
use crate::wire::{Message, Outbox, Reply, code};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http::header;
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::Frame;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::timeout;

/// Proxies and HTTP clients give up on a silent response, some after 30 s.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub type Response = http::Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, Infallible>>>;

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub fn whole(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    filled(HeaderMap::new(), status, HeaderValue::from_static(content_type), body.into())
}

fn filled(mut headers: HeaderMap, status: StatusCode, kind: HeaderValue, body: Bytes) -> Response {
    headers.insert(header::CONTENT_TYPE, kind);
    let mut response = Response::new(Either::Left(Full::new(body)));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

pub fn json(status: StatusCode, message: &Message) -> Response {
    filled(HeaderMap::new(), status, JSON, message.encode().into())
}

pub fn events(messages: impl Stream<Item = Message> + Send + 'static) -> Response {
    event_stream(messages.map(|message| {
        let mut event = String::from("event: message\ndata: ");
        message.write(&mut event);
        event
    }))
}

/// Each item has an event's lines.
pub fn event_stream(events: impl Stream<Item = String> + Send + 'static) -> Response {
    let chunks = stream::unfold(Box::pin(events), |mut events| async move {
        let chunk = match timeout(KEEP_ALIVE, events.next()).await {
            Ok(event) => (event? + "\n\n").into(),
            Err(_) => Bytes::from_static(b":\n\n"),
        };
        Some((chunk, events))
    });
    let frames = chunks.map(|chunk| Ok(Frame::data(chunk)));
    let mut response = Response::new(Either::Right(StreamBody::new(frames).boxed_unsync()));
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache"),
        ("x-accel-buffering", "no"),
    ];
    for (name, value) in headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// The messages that one POST gives rise to, ending with its response.
pub struct Exchange {
    reply: Option<Reply>,
    /// It follows what is left in the stream.
    response: Option<Message>,
    stream: Outbox,
    seat: Option<(Arc<Seat>, Era)>,
}

impl Exchange {
    pub fn new(reply: Reply, stream: Outbox, seat: Option<(Arc<Seat>, Era)>) -> Self {
        Self { reply: Some(reply), response: None, stream, seat }
    }

    pub async fn respond(mut self, mut headers: HeaderMap, pulse: &Pulse) -> Response {
        let first = loop {
            let first = match pulse.within(KEEP_ALIVE, self.next()).await {
                Some(Some(last @ (Message::Response { .. } | Message::Batch(_)))) => {
                    // hyper reads the next request into the response's map, which so has the room.
                    headers.clear();
                    return filled(headers, self.status(&last), JSON, last.encode().into());
                }
                Some(None) => break None,
                interim => interim.flatten(),
            };
            if accepts_events(&headers) {
                break first;
            }
        };
        events(stream::iter(first).chain(self))
    }

    /// The modern era repeats some errors in the status.
    fn status(&self, response: &Message) -> StatusCode {
        let (Message::Response { outcome: Err(error), .. }, Some((_, Era::Modern))) =
            (response, &self.seat)
        else {
            return StatusCode::OK;
        };
        match error.code() {
            Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        }
    }
}

pub fn accepts_events(headers: &HeaderMap) -> bool {
    headers
        .get_all(header::ACCEPT)
        .iter()
        .any(|value| value.to_str().is_ok_and(|types| types.contains("text/event-stream")))
}

impl Stream for Exchange {
    type Item = Message;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Message>> {
        if let Some(Poll::Ready(response)) =
            self.reply.as_mut().map(|reply| reply.poll_unpin(context))
        {
            (self.reply, self.response) = (None, response);
            self.stream.close_as_consumer();
        }
        self.stream.poll_next(context).map(|next| next.or_else(|| self.response.take()))
    }
}

/// A modern client cancels by hanging up. A legacy one does not, so its request runs on.
impl Drop for Exchange {
    fn drop(&mut self) {
        let Some(reply) = self.reply.take() else { return };
        self.stream.close();
        if let Some((seat, Era::Legacy)) = self.seat.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(reply.map(move |_| drop(seat)));
        }
    }
}
