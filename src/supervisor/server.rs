//! One entry of the settings, and the instances that callers have needed of it.

use super::discovery::Discovery;
use super::instance::Instance;
use super::launch::Launch;
use super::saved::Saved;
use super::{Caller, Common, Failure};
use crate::config::{ServerSettings, digest};
use crate::store::LogFile;
use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const LOG_PART_SIZE: u64 = 2 << 20;

pub struct Server {
    pub name: String,
    pub(super) common: Arc<Common>,
    pub(super) saved: Saved,
    pub(super) log: Arc<LogFile>,
    pub(super) instances: Mutex<Vec<Arc<Instance>>>,
    /// By catalog key.
    pub(super) discoveries: Mutex<HashMap<String, Discovery>>,
    /// Why it last failed, until it next works.
    pub(super) trouble: Mutex<Option<Failure>>,
    pub(super) asks_for_roots: AtomicBool,
    settings: Mutex<Arc<ServerSettings>>,
    is_retired: AtomicBool,
}

impl Server {
    pub(super) fn new(common: Arc<Common>, settings: Arc<ServerSettings>) -> Arc<Self> {
        let folder = common.home.catalogs().join(digest(&(&settings.name, &settings.definition)));
        Arc::new(Self {
            name: settings.name.clone(),
            saved: Saved::new(folder),
            log: Arc::new(LogFile::new(common.home.server_log(&settings.name), LOG_PART_SIZE)),
            common,
            instances: Mutex::default(),
            discoveries: Mutex::default(),
            trouble: Mutex::default(),
            asks_for_roots: AtomicBool::new(false),
            settings: Mutex::new(settings),
            is_retired: AtomicBool::new(false),
        })
    }

    pub fn settings(&self) -> Arc<ServerSettings> {
        self.settings.lock().clone()
    }

    /// Takes on `wanted` if that is this server and needs no restart.
    pub(super) fn update(&self, wanted: &Arc<ServerSettings>) -> bool {
        let current = self.settings();
        let is_same = (&current.name, current.enabled, &current.definition)
            == (&wanted.name, wanted.enabled, &wanted.definition);
        if is_same {
            *self.settings.lock() = wanted.clone();
            self.instances().iter().for_each(|instance| instance.reconsider());
        }
        is_same
    }

    /// Starts nothing more, and stops each instance once its calls have finished.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
        let instances = std::mem::take(&mut *self.instances.lock());
        instances.iter().for_each(|instance| instance.reconsider());
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    pub(super) fn instances(&self) -> Vec<Arc<Instance>> {
        self.instances.lock().clone()
    }

    /// Words a failure that completes the sentence "server X …", and shows it in the status.
    pub(super) fn fail(&self, what: &str) -> Failure {
        let failure: Failure = format!("server `{}` {what}", self.name).into();
        if self.trouble.lock().replace(failure.clone()).as_ref() != Some(&failure) {
            tracing::warn!("{failure}");
        }
        failure
    }

    pub(super) async fn launch(&self, caller: &Caller) -> Result<Launch, Failure> {
        let launch = Launch::resolve(&self.settings().definition, caller, &self.common).await;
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
        if !self.is_retired() {
            instances.push(instance.clone());
        }
        instance
    }

    /// Callers with different roots share an instance, unless the server turns out to use them.
    pub(super) fn roots_suit(&self, instance: &Instance, wanted: &[PathBuf]) -> bool {
        !self.asks_for_roots.load(Relaxed) || instance.launch.roots == wanted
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

    /// Stops every instance and forgives its failures. Those that were running start again.
    pub(super) async fn restart(&self) -> Result<(), Failure> {
        let instances = self.instances();
        let live: Vec<_> = instances.iter().filter(|instance| instance.is_live()).collect();
        instances.iter().for_each(|instance| instance.stop("was restarted"));
        self.trouble.lock().take();
        let started = join_all(live.iter().map(|instance| instance.lease())).await;
        started.into_iter().try_for_each(|lease| lease.map(drop))
    }
}
