//! Named bearer tokens. Only their hashes are stored.

use super::document::Document;
use crate::config::Limits;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// By the hash of the token.
#[derive(Default, Serialize, Deserialize)]
pub struct Tokens(pub BTreeMap<String, Token>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: String,
    pub profile: String,
    pub workspace: Option<PathBuf>,
    #[serde(default)]
    pub created: Option<Timestamp>,
    pub expires: Option<Timestamp>,
    pub limits: Limits,
}

impl Token {
    /// A token is 192 random bits, so a fast hash with no salt is enough.
    pub fn hash(token: &[u8]) -> String {
        hex::encode(Sha256::digest(token))
    }

    pub fn is_expired(&self) -> bool {
        self.expires.is_some_and(|at| at <= Timestamp::now())
    }
}

impl Document for Tokens {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = true;
}
