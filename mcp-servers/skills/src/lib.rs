//! An MCP server for skills. Each is a tool, so that search finds it, a prompt, and an entry of the
//! skills extension.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod library;
mod server;

pub use library::Library;
pub use server::Server;
