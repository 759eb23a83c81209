//! One local hub that supervises MCP servers and serves them to every editor.
//!
//! Each module uses only those listed below it. `ARCHITECTURE.md` has the map.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

pub mod cli;

mod daemon;

mod api;

mod editors;

mod evals;

mod schedules;

mod agents;

mod models;

mod hub;

mod search;

mod supervisor;

mod telemetry;

mod wire;

mod store;

mod config;

mod platform;

/// The parsers, for `fuzz/`.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::agents::conversation::Conversation;
    pub use crate::config::{Home, Reference, Rule, Template};
    pub use crate::hub::{meta::json_path, schema};
    pub use crate::store::shelf;
    pub use crate::wire::{Message, Outline, Raw, lines};
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7411);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
