//! A route: a typed function, and what its types tell of it.

use crate::agents::{Event, Task};
use crate::api::control::Control;
use crate::api::http::response::{self, Response};
use crate::config::Objection;
use crate::store::shelf::{Query, Status};
use crate::supervisor::Caller;
use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Method, StatusCode};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::any::TypeId;
use std::sync::Arc;

pub struct Asked {
    pub control: Arc<Control>,
    pub caller: Caller,
    /// What stands in the path for `{name}` or `{id}`.
    pub name: String,
    pub query: String,
    pub takes_events: bool,
    pub traceparent: Option<String>,
}

type Handler = Box<dyn Fn(Asked, Bytes) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub filters: &'static [&'static str],
    pub has_body: bool,
    pub body: fn(&mut SchemaGenerator) -> schemars::Schema,
    pub status: StatusCode,
    pub content: fn(&mut SchemaGenerator) -> Value,
    pub handle: Handler,
}

/// What a route answers with when all goes well.
pub trait Reply: 'static {
    const STATUS: StatusCode = StatusCode::OK;

    /// Its schema for each media type.
    fn content(schemas: &mut SchemaGenerator) -> Value;

    fn into_response(self) -> Result<Response>;
}

pub struct Json<T>(pub T);
pub struct Accepted<T>(pub T);
pub struct Text(pub String);
pub struct Events(pub Arc<Task>);

pub enum Either<T> {
    Json(T),
    Events(Arc<Task>),
}

impl Route {
    /// One that takes no body has `()` for it.
    pub fn new<Body, Out, Work>(
        method: &Method,
        path: &'static str,
        summary: &'static str,
        run: fn(Asked, Body) -> Work,
    ) -> Self
    where
        Body: DeserializeOwned + JsonSchema + Send + 'static,
        Out: Reply,
        Work: Future<Output = Result<Out>> + Send + 'static,
    {
        let handle = Box::new(move |asked, body: Bytes| {
            let text = if body.is_empty() {
                b"null"
            } else {
                body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)
            };
            let work = parse(text).map(|body| run(asked, body));
            async { work?.await?.into_response() }.boxed()
        });
        let (has_body, body) =
            (TypeId::of::<Body>() != TypeId::of::<()>(), SchemaGenerator::subschema_for::<Body>);
        Self {
            method: method.clone(),
            path,
            summary,
            filters: &[],
            has_body,
            body,
            status: Out::STATUS,
            content: Out::content,
            handle,
        }
    }

    pub fn filtered(self) -> Self {
        Self { filters: &["agent", "status", "since", "until", "limit", "cursor"], ..self }
    }

    pub fn limited(self) -> Self {
        Self { filters: &["limit"], ..self }
    }

    /// None if the path is not this route's.
    pub fn capture(&self, path: &str) -> Option<String> {
        let (own, given) =
            (self.path.split('/'), path.strip_suffix('/').unwrap_or(path).split('/'));
        let mut name = String::new();
        for (own, given) in own.clone().zip(given.clone()).filter(|(own, given)| own != given) {
            own.strip_prefix('{')?;
            name = percent_encoding::percent_decode_str(given).decode_utf8_lossy().into();
        }
        (own.count() == given.count()).then_some(name)
    }
}

/// serde would take a list for a struct too.
fn parse<Body: DeserializeOwned>(text: &[u8]) -> Result<Body> {
    let invalid = |why| Objection::Invalid.because(format!("the body is not valid: {why:.300}"));
    ensure!(!text.trim_ascii_start().starts_with(b"["), invalid("it must be an object".into()));
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(text))
        .map_err(|error| invalid(error.to_string()))
}

impl Asked {
    pub fn require_owner(&self) -> Result<()> {
        ensure!(
            self.caller.is_owner(),
            Objection::Forbidden.because("this needs the owner's token")
        );
        Ok(())
    }

    pub fn filters(&self) -> Result<Query> {
        let mut query = Query::default();
        for (key, value) in url::form_urlencoded::parse(self.query.as_bytes()) {
            let invalid =
                |expected| Objection::Invalid.because(format!("`{key}` must be {expected}"));
            // An unescaped `+` of an offset arrives as a space.
            let time = || {
                value
                    .parse()
                    .or_else(|_| value.replace(' ', "+").parse())
                    .or_else(|_| format!("{value}T00:00Z").parse())
                    .map_err(|_| invalid("a date, or a time such as 2027-01-31T12:00:00Z"))
            };
            match &*key {
                "agent" => query.agent = Some(value.to_string()),
                "status" => {
                    query.status =
                        Some(<Status as clap::ValueEnum>::from_str(&value, true).map_err(|_| {
                            invalid("pending, processing, waiting, finished, failed or canceled")
                        })?)
                }
                "since" => query.since = Some(time()?),
                "until" => query.until = Some(time()?),
                "limit" => {
                    query.limit = Some(value.parse().map_err(|_| invalid("a whole number"))?)
                }
                "cursor" => query.cursor = Some(value.to_string()),
                _ => {
                    return Err(Objection::Invalid
                        .because(format!("there is no filter called `{key:.100}`")));
                }
            }
        }
        Ok(query)
    }
}

impl<T: Serialize + JsonSchema + 'static> Reply for Json<T> {
    fn content(schemas: &mut SchemaGenerator) -> Value {
        json!({"application/json": {"schema": schemas.subschema_for::<T>()}})
    }

    fn into_response(self) -> Result<Response> {
        Ok(response::whole(StatusCode::OK, "application/json", serde_json::to_vec(&self.0)?))
    }
}

impl<T: Serialize + JsonSchema + 'static> Reply for Accepted<T> {
    const STATUS: StatusCode = StatusCode::ACCEPTED;

    fn content(schemas: &mut SchemaGenerator) -> Value {
        Json::<T>::content(schemas)
    }

    fn into_response(self) -> Result<Response> {
        Ok(response::whole(Self::STATUS, "application/json", serde_json::to_vec(&self.0)?))
    }
}

impl Reply for Text {
    fn content(_: &mut SchemaGenerator) -> Value {
        json!({"text/plain": {"schema": {"type": "string"}}})
    }

    fn into_response(self) -> Result<Response> {
        Ok(response::whole(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", self.0))
    }
}

impl Reply for Events {
    fn content(schemas: &mut SchemaGenerator) -> Value {
        let data = json!({"type": "string", "contentMediaType": "application/json", "contentSchema": schemas.subschema_for::<Event>()});
        json!({"text/event-stream": {"schema": {"type": "object", "properties": {"event": {"type": "string"}, "data": data}}}})
    }

    fn into_response(self) -> Result<Response> {
        let mut events = self.0.events(true);
        Ok(response::event_stream(stream::poll_fn(move |context| events.poll_recv(context)).map(
            |event| {
                let data = json!(event);
                format!("event: {}\ndata: {data}", data["type"].as_str().unwrap_or_default())
            },
        )))
    }
}

impl<T: Serialize + JsonSchema + 'static> Reply for Either<T> {
    fn content(schemas: &mut SchemaGenerator) -> Value {
        let both = [Json::<T>::content(schemas), Events::content(schemas)];
        both.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
    }

    fn into_response(self) -> Result<Response> {
        match self {
            Self::Json(body) => Json(body).into_response(),
            Self::Events(task) => Events(task).into_response(),
        }
    }
}
