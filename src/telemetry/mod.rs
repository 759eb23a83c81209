//! Metrics and traces.

mod metrics;
mod traces;

pub use metrics::{Exposition, Metrics};
pub use traces::{Span, Tracer};
