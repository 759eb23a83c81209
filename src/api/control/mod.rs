//! The control API: one jsonrpsee trait, which also gives the CLI its typed client.

mod arguments;
mod service;

pub use service::Control;

use crate::supervisor::{Failure, Origin, ServerStatus};
use crate::wire::Raw;
use jsonrpsee::core::RpcResult;
use jsonrpsee::proc_macros::rpc;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[rpc(server, client)]
pub trait ControlApi {
    #[method(name = "status", param_kind = map)]
    async fn status(&self) -> RpcResult<Status>;

    #[method(name = "stop", param_kind = map)]
    async fn stop(&self) -> RpcResult<()>;

    /// Saves `entry` under `mcpServers`, and starts the server once to read its catalog.
    #[method(name = "add", param_kind = map)]
    async fn add(
        &self,
        origin: Origin,
        name: String,
        entry: serde_json::Value,
    ) -> RpcResult<Started>;

    #[method(name = "remove", param_kind = map)]
    async fn remove(&self, name: String) -> RpcResult<()>;

    /// Restarts one server, or all.
    #[method(name = "restart", param_kind = map)]
    async fn restart(&self, origin: Origin, name: Option<String>) -> RpcResult<Vec<Started>>;

    #[method(name = "tools", param_kind = map)]
    async fn tools(&self, origin: Origin, server: Option<String>) -> RpcResult<Tools>;

    /// Calls a tool. Each of `pairs` is one more argument, typed by the tool's schema.
    #[method(name = "call", param_kind = map)]
    async fn call(
        &self,
        origin: Origin,
        tool: String,
        arguments: Option<Raw>,
        pairs: Option<Vec<(String, String)>>,
    ) -> RpcResult<Raw>;
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub running: bool,
    pub pid: u32,
    pub url: String,
    pub version: String,
    pub home: PathBuf,
    pub uptime_seconds: u64,
    pub clients: usize,
    pub servers: Vec<ServerStatus>,
    /// Faults in the settings file.
    pub problems: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Started {
    pub name: String,
    pub tools: usize,
    pub error: Option<Failure>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tools {
    pub tools: Vec<Tool>,
    /// Faults in the settings, and why servers are missing from the list.
    pub problems: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tool {
    pub name: String,
    pub server: String,
    /// The backend's own name for it.
    pub tool: Raw,
    pub description: String,
    pub input_schema: Option<Raw>,
    pub read_only: bool,
}
