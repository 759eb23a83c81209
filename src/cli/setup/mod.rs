//! The commands that set khabot up, and check that it is.

pub mod doctor;
pub mod import;
pub mod init;
pub mod install;
mod keys;
pub mod service;

use crate::api::control::{ControlApiClient, Started};
use crate::cli::control_client::Client;
use crate::supervisor::Origin;
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};

const AT_ONCE: usize = 8;

/// Starts each server, which reads its tools.
async fn start_each(
    client: &Client,
    origin: &Origin,
    names: Vec<String>,
) -> anyhow::Result<Vec<Started>> {
    let bar = ProgressBar::new(names.len() as u64).with_style(ProgressStyle::with_template(
        "Starting the servers {wide_bar} {pos} of {len}",
    )?);
    bar.tick();
    let start = async |name: String| {
        let outcome = client.restart(origin.clone(), Some(name.clone())).await;
        bar.inc(1);
        outcome.unwrap_or_else(|error| {
            vec![Started { name, tools: 0, error: Some(error.to_string().into()) }]
        })
    };
    let started = stream::iter(names).map(start).buffered(AT_ONCE).concat().await;
    bar.finish_and_clear();
    Ok(started)
}
