//! The headers in which Streamable HTTP repeats parts of a message.

use super::{Request, RpcError, code, era};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use std::borrow::Cow;

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// What `Mcp-Name` must repeat, for the methods that have it.
fn subject(request: &Request) -> Option<Cow<'_, str>> {
    request.params.string(match &*request.method {
        "tools/call" | "prompts/get" => "name",
        "resources/read" => "uri",
        "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
        _ => return None,
    })
}

/// Adds the headers that a modern request must have.
pub(super) fn describe(request: &Request, headers: &mut HeaderMap) {
    headers.insert(VERSION, HeaderValue::from_static(era::MODERN));
    headers.insert(METHOD, encode(&request.method));
    if let Some(subject) = subject(request) {
        headers.insert(NAME, encode(&subject));
    }
}

/// Checks that a modern request's headers agree with its body, which names `version`.
pub fn verify(request: &Request, version: &str, headers: &HeaderMap) -> Result<(), RpcError> {
    expect(headers, &VERSION, version)?;
    expect(headers, &METHOD, &request.method)?;
    subject(request).map_or(Ok(()), |subject| expect(headers, &NAME, &subject))
}

pub(super) fn expect(
    headers: &HeaderMap,
    name: &HeaderName,
    in_body: &str,
) -> Result<(), RpcError> {
    let fault = match headers.get(name).map(decode) {
        Some(Some(value)) if value == in_body => return Ok(()),
        Some(Some(value)) => format!("is `{value}`, but the body has `{in_body}`"),
        Some(None) => "is not validly encoded".into(),
        None => "is missing".into(),
    };
    Err(RpcError::new(code::HEADER_MISMATCH, format!("the `{name}` header {fault}")))
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

pub(super) fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && wrapped(text).is_none();
    let value = match is_plain {
        true => HeaderValue::from_str(text),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).try_into(),
    };
    value.expect("printable ASCII is a valid header value")
}

pub(super) fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    match wrapped(text) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::from)
        }
        None => Some(text.into()),
    }
}
