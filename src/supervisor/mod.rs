//! Runs backends: starts them when they are needed, restarts them, and ends them.
//!
//! A [`Server`] is an entry in the settings. It has an `Instance` for each scope that has used it,
//! and a running instance has a [`Backend`]. A caller reaches all that through a [`Link`].

mod approvals;
mod backend;
mod backoff;
mod caller;
mod catalog;
mod command;
mod connection;
mod discovery;
mod env_file;
mod handshake;
mod in_memory;
mod inbox;
mod instance;
mod launch;
mod limiter;
mod link;
mod login;
mod repair;
mod resolver;
mod roster;
mod saved;
mod server;
mod server_log;
mod snapshot;
mod status;
mod subscription;
mod tap;
mod workspace;

pub use approvals::{Approved, Change};
pub use backend::Backend;
pub use caller::{Acting, Caller, Origin};
pub use catalog::{Catalog, Kind};
pub use connection::Host;
pub use instance::{Hold, Lease};
pub use launch::{OfferedRoots, PARENT_VARIABLE};
pub use limiter::{Limiter, Slot};
pub use link::Link;
pub use login::{NEEDS_LOGIN, PendingLogin, VAULT_PREFIX};
pub use resolver::{Resolver, Unset};
pub use server::Server;
pub use status::ServerStatus;
pub use subscription::Subscription;
pub use tap::Tap;
pub use workspace::{Review, Workspace};

use crate::config::{Home, Reference, Settings};
use crate::store::{Trust, Vault, document, identity};
use foldhash::HashSet;
use khabot_scripts::Listing;
use parking_lot::Mutex;
use roster::{Roster, Wanted};
use snapshot::Stamps;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Why a server cannot be used, worded for a user or a model.
pub type Failure = Arc<str>;

pub struct Supervisor {
    common: Arc<Common>,
    roster: Mutex<Roster>,
    scripts: Mutex<Listing>,
    /// Of the home's skills and agents.
    revisions: Mutex<[u64; 2]>,
    /// The workspaces that are in use.
    workspaces: Mutex<BTreeMap<PathBuf, Arc<Workspace>>>,
}

/// What all servers share.
struct Common {
    home: Home,
    hub_id: Arc<str>,
    host: OnceLock<Host>,
    /// The names of the user's servers and scripts in the home, which khabot's own give way to.
    taken: Mutex<HashSet<String>>,
    settings: Mutex<Arc<Settings>>,
    trust: Mutex<Trust>,
    vault: Vault,
    logins: Mutex<BTreeMap<url::Url, Arc<login::Login>>>,
    /// Counts changes to anything that a listing shows.
    changes: watch::Sender<u64>,
    discovery_slots: Semaphore,
    login_path: OnceCell<Option<String>>,
    runs: TaskTracker,
    /// Runs that are ending, by server name. Each token is cancelled when its processes are gone.
    leaving: Mutex<Vec<(String, CancellationToken)>>,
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
            vault: Vault::new(&home),
            logins: Mutex::default(),
            hub_id: identity::load_or_make(&home).into(),
            host: OnceLock::new(),
            taken: Mutex::default(),
            home,
            settings: Mutex::default(),
            changes: watch::Sender::new(0),
            discovery_slots: Semaphore::new(discovery::AT_ONCE),
            login_path: OnceCell::new(),
            runs: TaskTracker::new(),
            leaving: Mutex::default(),
            shutdown: CancellationToken::new(),
        };
        Self {
            common: Arc::new(common),
            roster: Mutex::default(),
            scripts: Mutex::default(),
            revisions: Mutex::default(),
            workspaces: Mutex::default(),
        }
    }

    /// Takes on new settings. Only servers whose definition changed are restarted.
    pub fn apply(&self, settings: Arc<Settings>) {
        *self.common.settings.lock() = settings;
        *self.scripts.lock() = Listing::of(&self.common.home.tools());
        self.reconcile();
        self.workspaces().iter().for_each(|workspace| workspace.reconsider());
    }

    /// Takes on the scripts, skills and agents that have been added, saved or removed.
    pub fn refresh_folders(&self) {
        let now = Listing::of(&self.common.home.tools());
        let home = &self.common.home;
        let revisions = [
            Stamps::of(vec![home.skills()]).revision(),
            Stamps::of_agents(vec![home.agents()]).revision(),
        ];
        if std::mem::replace(&mut *self.revisions.lock(), revisions) != revisions {
            self.apply(self.settings());
        } else if *self.scripts.lock() != now {
            *self.scripts.lock() = now;
            self.reconcile();
        }
    }

    fn reconcile(&self) {
        let settings = self.settings();
        let mut wanted = Wanted::new(&settings.servers, &self.scripts.lock(), |entry| {
            settings.own.script(entry)
        });
        *self.common.taken.lock() = wanted.names();
        settings.own.built_ins().for_each(|server| wanted.add_built_in(server));
        wanted.add_skills(vec![self.common.home.skills()]);
        wanted.add_agents(vec![self.common.home.agents()], None, settings.model.is_some());
        self.roster.lock().reconcile(wanted, &self.common, None);
        self.common.announce_change();
    }

    /// Why some of the home's scripts and skills are not served.
    pub fn problems(&self) -> Vec<String> {
        self.roster.lock().problems.clone()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.common.settings.lock().clone()
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        self.roster.lock().servers.clone()
    }

    /// The home's servers, and those of the workspaces in use.
    pub fn all_servers(&self) -> Vec<Arc<Server>> {
        let local = self.workspaces().into_iter().flat_map(|workspace| workspace.servers());
        self.servers().into_iter().chain(local).collect()
    }

    pub fn workspaces(&self) -> Vec<Arc<Workspace>> {
        self.workspaces.lock().values().cloned().collect()
    }

    /// None for the folder whose `.khabot` is the home itself.
    pub fn workspace(&self, path: &Path) -> Option<Arc<Workspace>> {
        let open = || Arc::new(Workspace::open(path.into(), self.common.clone()));
        (path.join(".khabot") != self.common.home.path())
            .then(|| self.workspaces.lock().entry(path.into()).or_insert_with(open).clone())
    }

    /// Reads the settings of the workspaces in use again, and forgets the others.
    pub fn refresh_workspaces(&self) {
        self.workspaces.lock().retain(|_, workspace| {
            Arc::strong_count(workspace) > 1 || workspace.is_running_servers()
        });
        self.workspaces().iter().for_each(|workspace| workspace.refresh());
    }

    /// Stops all that ran for a token, so that nothing of it passes to a later one of its name.
    pub fn dismiss(&self, principal: &str) {
        for instance in self.all_servers().iter().flat_map(|server| server.instances()) {
            if *instance.launch.principal == *principal {
                instance.stop("was stopped, as its token was revoked");
            }
        }
    }

    pub fn hub_id(&self) -> &Arc<str> {
        &self.common.hub_id
    }

    /// The daemon hands over what serves the servers inside it.
    pub fn set_host(&self, host: Host) {
        _ = self.common.host.set(host);
    }

    pub fn vault(&self) -> &Vault {
        &self.common.vault
    }

    /// Has the servers that use a secret start anew, once their calls in flight have finished.
    pub fn secret_changed(&self, secret: &str) {
        let is_it = |reference: &Reference| matches!(reference, Reference::Secret(name) | Reference::Variable { name, .. } if name == secret);
        for server in self.all_servers() {
            if server.settings().definition.references().any(is_it) {
                server.supersede_instances();
            }
        }
        self.common.announce_change();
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
        self.workspaces().iter().for_each(|workspace| workspace.reconsider());
        self.common.announce_change();
        Ok(())
    }

    /// Deletes the saved catalogs of definitions that are no longer in the settings.
    pub fn prune_catalogs(&self) {
        let servers = self.servers();
        saved::prune(&self.common.home.catalogs(), servers.iter().map(|server| &server.saved));
    }

    /// Ends every process, and waits until they are gone.
    pub async fn shut_down(&self) {
        for server in self.all_servers() {
            server.retire();
        }
        self.common.runs.close();
        self.common.shutdown.cancel();
        self.common.runs.wait().await;
    }
}
