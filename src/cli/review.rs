//! `khabot approve` and `khabot trust`: each shows a change, and takes the user's yes to it.

use super::control_client;
use super::{Consent, Format, Place, output};
use crate::api::control::AccessApiClient;
use crate::config::Home;
use crate::supervisor::Caller;
use anyhow::Result;
use serde_json::json;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Approve {
    /// [default: every server]
    server: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Trust {
    /// Withdraw the trust.
    #[arg(long)]
    revoke: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

pub async fn approve(
    home: &Home,
    Approve { server, consent, place, format }: Approve,
) -> Result<ExitCode> {
    let (client, origin) = (control_client::or_start(home)?, place.origin()?);
    let changes = client.changes(origin.clone(), server).await?;
    if format.json {
        output::json(&json!({"changes": changes}))?;
    }
    for change in changes.iter().filter(|_| !format.json) {
        output::line(format_args!(
            "server `{}`, tool `{}`:\n{}",
            change.server, change.tool, change.diff
        ))?;
    }
    if changes.is_empty() {
        output::note("No tool has changed.");
        return Ok(ExitCode::SUCCESS);
    }
    let count = output::count(changes.len(), "change");
    consent.require(&format!("Approve {count}?"))?;
    for of_one_server in changes.chunk_by(|a, b| a.server == b.server) {
        let fingerprints = of_one_server.iter().map(|change| change.fingerprint.clone()).collect();
        client.approve(origin.clone(), of_one_server[0].server.clone(), fingerprints).await?;
    }
    output::note(format_args!("Approved {count}."));
    Ok(ExitCode::SUCCESS)
}

pub async fn trust(
    home: &Home,
    Trust { revoke, consent, place, format }: Trust,
) -> Result<ExitCode> {
    let (client, origin) = (control_client::or_start(home)?, place.origin()?);
    if revoke {
        let workspace = Caller::owner(origin).folder(home);
        client.trust(workspace.clone(), None, None).await?;
        output::note(format_args!("{} is not trusted.", workspace.display()));
        return Ok(ExitCode::SUCCESS);
    }
    let review = client.review(origin).await?;
    let folder = review.workspace.display().to_string();
    if format.json {
        output::json(&review)?;
    } else if !review.is_trusted {
        if review.diff.contains("\n@@") && review.workspace.join(".khabot/settings.json").exists() {
            output::line(format_args!(".khabot/settings.json:\n{}", review.diff))?;
        }
        output::line(review.scripts_diff.trim_end())?;
    }
    if !review.is_trusted {
        consent.require(&format!(
            "Trust {folder}? Servers will run there as soon as an editor opens it."
        ))?;
        client.trust(review.workspace, Some(review.settings), Some(review.scripts)).await?;
    }
    output::note(format_args!("{folder} is trusted."));
    Ok(ExitCode::SUCCESS)
}
