//! What `khabot status` says about a server. Finding out never touches the server.

use super::{Failure, Server};
use crate::config::Scope;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Clone, Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    /// `disabled`, `stopped`, `starting`, `running`, `needs_login` or `failed`.
    pub state: String,
    pub scope: Scope,
    pub instances: Vec<InstanceStatus>,
    pub error: Option<Failure>,
    /// Tools whose definitions wait for approval.
    pub changed: BTreeSet<String>,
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
            () if error.as_ref().is_some_and(|error| error.contains(super::NEEDS_LOGIN)) => {
                "needs_login"
            }
            () if instances.iter().any(|instance| instance.protocol.is_some()) => "running",
            () if error.is_some() => "failed",
            () if instances.is_empty() => "stopped",
            () => "starting",
        };
        let (name, scope) = (self.name.clone(), settings.definition.scope);
        let changed = self.changes(None).into_iter().map(|change| change.tool).collect();
        ServerStatus { name, state: state.into(), scope, instances, error, changed }
    }
}
