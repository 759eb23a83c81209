//! Event streams that outlive a connection, and the HTTP+SSE transport that is one such stream.

use super::Remote;
use super::body::{self, EVENT_STREAM, Events};
use crate::wire::{Handler, Message, Raw, Unanswered, headers};
use anyhow::{Result, bail};
use futures_util::{FutureExt, StreamExt};
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method};
use reqwest::Response;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// How often in a row resuming a call's stream may fail before its answer counts as lost.
const RESUME_TRIES: u32 = 3;
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Where to take a stream up again, and how soon.
#[derive(Default)]
struct Bookmark {
    last_event: Option<String>,
    retry: Option<Duration>,
}

impl<H: Handler> Remote<H> {
    /// Reads the response to the call `id`. A legacy server may hang up, and expect the client to
    /// come back for the rest.
    pub(super) async fn read_answer(&self, id: &Raw, response: Response) -> Result<()> {
        if !body::is_event_stream(&response) {
            let message = Message::parse(body::whole(response).await?);
            self.peer.accept(&self.handler, Ok(message.map_err(|malformed| malformed.error)?));
            return Ok(());
        }
        let (mut bookmark, mut failures) = (Bookmark::default(), 0);
        let mut events = body::events(response);
        self.read(&mut events, Some(id), &mut bookmark, || self.peer.is_open(id)).await?;
        if !self.peer.is_open(id) {
            // A stream that ends soon after its answer leaves a connection that can be used again.
            _ = timeout(PAUSE, events.count()).await;
        }
        while self.peer.is_open(id) && bookmark.last_event.is_some() && self.is_legacy() {
            sleep(bookmark.retry.unwrap_or(PAUSE)).await;
            match self.get(&bookmark).await {
                Ok(response) if body::is_event_stream(&response) => {
                    failures = 0;
                    self.read(&mut body::events(response), Some(id), &mut bookmark, || {
                        self.peer.is_open(id)
                    })
                    .await?;
                }
                _ if failures + 1 == RESUME_TRIES => {
                    bail!("its stream broke, and could not be resumed")
                }
                _ => failures += 1,
            }
        }
        Ok(())
    }

    async fn get(&self, bookmark: &Bookmark) -> Result<Response, Unanswered> {
        let mut extra = HeaderMap::new();
        extra.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        if let Some(id) = &bookmark.last_event {
            extra.insert("last-event-id", headers::encode(id));
        }
        self.send(Method::GET, extra, None).await
    }

    async fn read(
        &self,
        events: &mut Events,
        parent: Option<&Raw>,
        bookmark: &mut Bookmark,
        wants_more: impl Fn() -> bool,
    ) -> Result<()> {
        while wants_more()
            && let Some(event) = events.next().await
        {
            let event = event?;
            bookmark.last_event = event.id.or(bookmark.last_event.take());
            let retry = event.retry.map(|ms| Duration::from_millis(ms.max(10)).min(LONGEST_PAUSE));
            bookmark.retry = retry.or(bookmark.retry);
            let Some(data) = event.data.filter(|data| !data.trim().is_empty()) else { continue };
            let mut message = Message::parse(data.into());
            match &mut message {
                Ok(Message::Request(request)) => request.parent = parent.cloned(),
                Ok(Message::Notification(notification)) => notification.parent = parent.cloned(),
                _ => {}
            }
            self.peer.accept(&self.handler, message);
        }
        Ok(())
    }

    /// Keeps open the legacy stream on which a server announces changes, if it offers one.
    pub(super) async fn listen(self: Arc<Self>) {
        let (mut bookmark, mut pause, mut has_worked) = (Bookmark::default(), PAUSE, false);
        loop {
            match self.get(&bookmark).await {
                Ok(response) if body::is_event_stream(&response) => {
                    has_worked = true;
                    _ = self.read(&mut body::events(response), None, &mut bookmark, || true).await;
                    pause = bookmark.retry.unwrap_or(PAUSE);
                }
                Ok(response) if response.status().is_client_error() && has_worked => {
                    // Calls in flight find that out themselves, and are sent again.
                    if self.peer.is_quiet() {
                        return self.peer.close(Unanswered::SessionExpired.reason());
                    }
                }
                Ok(response) if !response.status().is_server_error() => return,
                _ => pause = (pause * 2).min(LONGEST_PAUSE),
            }
            sleep(pause).await;
        }
    }

    /// Tries the transport of 2024-11-05, in which one GET carries all that the server says and
    /// first names the URL to post to. If the server speaks it, this returns when it has hung up.
    pub(super) async fn converse_by_old_transport(&self, initialize: &Message) -> Option<()> {
        let mut bookmark = Bookmark::default();
        let mut events =
            body::events(self.get(&bookmark).await.ok().filter(body::is_event_stream)?);
        let first =
            events.next().await?.ok().filter(|event| event.event.as_deref() == Some("endpoint"))?;
        let (base, named) = (&self.endpoint.url, first.data?);
        self.old_post_url
            .set(base.join(named.trim()).ok().filter(|url| url.origin() == base.origin())?)
            .ok()?;
        let greeting = async {
            self.post(initialize)
                .await
                .ok()
                .filter(|response| response.status().is_success())
                .ok_or(())
        };
        let reading =
            self.read(&mut events, None, &mut bookmark, || true).map(|_| Err::<(), ()>(()));
        _ = tokio::try_join!(greeting, reading);
        self.peer.close("closed its event stream");
        Some(())
    }
}
