//! The name by which hubs know each other, and so notice a circle among them.

use super::document::{self, Document};
use crate::config::{Home, random_id};
use serde::{Deserialize, Serialize};

pub const FILE: &str = "identity.json";

#[derive(Serialize, Deserialize)]
struct Identity(String);

impl Document for Identity {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = false;
}

pub fn load_or_make(home: &Home) -> String {
    let path = home.path().join(FILE);
    let Identity(id) = document::load(&path).ok().flatten().unwrap_or_else(|| {
        let made = Identity(random_id()[..12].into());
        _ = document::save(&path, &made).inspect_err(|error| tracing::warn!("{error:#}"));
        made
    });
    id
}
