//! `khabot doctor`.

use super::{install, keys, service, start_each};
use crate::api::control::{AgentsApiClient, ControlApiClient, SchedulesApiClient, Status};
use crate::cli::control_client;
use crate::cli::control_client::Client;
use crate::cli::{Consent, Format, Place, output, success_if};
use crate::config::{Home, Settings};
use crate::editors::import::words;
use crate::editors::install::Installation;
use crate::editors::{EDITORS, Editor};
use crate::store::shelf::Job;
use crate::supervisor::Origin;
use crate::wire::Raw;
use anyhow::Result;
use serde::Serialize;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Check {
    area: &'static str,
    level: Level,
    message: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn pass(&mut self, area: &'static str, message: impl Into<String>) {
        self.0.push(Check { area, level: Level::Ok, message: message.into(), fix: None });
    }

    /// A hint in the text is a better fix than the usual one.
    fn flag(&mut self, area: &'static str, level: Level, text: &str, usual_fix: &str) {
        let (message, fix) = text.split_once("\nhint: ").unwrap_or((text, usual_fix));
        self.0.push(Check { area, level, message: message.into(), fix: Some(fix.into()) });
    }

    async fn hub(&mut self, home: &Home, origin: &Origin, consent: &Consent) -> Result<()> {
        let client = control_client::or_start(home)?;
        keys::offer(home, &client, origin, consent).await?;
        let agents = client.agents(origin.clone()).await?;
        let status = client.status().await?;
        self.pass("daemon", format!("khabot {} serves {}", status.version, status.url));
        let problems =
            std::collections::BTreeSet::from_iter(status.problems.iter().chain(&agents.problems));
        problems.iter().for_each(|problem| {
            self.flag(
                "settings",
                Level::Error,
                problem,
                &format!("mend the file, in {} or the project's .khabot", home.path().display()),
            )
        });
        if problems.is_empty() {
            self.pass("settings", "they have no fault");
        }
        self.servers(&client, origin, &status).await?;
        for agent in agents.agents {
            match client
                .check(origin.clone(), Job { agent: Some(agent.name.clone()), ..Job::default() })
                .await
            {
                Ok(partner) => self.pass("models", partner),
                Err(error) => {
                    let level = if agent.model.is_some() { Level::Error } else { Level::Warning };
                    self.flag(
                        "models",
                        level,
                        &format!("agent `{}`: {error}", agent.name),
                        "mend its `model`, or that provider",
                    );
                }
            }
        }
        let is_taken = Settings::of(home).servers.iter().any(|server| server.name == "shell");
        let shell = if is_taken { "khabot-shell__bash" } else { "shell__bash" };
        for name in keys::unstored(home, &client, origin).await? {
            self.flag(
                "keys",
                Level::Warning,
                &format!("desktop editors and schedules lack {name}"),
                &format!("run `khabot doctor --yes`, or `khabot secret set {name}`"),
            );
        }
        match client
            .call(
                origin.clone(),
                shell.into(),
                Some(Raw::literal(r#"{"command":"true"}"#)),
                None,
                None,
            )
            .await
        {
            Ok(result) if !result.has_flag("isError") => {
                self.pass("sandbox", "the shell runs in it")
            }
            other => {
                let why = other.map_or_else(
                    |error| error.to_string(),
                    |result| result.member("content").unwrap_or(Raw::NULL).text().into(),
                );
                self.flag(
                    "sandbox",
                    Level::Warning,
                    &format!("a command did not run unasked: {why}"),
                    "it needs Linux 5.12 with unprivileged user namespaces, and no rule against it",
                );
            }
        }
        match (status.search.error, status.search.model) {
            (Some(error), _) => {
                self.flag("search", Level::Error, &error, "run `khabot search --fetch-model`")
            }
            (None, Some(_)) => self.pass("search", "it has its model"),
            (None, None) => self.flag(
                "search",
                Level::Warning,
                "it goes by words alone",
                "run `khabot search --fetch-model`",
            ),
        }
        let schedules = client.schedules().await.unwrap_or_default();
        for (name, error) in
            schedules.iter().filter_map(|schedule| Some((&schedule.name, schedule.error.as_ref()?)))
        {
            self.flag(
                "schedules",
                Level::Error,
                &format!("`{name}`: {error}"),
                "mend it under `schedules`",
            );
        }
        if schedules.iter().any(|schedule| schedule.is_active) && !service::file()?.exists() {
            self.flag(
                "schedules",
                Level::Warning,
                "they stop at the next reboot",
                "run `khabot service install`",
            );
        }
        Ok(())
    }

    /// One that is running has shown that it can, and is left alone.
    async fn servers(&mut self, client: &Client, origin: &Origin, status: &Status) -> Result<()> {
        let (running, others): (Vec<_>, Vec<_>) = status
            .servers
            .iter()
            .filter(|server| server.state != "disabled")
            .partition(|server| server.state == "running");
        running
            .iter()
            .for_each(|server| self.pass("servers", format!("`{}` is running", server.name)));
        for started in
            start_each(client, origin, others.iter().map(|server| server.name.clone()).collect())
                .await?
        {
            match started.error {
                None => self.pass(
                    "servers",
                    format!(
                        "`{}` starts, with {}",
                        started.name,
                        output::count(started.tools, "tool")
                    ),
                ),
                Some(error) => self.flag(
                    "servers",
                    Level::Error,
                    &error,
                    &format!("see `khabot logs {}`", started.name),
                ),
            }
        }
        for server in status.servers.iter().filter(|server| !server.changed.is_empty()) {
            self.flag(
                "servers",
                Level::Warning,
                &format!("`{}` has changed its tools", server.name),
                &format!("run `khabot approve {}`", server.name),
            );
        }
        Ok(())
    }

    fn editor(&mut self, home: &Home, editor: &Editor) -> Result<()> {
        let (installation, title, again) = (
            Installation::open(home, editor)?,
            &editor.title,
            format!("khabot install {}", editor.name),
        );
        let (entry, twice) = (
            installation.own_entry()?.map(|(_, entry)| entry),
            install::names(&installation, &[]).unwrap_or_default(),
        );
        let command = entry.as_ref().and_then(|entry| words(entry).first().copied());
        match command.filter(|command| which::which(command).is_err()) {
            _ if entry.is_none() => self.flag(
                "editors",
                Level::Warning,
                &format!("{title} does not use khabot"),
                &format!("run `{again}`"),
            ),
            Some(command) => self.flag(
                "editors",
                Level::Error,
                &format!("{title} starts {command}, which is not there"),
                &format!("run `{again}`"),
            ),
            None if !twice.is_empty() => self.flag(
                "editors",
                Level::Warning,
                &format!("{title} also runs {twice} itself"),
                &format!("run `{again} --replace`"),
            ),
            None => self.pass("editors", format!("{title} uses khabot")),
        }
        Ok(())
    }
}

pub async fn run(home: &Home, Args { consent, place, format }: Args) -> Result<ExitCode> {
    let mut checks = Checks::default();
    if let Err(error) = checks.hub(home, &place.origin()?, &consent).await {
        checks.flag("daemon", Level::Error, &format!("{error:#}"), "see `khabot logs`");
    }
    for editor in EDITORS.iter().filter(|editor| editor.is_present()) {
        if let Err(error) = checks.editor(home, editor) {
            checks.flag("editors", Level::Error, &format!("{error:#}"), "mend that file");
        }
    }
    let is_well = checks.0.iter().all(|check| check.level != Level::Error);
    if format.json {
        output::json(&serde_json::json!({"ok": is_well, "checks": checks.0}))?;
    }
    for Check { area, level, message, fix } in checks.0.iter().filter(|_| !format.json) {
        let (mark, indent) = (["✓", "!", "✗"][*level as usize], format!("\n{:13}", ""));
        let fix = fix.as_ref().map_or(String::new(), |fix| format!("\nfix: {fix}"));
        output::line(format_args!(
            "{mark} {area:11}{}",
            format!("{message}{fix}").replace('\n', &indent)
        ))?;
    }
    success_if(is_well)
}
