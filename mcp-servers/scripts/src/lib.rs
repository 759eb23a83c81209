//! Serves scripts as MCP tools. `forms` reads a script without running it, and `run` calls it.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod argv;
mod entry;
mod forms;
mod problem;
mod run;
mod script;
mod server;
mod wrap;

pub use entry::{Entry, Listing};
pub use problem::Problem;
pub use run::Defaults;
pub use server::Server;
pub use wrap::Draft;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7411);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
