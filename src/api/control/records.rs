//! The control API's methods for stored sessions and tasks.

use super::service::{Service, refusal};
use crate::store::shelf::{Page, Query, Selection, Subject, Summary, Tidied, Tidying};
use crate::supervisor::{Caller, Origin};
use jsonrpsee::core::{RpcResult, async_trait};
use jsonrpsee::proc_macros::rpc;
use std::path::PathBuf;

#[rpc(server, client)]
pub trait RecordsApi {
    #[method(name = "list", param_kind = map)]
    async fn list(&self, origin: Origin, subject: Subject, query: Query) -> RpcResult<Page>;

    /// A session by the start of its id, and its file, which may be too large for a message.
    #[method(name = "session", param_kind = map)]
    async fn session(&self, id: String) -> RpcResult<(Summary, PathBuf)>;

    /// The owner's own session in this workspace that was last active.
    #[method(name = "lastSession", param_kind = map)]
    async fn last_session(&self, origin: Origin, agent: Option<String>) -> RpcResult<Summary>;

    /// The ids that `tidy` would act on.
    #[method(name = "select", param_kind = map)]
    async fn select(
        &self,
        subject: Subject,
        tidying: Tidying,
        selection: Selection,
    ) -> RpcResult<Vec<String>>;

    #[method(name = "tidy", param_kind = map)]
    async fn tidy(
        &self,
        subject: Subject,
        tidying: Tidying,
        selection: Selection,
    ) -> RpcResult<Tidied>;
}

#[async_trait]
impl RecordsApiServer for Service {
    async fn list(&self, origin: Origin, subject: Subject, query: Query) -> RpcResult<Page> {
        self.0.agents.page(&Caller::owner(origin), subject, query, |_| true).await.map_err(refusal)
    }

    async fn session(&self, id: String) -> RpcResult<(Summary, PathBuf)> {
        let id = self.0.agents.resolve(Subject::Session, id).await.map_err(refusal)?;
        let (summary, path) = self.0.agents.session(&self.0.owner(), &id).await.map_err(refusal)?;
        Ok((summary, path.ok_or_else(|| refusal(format!("session {id} has yet to begin")))?))
    }

    async fn last_session(&self, origin: Origin, agent: Option<String>) -> RpcResult<Summary> {
        let (caller, query) =
            (Caller::owner(origin), Query { agent, limit: Some(200), ..Query::default() });
        let workspace = caller.workspace.clone();
        let is_own = move |found: &Summary| {
            found.workspace == workspace
                && found.principal == Caller::OWNER
                && found.schedule.is_none()
        };
        let page =
            self.0.agents.page(&caller, Subject::Session, query, is_own).await.map_err(refusal)?;
        page.items
            .into_iter()
            .max_by_key(|found| found.updated_at)
            .ok_or_else(|| refusal("there is no earlier session in this workspace"))
    }

    async fn select(
        &self,
        subject: Subject,
        tidying: Tidying,
        selection: Selection,
    ) -> RpcResult<Vec<String>> {
        self.0.agents.select(subject, tidying, selection).await.map_err(refusal)
    }

    async fn tidy(
        &self,
        subject: Subject,
        tidying: Tidying,
        selection: Selection,
    ) -> RpcResult<Tidied> {
        self.0.agents.tidy(subject, tidying, selection).await.map_err(refusal)
    }
}
