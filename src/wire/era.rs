//! What differs between MCP's two eras in the envelope of a request or a result.
//!
//! Legacy revisions open a session with `initialize`. The modern one has no session: each request
//! names its version and capabilities in `_meta`, and each result has a `resultType`.

use super::{Object, Outcome, Raw, RpcError, code};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub const MODERN: &str = "2026-07-28";
/// Newest first.
pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
pub const SERVER_KEY: &str = "io.modelcontextprotocol/serverInfo";
pub const LOG_LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";
pub const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

pub const TASKS: &str = "io.modelcontextprotocol/tasks";
pub const SKILLS: &str = "io.modelcontextprotocol/skills";

/// Least severe first.
pub const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// An index into [`LOG_LEVELS`].
pub fn log_level(name: &Raw) -> Option<usize> {
    LOG_LEVELS.iter().position(|level| name.is_text(level))
}

/// How khabot names itself, as a client and as a server.
pub const IDENTITY: Raw =
    Raw::literal(concat!(r#"{"name":"khabot","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#));

const MODERN_JSON: Raw = Raw::literal(r#""2026-07-28""#);

/// Methods whose modern result must carry cache hints.
const CACHEABLE: [&str; 8] = [
    "skills/list",
    "skills/get",
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Era {
    Legacy,
    Modern,
}

impl Era {
    /// The era that a request's `_meta` claims, if the claim is valid.
    pub fn claimed_by(meta: &Object) -> Result<Self, RpcError> {
        let Some(version) = meta.get(VERSION_KEY) else { return Ok(Self::Legacy) };
        match version.string() {
            None => Err(missing_meta(VERSION_KEY)),
            Some(version) if version != MODERN => Err(unsupported(&version)),
            Some(_) if meta.get(CAPABILITIES_KEY).is_some_and(Raw::is_object) => Ok(Self::Modern),
            Some(_) => Err(missing_meta(CAPABILITIES_KEY)),
        }
    }

    /// Puts `meta` into the params of a request to a backend of this era.
    pub fn envelope(self, params: Object, mut meta: Object, capabilities: Raw) -> Object {
        if self == Self::Modern {
            meta.set(VERSION_KEY, MODERN_JSON);
            meta.set(CAPABILITIES_KEY, capabilities);
            meta.set(CLIENT_KEY, IDENTITY);
        }
        if meta.is_empty() { params } else { params.with("_meta", meta) }
    }

    /// Finishes a result that khabot wrote itself.
    pub fn authored(self, method: &str, mut result: Object) -> Raw {
        if self == Self::Modern {
            let meta = result.object("_meta").unwrap_or_default();
            result.set("_meta", meta.with(SERVER_KEY, IDENTITY));
            result.set("resultType", Raw::literal(r#""complete""#));
            if CACHEABLE.contains(&method) {
                result.set("ttlMs", Raw::literal("0"));
                result.set("cacheScope", Raw::literal(r#""private""#));
            }
        }
        result.into()
    }
}

/// Makes a backend's answer valid for a modern client.
pub fn as_modern(method: &str, outcome: Outcome) -> Outcome {
    match outcome {
        Ok(result) => Ok(completed(method, result)),
        Err(error) if error.code() == Some(code::RESOURCE_NOT_FOUND) => {
            Err(error.with("code", Raw::of(&code::INVALID_PARAMS)))
        }
        error => error,
    }
}

/// Adds what a legacy result lacks. "Stale at once, and private" is always a safe hint.
fn completed(method: &str, result: Raw) -> Raw {
    // Most modern backends write it first or last, where it can be seen without a parse.
    let is_plainly_there = result.text().starts_with(r#"{"resultType":"#)
        || result.text().ends_with(r#","resultType":"complete"}"#);
    if is_plainly_there || result.member("resultType").is_some() {
        result
    } else if CACHEABLE.contains(&method) && result.member("ttlMs").is_none() {
        result.extended(r#""resultType":"complete","ttlMs":0,"cacheScope":"private""#)
    } else {
        result.extended(r#""resultType":"complete""#)
    }
}

/// Removes from a client's `_meta` what describes that one hop, and what only the hub may write.
pub fn strip_hop(meta: &mut Object) {
    meta.retain(|key, _| {
        let is_hop = [VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY, LOG_LEVEL_KEY, "progressToken"];
        !is_hop.contains(&key) && !key.starts_with("khabot/")
    });
}

/// The id of the khabot that has these capabilities, if it is one.
pub fn hub_id(capabilities: &Raw) -> Option<String> {
    capabilities.at(&["experimental", "khabot", "id"])?.lossy_string()
}

pub fn supported_versions() -> Vec<&'static str> {
    [MODERN].into_iter().chain(LEGACY).collect()
}

pub fn unsupported(requested: &str) -> RpcError {
    let supported = supported_versions();
    let message = format!(
        "unsupported protocol version `{requested}`; use {MODERN}, or send `initialize` first"
    );
    RpcError::new(code::UNSUPPORTED_VERSION, message)
        .with("data", json!({"supported": supported, "requested": requested}))
}

pub fn missing_meta(key: &str) -> RpcError {
    RpcError::invalid_params(format!("`_meta` needs `{key}`, unless `initialize` was sent first"))
}
