//! Spans that follow W3C's `traceparent`, kept until they are sent as OTLP.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{self as otlp, span::SpanKind, status::StatusCode};
use parking_lot::Mutex;
use prost::Message;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// More are dropped, so that a collector that is away costs no more than this.
const MAX_WAITING: usize = 8192;

#[derive(Default)]
pub struct Tracer {
    is_on: AtomicBool,
    ended: Mutex<Vec<otlp::Span>>,
}

/// It ends when it is dropped.
pub struct Span {
    tracer: Arc<Tracer>,
    data: otlp::Span,
}

/// The trace's id, the parent's, and whether it is sampled.
fn parse(traceparent: &str) -> Option<(Vec<u8>, Vec<u8>, bool)> {
    let mut parts = traceparent.trim().split('-').map(|part| hex::decode(part).ok());
    let mut next = |length| parts.next().flatten().filter(|bytes| bytes.len() == length);
    let (version, trace, parent, flags) = (next(1)?, next(16)?, next(8)?, next(1)?);
    let is_set = |id: &[u8]| id.iter().any(|byte| *byte != 0);
    (version != [0xff] && is_set(&trace) && is_set(&parent)).then_some((
        trace,
        parent,
        flags[0] & 1 == 1,
    ))
}

fn now() -> u64 {
    jiff::Timestamp::now().as_nanosecond().try_into().unwrap_or_default()
}

fn attribute(key: &str, value: any_value::Value) -> KeyValue {
    KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}

impl Tracer {
    pub fn switch(&self, is_on: bool) {
        self.is_on.store(is_on, Relaxed);
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// None if tracing is off, or the caller does not sample this trace.
    pub fn begin(self: &Arc<Self>, traceparent: Option<&str>) -> Option<Box<Span>> {
        let mut random = [0; 24];
        self.is_on().then(|| getrandom::fill(&mut random).ok())??;
        let (trace_id, parent_span_id, is_sampled) =
            traceparent.and_then(parse).unwrap_or((random[8..].into(), Vec::new(), true));
        let (span_id, kind) = (random[..8].into(), SpanKind::Internal.into());
        let data = otlp::Span {
            trace_id,
            span_id,
            parent_span_id,
            kind,
            start_time_unix_nano: now(),
            ..otlp::Span::default()
        };
        is_sampled.then(|| Box::new(Span { tracer: self.clone(), data }))
    }

    /// The body of a request with the spans that have ended, if there are any.
    pub fn take(&self) -> Option<Vec<u8>> {
        let spans =
            Some(std::mem::take(&mut *self.ended.lock())).filter(|spans| !spans.is_empty())?;
        let attributes = [("service.name", "khabot"), ("service.version", crate::VERSION)]
            .map(|(key, text)| attribute(key, any_value::Value::StringValue(text.into())));
        let (resource, scope_spans) = (
            Some(Resource { attributes: attributes.into(), ..Resource::default() }),
            vec![otlp::ScopeSpans { spans, ..Default::default() }],
        );
        Some(
            ExportTraceServiceRequest {
                resource_spans: vec![otlp::ResourceSpans {
                    resource,
                    scope_spans,
                    ..Default::default()
                }],
            }
            .encode_to_vec(),
        )
    }
}

impl Span {
    pub fn traceparent(&self) -> String {
        format!("00-{}-{}-01", hex::encode(&self.data.trace_id), hex::encode(&self.data.span_id))
    }

    /// `failure` is the kind of error. Its text is left out, as are all arguments and results.
    pub fn describe(&mut self, name: String, attributes: &[(&str, &str)], failure: Option<&str>) {
        let all = attributes
            .iter()
            .copied()
            .chain(failure.map(|kind| ("error.type", kind)))
            .filter(|(_, text)| !text.is_empty());
        self.data.attributes.extend(
            all.map(|(key, text)| attribute(key, any_value::Value::StringValue(text.into()))),
        );
        self.data.status =
            failure.map(|_| otlp::Status { code: StatusCode::Error.into(), ..Default::default() });
        self.data.name = name;
    }

    pub fn count(&mut self, key: &str, count: usize) {
        self.data
            .attributes
            .push(attribute(key, any_value::Value::IntValue(count.try_into().unwrap_or(i64::MAX))));
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let mut ended = self.tracer.ended.lock();
        if ended.len() < MAX_WAITING {
            ended.push(otlp::Span { end_time_unix_nano: now(), ..std::mem::take(&mut self.data) });
        }
    }
}
