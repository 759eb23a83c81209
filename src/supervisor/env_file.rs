//! A server's `.env` file. A password manager may serve it through a named pipe.

use anyhow::{Context, Result, anyhow, ensure};
use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;

const MAX_SIZE: u64 = 1 << 20;
/// Time for the user to unlock the password manager.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn read(path: &Path) -> Result<BTreeMap<String, String>> {
    let text = text(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    let entries = dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes());
    // The parser's own error quotes the line, which may hold a secret.
    let unreadable = |index| anyhow!("entry {} of {} is not NAME=value", index + 1, path.display());
    entries.enumerate().map(|(index, entry)| entry.map_err(|_| unreadable(index))).collect()
}

async fn text(path: &Path) -> Result<String> {
    let text = match path.metadata()?.file_type().is_fifo() {
        true => tokio::time::timeout(PATIENCE, piped(path))
            .await
            .map_err(|_| anyhow!("it is a pipe that nothing wrote to in {PATIENCE:?}"))??,
        false => std::io::read_to_string(std::fs::File::open(path)?.take(MAX_SIZE + 1))?,
    };
    ensure!(text.len() as u64 <= MAX_SIZE, "it is larger than {} MiB", MAX_SIZE >> 20);
    Ok(text)
}

async fn piped(path: &Path) -> Result<String> {
    // Two readers of one pipe would each get a part.
    static READING: Mutex<()> = Mutex::const_new(());
    let (_alone, mut text) = (READING.lock().await, String::new());
    // The last reader's writer may be just closing.
    while text.is_empty() {
        pipe::OpenOptions::new()
            .open_receiver(path)?
            .take(MAX_SIZE + 1)
            .read_to_string(&mut text)
            .await?;
    }
    Ok(text)
}
