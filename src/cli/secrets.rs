//! `khabot secret`. A value is never an argument, which other users and the shell's history see.

use super::control_client;
use super::{Format, output};
use crate::api::control::{AccessApiClient, Secret};
use crate::config::Home;
use anyhow::{Result, ensure};
use std::io::{IsTerminal, Read};
use std::process::ExitCode;

const MAX_SIZE: usize = 64 << 10;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret, typed at a prompt or read from stdin.
    Set { name: String },
    /// List the secrets' names.
    List(Format),
    /// Delete a secret.
    Remove { name: String },
}

pub async fn run(home: &Home, command: Command) -> Result<ExitCode> {
    let place = |secret: &Secret| {
        if secret.is_in_keyring {
            "the system keyring".into()
        } else {
            home.secrets().display().to_string()
        }
    };
    match command {
        Command::Set { name } => {
            let value = read_value(&name)?;
            let secret = control_client::or_start(home)?.set_secret(name, value).await?;
            output::note(format_args!(
                "Stored in {}. Use it in the settings as ${{secret:{}}}.",
                place(&secret),
                secret.name
            ));
        }
        Command::List(format) => match control_client::or_start(home)?.secrets().await? {
            secrets if format.json => output::json(&serde_json::json!({"secrets": secrets}))?,
            secrets => {
                output::table(secrets.iter().map(|secret| [secret.name.clone(), place(secret)]))?
            }
        },
        Command::Remove { name } => {
            control_client::or_start(home)?.remove_secret(name.clone()).await?;
            output::note(format_args!("Deleted the secret `{name}`."));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn read_value(name: &str) -> Result<String> {
    let text = match std::io::stdin().is_terminal() {
        true => rpassword::prompt_password(format!("Value of {name}: "))?,
        false => std::io::read_to_string(std::io::stdin().take(MAX_SIZE as u64 + 1))?,
    };
    ensure!(text.len() <= MAX_SIZE, "a secret is at most {} KiB", MAX_SIZE >> 10);
    let value = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(!value.is_empty(), "the value is empty");
    Ok(value.into())
}
