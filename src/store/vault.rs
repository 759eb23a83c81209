//! Secrets: in the system keyring where there is one, and otherwise in a file of mode 0600.
//!
//! The file lists every name either way, so a name that is not there costs no trip to the keyring,
//! which may prompt the user.

use super::document::{self, Document};
use crate::config::{Home, digest};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Default, Serialize, Deserialize)]
struct Index(BTreeMap<String, Place>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Place {
    Keyring,
    File(String),
}

impl Document for Index {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = true;
}

#[derive(Clone)]
pub struct Vault {
    path: PathBuf,
    writing: Arc<Mutex<()>>,
}

impl Vault {
    pub fn new(home: &Home) -> Self {
        Self { path: home.secrets(), writing: Arc::default() }
    }

    /// Each name, and whether it is in the keyring.
    pub fn names(&self) -> Result<Vec<(String, bool)>> {
        Ok(self
            .index()?
            .0
            .into_iter()
            .map(|(name, place)| (name, matches!(place, Place::Keyring)))
            .collect())
    }

    pub async fn get(&self, name: &str) -> Result<Option<String>> {
        match self.index()?.0.remove(name) {
            None => Ok(None),
            Some(Place::File(value)) => Ok(Some(value)),
            Some(Place::Keyring) => {
                let value = self.blocking(name, |_, name| Ok(entry(name)?.get_password()?)).await;
                value
                    .map(Some)
                    .with_context(|| format!("the keyring does not give the secret `{name}`"))
            }
        }
    }

    /// Says whether the keyring took it.
    pub async fn set(&self, name: &str, value: String) -> Result<bool> {
        self.blocking(name, move |path, name| {
            document::update(path, |index: &mut Index| {
                let is_in_keyring =
                    entry(name).and_then(|entry| entry.set_password(&value)).is_ok();
                index.0.insert(
                    name.0.clone(),
                    if is_in_keyring { Place::Keyring } else { Place::File(value) },
                );
                Ok(is_in_keyring)
            })
        })
        .await
    }

    /// Says whether there was one.
    pub async fn remove(&self, name: &str) -> Result<bool> {
        self.blocking(name, |path, name| {
            document::update(path, |index: &mut Index| match index.0.remove(&name.0) {
                Some(Place::Keyring) => {
                    match entry(name).and_then(|entry| entry.delete_credential()) {
                        Ok(()) | Err(keyring::Error::NoEntry) => Ok(true),
                        Err(error) => Err(error).context("the keyring does not let go of it"),
                    }
                }
                place => Ok(place.is_some()),
            })
        })
        .await
    }

    fn index(&self) -> Result<Index> {
        // The parser's own error could quote a value.
        let index = document::load(&self.path).map_err(|error| anyhow::anyhow!("{error}"))?;
        Ok(index.unwrap_or_default())
    }

    async fn blocking<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&PathBuf, &Name) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.index()?;
        let (vault, name) = (self.clone(), Name(name.into(), digest(&self.path.to_string_lossy())));
        super::blocking(move || {
            let _writing = vault.writing.lock();
            work(&vault.path, &name)
        })
        .await
    }
}

/// A secret's name, and a digest of its home: two homes share one keyring.
struct Name(String, String);

fn entry(Name(name, home): &Name) -> keyring::Result<keyring::Entry> {
    keyring::Entry::new("khabot", &format!("{name} ({home:.8})"))
}
