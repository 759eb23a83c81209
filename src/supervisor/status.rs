//! What `khabot status` says about a server. Finding out never touches the server.

use super::{Failure, Server};
use crate::config::Scope;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    /// `disabled`, `stopped`, `starting`, `running` or `failed`.
    pub state: String,
    pub scope: Scope,
    pub instances: Vec<InstanceStatus>,
    pub error: Option<Failure>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct InstanceStatus {
    pub pid: Option<i32>,
    /// None until the handshake is done.
    pub protocol: Option<String>,
    pub workspace: Option<PathBuf>,
    pub clients: usize,
    pub calls: usize,
    pub restarts: u32,
}

impl Server {
    pub fn status(&self) -> ServerStatus {
        let instances: Vec<_> =
            self.instances().iter().filter_map(|found| found.status()).collect();
        let (settings, error) = (self.settings(), self.trouble.lock().clone());
        let state = match () {
            () if !settings.enabled => "disabled",
            () if instances.iter().any(|instance| instance.protocol.is_some()) => "running",
            () if error.is_some() => "failed",
            () if instances.is_empty() => "stopped",
            () => "starting",
        };
        let (name, scope) = (self.name.clone(), settings.definition.scope);
        ServerStatus { name, state: state.into(), scope, instances, error }
    }
}
