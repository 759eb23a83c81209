//! The routes about the hub itself.

use super::route::{Asked, Json, Text};
use crate::api::control::Control;
use crate::store::shelf::Status;
use crate::telemetry::Exposition;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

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
    let (Control { hub, agents, started, .. }, mut out) = (&*asked.control, Exposition::default());
    out.family("uptime_seconds", "gauge", "Since the daemon started")
        .sample(&[], started.elapsed().as_secs());
    out.family("clients", "gauge", "Clients that are attached")
        .sample(&[], hub.activity().sessions);
    out.family("calls_in_flight", "gauge", "Calls that have no answer yet")
        .sample(&[], hub.activity().calls);
    out.family("tasks", "gauge", "Tasks that have not ended");
    for status in [Status::Pending, Status::Processing, Status::Waiting] {
        out.sample(
            &[("status", status.name())],
            agents.unfinished(|task| task.status() == status).len(),
        );
    }
    // Workspaces can each have a server of one name.
    let mut servers = BTreeMap::<String, [usize; 3]>::new();
    for status in hub.supervisor.all_servers().iter().map(|server| server.status()) {
        let [instances, restarts, failing] = servers.entry(status.name).or_default();
        *instances += status.instances.len();
        *restarts +=
            status.instances.iter().map(|instance| instance.restarts as usize).sum::<usize>();
        *failing |= usize::from(["failed", "needs_login"].contains(&&*status.state));
    }
    let families = [
        ("server_instances", "Instances that run"),
        ("server_restarts", "Restarts of those instances"),
        ("server_failing", "1 if it cannot start, or needs a login"),
    ];
    for (at, (name, help)) in families.into_iter().enumerate() {
        out.family(name, "gauge", help);
        servers.iter().for_each(|(server, figures)| out.sample(&[("server", server)], figures[at]));
    }
    hub.metrics.write(&mut out);
    Ok(Text(out.text))
}
