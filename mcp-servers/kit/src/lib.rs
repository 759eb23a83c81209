//! What khabot's built-in MCP servers share.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod call;
mod clip;
pub mod content;
mod edit;
pub mod file;
pub mod folder;
mod group;
mod markdown;
mod place;
mod toolbox;
mod transport;
mod validator;

pub use call::{AGENT_KEY, APPROVED_KEY, ASK_KEY, Ask, Call};
pub use clip::Clip;
pub use edit::Replacement;
pub use group::{Exit, Group};
pub use markdown::{Markdown, parse_yaml};
pub use place::{MAX_UPDATED, Place};
pub use rmcp::ServerHandler;
pub use rmcp::model::{CallToolResult, ContentBlock};
pub use toolbox::{Effect, FIXED_LIST_TTL, Toolbox, definition, server_info, unknown_tool};
pub use transport::{Reader, Writer, serve, serve_stdio};
pub use validator::Validator;

/// `mcpServers`, `MCPSERVERS` and `mcp_servers` are one key.
pub fn same_key(a: &str, b: &str) -> bool {
    fn letters(key: &str) -> impl Iterator<Item = u8> {
        key.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7411);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
