//! The HTTP listener: MCP at `/mcp`, the control API at `/rpc`, the dashboard at `/ui`, and REST at the other paths.

mod dashboard;
mod gate;
mod mcp;
mod refusal;
mod response;
mod rest;
mod sessions;

pub use gate::Gate;

use super::control::Control;
use crate::supervisor::Origin;
use crate::wire::{MAX_FRAME, Message, Outbox, Peer, Raw, RpcError, code, too_large};
use http::{HeaderMap, Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use refusal::Refusal;
use response::{Exchange, Response};
use sessions::Sessions;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};

/// A connection that has not shown a token by then is closed, so strangers cannot pile them up.
const ADMISSION: Duration = Duration::from_secs(30);

struct Site {
    control: Arc<Control>,
    gate: Gate,
    sessions: Sessions,
}

pub async fn serve(listener: TcpListener, control: Arc<Control>, gate: Gate) {
    let site = Arc::new(Site { sessions: Sessions::new(control.clone()), control, gate });
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => _ = tokio::spawn(attend(stream, site.clone())),
                Err(error) => super::pause_after(error).await,
            }
        }
    };
    tokio::join!(accepting, site.sessions.expire());
}

async fn attend(stream: TcpStream, site: Arc<Site>) {
    _ = stream.set_nodelay(true);
    let is_admitted = AtomicBool::new(false);
    let service = hyper::service::service_fn(|request: Request<Incoming>| async {
        let is_rpc = matches!(request.uri().path().split('/').nth(1), Some("mcp" | "rpc"));
        let response = site.route(request, &is_admitted).await;
        Ok::<_, Infallible>(response.unwrap_or_else(|refusal| refusal.into_response(is_rpc)))
    });
    let connection = http1::Builder::new()
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    if tokio::time::timeout(ADMISSION, &mut connection).await.is_err() && is_admitted.load(Relaxed)
    {
        _ = connection.await;
    }
}

impl Site {
    async fn route(
        &self,
        request: Request<Incoming>,
        is_admitted: &AtomicBool,
    ) -> Result<Response, Refusal> {
        let settings = self.control.hub.supervisor.settings();
        self.gate.check_provenance(request.headers(), &settings.daemon)?;
        let path = request.uri().path().trim_end_matches('/');
        let profile = path.strip_prefix("/mcp/").or((path == "/mcp").then_some(""));
        if profile.is_none()
            && let Some(response) = dashboard::answer(&self.control, &request)
        {
            return response;
        }
        if path == "/rpc"
            && request.method() == Method::POST
            && let Some(origin) = dashboard::visitor(&self.control, request.headers())
        {
            is_admitted.store(true, Relaxed);
            return Box::pin(self.control(request, Some(origin))).await;
        }
        let grant = match self.gate.check_token(request.headers(), &self.control.keys) {
            Err(_) if self.gate.is_open && profile.is_some() => None,
            checked => checked?,
        };
        is_admitted.store(true, Relaxed);
        match (path, request.method()) {
            _ if profile.is_some() => mcp::answer(&self.sessions, grant, request).await,
            ("/rpc", _) if grant.is_some() => {
                Err(Refusal::new(StatusCode::FORBIDDEN, "this token is good for MCP and REST only"))
            }
            ("/rpc", &Method::POST) => Box::pin(self.control(request, None)).await,
            ("/rpc", _) => Err(Refusal::method("POST")),
            _ => Box::pin(rest::answer(self.control.clone(), grant, request)).await,
        }
    }

    /// A browser's `origin` is added here, so that its user's variables never reach it.
    async fn control(
        &self,
        request: Request<Incoming>,
        origin: Option<Origin>,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let (mut message, stream) = (read_message(&head.headers, body).await?, Outbox::default());
        if let (Message::Request(request), Some(origin)) = (&mut message, origin) {
            request.params.set("origin", Raw::of(&origin));
        }
        match Arc::<Peer>::default().dispatch(&self.control.handler(None), message, &stream) {
            Some(reply) => Ok(Exchange::new(reply, stream, None).respond(&head.headers).await),
            None => Ok(response::empty(StatusCode::ACCEPTED)),
        }
    }
}

async fn read_message(headers: &HeaderMap, body: Incoming) -> Result<Message, Refusal> {
    Message::parse(read_json(headers, body).await?)
        .map_err(|malformed| Refusal::rpc(malformed.outline.id, malformed.error))
}

async fn read_json(headers: &HeaderMap, body: Incoming) -> Result<bytes::Bytes, Refusal> {
    // A web page can send other types to any address without asking first.
    let content_type =
        headers.get(header::CONTENT_TYPE).and_then(|value| value.as_bytes().get(..16));
    if !content_type.is_some_and(|name| name.eq_ignore_ascii_case(b"application/json")) {
        return Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "`Content-Type` must be application/json",
        ));
    }
    let oversized = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_large());
    if body.size_hint().lower() > MAX_FRAME as u64 {
        return Err(oversized());
    }
    let body = Limited::new(body, MAX_FRAME).collect().await.map_err(|error| match error
        .is::<hyper::Error>(
    ) {
        true => Refusal::rpc(None, RpcError::new(code::PARSE, error)),
        false => oversized(),
    })?;
    Ok(body.to_bytes())
}
