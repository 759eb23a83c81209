//! The mock on Streamable HTTP at `/mcp`, and on HTTP+SSE at `/sse`.

use crate::server::{Server, VERSION_KEY};
use crate::{Behaviour, oauth};
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub async fn serve(server: Arc<Server>) -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let base = format!("http://{}", listener.local_addr()?);
    println!("{base}/mcp");
    let routes = oauth::routes(&base)
        .route("/mcp", post(receive).get(listen).delete(end))
        .route("/sse", get(open_old_stream))
        .route("/messages", post(receive_old));
    let routes = routes.layer(DefaultBodyLimit::disable()).with_state(server);
    until_stdin_closes(axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), routes))
        .await
}

/// It leaves when the test that started it does.
pub async fn until_stdin_closes(
    serving: impl IntoFuture<Output = std::io::Result<()>>,
) -> anyhow::Result<()> {
    let (mut stdin, mut sink) = (tokio::io::stdin(), tokio::io::sink());
    tokio::select! {
        served = serving.into_future() => served?,
        _ = tokio::io::copy(&mut stdin, &mut sink) => {}
    }
    std::process::exit(0)
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn has_session(server: &Server, headers: &HeaderMap) -> bool {
    server.state().sessions.iter().any(|session| session == header(headers, "mcp-session-id"))
}

async fn receive(State(server): State<Arc<Server>>, headers: HeaderMap, body: String) -> Response {
    let message: Value = serde_json::from_str(&body).unwrap_or_default();
    let seen = Value::from_iter(
        headers.keys().map(|name| (name.as_str(), header(&headers, name.as_str()))),
    );
    server.record(&json!({"method": "POST", "headers": seen, "of": message["method"]}));
    if let Some(challenge) = oauth::challenge(&server, &headers, &message) {
        return challenge;
    }
    let (version, mut opened) = (&message["params"]["_meta"][VERSION_KEY], None);
    if !version.is_null() {
        if *version != header(&headers, "mcp-protocol-version")
            || message["method"] != header(&headers, "mcp-method")
        {
            let error =
                json!({"jsonrpc": "2.0", "error": {"code": -32020, "message": "Header mismatch"}});
            return (StatusCode::BAD_REQUEST, axum::Json(error)).into_response();
        }
    } else if message["method"] == "initialize" {
        let session = format!("{:?}", std::time::SystemTime::now())
            .replace(|c: char| !c.is_ascii_digit(), "");
        server.state().sessions.push(session.clone());
        opened = Some([("mcp-session-id", session)]);
    } else if !has_session(&server, &headers) {
        return match server.options.behaviour {
            Behaviour::OddSessionError => {
                (StatusCode::BAD_REQUEST, "No valid session ID provided").into_response()
            }
            _ => StatusCode::NOT_FOUND.into_response(),
        };
    }
    let (out, mut frames) = unbounded_channel();
    if server.options.behaviour == Behaviour::OpenStreams && message["method"] == "tools/call" {
        let (server, held) = (server.clone(), out.clone());
        tokio::spawn(async move {
            held.closed().await;
            server.record(&json!({"method": "hung up"}));
        });
    }
    server.receive(body, out);
    if message["id"].is_null() || message["method"].is_null() {
        return StatusCode::ACCEPTED.into_response();
    }
    if message["method"] != "subscriptions/listen"
        && message["method"] != "tasks/result"
        && (message["method"] != "tools/call" || message["params"]["name"] == "pretty")
    {
        return (
            opened,
            [("content-type", "application/json")],
            frames.recv().await.unwrap_or_default(),
        )
            .into_response();
    }
    events(frames, (!version.is_null()).then(|| HangUp(server, message["id"].clone())))
}

/// In the modern era, closing the stream cancels the request.
struct HangUp(Arc<Server>, Value);

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.cancel(&self.1);
    }
}

fn events(mut frames: UnboundedReceiver<Vec<u8>>, hang_up: Option<HangUp>) -> Response {
    let events = stream::poll_fn(move |context| {
        let _held = &hang_up;
        frames.poll_recv(context)
    });
    let events = events
        .map(|frame| std::io::Result::Ok([b": hello\r\ndata: ", &frame[..], b"\r\n\r\n"].concat()));
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

async fn listen(State(server): State<Arc<Server>>, headers: HeaderMap) -> Response {
    if !has_session(&server, &headers) {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    let (out, frames) = unbounded_channel();
    server.state().standing = Some(out);
    server.record(&json!({"method": "GET"}));
    events(frames, None)
}

async fn open_old_stream(State(server): State<Arc<Server>>) -> Response {
    let (out, frames) = unbounded_channel();
    _ = out.send(b"/messages?session=1\nevent: endpoint".into());
    server.state().standing = Some(out);
    events(frames, None)
}

async fn receive_old(State(server): State<Arc<Server>>, body: String) -> StatusCode {
    let standing = server.state().standing.clone();
    standing
        .map(|out| server.receive(body, out))
        .map_or(StatusCode::NOT_FOUND, |()| StatusCode::ACCEPTED)
}

async fn end(State(server): State<Arc<Server>>, headers: HeaderMap) {
    server.record(&json!({"method": "DELETE", "session": header(&headers, "mcp-session-id")}));
}
