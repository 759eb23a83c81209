//! JSON-RPC over raw JSON, the two eras of MCP, and the transports that carry them.
//!
//! Only envelopes are parsed. Arguments and results stay slices of the bytes that arrived.

pub mod era;
mod error;
pub mod headers;
mod json;
pub mod lines;
mod message;
pub mod mirror;
mod outbox;
mod outline;
mod peer;
pub mod remote;
mod scan;
#[cfg(test)]
mod tests;

pub use error::{RpcError, code};
pub use json::{Object, Raw};
pub use message::{Malformed, Message, Notification, Outcome, Request};
pub use outbox::Outbox;
pub use outline::Outline;
pub use peer::{Call, Event, Handler, Peer, Reply, Unanswered, Unattributed};

/// The largest message, in either direction and on any transport.
pub const MAX_FRAME: usize = 64 << 20;

pub fn too_large() -> String {
    format!("the message is larger than the limit of {} MiB", MAX_FRAME >> 20)
}

/// The start of some output, cut between words: half of a secret could not be redacted.
pub fn excerpt(output: &[u8], limit: usize) -> String {
    let Some((start, _)) = output.split_at_checked(limit).filter(|(_, rest)| !rest.is_empty())
    else {
        return String::from_utf8_lossy(output).into();
    };
    let end =
        start.iter().rposition(|byte| byte.is_ascii_whitespace() || *byte == b'"').unwrap_or(0);
    format!("{}…", String::from_utf8_lossy(&start[..end]))
}
