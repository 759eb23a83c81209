//! Runs backends: starts them when they are needed, restarts them, and ends them.
//!
//! A [`Server`] is an entry in the settings. It has an `Instance` for each scope that has used it,
//! and a running instance has a [`Backend`]. A caller reaches all that through a [`Link`].

mod backend;
mod backoff;
mod caller;
mod catalog;
mod connection;
mod discovery;
mod handshake;
mod inbox;
mod instance;
mod launch;
mod link;
mod repair;
mod saved;
mod server;
mod server_log;
mod status;

pub use caller::{Caller, Origin};
pub use catalog::{Catalog, Kind};
pub use instance::Lease;
pub use launch::PARENT_VARIABLE;
pub use link::Link;
pub use server::Server;
pub use status::ServerStatus;

use crate::config::{Home, Settings};
use crate::store::{Trust, document};
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Why a server cannot be used, worded for a user or a model.
pub type Failure = Arc<str>;

pub struct Supervisor {
    common: Arc<Common>,
    servers: Mutex<Vec<Arc<Server>>>,
}

/// What all servers share.
struct Common {
    home: Home,
    settings: Mutex<Arc<Settings>>,
    trust: Mutex<Trust>,
    /// Counts changes to anything that a listing shows.
    changes: watch::Sender<u64>,
    discovery_slots: Semaphore,
    login_path: OnceCell<Option<String>>,
    runs: TaskTracker,
    shutdown: CancellationToken,
}

impl Common {
    fn announce_change(&self) {
        self.changes.send_modify(|count| *count += 1);
    }
}

impl Supervisor {
    pub fn new(home: Home) -> Self {
        let trust = document::load(&home.trust()).inspect_err(|error| tracing::warn!("{error:#}"));
        let common = Common {
            trust: Mutex::new(trust.ok().flatten().unwrap_or_default()),
            home,
            settings: Mutex::default(),
            changes: watch::Sender::new(0),
            discovery_slots: Semaphore::new(discovery::AT_ONCE),
            login_path: OnceCell::new(),
            runs: TaskTracker::new(),
            shutdown: CancellationToken::new(),
        };
        Self { common: Arc::new(common), servers: Mutex::default() }
    }

    /// Takes on new settings. Only servers whose definition changed are restarted.
    pub fn apply(&self, settings: Arc<Settings>) {
        let mut servers = self.servers.lock();
        let mut former = std::mem::take(&mut *servers);
        for wanted in &settings.servers {
            let kept = former.iter().position(|server| server.update(wanted));
            servers.push(match kept {
                Some(index) => former.remove(index),
                None => Server::new(self.common.clone(), wanted.clone()),
            });
        }
        former.iter().for_each(|server| server.retire());
        *self.common.settings.lock() = settings;
        self.common.announce_change();
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.common.settings.lock().clone()
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        self.servers.lock().clone()
    }

    pub fn change_count(&self) -> u64 {
        *self.common.changes.borrow()
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.common.changes.subscribe()
    }

    pub fn update_trust(&self, change: impl FnOnce(&mut Trust)) -> anyhow::Result<()> {
        *self.common.trust.lock() =
            document::update(&self.common.home.trust(), |trust: &mut Trust| {
                change(trust);
                Ok(trust.clone())
            })?;
        Ok(())
    }

    /// Deletes the saved catalogs of definitions that are no longer in the settings.
    pub fn prune_catalogs(&self) {
        let servers = self.servers();
        saved::prune(&self.common.home.catalogs(), servers.iter().map(|server| &server.saved));
    }

    /// Ends every process, and waits until they are gone.
    pub async fn shut_down(&self) {
        for server in self.servers() {
            server.retire();
        }
        self.common.runs.close();
        self.common.shutdown.cancel();
        self.common.runs.wait().await;
    }
}
