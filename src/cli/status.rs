//! `khabot status` and `khabot stop`. Neither starts a daemon.

use super::control_client;
use super::{Format, output};
use crate::api::control::ControlApiClient;
use crate::config::{Home, SettingsFile};
use crate::search::SearchStatus;
use crate::supervisor::ServerStatus;
use anyhow::Result;
use serde_json::json;
use std::process::ExitCode;

/// What init scripts and `systemctl status` give for a service that is not running.
const NOT_RUNNING: u8 = 3;

pub async fn show(home: &Home, format: &Format) -> Result<ExitCode> {
    let Some(client) = control_client::if_running(home)? else { return show_stopped(home, format) };
    let status = client.status().await?;
    if format.json {
        output::json(&status)?;
        return Ok(ExitCode::SUCCESS);
    }
    let clients = output::count(status.clients, "client");
    output::line(format_args!(
        "khabot {} is serving {} as process {}, with {clients}",
        status.version, status.url, status.pid
    ))?;
    output::line(describe(&status.search))?;
    output::table(status.servers.iter().map(row))?;
    if status.servers.is_empty() {
        output::note("It has no servers. Add one with `khabot add`.");
    }
    for error in status.servers.iter().filter_map(|server| server.error.as_ref()) {
        output::line(format_args!("\n{error}"))?;
    }
    for ServerStatus { name, changed, .. } in
        status.servers.iter().filter(|server| !server.changed.is_empty())
    {
        let changed = Vec::from_iter(changed.iter().map(String::as_str)).join(", ");
        output::line(format_args!(
            "\nserver `{name}` has changed these tools: {changed}\nhint: run `khabot approve {name}`"
        ))?;
    }
    output::warnings(&status.problems);
    Ok(ExitCode::SUCCESS)
}

fn describe(search: &SearchStatus) -> String {
    match search {
        SearchStatus { error: Some(error), .. } => format!("Search is lexical: {error}"),
        SearchStatus { model: None, .. } => {
            "Search is lexical; `khabot search --fetch-model` adds meaning.".into()
        }
        SearchStatus { ready: false, progress, .. } => {
            format!("Search is lexical until indexing is done ({:.0}%).", progress * 100.0)
        }
        _ => "Search is hybrid, and indexing is done.".into(),
    }
}

fn row(server: &ServerStatus) -> [String; 3] {
    let instances = server.instances.iter().map(|instance| {
        let pid = instance.pid.map(|pid| format!("process {pid}"));
        let place = instance.workspace.as_ref().map(|folder| format!("in {}", folder.display()));
        let restarts = (instance.restarts > 0)
            .then(|| format!("({})", output::count(instance.restarts as usize, "restart")));
        [pid, place, restarts].into_iter().flatten().collect::<Vec<_>>().join(" ")
    });
    [server.name.clone(), server.state.clone(), instances.collect::<Vec<_>>().join(", ")]
}

fn show_stopped(home: &Home, format: &Format) -> Result<ExitCode> {
    let mut settings = SettingsFile::new(home.settings());
    if home.settings().exists() {
        settings.reload();
    }
    let problems: Vec<_> = settings.problems.iter().map(ToString::to_string).collect();
    if format.json {
        output::json(&json!({"running": false, "pid": null, "url": null, "problems": problems}))?;
    } else {
        output::line("khabot is not running. It starts when an editor or a command needs it.")?;
        output::warnings(&problems);
    }
    Ok(ExitCode::from(NOT_RUNNING))
}

pub async fn stop(home: &Home, format: &Format) -> Result<ExitCode> {
    let client = control_client::if_running(home)?;
    if let Some(client) = &client {
        // The connection closing is the real answer: by then every server is gone.
        _ = client.stop().await;
        client.on_disconnect().await;
    }
    match client {
        _ if format.json => output::json(&json!({"stopped": client.is_some()}))?,
        Some(_) => output::note("Stopped khabot and its servers."),
        None => output::note("khabot is not running."),
    }
    Ok(ExitCode::SUCCESS)
}
