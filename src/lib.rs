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

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7411);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
