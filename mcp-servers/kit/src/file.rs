//! Reads a file that a person has named, which may be anything.

use anyhow::{Context, Result, ensure};
use std::io::Read;
use std::path::Path;

/// The error is a clause about "it". `limit` is a whole number of MiB, in bytes.
pub fn bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    // Opening a named pipe would block for ever.
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is larger than {} MiB", limit >> 20);
    Ok(bytes)
}

/// A byte order mark stays.
pub fn text(path: &Path, limit: u64) -> Result<String> {
    let text = String::from_utf8(bytes(path, limit)?).ok();
    text.filter(|text| !text.contains('\0')).context("it is not UTF-8; save it as UTF-8")
}
