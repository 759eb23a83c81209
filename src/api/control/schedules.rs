//! The control API's methods for schedules.

use super::service::{Service, refusal};
use crate::schedules::ScheduleReport;
use crate::store::shelf::Report;
use jsonrpsee::core::{RpcResult, async_trait};
use jsonrpsee::proc_macros::rpc;

#[rpc(server, client)]
pub trait SchedulesApi {
    #[method(name = "schedules", param_kind = map)]
    async fn schedules(&self) -> RpcResult<Vec<ScheduleReport>>;

    #[method(name = "schedule", param_kind = map)]
    async fn schedule(&self, name: String) -> RpcResult<ScheduleReport>;

    #[method(name = "switchSchedule", param_kind = map)]
    async fn switch(&self, name: String, on: bool) -> RpcResult<ScheduleReport>;

    #[method(name = "triggerSchedule", param_kind = map)]
    async fn trigger(&self, name: String) -> RpcResult<Report>;
}

#[async_trait]
impl SchedulesApiServer for Service {
    async fn schedules(&self) -> RpcResult<Vec<ScheduleReport>> {
        self.0.schedules.reports().await.map_err(refusal)
    }

    async fn schedule(&self, name: String) -> RpcResult<ScheduleReport> {
        self.0.schedules.report(&name).await.map_err(refusal)
    }

    async fn switch(&self, name: String, on: bool) -> RpcResult<ScheduleReport> {
        self.0.schedules.switch(&name, on).await.map_err(refusal)
    }

    async fn trigger(&self, name: String) -> RpcResult<Report> {
        Ok(self.0.schedules.trigger(&name).await.map_err(refusal)?.report())
    }
}
