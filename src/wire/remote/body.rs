//! Reading responses, within the size limit.

use crate::wire::{MAX_FRAME, too_large};
use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Limited};
use reqwest::Response;
use sse_stream::{Sse, SseStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const EVENT_STREAM: &str = "text/event-stream";

pub type Events = BoxStream<'static, Result<Sse>>;

pub fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    response.status().is_success()
        && content_type.is_some_and(|value| value.as_bytes().starts_with(EVENT_STREAM.as_bytes()))
}

pub async fn whole(response: Response) -> Result<Bytes> {
    match Limited::new(reqwest::Body::from(response), MAX_FRAME).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => match error.downcast::<reqwest::Error>() {
            Ok(error) => Err(described(*error)),
            Err(_) => bail!(too_large()),
        },
    }
}

/// A connection that breaks simply ends the events, as the two are resumed alike.
pub fn events(response: Response) -> Events {
    // The parser has no limit of its own, so count what it takes in between two events.
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counter = unparsed.clone();
    let chunks = response.bytes_stream().scan((), move |(), chunk| {
        std::future::ready(chunk.ok().map(|chunk| match counter.fetch_add(chunk.len(), Relaxed) {
            ..=MAX_FRAME => Ok(chunk),
            _ => Err(std::io::Error::other(too_large())),
        }))
    });
    let reset = move |event: Result<Sse, _>| {
        unparsed.store(0, Relaxed);
        Ok(event?)
    };
    SseStream::from_bytes_stream(chunks).map(reset).boxed()
}

/// A URL can hold a key, so errors leave it out.
pub fn described(error: reqwest::Error) -> anyhow::Error {
    anyhow!(error.without_url())
}
