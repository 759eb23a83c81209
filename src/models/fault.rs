//! What went wrong with a request, and whether it is worth sending again.

use http::{HeaderMap, StatusCode};
use serde_json::Value;
use std::time::Duration;

/// How the providers, llama.cpp and vLLM word it, in lower case.
const OVERFLOWS: [&str; 10] = [
    "context length",
    "context_length",
    "context limit",
    "context size",
    "context window",
    "input is too long",
    "input token count",
    "maximum prompt length",
    "prompt is too long",
    "request_too_large",
];
/// What an error inside a stream says if it would come again.
const LASTING: [&str; 5] = [
    "insufficient_quota",
    "invalid_request",
    "invalid_prompt",
    "invalid_argument",
    "authentication",
];

pub struct Fault {
    /// Completes the sentence "the model X …".
    pub text: String,
    pub kind: Kind,
    /// How long the service asks to be left alone.
    pub wait: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Passing,
    /// Nothing listens there.
    Unreachable,
    Overflow,
    Unauthorized,
    /// It does not take the request as it is.
    Refused,
}

impl Fault {
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { text: text.into(), kind, wait: None }
    }

    fn of_answer(status: Option<StatusCode>, headers: &HeaderMap, body: &str) -> Self {
        let (json, lowered) =
            (serde_json::from_str(body).unwrap_or(Value::Null), body.to_lowercase());
        let error = json.get(0).unwrap_or(&json);
        let error = error.get("error").unwrap_or(error);
        let message = error["message"].as_str().or(error.as_str()).unwrap_or(body);
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lowered.contains(phrase));
        let kind = match status.map(|status| status.as_u16()) {
            Some(401 | 403) => Kind::Unauthorized,
            Some(429) if !says(&LASTING[..1]) => Kind::Passing,
            code if code == Some(413) || says(&OVERFLOWS) => Kind::Overflow,
            Some(408 | 409 | 500 | 502..) => Kind::Passing,
            None if !says(&LASTING) => Kind::Passing,
            _ => Kind::Refused,
        };
        let how = status.map_or("failed".into(), |status| format!("answered {}", status.as_u16()));
        let text = format!("{how}: {}", crate::wire::excerpt(message.trim().as_bytes(), 1000));
        Self { text, kind, wait: asked_wait(headers, error) }
    }
}

impl From<genai::Error> for Fault {
    fn from(error: genai::Error) -> Self {
        use genai::Error::*;
        match error {
            HttpError { status, body, headers, .. } => {
                Self::of_answer(Some(status), &headers, &body)
            }
            ChatResponse { body, .. } => {
                Self::of_answer(None, &HeaderMap::new(), &body.to_string())
            }
            // The Responses API's failures come as this too.
            StreamParse { serde_error, .. } => {
                Self::of_answer(None, &HeaderMap::new(), &serde_error.to_string())
            }
            WebStream { error, .. } => match error.downcast::<genai::Error>() {
                Ok(inner) => (*inner).into(),
                Err(error) => {
                    let causes = || {
                        std::iter::successors(Some(&*error as &dyn std::error::Error), |error| {
                            error.source()
                        })
                    };
                    let is_connect = causes()
                        .any(|cause| cause.downcast_ref().is_some_and(reqwest::Error::is_connect));
                    // The outer errors quote the URL, which may hold a key.
                    let cause = causes().last().map(ToString::to_string).unwrap_or_default();
                    match is_connect {
                        true => Self::new(Kind::Unreachable, format!("cannot be reached: {cause}")),
                        false => Self::new(Kind::Passing, format!("stalled or broke off: {cause}")),
                    }
                }
            },
            // Its text is the whole request.
            ChatResponseGeneration { cause, .. } => {
                Self::new(Kind::Passing, format!("sent what cannot be read: {cause}"))
            }
            other => Self::new(Kind::Refused, format!("cannot be used: {other}")),
        }
    }
}

fn asked_wait(headers: &HeaderMap, error: &Value) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let until = |date| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        Some(time.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    };
    // Gemini says it in the body.
    let in_body = || {
        error["details"]
            .as_array()?
            .iter()
            .find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())
    };
    let seconds = header("retry-after-ms")
        .and_then(|text| Some(text.parse::<f64>().ok()? / 1000.0))
        .or_else(|| {
            header("retry-after").and_then(|text| text.parse().ok().or_else(|| until(text)))
        })
        .or_else(in_body);
    Duration::try_from_secs_f64(seconds?).ok()
}
