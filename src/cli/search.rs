//! `khabot search`.

use super::control_client;
use super::{Format, Place, output, tools};
use crate::api::control::{ControlApiClient, SearchRequest};
use crate::config::Home;
use crate::search::download;
use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// What the tool should do, or its name.
    #[arg(required_unless_present_any = ["fetch_model", "server"])]
    query: Vec<String>,
    /// How many tools to show [default: 5]
    #[arg(short = 'n', long)]
    limit: Option<usize>,
    /// Only this server's tools.
    #[arg(long)]
    server: Option<String>,
    /// Only what this profile allows.
    #[arg(long)]
    profile: Option<String>,
    /// Download the model (91 MB) that lets search go by meaning too.
    #[arg(long)]
    fetch_model: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

pub async fn run(home: &Home, args: Args) -> Result<ExitCode> {
    let Args { query, limit, server, profile, fetch_model, place, format } = args;
    let folder = if fetch_model { Some(fetch(home).await?) } else { None };
    let (client, origin) = (control_client::or_start(home)?, place.origin()?);
    if let Some(folder) = folder.filter(|_| query.is_empty() && server.is_none()) {
        // Learning the catalog and asking after the index are what start the indexing.
        client.tools(origin, None, None).await?;
        let status = client.status().await?.search;
        if format.json {
            output::json(&status)?;
        }
        output::note(format_args!(
            "The model is in {}. `khabot status` says when indexing is done.",
            folder.display()
        ));
        return Ok(ExitCode::SUCCESS);
    }
    let request = SearchRequest { query: query.join(" "), server, limit, profile };
    let matches = client.search(origin, request).await?;
    if format.json {
        output::json(&matches)?;
    } else {
        tools::show(&matches.tools)?;
        matches.note.iter().for_each(output::note);
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn fetch(home: &Home) -> Result<std::path::PathBuf> {
    let style = ProgressStyle::with_template(
        "Fetching the model {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta}",
    )?;
    let bar = ProgressBar::new(download::SIZE).with_style(style);
    let fetched = download::fetch(home, |bytes| bar.inc(bytes)).await;
    bar.finish_and_clear();
    fetched.map_err(|error| {
        anyhow::anyhow!(
            "{error:#}\nhint: search works without it; `search.model` can name a folder instead"
        )
    })
}
