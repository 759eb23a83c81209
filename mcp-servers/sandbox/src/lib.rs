//! Runs a command with most of the machine out of its reach.
//!
//! The command gets namespaces of its own, and a root folder that holds only what it may see. One
//! mechanism so covers files, sockets, ports and other processes. A helper sets that up: this same
//! program, started under the name [`HELPER`].

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod git;
mod guarded;
#[cfg(target_os = "linux")]
mod linux;
mod manifest;

pub use guarded::is_guarded;
#[cfg(target_os = "linux")]
pub use linux::helper_main;

use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// The helper's `argv[0]`. A program that uses this crate must then run [`helper_main`].
pub const HELPER: &str = "mcp-sandbox";

/// What a sandbox allows beyond the system, toolchains and its workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    /// Out of reach even inside a folder that is not.
    pub hidden: Vec<PathBuf>,
}

impl Policy {
    /// Carries a policy to a built-in server, as JSON.
    pub const VARIABLE: &str = "KHABOT_SANDBOX";
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sandbox {
    pub policy: Policy,
    pub workspace: PathBuf,
    /// What the command sees as `/tmp`. With none, it gets an empty one that ends with it.
    pub temp: Option<PathBuf>,
}

impl Sandbox {
    /// Like [`Command::new`]. To end it, send SIGTERM first, so that the helper can tidy up.
    pub fn command(&self, program: impl AsRef<OsStr>) -> io::Result<Command> {
        if cfg!(not(target_os = "linux")) {
            return Err(io::Error::other("the sandbox needs Linux"));
        }
        let mut helper = Command::new("/proc/self/exe");
        helper.arg0(HELPER).arg(serde_json::to_string(self)?).arg(program);
        Ok(helper)
    }
}

#[cfg(not(target_os = "linux"))]
pub fn helper_main() -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("the sandbox needs Linux")
}
