//! Many servers as one: the merged catalog, and the one road that every call takes.

mod audit;
mod bridge;
mod changes;
mod consent;
pub mod desk;
mod entry;
mod finder;
mod for_agents;
mod greeting;
mod hooks;
mod inquiry;
mod listing;
mod lookups;
pub mod meta;
mod names;
mod permission;
mod policy;
mod reach;
mod relay;
mod road;
mod roles;
mod roots;
mod routing;
pub mod schema;
mod session;
mod tool_hooks;
mod uris;
mod view;

pub use consent::{Consent, Petition};
pub use entry::Entry;
pub use for_agents::{Mandator, Offer};
pub use hooks::Ruling;
pub use meta::{Matches, ToolSummary};
pub use reach::Reach;
pub use relay::USED_NOTIFICATION;
pub use road::Stop;
pub use session::{Attachment, Session};
pub use view::View;

use crate::config::{Home, SettingsFile};
use crate::search::Search;
use crate::supervisor::Supervisor;
use crate::telemetry::{Metrics, Tracer};
use audit::Audit;
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock, Weak};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// A principal, and how many agents led to its call.
type Standpoint = (Arc<str>, usize);

pub struct Hub {
    pub home: Home,
    pub supervisor: Supervisor,
    settings_file: Mutex<SettingsFile>,
    pub audit: Arc<Audit>,
    pub metrics: Metrics,
    pub tracer: Arc<Tracer>,
    tasks: bridge::Tasks,
    pub desk: OnceLock<Arc<dyn desk::Desk>>,
    tickets: desk::Tickets,
    /// Calls that are dropped from now on will be taken up again by the next daemon.
    pub stopping: CancellationToken,
    /// Sessions that see the same catalogs share one view.
    views: Mutex<Vec<Weak<View>>>,
    /// The latest, so that each command and each turn does not build and index its own.
    kept_views: Mutex<Vec<Arc<View>>>,
    pub search: Search,
    /// The turns to run code.
    code_turns: Mutex<HashMap<Standpoint, Arc<Semaphore>>>,
    activity: Mutex<Activity>,
}

#[derive(Clone, Copy)]
pub struct Activity {
    pub sessions: usize,
    pub calls: usize,
    pub last_departure: Instant,
}

impl Hub {
    pub fn new(home: Home) -> Arc<Self> {
        let hub = Self {
            supervisor: Supervisor::new(home.clone()),
            settings_file: Mutex::new(SettingsFile::new(home.settings())),
            metrics: Metrics::default(),
            tracer: Arc::default(),
            audit: Audit::start(home.audit_log()),
            tasks: bridge::Tasks::default(),
            desk: OnceLock::new(),
            tickets: Default::default(),
            stopping: CancellationToken::new(),
            views: Mutex::default(),
            kept_views: Mutex::default(),
            search: Search::default(),
            code_turns: Mutex::default(),
            activity: Mutex::new(Activity {
                sessions: 0,
                calls: 0,
                last_departure: Instant::now(),
            }),
            home,
        };
        hub.reload();
        Arc::new(hub)
    }

    /// Takes on the settings, scripts and model that have changed. Cheap if none has.
    pub fn reload(&self) {
        self.reload_files();
        self.search.refresh(&self.home, &self.supervisor);
    }

    fn reload_files(&self) {
        self.supervisor.refresh_workspaces();
        let mut file = self.settings_file.lock();
        if !file.reload() {
            return self.supervisor.refresh_folders();
        }
        file.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
        if let Some(settings) = file.good.clone() {
            tracing::info!("loaded settings with {} servers", settings.servers.len());
            self.supervisor.apply(settings);
            if file.problems.is_empty() {
                self.supervisor.prune_catalogs();
            }
        } else {
            // Clients are shown the fault, which has changed.
            self.supervisor.apply(Arc::default());
        }
    }

    pub fn settings_problems(&self) -> Vec<String> {
        let file = self.settings_file.lock();
        file.problems.iter().map(ToString::to_string).chain(self.supervisor.problems()).collect()
    }

    /// The fault that has kept the settings from ever loading.
    pub fn settings_fault(&self) -> Option<String> {
        let file = self.settings_file.lock();
        let problem = file.problems.first().filter(|_| file.good.is_none())?;
        Some(format!("{problem}\nhint: the file is {}", self.home.settings().display()))
    }

    pub fn activity(&self) -> Activity {
        *self.activity.lock()
    }

    pub async fn shut_down(&self) {
        self.supervisor.shut_down().await;
        self.audit.flush();
    }
}
