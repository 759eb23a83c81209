//! What a sandbox allows beyond its workspace.

use super::Template;
use super::reader::{Node, Result};
use super::server::path;
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SandboxSettings {
    pub read: Vec<Template>,
    pub write: Vec<Template>,
    pub network: bool,
}

impl SandboxSettings {
    pub(super) fn read(node: Node) -> Result<Self> {
        node.fields(|fields| {
            Ok(Self {
                read: fields.list("read", path)?,
                write: fields.list("write", path)?,
                network: fields.get("network", Node::flag)?.unwrap_or(false),
            })
        })
    }

    /// A server's `sandbox`: `true` for the usual one, or an object for its own.
    pub(super) fn of_server(node: Node, usual: &Self) -> Result<Option<Self>> {
        match node.flag() {
            Ok(is_on) => Ok(is_on.then(|| usual.clone())),
            Err(_) if node.text().is_ok() => Err(node.must_be("true, false or an object")),
            Err(_) => Self::read(node).map(Some),
        }
    }
}
