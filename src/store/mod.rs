//! Files that khabot itself writes under its home.

pub mod backup;
mod blobs;
pub mod chronicle;
pub mod document;
pub mod identity;
mod log_file;
mod redaction;
pub mod results;
pub mod shelf;
mod tokens;
mod trust;
mod vault;

pub use blobs::Blobs;
pub use log_file::LogFile;
pub use redaction::{REDACTED, SHORTEST_SECRET, redacted};
pub use tokens::{Token, Tokens};
pub use trust::{Files, Trust};
pub use vault::Vault;

use anyhow::{Context, Result};

/// Runs what waits for the disk.
pub fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let running = tokio::task::spawn_blocking(work);
    async { running.await.context("the store failed")? }
}
