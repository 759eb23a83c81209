//! A request that is turned away, in JSON-RPC's words or in those of REST.

use super::response::{self, Response};
use crate::config::Objection;
use crate::wire::{Message, Raw, RpcError, code};
use http::header::{self, HeaderName};
use http::{HeaderValue, StatusCode};
use schemars::JsonSchema;
use serde::Serialize;

pub struct Refusal(Box<Grounds>);

struct Grounds {
    status: StatusCode,
    id: Raw,
    error: RpcError,
    header: Option<(HeaderName, HeaderValue)>,
}

/// The body of every REST error.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    error: Fault,
}

#[derive(Serialize, JsonSchema)]
struct Fault {
    /// The status in words, such as `not_found`.
    code: String,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl std::fmt::Display) -> Self {
        Self(Box::new(Grounds {
            status,
            id: Raw::NULL,
            error: RpcError::new(code::INVALID_REQUEST, message),
            header: None,
        }))
    }

    pub fn rpc(id: Option<Raw>, error: RpcError) -> Self {
        Self(Box::new(Grounds {
            status: StatusCode::BAD_REQUEST,
            id: id.unwrap_or(Raw::NULL),
            error,
            header: None,
        }))
    }

    pub fn unauthorized(message: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
            .with(header::WWW_AUTHENTICATE, r#"Bearer realm="khabot""#)
    }

    pub fn method(allowed: &str) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}"))
            .with(header::ALLOW, allowed)
    }

    fn with(mut self, name: HeaderName, value: &str) -> Self {
        self.0.header = HeaderValue::from_str(value).ok().map(|value| (name, value));
        self
    }

    pub fn into_response(self, is_rpc: bool) -> Response {
        let Grounds { status, id, error, header } = *self.0;
        let mut response = if is_rpc {
            response::json(status, &Message::Response { id, outcome: Err(error) })
        } else {
            let code =
                status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
            response::whole(
                status,
                "application/json",
                Raw::of(&Failure { error: Fault { code, message: error.to_string() } })
                    .text()
                    .to_owned(),
            )
        };
        response.headers_mut().extend(header);
        response
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let status = match Objection::of(&error) {
            Some(Objection::NotFound) => StatusCode::NOT_FOUND,
            Some(Objection::Invalid) => StatusCode::BAD_REQUEST,
            Some(Objection::Forbidden) => StatusCode::FORBIDDEN,
            Some(Objection::Busy) => StatusCode::TOO_MANY_REQUESTS,
            None if error.chain().any(|cause| cause.is::<std::io::Error>()) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            None => StatusCode::CONFLICT,
        };
        Self::new(status, format!("{error:#}"))
    }
}
