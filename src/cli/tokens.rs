//! `khabot token`.

use super::control_client;
use super::{Format, Place, output};
use crate::api::control::AccessApiClient;
use crate::config::{Home, Limits, Profile};
use crate::store::Token;
use anyhow::Result;
use jiff::{Span, SpanRelativeTo, Timestamp};
use serde_json::json;
use std::num::NonZeroUsize;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token, and print it. It cannot be shown again.
    Create(Create),
    /// List the tokens.
    List(Format),
    /// End a token, and all that it has in flight.
    Revoke { name: String },
}

#[derive(clap::Args)]
pub struct Create {
    /// Who it is for. The audit log shows this.
    name: String,
    /// The profile that bounds what it can reach.
    #[arg(long, default_value = Profile::DEFAULT)]
    profile: String,
    /// The folder that its servers work in [default: the scratch folder]
    #[arg(long, value_name = "FOLDER")]
    workspace: Option<std::path::PathBuf>,
    /// How long it lasts, such as 12h or 30d [default: until it is revoked]
    #[arg(long, value_name = "TIME", value_parser = from_now)]
    expires: Option<Timestamp>,
    /// Calls that it may have running at once.
    #[arg(long, default_value = "64")]
    max_concurrent: NonZeroUsize,
    /// Calls that it may make in a minute.
    #[arg(long, default_value = "6000")]
    max_per_minute: NonZeroUsize,
    #[command(flatten)]
    format: Format,
}

fn from_now(text: &str) -> Result<Timestamp, String> {
    let duration =
        text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let moment = duration
        .ok()
        .filter(|duration| duration.is_positive())
        .and_then(|duration| Timestamp::now().checked_add(duration).ok());
    moment.ok_or("give a time such as 90m, 12h, 30d or 2w".into())
}

pub async fn run(home: &Home, command: Command) -> Result<ExitCode> {
    let client = control_client::or_start(home)?;
    match command {
        Command::Create(Create {
            name,
            profile,
            workspace,
            expires,
            max_concurrent,
            max_per_minute,
            format,
        }) => {
            let limits = Limits {
                max_concurrent: Some(max_concurrent.get()),
                max_per_minute: Some(max_per_minute.get()),
            };
            let workspace = Place { workspace }.origin()?.workspace;
            let token =
                Token { name: name.clone(), profile, workspace, created: None, expires, limits };
            let secret = client.create_token(token).await?;
            if format.json {
                output::json(&json!({"name": name, "token": secret}))
            } else {
                output::line(secret)
            }?;
            output::note("Keep it now: khabot stores only its hash.");
        }
        Command::List(format) => match client.tokens().await? {
            tokens if format.json => output::json(&json!({"tokens": tokens}))?,
            tokens => output::table(tokens.iter().map(row))?,
        },
        Command::Revoke { name } => {
            client.revoke_token(name.clone()).await?;
            output::note(format_args!("Revoked `{name}`."));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn row(token: &Token) -> [String; 4] {
    let expiry = match token.expires {
        Some(_) if token.is_expired() => "expired".into(),
        Some(at) => format!("until {at:.0}"),
        None => "no expiry".into(),
    };
    let workspace = token.workspace.as_ref().map(|folder| format!("in {}", folder.display()));
    [
        token.name.clone(),
        format!("profile {}", token.profile),
        expiry,
        workspace.unwrap_or_default(),
    ]
}
