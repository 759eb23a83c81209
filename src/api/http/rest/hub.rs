//! The routes about the hub itself.

use super::route::{Asked, Json, Text};
use crate::store::shelf::Status;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use std::fmt::Write;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    status: &'static str,
    version: &'static str,
    uptime_seconds: u64,
}

pub async fn openapi(_: Asked, (): ()) -> Result<Json<serde_json::Value>> {
    Ok(Json(super::openapi::document(&super::ROUTES)))
}

pub async fn health(asked: Asked, (): ()) -> Result<Json<Health>> {
    Ok(Json(Health {
        status: "ok",
        version: crate::VERSION,
        uptime_seconds: asked.control.started.elapsed().as_secs(),
    }))
}

pub async fn metrics(asked: Asked, (): ()) -> Result<Text> {
    asked.require_owner()?;
    let (control, mut text) = (&asked.control, String::new());
    let activity = control.hub.activity();
    let gauges = [
        (
            "uptime_seconds",
            "Since the daemon started",
            control.started.elapsed().as_secs() as usize,
        ),
        ("clients", "Clients that are attached", activity.sessions),
        ("calls_in_flight", "Calls that have no answer yet", activity.calls),
    ];
    for (name, help, value) in gauges {
        writeln!(
            text,
            "# HELP khabot_{name} {help}\n# TYPE khabot_{name} gauge\nkhabot_{name} {value}"
        )?;
    }
    text += "# HELP khabot_tasks Tasks that have not ended\n# TYPE khabot_tasks gauge\n";
    for status in [Status::Pending, Status::Processing, Status::Waiting] {
        writeln!(
            text,
            "khabot_tasks{{status=\"{}\"}} {}",
            status.name(),
            control.agents.unfinished(|task| task.status() == status).len()
        )?;
    }
    Ok(Text(text))
}
