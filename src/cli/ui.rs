//! `khabot ui`.

use super::control_client;
use super::{Format, Place, login, output};
use crate::api::control::DashboardApiClient;
use crate::config::Home;
use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Only print the link.
    #[arg(long, alias = "no-open")]
    no_browser: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

pub async fn run(home: &Home, Args { no_browser, place, format }: Args) -> Result<ExitCode> {
    let link = control_client::or_start(home)?.invite(place.origin()?).await?;
    if format.json {
        output::json(&serde_json::json!({"url": link}))?;
    } else {
        output::line(&link)?;
        output::note("This link signs in once, within five minutes.");
    }
    if !no_browser && !format.json {
        login::open(&link);
    }
    Ok(ExitCode::SUCCESS)
}
