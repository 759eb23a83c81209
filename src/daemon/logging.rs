//! The hub's own log.

use crate::config::Home;
use crate::store::LogFile;
use anyhow::{Context, Result};
use std::sync::Arc;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

const PART_SIZE: u64 = 8 << 20;

/// Logs to the home, and also to stderr when the user is watching.
pub fn start(home: &Home, is_detached: bool) -> Result<()> {
    let level = std::env::var("KHABOT_LOG").ok().filter(|level| !level.is_empty());
    let level = level.map_or(Ok(Level::INFO), |level| level.parse());
    let level = level.context("KHABOT_LOG must be error, warn, info, debug or trace")?;
    let file = Arc::new(LogFile::new(home.hub_log(), PART_SIZE));
    tracing_subscriber::registry()
        // Libraries are left out: at their finer levels they print whole requests.
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
        .with(fmt::layer().with_target(false).log_internal_errors(false).with_writer(file))
        .with((!is_detached).then(|| {
            fmt::layer().with_target(false).log_internal_errors(false).with_writer(std::io::stderr)
        }))
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}
