//! Reading and writing the JSON-RPC envelope.

use super::json::on_one_line;
use super::scan::{Scanner, respelt, unquoted};
use super::{Object, Outline, Raw, RpcError, code};
use bytes::Bytes;
use bytestring::ByteString;
use serde::de::IgnoredAny;
use std::borrow::Cow;

/// A request goes to a server that others share, and deep nesting crashes many parsers.
/// A result goes only to whoever asked, so it may nest freely.
const MAX_DEPTH: usize = 256;
const MAX_PARAMS: usize = 128;
const MAX_BATCH: usize = 1024;

pub type Outcome = Result<Raw, RpcError>;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    Request(Request),
    Notification(Notification),
    Response {
        id: Raw,
        outcome: Outcome,
    },
    /// Only revision 2025-03-26 has batches. They never nest.
    Batch(Vec<Message>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub id: Raw,
    pub method: ByteString,
    pub params: Object,
    /// The id of the call on whose HTTP response this arrived. Stdio cannot tell.
    pub parent: Option<Raw>,
}

impl Request {
    pub fn take_meta(&mut self) -> Object {
        self.params.remove("_meta").and_then(|meta| meta.object()).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub method: ByteString,
    pub params: Object,
    pub parent: Option<Raw>,
}

/// A frame that is no valid message, with what could be learnt from it all the same.
#[derive(Debug)]
pub struct Malformed {
    pub error: RpcError,
    pub outline: Outline,
    /// How the frame began, for logs.
    pub excerpt: String,
}

impl Malformed {
    /// A frame of which only the two ends were kept.
    pub fn oversized(head: &[u8], tail: &[u8]) -> Self {
        Self::new(RpcError::new(code::INVALID_REQUEST, super::too_large()), head, tail)
    }

    fn new(error: RpcError, head: &[u8], tail: &[u8]) -> Self {
        Self { error, outline: Outline::salvage(head, tail), excerpt: super::excerpt(head, 2000) }
    }

    pub fn into_response(self) -> Message {
        let id = self.outline.id.filter(|_| !self.outline.is_response);
        Message::Response { id: id.unwrap_or(Raw::NULL), outcome: Err(self.error) }
    }
}

/// The text of each member.
#[derive(Default)]
struct Envelope<'a> {
    jsonrpc: Option<&'a str>,
    id: Option<&'a str>,
    method: Option<&'a str>,
    params: Option<&'a str>,
    result: Option<&'a str>,
    error: Option<&'a str>,
    /// Opened on the way, so that large arguments are read once.
    opened_params: Object,
    /// With one, the hub and the backend could read different methods.
    repeated_key: Option<&'a str>,
}

impl<'a> Envelope<'a> {
    fn take(&mut self, key: &'a str, scanner: &mut Scanner<'a>) -> Option<()> {
        let respelt = respelt(key);
        let name = respelt.as_deref().unwrap_or(unquoted(key));
        let text = if name == "params" && scanner.is_at_object() {
            self.opened_params = scanner.object()?;
            "{}"
        } else {
            scanner.value()?
        };
        let member = match name {
            "jsonrpc" => &mut self.jsonrpc,
            "id" => &mut self.id,
            "method" => &mut self.method,
            "params" => &mut self.params,
            "result" => &mut self.result,
            "error" => &mut self.error,
            _ => return Some(()),
        };
        if member.replace(text).is_some() {
            self.repeated_key = Some(unquoted(key));
        }
        Some(())
    }
}

/// Some senders write `null` for a member that they do not have.
fn given(member: Option<&str>) -> Option<&str> {
    member.filter(|text| *text != "null")
}

fn invalid(reason: impl std::fmt::Display) -> RpcError {
    RpcError::new(code::INVALID_REQUEST, format!("invalid JSON-RPC message: {reason}"))
}

/// Why the scanner stopped.
fn unreadable(text: &str) -> RpcError {
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => invalid("it is not an object"),
        Err(error) => RpcError::new(code::PARSE, format!("invalid JSON: {error}")),
    }
}

impl Message {
    pub fn notification(method: &'static str, params: Object) -> Self {
        Self::Notification(Notification {
            method: ByteString::from_static(method),
            params,
            parent: None,
        })
    }

    pub fn parse(frame: Bytes) -> Result<Self, Malformed> {
        let text = ByteString::try_from(frame.clone())
            .map_err(|error| RpcError::new(code::PARSE, format!("invalid JSON: {error}")));
        text.and_then(|text| Self::parse_text(&text))
            .map_err(|error| Malformed::new(error, &frame, &frame))
    }

    fn parse_text(source: &ByteString) -> Result<Self, RpcError> {
        let text = source.trim_start_matches('\u{feff}').trim_ascii();
        let parse = if text.starts_with('[') { Self::parse_batch } else { Self::parse_one };
        let message = parse(source, text)?;
        match on_one_line(text) {
            Cow::Owned(line) => Self::parse_text(&line.into()),
            Cow::Borrowed(_) => Ok(message),
        }
    }

    fn parse_batch(source: &ByteString, text: &str) -> Result<Self, RpcError> {
        let items = Scanner::whole(source, text, Scanner::items).ok_or_else(|| unreadable(text))?;
        if !(1..=MAX_BATCH).contains(&items.len()) {
            return Err(invalid(format!("a batch holds 1 to {MAX_BATCH} messages")));
        }
        let messages = items.iter().map(|item| Self::parse_one(source, item.text()));
        messages.collect::<Result<_, _>>().map(Self::Batch)
    }

    fn parse_one(source: &ByteString, text: &str) -> Result<Self, RpcError> {
        if text.starts_with('[') {
            return Err(invalid("batches do not nest"));
        }
        let mut envelope = Envelope::default();
        Scanner::whole(source, text, |scanner| {
            scanner.members(|key, value| envelope.take(key, value))
        })
        .ok_or_else(|| unreadable(text))?;
        if let Some(key) = envelope.repeated_key {
            return Err(invalid(format!("duplicate field `{key}`")));
        }
        let raw = |value| Raw::within(source, value);
        if !envelope.jsonrpc.is_some_and(|name| name == r#""2.0""# || raw(name).is_text("2.0")) {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        let Some(method) = given(envelope.method) else {
            let outcome = match (envelope.result, given(envelope.error)) {
                (_, Some(error)) => Err(RpcError(raw(error))),
                (Some(result), None) => Ok(raw(result)),
                (None, None) => return Err(invalid("it has no `method`, `result` or `error`")),
            };
            return Ok(Self::Response { id: envelope.id.map_or(Raw::NULL, raw), outcome });
        };
        let method = match method {
            r#""tools/call""# => ByteString::from_static("tools/call"),
            _ => (&*raw(method).string().ok_or_else(|| invalid("`method` is no string"))?).into(),
        };
        if given(envelope.params).is_some_and(|params| params != "{}") {
            return Err(invalid("`params` must be an object"));
        }
        let params = envelope.opened_params;
        check_params(&params)?;
        match envelope.id {
            None => Ok(Self::Notification(Notification { method, params, parent: None })),
            Some(id) if is_id(id) => {
                Ok(Self::Request(Request { id: raw(id), method, params, parent: None }))
            }
            Some(_) => Err(invalid("`id` must be a string or a number")),
        }
    }

    /// About how many bytes `write` adds.
    pub fn size(&self) -> usize {
        64 + match self {
            Self::Request(Request { params, .. })
            | Self::Notification(Notification { params, .. }) => params.size(),
            Self::Response { outcome: Ok(body) | Err(RpcError(body)), id } => {
                id.size() + body.size()
            }
            Self::Batch(messages) => messages.iter().map(Self::size).sum(),
        }
    }

    /// Appends the message as one line, without its line end.
    pub fn write(&self, out: &mut String) {
        out.reserve(self.size());
        match self {
            Self::Request(Request { id, method, params, .. }) => {
                out.extend([r#"{"jsonrpc":"2.0","id":"#, id.text()]);
                write_call(method, params, out);
            }
            Self::Notification(Notification { method, params, .. }) => {
                out.push_str(r#"{"jsonrpc":"2.0""#);
                write_call(method, params, out);
            }
            Self::Response { id, outcome } => {
                let (key, body) = match outcome {
                    Ok(result) => (r#","result":"#, result),
                    Err(RpcError(error)) => (r#","error":"#, error),
                };
                out.extend([r#"{"jsonrpc":"2.0","id":"#, id.text(), key, body.text(), "}"]);
            }
            Self::Batch(messages) => {
                for (index, message) in messages.iter().enumerate() {
                    out.push(if index == 0 { '[' } else { ',' });
                    message.write(out);
                }
                out.push(']');
            }
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        self.write(&mut text);
        text
    }
}

pub(super) fn is_id(json: &str) -> bool {
    json.starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit())
}

fn check_params(params: &Object) -> Result<(), RpcError> {
    if params.iter().len() > MAX_PARAMS {
        return Err(invalid(format!("`params` has more than {MAX_PARAMS} members")));
    }
    if let Some(key) = params.repeated_key() {
        return Err(invalid(format!("duplicate field `{key}` in `params`")));
    }
    if params.iter().any(|(_, value)| value.nests_deeper_than(MAX_DEPTH)) {
        return Err(invalid(format!("it is nested more than {MAX_DEPTH} levels deep")));
    }
    Ok(())
}

fn write_call(method: &str, params: &Object, out: &mut String) {
    if method.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        out.extend([r#","method":""#, method, "\""]);
    } else {
        out.extend([r#","method":"#, Raw::of(method).text()]);
    }
    if !params.is_empty() {
        out.push_str(r#","params":"#);
        params.write(out);
    }
    out.push('}');
}
