//! The control API's methods for evals.

use super::service::{Service, refusal};
use crate::evals::{Report, history};
use crate::store::blocking;
use crate::supervisor::{Caller, Origin};
use jsonrpsee::core::{RpcResult, async_trait};
use jsonrpsee::proc_macros::rpc;

const COMMAND_LIMIT: std::time::Duration = std::time::Duration::from_secs(600);

#[rpc(server, client)]
pub trait EvalsApi {
    /// One answer of a model that has no tools.
    #[method(name = "complete", param_kind = map)]
    async fn complete(
        &self,
        origin: Origin,
        model: Option<String>,
        system: String,
        question: String,
    ) -> RpcResult<String>;

    /// The cosine of two texts, by the search model.
    #[method(name = "closeness", param_kind = map)]
    async fn closeness(&self, one: String, other: String) -> RpcResult<f32>;

    /// Runs a shell line in the workspace, and says how it failed if it did.
    #[method(name = "checkCommand", param_kind = map)]
    async fn check_command(
        &self,
        origin: Origin,
        line: String,
        input: String,
    ) -> RpcResult<Option<String>>;

    /// The names of the stored reports, newest first.
    #[method(name = "evals", param_kind = map)]
    async fn evals(&self) -> RpcResult<Vec<String>>;

    #[method(name = "eval", param_kind = map)]
    async fn eval(&self, name: String) -> RpcResult<Report>;
}

#[async_trait]
impl EvalsApiServer for Service {
    async fn complete(
        &self,
        origin: Origin,
        model: Option<String>,
        system: String,
        question: String,
    ) -> RpcResult<String> {
        self.0
            .agents
            .complete(&Caller::owner(origin), model, &system, question)
            .await
            .map_err(refusal)
    }

    async fn closeness(&self, one: String, other: String) -> RpcResult<f32> {
        self.0.hub.search.closeness(&one, &other).await.map_err(refusal)
    }

    async fn check_command(
        &self,
        origin: Origin,
        line: String,
        input: String,
    ) -> RpcResult<Option<String>> {
        let (caller, words) = (Caller::owner(origin), ["/bin/sh".into(), "-c".into(), line]);
        let Ok(finished) = tokio::time::timeout(
            COMMAND_LIMIT,
            self.0.hub.supervisor.run_command(&caller, &words, &[], &input),
        )
        .await
        else {
            return Ok(Some(format!("it did not end in {} s", COMMAND_LIMIT.as_secs())));
        };
        let failed = Some(finished.map_err(refusal)?).filter(|finished| finished.how != "status 0");
        Ok(failed.map(|finished| {
            format!("{}\n{:.10000}", finished.failure(), finished.stdout).trim_end().into()
        }))
    }

    async fn evals(&self) -> RpcResult<Vec<String>> {
        Ok(history::names(&self.0.hub.home))
    }

    async fn eval(&self, name: String) -> RpcResult<Report> {
        let home = self.0.hub.home.clone();
        blocking(move || history::load(&home, &name)).await.map_err(refusal)
    }
}
