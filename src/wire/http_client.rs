//! Streamable HTTP toward a backend: each message in the peer's outbox becomes a POST.

use super::{Handler, MAX_FRAME, Message, Peer, Raw, Unanswered, era, headers, too_large};
use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::StreamExt;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, Response, redirect};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::task::{AbortHandle, JoinSet};
use url::{Host, Url};

const EVENT_STREAM: &str = "text/event-stream";

pub struct Remote<H> {
    client: Client,
    url: Url,
    /// The configured headers, joined by those of a legacy session once it is open.
    headers: Mutex<HeaderMap>,
    peer: Arc<Peer>,
    handler: Arc<H>,
}

impl<H: Handler> Remote<H> {
    pub fn new(
        url: Url,
        headers: HeaderMap,
        peer: Arc<Peer>,
        handler: Arc<H>,
    ) -> anyhow::Result<Self> {
        Ok(Self { client: client_for(&url)?, url, headers: Mutex::new(headers), peer, handler })
    }

    /// Carries the peer's messages until it closes, then ends the session.
    pub async fn run(self: Arc<Self>) {
        let mut exchanges = JoinSet::new();
        let mut by_id: HashMap<Raw, AbortHandle> = HashMap::default();
        loop {
            let message = tokio::select! {
                message = self.peer.outbox.next() => message,
                Some(finished) = exchanges.join_next() => {
                    if let Ok(Some(id)) = finished {
                        by_id.remove(&id);
                    }
                    continue;
                }
            };
            let Some(message) = message else { break };
            let remote = self.clone();
            match &message {
                Message::Request(request) => {
                    let id = request.id.clone();
                    by_id.insert(id.clone(), exchanges.spawn(remote.exchange(id, message)));
                    continue;
                }
                Message::Notification(note) if note.method == "notifications/cancelled" => {
                    let exchange = note.params.get("requestId").and_then(|id| by_id.remove(id));
                    exchange.inspect(AbortHandle::abort);
                    // In the modern era, closing the stream is the cancellation.
                    if !self.is_legacy() {
                        continue;
                    }
                }
                Message::Notification(note) if note.method == "notifications/initialized" => {
                    // Servers refuse requests that overtake this.
                    tokio::select! {
                        _ = self.post(&message) => {}
                        _ = self.peer.closed() => {}
                    }
                    exchanges.spawn(remote.listen());
                    continue;
                }
                _ => {}
            }
            exchanges.spawn(async move { remote.post(&message).await.ok().and(None) });
        }
        drop(exchanges);
        if self.has_session() {
            _ = self.request(Method::DELETE).timeout(Duration::from_secs(2)).send().await;
        }
    }

    /// From now on, requests name the revision that the legacy handshake agreed on.
    pub fn agree_on(&self, version: &str) {
        self.headers.lock().insert(headers::VERSION, headers::encode(version));
    }

    fn is_legacy(&self) -> bool {
        self.headers.lock().contains_key(headers::VERSION)
    }

    fn has_session(&self) -> bool {
        self.headers.lock().contains_key(headers::SESSION)
    }

    fn request(&self, method: Method) -> RequestBuilder {
        self.client.request(method, self.url.clone()).headers(self.headers.lock().clone())
    }

    async fn post(&self, message: &Message) -> reqwest::Result<Response> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if let Message::Request(request) = message
            && request.params.get("_meta").and_then(|meta| meta.member(era::VERSION_KEY)).is_some()
        {
            headers::describe(request, &mut headers);
        }
        self.request(Method::POST).headers(headers).body(message.encode()).send().await
    }

    /// Posts one request, and sees that its call ends one way or another.
    async fn exchange(self: Arc<Self>, id: Raw, message: Message) -> Option<Raw> {
        let why = match self.post(&message).await {
            Ok(response) if response.status() == StatusCode::NOT_FOUND && self.has_session() => {
                Unanswered::SessionExpired
            }
            Ok(response) if !response.status().is_success() => self.refused(&id, response).await,
            Ok(response) => {
                if matches!(&message, Message::Request(request) if request.method == "initialize")
                    && let Some(session) = response.headers().get(headers::SESSION)
                {
                    self.headers.lock().insert(headers::SESSION, session.clone());
                }
                Unanswered::Lost(match self.read(response).await {
                    Ok(()) => "ended its response without an answer".into(),
                    Err(error) => format!("sent a reply that cannot be used: {error:#}").into(),
                })
            }
            Err(error) if error.is_connect() => {
                Unanswered::NotSent(format!("cannot be reached: {:#}", described(error)).into())
            }
            Err(error) => Unanswered::Lost(format!("broke off: {:#}", described(error)).into()),
        };
        // A call that has its answer ignores this.
        self.peer.fail(&id, why);
        Some(id)
    }

    /// An error status may carry a JSON-RPC error, often without the request's id.
    async fn refused(&self, id: &Raw, response: Response) -> Unanswered {
        let status = response.status();
        let body = whole_body(response).await.unwrap_or_default();
        let is_about_access = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        if !is_about_access
            && let Ok(Message::Response { outcome: Err(error), .. }) = Message::parse(body.clone())
        {
            let answer = Message::Response { id: id.clone(), outcome: Err(error) };
            self.peer.accept(&self.handler, Ok(answer));
        }
        let excerpt = String::from_utf8_lossy(&body[..body.len().min(300)]);
        let reason = format!("answered HTTP {status} {}", excerpt.trim()).trim_end().into();
        if status.is_client_error() {
            Unanswered::NotSent(reason)
        } else {
            Unanswered::Lost(reason)
        }
    }

    /// Gives the peer each message of a response.
    async fn read(&self, response: Response) -> anyhow::Result<()> {
        if !is_event_stream(&response) {
            let message = Message::parse(whole_body(response).await?);
            self.peer.accept(&self.handler, Ok(message.map_err(|malformed| malformed.error)?));
            return Ok(());
        }
        // The parser has no limit of its own, so count what it takes in between two events.
        let unparsed = AtomicUsize::new(0);
        let chunks = response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| std::io::Error::other(described(error)))?;
            match unparsed.fetch_add(chunk.len(), Relaxed) {
                ..=MAX_FRAME => Ok(chunk),
                _ => Err(std::io::Error::other(too_large())),
            }
        });
        let mut events = sse_stream::SseStream::from_bytes_stream(chunks);
        while let Some(event) = events.next().await {
            unparsed.store(0, Relaxed);
            if let Some(data) = event?.data.filter(|data| !data.trim().is_empty()) {
                self.peer.accept(&self.handler, Message::parse(data.into()));
            }
        }
        Ok(())
    }

    /// Keeps open the legacy stream on which a server announces changes, if it offers one.
    async fn listen(self: Arc<Self>) -> Option<Raw> {
        let mut pause = Duration::from_secs(1);
        loop {
            match self.request(Method::GET).header(ACCEPT, EVENT_STREAM).send().await {
                Ok(response) if is_event_stream(&response) && response.status().is_success() => {
                    pause = Duration::from_secs(1);
                    _ = self.read(response).await;
                }
                Ok(response) if !response.status().is_server_error() => return None,
                _ => pause = (pause * 2).min(Duration::from_secs(60)),
            }
            tokio::time::sleep(pause).await;
        }
    }
}

fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(EVENT_STREAM.as_bytes()))
}

async fn whole_body(response: Response) -> anyhow::Result<Bytes> {
    match Limited::new(reqwest::Body::from(response), MAX_FRAME).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => match error.downcast::<reqwest::Error>() {
            Ok(error) => Err(described(*error)),
            Err(_) => bail!(too_large()),
        },
    }
}

/// A URL can hold a key, so errors leave it out.
fn described(error: reqwest::Error) -> anyhow::Error {
    anyhow!(error.without_url())
}

fn client_for(url: &Url) -> anyhow::Result<Client> {
    // Configured headers hold keys, which must not follow a redirect to another origin.
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        let is_safe = attempt.url().origin() == origin && attempt.previous().len() < 5;
        if is_safe { attempt.follow() } else { attempt.stop() }
    });
    let mut builder = Client::builder()
        .user_agent(concat!("khabot/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .redirect(redirects);
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's certificates takes tens of milliseconds.
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build().context("cannot set up an HTTP client")
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
