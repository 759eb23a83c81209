//! HTTP toward a backend: each message in the peer's outbox becomes a POST.

mod body;
mod client;
mod streams;

pub use client::{Credentials, Endpoint, ProxyChoice, client_for, is_loopback};

use super::mirror::Mirrors;
use super::{Handler, Message, Peer, Raw, Unanswered, era, excerpt, headers};
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use reqwest::{Client, Response};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::task::{AbortHandle, JoinSet};
use url::Url;

pub struct Remote<H> {
    client: Client,
    endpoint: Endpoint,
    /// The id and revision of a legacy session, once it is open.
    session: Mutex<HeaderMap>,
    /// Set if the server speaks HTTP+SSE.
    old_post_url: OnceLock<Url>,
    /// By tool.
    pub mirrors: Mutex<HashMap<String, Mirrors>>,
    peer: Arc<Peer>,
    handler: Arc<H>,
}

impl<H: Handler> Remote<H> {
    pub fn new(endpoint: Endpoint, peer: Arc<Peer>, handler: Arc<H>) -> anyhow::Result<Self> {
        let (session, old_post_url, mirrors) = Default::default();
        Ok(Self {
            client: client_for(&endpoint.url, endpoint.proxy.clone())?,
            endpoint,
            session,
            old_post_url,
            mirrors,
            peer,
            handler,
        })
    }

    /// Carries the peer's messages until it closes, then ends the session.
    pub async fn run(self: Arc<Self>) {
        let mut exchanges = JoinSet::new();
        let mut by_id: HashMap<Raw, AbortHandle> = HashMap::default();
        loop {
            let message = tokio::select! {
                biased;
                _ = self.peer.closed() => break,
                Some(finished) = exchanges.join_next() => {
                    if let Ok(Some(id)) = finished {
                        by_id.remove(&id);
                    }
                    continue;
                }
                Some(message) = self.peer.outbox.next() => message,
            };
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
                    if self.old_post_url.get().is_none() {
                        exchanges.spawn(remote.listen().map(|()| None));
                    }
                    continue;
                }
                _ => {}
            }
            exchanges.spawn(async move { remote.post(&message).await.ok().and(None) });
        }
        drop(exchanges);
        if self.has_session() {
            _ = tokio::time::timeout(
                Duration::from_secs(2),
                self.send(Method::DELETE, HeaderMap::new(), None),
            )
            .await;
        }
    }

    /// From now on, requests name the revision that the legacy handshake agreed on.
    pub fn agree_on(&self, version: &str) {
        self.session.lock().insert(headers::VERSION, headers::encode(version));
    }

    fn is_legacy(&self) -> bool {
        self.session.lock().contains_key(headers::VERSION)
    }

    fn has_session(&self) -> bool {
        self.session.lock().contains_key(headers::SESSION)
    }

    /// Sends one HTTP request, and once more if its token was turned down and could be renewed.
    async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Unanswered> {
        headers.extend(self.endpoint.headers.clone());
        headers.extend(self.session.lock().clone());
        let url = self.old_post_url.get().unwrap_or(&self.endpoint.url);
        let not_sent = |reason: String| Unanswered::NotSent(reason.into());
        let mut is_first_try = true;
        loop {
            let mut request =
                self.client.request(method.clone(), url.clone()).headers(headers.clone());
            let mut token = None;
            if let Some(credentials) = &self.endpoint.credentials {
                token = credentials.token().await.map_err(not_sent)?;
            }
            if let Some(token) = &token {
                request = request.bearer_auth(token);
            }
            if let Some(body) = &body {
                request = request.body(body.clone());
            }
            let response = request.send().await.map_err(|error| match error.is_connect() {
                true => not_sent(format!("cannot be reached: {:#}", body::described(error))),
                false => {
                    Unanswered::Lost(format!("broke off: {:#}", body::described(error)).into())
                }
            })?;
            let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
            let challenge =
                challenges.filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(", ");
            let status = response.status();
            let is_challenge = status == StatusCode::UNAUTHORIZED
                || (status == StatusCode::FORBIDDEN && challenge.contains("insufficient_scope"));
            let Some(credentials) = self.endpoint.credentials.as_ref().filter(|_| is_challenge)
            else {
                return Ok(response);
            };
            // A token that is fresh and still refused is not renewed again.
            let renewable = token.filter(|_| std::mem::take(&mut is_first_try));
            credentials.renew(renewable, status, challenge).await.map_err(not_sent)?;
        }
    }

    async fn post(&self, message: &Message) -> Result<Response, Unanswered> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if let Message::Request(request) = message
            && request.params.get("_meta").and_then(|meta| meta.member(era::VERSION_KEY)).is_some()
        {
            headers::describe(request, &mut headers);
            let tool = request.params.string("name").filter(|_| request.method == "tools/call");
            if let Some(mirrors) = self.mirrors.lock().get(tool.as_deref().unwrap_or_default()) {
                mirrors.describe(request.params.get("arguments"), &mut headers);
            }
        }
        self.send(Method::POST, headers, Some(message.encode().into())).await
    }

    /// Posts one request, and sees that its call ends one way or another.
    async fn exchange(self: Arc<Self>, id: Raw, message: Message) -> Option<Raw> {
        let is_handshake =
            matches!(&message, Message::Request(request) if request.method == "initialize");
        let why = match self.post(&message).await {
            Err(why) => why,
            Ok(response) if !response.status().is_success() => {
                if is_handshake && matches!(response.status().as_u16(), 400 | 404 | 405) {
                    self.converse_by_old_transport(&message).await;
                }
                self.refused(&id, response).await
            }
            Ok(_) if self.old_post_url.get().is_some() => return Some(id),
            Ok(response) => {
                if let Some(session) =
                    response.headers().get(headers::SESSION).filter(|_| is_handshake)
                {
                    self.session.lock().insert(headers::SESSION, session.clone());
                }
                Unanswered::Lost(match self.read_answer(&id, response).await {
                    Ok(()) => "ended its response without an answer".into(),
                    Err(error) => format!("sent a reply that cannot be used: {error:#}").into(),
                })
            }
        };
        // A call that has its answer ignores this.
        self.peer.fail(&id, why);
        Some(id)
    }

    /// An error status may carry a JSON-RPC error, often without the request's id.
    async fn refused(&self, id: &Raw, response: Response) -> Unanswered {
        let status = response.status();
        let body = body::whole(response).await.unwrap_or_default();
        let excerpt = excerpt(&body, 300);
        // The TypeScript SDK's examples, much copied, answer 400 where the specification says 404.
        let is_unknown_session = status == StatusCode::NOT_FOUND
            || (status == StatusCode::BAD_REQUEST && excerpt.to_lowercase().contains("session id"));
        if is_unknown_session && self.has_session() {
            return Unanswered::SessionExpired;
        }
        // Such a body may quote the credentials.
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Unanswered::NotSent(
                format!("answered HTTP {status}\nhint: check its `headers`, and your rights there")
                    .into(),
            );
        }
        if let Ok(Message::Response { outcome: Err(error), .. }) = Message::parse(body.clone()) {
            self.peer.accept(
                &self.handler,
                Ok(Message::Response { id: id.clone(), outcome: Err(error) }),
            );
        }
        let reason = format!("answered HTTP {status} {}", excerpt.trim()).trim_end().into();
        if status.is_client_error() {
            Unanswered::NotSent(reason)
        } else {
            Unanswered::Lost(reason)
        }
    }
}
