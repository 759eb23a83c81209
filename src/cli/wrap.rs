//! `khabot wrap`: makes a tool of a script or a program, wherever that is.

use super::{Consent, Format, output};
use crate::config::{Home, Settings};
use anyhow::{Result, ensure};
use khabot_scripts::{Draft, Listing};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A script, or a program and the words that every call starts with. Put `--` before options.
    #[arg(required = true, value_name = "FILE_OR_COMMAND")]
    words: Vec<String>,
    /// [default: the script's or the program's]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
}

pub async fn run(home: &Home, Args { words, name, consent, format }: Args) -> Result<ExitCode> {
    let draft = Draft::of(&words, name).await?;
    let name = &draft.name;
    home.furnish()?;

    let is_taken = Listing::of(&home.tools()).entries.iter().any(|entry| entry.name == *name)
        || Settings::of(home).servers.iter().any(|server| server.name == *name);
    ensure!(
        !is_taken,
        "there is already a script or a server called `{name}`\nhint: choose another with --name"
    );
    if let Some(why) = draft.fallback.as_ref().filter(|_| !format.json) {
        output::note(format_args!("note: {why}, so its --help was read"));
    }
    output::json(&draft.manifest)?;
    consent.require(&format!("Install this as `{name}`?"))?;
    let file = draft.install(&home.tools())?;
    output::note(format_args!(
        "Wrote {}, which you can edit. `khabot tools {name}` lists it.",
        file.display()
    ));
    Ok(ExitCode::SUCCESS)
}
