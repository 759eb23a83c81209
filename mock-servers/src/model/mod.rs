//! A model server: five wire formats, replies from a script, faults on request, and the refusals
//! of the real services.

mod checks;
mod script;
mod streams;

use crate::Options;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use script::{Fault, Script};
use serde_json::{Value, json};
use std::io::Write;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Anthropic,
    Chat,
    Responses,
    Gemini,
    Ollama,
}

struct Model {
    script: Script,
    options: Options,
}

pub async fn serve(options: Options) -> anyhow::Result<()> {
    let path = options.script.as_ref().ok_or_else(|| anyhow::anyhow!("`model` needs --script"))?;
    let model = Arc::new(Model { script: serde_json::from_slice(&std::fs::read(path)?)?, options });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    let routes =
        axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(model);
    crate::http::until_stdin_closes(axum::serve(
        listener.tap_io(|stream| _ = stream.set_nodelay(true)),
        routes,
    ))
    .await
}

async fn answer(
    State(model): State<Arc<Model>>,
    uri: Uri,
    headers: HeaderMap,
    bytes: Bytes,
) -> Response {
    let format = match uri.path() {
        "/v1/messages" => Format::Anthropic,
        "/v1/chat/completions" => Format::Chat,
        "/v1/responses" => Format::Responses,
        "/api/chat" => Format::Ollama,
        "/api/ps" => {
            return axum::Json(
                json!({"models": [{"name": "m:latest", "context_length": model.script.window}]}),
            )
            .into_response();
        }
        path if path.starts_with("/v1beta/models/") && path.ends_with(":streamGenerateContent") => {
            Format::Gemini
        }
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let (verdict, tokens) =
        (checks::check(format, &headers, &body, &model.script), bytes.len() / 4);
    let verdict = match model.script.window {
        // Ollama says nothing.
        Some(window) if tokens > window && format != Format::Ollama => {
            Err((400, overflow(format, tokens, window)))
        }
        _ => verdict,
    };
    if let Some(journal) = &model.options.journal {
        let seen = Value::from_iter(
            headers
                .keys()
                .map(|name| (name.as_str(), crate::http::header(&headers, name.as_str()))),
        );
        let entry = json!({"method": "request", "path": uri.path(), "headers": seen, "bytes": bytes.len(), "refusal": verdict.as_ref().err(), "body": body});
        _ = std::fs::File::options()
            .create(true)
            .append(true)
            .open(journal)
            .and_then(|mut file| file.write_all(format!("{entry}\n").as_bytes()));
    }
    let step = verdict.and_then(|replies| {
        model
            .script
            .of(&body["model"])
            .next(&String::from_utf8_lossy(&bytes), replies)
            .ok_or((400, "the script has ended".into()))
    });
    let step = match step {
        Ok(step) => step,
        Err((status, message)) => return refusal(format, status, &message),
    };
    if let Some(file) = &step.until {
        crate::tools::until_exists(file).await;
    }
    if let Some(status) = step.status {
        return (axum::response::AppendHeaders(step.headers), refusal(format, status, &step.text))
            .into_response();
    }
    let mut frames = streams::frames(format, &step, tokens);
    if step.fault.is_some() {
        frames.truncate(frames.len().saturating_sub(3).max(1));
        frames.extend((step.fault == Some(Fault::Error)).then(|| streams::error(format)));
    }
    let stall = stream::pending().take(usize::from(step.fault == Some(Fault::Stall)));
    let kind = if format == Format::Ollama { "application/x-ndjson" } else { "text/event-stream" };
    (
        [("content-type", kind)],
        Body::from_stream(stream::iter(frames).chain(stall).map(std::io::Result::Ok)),
    )
        .into_response()
}

fn overflow(format: Format, tokens: usize, window: usize) -> String {
    match format {
        Format::Anthropic => format!("prompt is too long: {tokens} tokens > {window} maximum"),
        Format::Gemini => format!(
            "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        ),
        Format::Responses => "Your input exceeds the context window of this model.".into(),
        _ => format!("This model's maximum context length is {window} tokens."),
    }
}

fn refusal(format: Format, status: u16, message: &str) -> Response {
    let body = match format {
        Format::Ollama => json!({"error": message}),
        Format::Gemini => json!({"error": {"code": status, "message": message}}),
        _ => json!({"type": "error", "error": {"type": "error", "message": message}}),
    };
    (StatusCode::from_u16(status).unwrap_or_default(), axum::Json(body)).into_response()
}
