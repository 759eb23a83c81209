//! The control API's methods that only the dashboard needs.

use super::service::{Service, refusal};
use crate::hub::{Attachment, Session};
use crate::platform::process::tree_memory;
use crate::store::LogFile;
use crate::store::blocking;
use crate::store::shelf::{Message, Report, Status};
use crate::supervisor::{Caller, Origin};
use crate::wire::Raw;
use jsonrpsee::PendingSubscriptionSink;
use jsonrpsee::core::{RpcResult, SubscriptionResult, async_trait, to_json_raw_value};
use jsonrpsee::proc_macros::rpc;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// Memory and the like change without notice.
const PULSE: Duration = Duration::from_secs(3);
const CALM: Duration = Duration::from_millis(200);
const MAX_CALLS: usize = 1000;
const TAIL: u64 = 256 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct News {
    /// Lines of the audit log. The first news has the last that were there before.
    calls: Vec<Raw>,
    workspace: Option<PathBuf>,
}

#[rpc(server, client)]
pub trait DashboardApi {
    /// Gives a link that signs in once.
    #[method(name = "invite", param_kind = map)]
    async fn invite(&self, origin: Origin) -> RpcResult<String>;

    /// Tells when something may have changed. The daemon stays while it lasts.
    #[subscription(name = "watch" => "news", unsubscribe = "unwatch", item = News, param_kind = map)]
    async fn watch(&self, origin: Origin) -> SubscriptionResult;

    /// The resident bytes of each server's processes.
    #[method(name = "memory", param_kind = map)]
    async fn memory(&self) -> RpcResult<BTreeMap<String, u64>>;

    /// The end of a server's log, or of the hub's.
    #[method(name = "log", param_kind = map)]
    async fn log(&self, server: Option<String>) -> RpcResult<String>;

    #[method(name = "waiting", param_kind = map)]
    async fn waiting(&self) -> RpcResult<Vec<Report>>;

    #[method(name = "messages", param_kind = map)]
    async fn messages(&self, id: String, limit: Option<usize>) -> RpcResult<Vec<Message>>;
}

fn last_calls(lines: &str) -> Vec<Raw> {
    let mut calls = Vec::from_iter(
        lines.lines().rev().take(MAX_CALLS).filter_map(|line| Raw::parse(line).ok()),
    );
    calls.reverse();
    calls
}

#[async_trait]
impl DashboardApiServer for Service {
    async fn invite(&self, origin: Origin) -> RpcResult<String> {
        Ok(format!(
            "{}/ui/#sign-in={}",
            self.0.url.lock().trim_end_matches("/mcp"),
            self.0.visits.invite(origin)
        ))
    }

    async fn watch(&self, pending: PendingSubscriptionSink, origin: Origin) -> SubscriptionResult {
        let (hub, sink, caller) = (&self.0.hub, pending.accept().await?, Caller::owner(origin));
        let (workspace, _client) =
            (caller.workspace.clone(), Session::new(hub.clone(), caller, Attachment::None));
        let (mut written, mut servers, mut tasks) =
            (hub.audit.written.subscribe(), hub.supervisor.changes(), self.0.agents.news());
        let mut calls = last_calls(&LogFile::tail(&hub.home.audit_log(), TAIL));
        loop {
            sink.send(to_json_raw_value(&News {
                calls: std::mem::take(&mut calls),
                workspace: workspace.clone(),
            })?)
            .await?;
            tokio::time::sleep(CALM).await;
            let mut batches = tokio::select! {
                () = sink.closed() => return Ok(()),
                batch = written.recv() => Vec::from_iter(batch),
                _ = servers.changed() => Vec::new(),
                _ = tasks.changed() => Vec::new(),
                () = tokio::time::sleep(PULSE) => Vec::new(),
            };
            batches.extend(std::iter::from_fn(|| written.try_recv().ok()));
            calls = last_calls(&String::from_utf8_lossy(&batches.concat()));
        }
    }

    async fn memory(&self) -> RpcResult<BTreeMap<String, u64>> {
        let servers = Vec::from_iter(
            self.0.hub.supervisor.all_servers().iter().map(|server| server.status()),
        );
        let weigh = move || {
            let mut sizes = BTreeMap::new();
            for server in servers {
                for pid in server.instances.iter().filter_map(|instance| instance.pid) {
                    *sizes.entry(server.name.clone()).or_default() += tree_memory(pid);
                }
            }
            Ok(sizes)
        };
        blocking(weigh).await.map_err(refusal)
    }

    async fn log(&self, server: Option<String>) -> RpcResult<String> {
        let home = &self.0.hub.home;
        Ok(LogFile::tail(&server.map_or(home.hub_log(), |name| home.server_log(&name)), TAIL / 4))
    }

    async fn waiting(&self) -> RpcResult<Vec<Report>> {
        Ok(self
            .0
            .agents
            .unfinished(|task| task.status() == Status::Waiting)
            .iter()
            .map(|task| task.report())
            .collect())
    }

    async fn messages(&self, id: String, limit: Option<usize>) -> RpcResult<Vec<Message>> {
        self.0.agents.messages(&self.0.owner(), &id, limit).await.map_err(refusal)
    }
}
