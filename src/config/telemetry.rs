//! `traces`.

use super::Template;
use super::reader::{Fields, Result};
use super::server::{template, templates};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub struct TraceSettings {
    /// The collector's address for OTLP over HTTP.
    pub endpoint: Template,
    pub headers: BTreeMap<String, Template>,
}

impl TraceSettings {
    pub(super) fn read(fields: &mut Fields) -> Result<Self> {
        let headers = fields.get("headers", templates)?.unwrap_or_default();
        Ok(Self {
            headers,
            endpoint: fields
                .get("endpoint", template)?
                .ok_or_else(|| fields.node.problem("it needs an `endpoint`"))?,
        })
    }
}
