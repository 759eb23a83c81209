//! A JSON file that carries its format version.

use crate::platform::files;
use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::ErrorKind;
use std::path::Path;

pub trait Document: Serialize + DeserializeOwned {
    const FORMAT: u32;
    /// Whether losing the file would lose something of the user's, so that it is worth an fsync.
    const IS_PRECIOUS: bool;
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    data: T,
}

/// Gives `None` if there is no such file.
pub fn load<T: Document>(path: &Path) -> Result<Option<T>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let parsed = serde_json::from_str::<Stored<T>>(&text);
    let format = match &parsed {
        Ok(stored) => stored.format,
        Err(_) => serde_json::from_str::<Stored<serde::de::IgnoredAny>>(&text)
            .map_or(T::FORMAT, |stored| stored.format),
    };
    ensure!(format == T::FORMAT, "{} has format {format}, from a newer khabot", path.display());
    Ok(Some(parsed.with_context(|| format!("{} is damaged", path.display()))?.data))
}

pub fn save<T: Document>(path: &Path, data: &T) -> Result<()> {
    let content = serde_json::to_vec(&Stored { format: T::FORMAT, data })?;
    if T::IS_PRECIOUS {
        files::replace_durably(path, &content)
    } else {
        files::replace(path, &content)
    }
}

/// Changes a document. One that cannot be read is left alone, so nothing in it is lost.
pub fn update<T: Document + Default, R>(
    path: &Path,
    change: impl FnOnce(&mut T) -> Result<R>,
) -> Result<R> {
    let mut data = load(path)?.unwrap_or_default();
    let result = change(&mut data)?;
    save(path, &data)?;
    Ok(result)
}
