//! JSON-RPC error objects.

use super::{Object, Raw};
use std::fmt;

pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    /// Legacy era only.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// Revision 2025-11-25 only.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
}

/// Kept raw, so that a backend's error reaches its caller unchanged.
#[derive(Clone, Debug, PartialEq)]
pub struct RpcError(pub Raw);

impl RpcError {
    pub fn new(code: i64, message: impl fmt::Display) -> Self {
        Self(serde_json::json!({"code": code, "message": message.to_string()}).into())
    }

    pub fn invalid_params(message: impl fmt::Display) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(code::INTERNAL, message)
    }

    pub fn unknown_method(method: &str) -> Self {
        Self::new(code::METHOD_NOT_FOUND, format!("unknown method `{method}`"))
    }

    pub fn with(self, key: &'static str, value: impl Into<Raw>) -> Self {
        Self(self.0.object().unwrap_or_default().with(key, value).into())
    }

    pub fn code(&self) -> Option<i64> {
        self.0.member("code")?.decode()
    }

    pub fn data(&self) -> Option<Object> {
        self.0.member("data")?.object()
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let message = self.0.member("message");
        let message = message.as_ref().and_then(Raw::string);
        formatter.write_str(message.as_deref().unwrap_or(self.0.text()))
    }
}

impl std::error::Error for RpcError {}
