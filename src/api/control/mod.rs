//! The control API: one jsonrpsee trait, which also gives the CLI its typed client.

mod access;
mod agents;
mod arguments;
mod catalog;
mod dashboard;
mod evals;
mod records;
mod schedules;
mod service;
mod transport;

pub use agents::AgentsApiClient;
pub use dashboard::DashboardApiClient;
pub use evals::EvalsApiClient;
pub use records::RecordsApiClient;
pub use schedules::SchedulesApiClient;
pub use service::Control;

use crate::config::Exposure;
use crate::hub::{Matches, ToolSummary};
use crate::search::SearchStatus;
use crate::store::{Files, Token};
use crate::supervisor::{Change, Failure, Origin, Review, ServerStatus};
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

    /// A daemon that was started on demand then leaves as soon as nothing needs it.
    #[method(name = "makeEphemeral", param_kind = map)]
    async fn make_ephemeral(&self) -> RpcResult<()>;

    /// Says whether it is leaving, which it is not while others use it.
    #[method(name = "leaveIfEphemeral", param_kind = map)]
    async fn leave_if_ephemeral(&self) -> RpcResult<bool>;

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
    async fn tools(
        &self,
        origin: Origin,
        server: Option<String>,
        profile: Option<String>,
    ) -> RpcResult<Tools>;

    #[method(name = "search", param_kind = map)]
    async fn search(&self, origin: Origin, request: SearchRequest) -> RpcResult<Matches>;

    /// Calls a tool. Each of `pairs` is one more argument, typed by the tool's schema.
    #[method(name = "call", param_kind = map)]
    async fn call(
        &self,
        origin: Origin,
        tool: String,
        arguments: Option<Raw>,
        pairs: Option<Vec<(String, String)>>,
        confirmed: Option<bool>,
    ) -> RpcResult<Raw>;
}

/// The error code of a `call` that an `ask` rule covers. Its message is the question.
pub const NEEDS_CONFIRMATION: i32 = 2;

#[rpc(server, client)]
pub trait AccessApi {
    #[method(name = "secrets", param_kind = map)]
    async fn secrets(&self) -> RpcResult<Vec<Secret>>;

    #[method(name = "setSecret", param_kind = map)]
    async fn set_secret(&self, name: String, value: String) -> RpcResult<Secret>;

    #[method(name = "removeSecret", param_kind = map)]
    async fn remove_secret(&self, name: String) -> RpcResult<()>;

    #[method(name = "tokens", param_kind = map)]
    async fn tokens(&self) -> RpcResult<Vec<Token>>;

    #[method(name = "createToken", param_kind = map)]
    async fn create_token(&self, token: Token) -> RpcResult<String>;

    #[method(name = "revokeToken", param_kind = map)]
    async fn revoke_token(&self, name: String) -> RpcResult<()>;

    /// The port that the server's provider expects the browser to come back to, if it is fixed.
    #[method(name = "callbackPort", param_kind = map)]
    async fn callback_port(&self, origin: Origin, server: String) -> RpcResult<Option<u16>>;

    /// Gives an id for `finishLogin`, and the page to open.
    #[method(name = "beginLogin", param_kind = map)]
    async fn begin_login(
        &self,
        origin: Origin,
        server: String,
        redirect_uri: String,
    ) -> RpcResult<(String, String)>;

    #[method(name = "finishLogin", param_kind = map)]
    async fn finish_login(&self, id: String, callback: String) -> RpcResult<Started>;

    #[method(name = "logout", param_kind = map)]
    async fn logout(&self, origin: Origin, server: String) -> RpcResult<()>;

    #[method(name = "changes", param_kind = map)]
    async fn changes(&self, origin: Origin, server: Option<String>) -> RpcResult<Vec<Change>>;

    #[method(name = "approve", param_kind = map)]
    async fn approve(
        &self,
        origin: Origin,
        server: String,
        fingerprints: Vec<String>,
    ) -> RpcResult<()>;

    #[method(name = "review", param_kind = map)]
    async fn review(&self, origin: Origin) -> RpcResult<Review>;

    /// Trusts a workspace for as long as its file reads `settings`. None withdraws the trust.
    #[method(name = "trust", param_kind = map)]
    async fn trust(
        &self,
        workspace: PathBuf,
        settings: Option<String>,
        scripts: Option<Files>,
    ) -> RpcResult<()>;
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Secret {
    pub name: String,
    pub is_in_keyring: bool,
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
    pub search: SearchStatus,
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
    pub tools: Vec<ToolSummary>,
    pub servers: Vec<Cost>,
    pub exposure: ExposureCost,
    /// Faults in the settings, and why servers are missing from the list.
    pub problems: Vec<String>,
}

/// What a server's definitions take of a model's context.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cost {
    pub name: String,
    pub tools: usize,
    pub tokens: usize,
}

/// The same for what an editor is listed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExposureCost {
    pub profile: String,
    pub exposure: Exposure,
    pub tools: usize,
    pub tokens: usize,
    /// Against listing every tool. The meta-tools make it negative while all are listed.
    pub saved_tokens: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SearchRequest {
    pub query: String,
    pub server: Option<String>,
    pub limit: Option<usize>,
    pub profile: Option<String>,
}
