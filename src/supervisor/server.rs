//! One entry of the settings, and the instances that callers have needed of it.

use super::approvals::Approvals;
use super::discovery::Discovery;
use super::instance::Instance;
use super::launch::{Launch, OfferedRoots};
use super::saved::{OF_WORKSPACES, Saved};
use super::{Caller, Common, Failure, Limiter};
use crate::config::{ServerSettings, digest};
use crate::store::LogFile;
use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio_util::sync::CancellationToken;

const PREDECESSOR_WAIT: std::time::Duration = std::time::Duration::from_secs(3);
const LOG_PART_SIZE: u64 = 2 << 20;

pub struct Server {
    pub name: String,
    pub approvals: Approvals,
    limiter: Mutex<Arc<Limiter>>,
    pub(super) common: Arc<Common>,
    pub(super) saved: Saved,
    pub(super) log: Arc<LogFile>,
    pub(super) instances: Mutex<Vec<Arc<Instance>>>,
    /// By catalog key.
    pub(super) discoveries: Mutex<HashMap<String, Discovery>>,
    /// Why it last failed, until it next works.
    pub(super) trouble: Mutex<Option<Failure>>,
    pub is_of_workspace: bool,
    settings: Mutex<Arc<ServerSettings>>,
    is_retired: AtomicBool,
}

impl Server {
    pub(super) fn new(
        common: Arc<Common>,
        settings: Arc<ServerSettings>,
        workspace: Option<&Path>,
    ) -> Arc<Self> {
        let identity = (&settings.name, workspace.map(Path::to_string_lossy));
        let catalogs = common.home.catalogs().join(workspace.map_or("", |_| OF_WORKSPACES));
        let folder = catalogs.join(digest(&(&identity, &settings.definition)));
        Arc::new(Self {
            name: settings.name.clone(),
            approvals: Approvals::new(
                common.home.approvals().join(digest(&identity) + ".json"),
                settings.definition.revision().is_none(),
            ),
            limiter: Mutex::new(Limiter::new(settings.limits).into()),
            saved: Saved::new(folder),
            log: Arc::new(LogFile::new(common.home.server_log(&settings.name), LOG_PART_SIZE)),
            common,
            instances: Mutex::default(),
            discoveries: Mutex::default(),
            trouble: Mutex::default(),
            is_of_workspace: workspace.is_some(),
            settings: Mutex::new(settings),
            is_retired: AtomicBool::new(false),
        })
    }

    pub fn settings(&self) -> Arc<ServerSettings> {
        self.settings.lock().clone()
    }

    pub fn limiter(&self) -> Arc<Limiter> {
        self.limiter.lock().clone()
    }

    /// Takes on `wanted` if that is this server and needs no restart.
    pub(super) fn update(&self, wanted: &Arc<ServerSettings>) -> bool {
        let current = self.settings();
        let is_same = (&current.name, current.enabled, &current.definition)
            == (&wanted.name, wanted.enabled, &wanted.definition);
        if is_same {
            if current.limits != wanted.limits {
                *self.limiter.lock() = Limiter::new(wanted.limits).into();
            }
            *self.settings.lock() = wanted.clone();
            self.instances().iter().for_each(|instance| instance.reconsider());
        }
        is_same
    }

    /// Starts nothing more, and stops each instance once its calls have finished.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
        self.supersede_instances();
    }

    /// Has the next calls resolve their launches anew.
    pub(super) fn supersede_instances(&self) {
        let instances = std::mem::take(&mut *self.instances.lock());
        instances.iter().for_each(|instance| instance.supersede());
        self.discoveries.lock().retain(|_, discovery| discovery.attempt.is_some());
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    pub(super) fn instances(&self) -> Vec<Arc<Instance>> {
        self.instances.lock().clone()
    }

    /// Words a failure that completes the sentence "server X …", and shows it in the status.
    pub fn fail(&self, what: &str) -> Failure {
        let failure: Failure = format!("server `{}` {what}", self.name).into();
        if self.trouble.lock().replace(failure.clone()).as_ref() != Some(&failure) {
            tracing::warn!("{failure}");
        }
        failure
    }

    pub(super) async fn launch(&self, caller: &Caller) -> Result<Launch, Failure> {
        let launch = Launch::resolve(&self.settings(), caller, &self.common).await;
        launch.map_err(|error| self.fail(&format!("cannot start: {error:#}")))
    }

    pub(super) fn instance(self: &Arc<Self>, launch: Launch) -> Arc<Instance> {
        let mut instances = self.instances.lock();
        instances.retain(|instance| Arc::strong_count(instance) > 1 || instance.is_worth_keeping());
        let suits = |instance: &&Arc<Instance>| {
            instance.launch.identity == launch.identity && self.roots_suit(instance, &launch.roots)
        };
        if let Some(found) = instances.iter().find(suits) {
            return found.clone();
        }
        let instance = Arc::new(Instance::new(self.clone(), launch));
        if self.is_retired() {
            instance.supersede()
        } else {
            instances.push(instance.clone())
        }
        instance
    }

    /// Callers with different roots share an instance, once the server is known to ignore them.
    pub(super) fn roots_suit(&self, instance: &Instance, wanted: &OfferedRoots) -> bool {
        instance.launch.roots == *wanted || self.saved.habits().uses_roots == Some(false)
    }

    /// Sees that one more instance may start, stopping an unused one if that is what it takes.
    pub(super) fn make_room(&self) -> Result<(), Failure> {
        let limit = self.common.settings.lock().daemon.max_instances;
        let live: Vec<_> = self.instances().into_iter().filter(|found| found.is_live()).collect();
        if live.len() < limit {
            return Ok(());
        }
        let unused = live.iter().filter_map(|instance| Some((instance.unused_since()?, instance)));
        let (_, oldest) = unused.min_by_key(|(since, _)| *since).ok_or_else(|| {
            let hint = "hint: close some clients, or raise `daemon.maxInstances`";
            format!("server `{}` already has {limit} instances in use\n{hint}", self.name)
        })?;
        oldest.stop("was stopped to make room for another instance");
        Ok(())
    }

    /// Stops every instance now. The next calls start afresh, with no backoff.
    pub fn reset(&self) {
        self.instances().iter().for_each(|instance| instance.stop("was restarted"));
        self.supersede_instances();
        self.trouble.lock().take();
    }

    /// Waits a little for processes of this name that are on their way out, as a new one may need
    /// their ports and lock files.
    pub(super) async fn predecessors_gone(&self) {
        let leaving = self.common.leaving.lock().clone();
        let ours = leaving.iter().filter(|(name, _)| *name == self.name);
        _ = tokio::time::timeout(
            PREDECESSOR_WAIT,
            join_all(ours.map(|(_, gone)| gone.cancelled())),
        )
        .await;
    }

    pub(super) fn note_leaving(&self, gone: &CancellationToken) {
        let mut leaving = self.common.leaving.lock();
        leaving.push((self.name.clone(), gone.clone()));
        leaving.retain(|(_, gone)| !gone.is_cancelled());
    }

    /// Learns whether the server uses the roots that it is offered. Having asked once is final.
    pub(super) fn note_roots(&self, has_asked: bool) {
        self.saved.learn(|habits| *habits.uses_roots.get_or_insert(false) |= has_asked);
    }
}
