//! A tool call under way: its progress, its cancellation, and the user's approval.

use crate::{CallToolResult, ContentBlock};
use rmcp::RoleServer;
use rmcp::model::{MetaObject, ProgressNotificationParam};
use rmcp::service::RequestContext;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// In a result's `_meta`: nothing was done, and the user must first agree to this [`Ask`].
pub const ASK_KEY: &str = "khabot/ask";
/// In a request's `_meta`: the user has agreed. A model cannot write there.
pub const APPROVED_KEY: &str = "khabot/approved";
/// In a request's `_meta`: the name of the agent that makes the call.
pub const AGENT_KEY: &str = "khabot/agent";

/// The error of a call that needs the user's approval.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ask {
    /// A sentence for the user.
    pub reason: String,
    /// Rules stand in for the user if their patterns match each of these. With none, no rule can.
    pub subjects: Vec<String>,
}

impl fmt::Display for Ask {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "this needs the user's approval, and was not run. {}", self.reason)
    }
}

impl std::error::Error for Ask {}

#[derive(Clone)]
pub struct Call(Arc<(RequestContext<RoleServer>, AtomicU32)>);

impl Call {
    pub fn new(context: RequestContext<RoleServer>) -> Self {
        Self(Arc::new((context, AtomicU32::new(0))))
    }

    fn context(&self) -> &RequestContext<RoleServer> {
        &self.0.0
    }

    /// Runs `work`, or drops it if the call is cancelled. An error becomes one that a model can read.
    pub async fn answer(
        &self,
        work: impl Future<Output = anyhow::Result<CallToolResult>>,
    ) -> CallToolResult {
        let outcome = self.context().ct.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(anyhow::anyhow!("cancelled"))).unwrap_or_else(|error| {
            let mut result = CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]);
            result.meta = error.downcast_ref::<Ask>().map(|ask| {
                MetaObject([(ASK_KEY.into(), serde_json::json!(ask))].into_iter().collect())
            });
            result
        })
    }

    pub fn is_cancelled(&self) -> bool {
        self.context().ct.is_cancelled()
    }

    pub fn agent(&self) -> Option<&str> {
        self.meta(AGENT_KEY)?.as_str()
    }

    pub fn meta(&self, key: &str) -> Option<&serde_json::Value> {
        self.context().meta.get(key)
    }

    pub fn require_approval(&self, ask: Ask) -> Result<(), Ask> {
        let is_approved = self.context().meta.get(APPROVED_KEY).is_some_and(|flag| flag == true);
        if is_approved { Ok(()) } else { Err(ask) }
    }

    pub async fn report_progress(&self, message: &str) {
        if let Some(token) = self.context().meta.get_progress_token() {
            let count = self.0.1.fetch_add(1, Relaxed) + 1;
            let progress = ProgressNotificationParam::new(token, count.into());
            _ = self.context().peer.notify_progress(progress.with_message(message)).await;
        }
    }
}
