//! The hub's doors: MCP and the control API on the private socket and on HTTP, REST, and the dashboard.

pub mod control;
pub mod http;
pub mod keys;
pub mod socket;
mod visits;

use std::time::Duration;

/// Accepting fails when descriptors run out, and trying again at once would only spin.
async fn pause_after(error: std::io::Error) {
    tracing::warn!("cannot accept a connection: {error}");
    tokio::time::sleep(Duration::from_millis(100)).await;
}
