//! The HTTP listener: MCP at `/mcp`, the control API at `/rpc`, the dashboard at `/ui`, and REST at the other paths.

mod dashboard;
mod gate;
mod mcp;
mod pulse;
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
use pulse::Pulse;
use refusal::Refusal;
use response::{Exchange, Response};
use sessions::Sessions;
use std::convert::Infallible;
use std::sync::Arc;
use std::task::Poll;
use tokio::net::{TcpListener, TcpStream};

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
    let pulse = Pulse::default();
    let service = hyper::service::service_fn(|request: Request<Incoming>| async {
        let is_rpc = matches!(request.uri().path().split('/').nth(1), Some("mcp" | "rpc"));
        let response = site.route(request, &pulse).await;
        Ok::<_, Infallible>(response.unwrap_or_else(|refusal| refusal.into_response(is_rpc)))
    });
    let connection = http1::Builder::new()
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    pulse.drive(connection).await;
}

impl Site {
    async fn route(&self, request: Request<Incoming>, pulse: &Pulse) -> Result<Response, Refusal> {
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
            pulse.admit();
            return Box::pin(self.control(request, Some(origin), pulse)).await;
        }
        let grant = match self.gate.check_token(request.headers(), &self.control.keys) {
            Err(_) if self.gate.is_open && profile.is_some() => None,
            checked => checked?,
        };
        pulse.admit();
        match (path, request.method()) {
            _ if profile.is_some() => mcp::answer(&self.sessions, grant, request, pulse).await,
            ("/rpc", _) if grant.is_some() => {
                Err(Refusal::new(StatusCode::FORBIDDEN, "this token is good for MCP and REST only"))
            }
            ("/rpc", &Method::POST) => Box::pin(self.control(request, None, pulse)).await,
            ("/rpc", _) => Err(Refusal::method("POST")),
            _ => Box::pin(rest::answer(self.control.clone(), grant, request)).await,
        }
    }

    /// A browser's `origin` is added here, so that its user's variables never reach it.
    async fn control(
        &self,
        request: Request<Incoming>,
        origin: Option<Origin>,
        pulse: &Pulse,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let (mut message, stream) = (read_message(&head.headers, body).await?, Outbox::default());
        if let (Message::Request(request), Some(origin)) = (&mut message, origin) {
            request.params.set("origin", Raw::of(&origin));
        }
        match Arc::<Peer>::default().dispatch(&self.control.handler(None), message, &stream) {
            Some(reply) => {
                Ok(Exchange::new(reply, stream, None).respond(head.headers, pulse).await)
            }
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
    step_aside().await;
    Ok(body.to_bytes())
}

/// Reading a body wakes its own task. Taken now, that costs less than with a call half made.
/// `yield_now` would also ask the system for events.
async fn step_aside() {
    let mut is_back = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut is_back, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
