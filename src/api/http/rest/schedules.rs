//! `/schedules`, which are the owner's.

use super::route::{Accepted, Asked, Json};
use crate::schedules::ScheduleReport;
use crate::store::shelf::Report;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct Schedules {
    schedules: Vec<ScheduleReport>,
}

pub async fn list(asked: Asked, (): ()) -> Result<Json<Schedules>> {
    asked.require_owner()?;
    Ok(Json(Schedules { schedules: asked.control.schedules.reports().await? }))
}

pub async fn show(asked: Asked, (): ()) -> Result<Json<ScheduleReport>> {
    asked.require_owner()?;
    asked.control.schedules.report(&asked.name).await.map(Json)
}

pub async fn start(asked: Asked, (): ()) -> Result<Json<ScheduleReport>> {
    asked.require_owner()?;
    asked.control.schedules.switch(&asked.name, true).await.map(Json)
}

pub async fn stop(asked: Asked, (): ()) -> Result<Json<ScheduleReport>> {
    asked.require_owner()?;
    asked.control.schedules.switch(&asked.name, false).await.map(Json)
}

pub async fn trigger(asked: Asked, (): ()) -> Result<Accepted<Report>> {
    asked.require_owner()?;
    Ok(Accepted(asked.control.schedules.trigger(&asked.name).await?.report()))
}
