//! `khabot add`, `remove` and `restart`.

use super::control_client;
use super::{Format, Place, output, success_if};
use crate::api::control::{ControlApiClient, Started};
use crate::config::Home;
use crate::supervisor::NEEDS_LOGIN;
use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use std::path::Path;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(
    override_usage = "khabot add [OPTIONS] <NAME> -- <COMMAND>...\n       khabot add [OPTIONS] <NAME> <URL>"
)]
pub struct Add {
    /// The server's name, which also starts its tools' names.
    name: String,
    /// The address of a remote server.
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    url: Option<String>,
    /// The program to run, and its arguments.
    #[arg(last = true)]
    command: Vec<String>,
    /// A variable for the program. Quote '${VAR}' to have it filled in at each start.
    #[arg(short, long, value_name = "NAME=VALUE", conflicts_with = "url", value_parser = |text: &str| pair(text, '='))]
    env: Vec<(String, String)>,
    /// A header for the remote server.
    #[arg(short = 'H', long, value_name = "NAME: VALUE", conflicts_with = "command", value_parser = |text: &str| pair(text, ':'))]
    header: Vec<(String, String)>,
    /// Who shares an instance.
    #[arg(long, value_parser = ["workspace", "shared", "client"])]
    scope: Option<String>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Remove {
    name: String,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Restart {
    /// [default: every server]
    name: Option<String>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

fn pair(text: &str, separator: char) -> Result<(String, String), String> {
    let (name, value) = text.split_once(separator).ok_or(format!("it has no `{separator}`"))?;
    Ok((name.trim().into(), if separator == ':' { value.trim() } else { value }.into()))
}

impl Add {
    fn entry(&self) -> Result<Value> {
        let mut entry = match (&self.url, self.command.split_first()) {
            (_, Some((program, args))) => {
                // `./server` means this folder, wherever the server is later used.
                let is_relative = program.contains('/') && !program.starts_with(['/', '~', '$']);
                let program =
                    if is_relative { std::path::absolute(program)? } else { program.into() };
                let anchored = |arg: &String| {
                    let is_local = (arg.starts_with("./") || arg.starts_with("../"))
                        && Path::new(arg).is_file();
                    std::path::absolute(arg)
                        .ok()
                        .filter(|_| is_local)
                        .map_or(arg.clone(), |path| path.display().to_string())
                };
                let args: Vec<_> = args.iter().map(anchored).collect();
                json!({"command": program.to_string_lossy(), "args": args})
            }
            (url, None) => {
                let url = url.as_deref().unwrap_or_default();
                ensure!(
                    url.contains("://") || url.starts_with("${"),
                    "`{url}` is not a URL\nhint: a command goes after two dashes: khabot add {} -- {url}",
                    self.name
                );
                json!({"url": url})
            }
        };
        for (key, pairs) in [("env", &self.env), ("headers", &self.header)] {
            if !pairs.is_empty() {
                entry[key] =
                    Map::from_iter(pairs.iter().map(|(name, value)| (name.clone(), json!(value))))
                        .into();
            }
        }
        if let Some(scope) = &self.scope {
            entry["scope"] = json!(scope);
        }
        Ok(entry)
    }
}

pub async fn add(home: &Home, args: Add) -> Result<ExitCode> {
    let (origin, entry) = (args.place.origin()?, args.entry()?);
    let added = control_client::or_start(home)?.add(origin, args.name, entry).await?;
    let (name, needs_login) =
        (&added.name, added.error.as_ref().is_some_and(|error| error.contains(NEEDS_LOGIN)));
    match &added.error {
        _ if args.format.json => output::json(&added)?,
        None => output::note(format_args!(
            "Added `{name}`, with {}.",
            output::count(added.tools, "tool")
        )),
        Some(_) if needs_login => output::note(format_args!(
            "Added `{name}`. It needs a login: run `khabot login {name}`."
        )),
        Some(error) => output::note(format_args!(
            "error: {error}\n`{name}` is saved all the same. Mend it in {}, or run `khabot remove {name}`.",
            home.settings().display()
        )),
    }
    success_if(added.error.is_none() || needs_login)
}

pub async fn remove(home: &Home, Remove { name, format }: Remove) -> Result<ExitCode> {
    control_client::or_start(home)?.remove(name.clone()).await?;
    match format.json {
        true => output::json(&json!({"removed": name}))?,
        false => output::note(format_args!(
            "Removed `{name}`. The settings as they were are in settings.json.bak."
        )),
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn restart(home: &Home, Restart { name, place, format }: Restart) -> Result<ExitCode> {
    let restarted = control_client::or_start(home)?.restart(place.origin()?, name).await?;
    if format.json {
        output::json(&json!({"servers": restarted}))?;
    }
    for Started { name, tools, error } in restarted.iter().filter(|_| !format.json) {
        match error {
            None => output::note(format_args!(
                "Restarted `{name}`, with {}.",
                output::count(*tools, "tool")
            )),
            Some(error) => output::note(format_args!("error: {error}")),
        }
    }
    success_if(restarted.iter().all(|server| server.error.is_none()))
}
