//! One caller's tie to one server: the catalog that it sees, and the instance that it calls.

use super::discovery::{Attempt, Discovery};
use super::instance::Instance;
use super::launch::{OfferedRoots, catalog_key};
use super::{Acting, Caller, Catalog, Failure, Hold, Lease, Server};
use crate::config::{Roots, Scope};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

/// How long a discovered instance waits for its discoverer's first call.
const LINGER: Duration = Duration::from_secs(5);
/// How long a listing waits for a backend that has announced a change.
const REFRESH_WAIT: Duration = Duration::from_secs(2);

pub struct Link {
    pub server: Arc<Server>,
    pub(super) caller: Arc<Caller>,
    /// An attached client keeps the instances that it has used from stopping.
    is_attached: bool,
    own_key: String,
    scratch_key: String,
    binding: Mutex<Option<Binding>>,
    /// Keeps the instance of the link that this one replaced, until it is known whether it suits.
    inherited: Mutex<Option<Hold>>,
}

struct Binding {
    instance: Arc<Instance>,
    roots: OfferedRoots,
    _hold: Option<Hold>,
}

impl Link {
    pub fn new(server: Arc<Server>, caller: Arc<Caller>, is_attached: bool) -> Self {
        let definition = &server.settings().definition;
        let own_key = catalog_key(definition, &caller);
        let scratch_key = catalog_key(definition, &caller.in_scratch());
        Self {
            server,
            caller,
            is_attached,
            own_key,
            scratch_key,
            binding: Mutex::default(),
            inherited: Mutex::default(),
        }
    }

    /// The link for the same client once its roots have changed.
    pub fn succeeded_by(&self, caller: Arc<Caller>) -> Self {
        let is_same_place = caller.workspace == self.caller.workspace
            || self.server.settings().definition.scope == Scope::Shared;
        let hold = self
            .instance()
            .map(Hold::new)
            .or_else(|| self.inherited.lock().take())
            .filter(|_| is_same_place);
        Self {
            inherited: Mutex::new(hold),
            ..Self::new(self.server.clone(), caller, self.is_attached)
        }
    }

    /// The closest catalog there is. It starts nothing.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        let saved = &self.server.saved;
        let own = self.instance().and_then(|instance| instance.catalog());
        let known = own
            .or_else(|| saved.catalog(&self.own_key))
            .or_else(|| saved.catalog(&self.scratch_key));
        match self.caller.tap().filter(|_| self.server.settings().definition.revision().is_none()) {
            Some(tap) => tap.catalog(&self.server.name, known),
            None => known,
        }
    }

    pub fn agent(&self) -> Option<&Acting> {
        self.caller.agent.as_deref()
    }

    /// The credentials of the instance that it has called.
    pub fn secrets(&self) -> Vec<String> {
        self.instance().map(|instance| instance.launch.secrets.clone()).unwrap_or_default()
    }

    fn instance(&self) -> Option<Arc<Instance>> {
        let binding = self.binding.lock();
        let binding = binding.as_ref()?;
        let is_current = !binding.instance.is_superseded()
            && self.server.roots_suit(&binding.instance, &binding.roots);
        is_current.then(|| binding.instance.clone())
    }

    /// Opening a cloned repository must run nothing inside it, so discovery happens in the scratch
    /// folder unless the user trusts the workspace, or added this server there.
    fn discovery_key(&self) -> &str {
        let trust = self.server.common.trust.lock();
        let is_trusted = self.caller.workspace.as_ref().is_some_and(|workspace| {
            trust.workspaces.contains_key(workspace)
                || trust.added_in.get(&self.server.name) == Some(workspace)
        });
        if is_trusted { &self.own_key } else { &self.scratch_key }
    }

    fn discovery<T>(&self, read: impl FnOnce(&Discovery) -> Option<T>) -> Option<T> {
        self.server.discoveries.lock().get(self.discovery_key()).and_then(read)
    }

    fn attempt(&self) -> Option<Attempt> {
        self.discovery(|discovery| discovery.attempt.clone())
    }

    pub fn is_being_discovered(&self) -> bool {
        self.catalog().is_none() && self.attempt().is_some()
    }

    /// Starts finding out what the server offers, if that is not known or has gone stale.
    pub fn discover(&self) {
        if let Some(backend) = self.instance().and_then(|instance| instance.backend()) {
            backend.refresh_if_stale();
        }
        if self.catalog().is_none() {
            self.discover_as(self.discovery_key());
        }
    }

    fn discover_as(&self, key: &str) {
        match key {
            key if key == self.own_key => self.server.discover(key, (*self.caller).clone(), LINGER),
            key => self.server.discover(key, self.caller.in_scratch(), Duration::ZERO),
        }
    }

    /// When to call `discover` for a client that is only waiting for changes.
    pub fn discovery_due(&self) -> Option<Instant> {
        let due = self.discovery(|discovery| Some(discovery.retry_at()));
        due.unwrap_or(Some(Instant::now())).filter(|_| self.catalog().is_none())
    }

    /// Why there is no catalog.
    pub fn absence(&self) -> Option<Failure> {
        let failure = self.discovery(|discovery| discovery.failure.clone());
        let is_elsewhere = self.discovery_key() != self.own_key;
        let hint = "hint: it was tried in the scratch folder; if it needs this project, run `khabot trust` here";
        let failure =
            failure.map(
                |failure| if is_elsewhere { format!("{failure}\n{hint}").into() } else { failure },
            );
        let starting = || format!("server `{}` is still starting", self.server.name).into();
        self.catalog().is_none().then(|| failure.unwrap_or_else(starting))
    }

    /// Waits, briefly, until a listing would be up to date.
    pub async fn settled(&self) {
        if let Some(attempt) = self.attempt().filter(|_| self.catalog().is_none()) {
            _ = timeout_at(attempt.wait_until, attempt.done.cancelled()).await;
        }
        if let Some(backend) = self.instance().and_then(|instance| instance.backend()) {
            let announced = *backend.inbox.list_changes.borrow();
            let mut fetched = backend.lists_fetched.subscribe();
            _ = timeout(REFRESH_WAIT, fetched.wait_for(|count| *count >= announced)).await;
        }
    }

    /// Waits for a discovery to end, however long its start may take.
    pub async fn discovered(&self) {
        if let Some(attempt) = self.attempt() {
            attempt.done.cancelled().await;
        }
    }

    /// Stops the server's instances, and reads its catalog anew.
    pub async fn restart(&self) -> Result<(), Failure> {
        let is_known_here = self.server.saved.catalog(&self.own_key).is_some();
        self.restart_as(if is_known_here { &self.own_key } else { self.discovery_key() }).await
    }

    /// The same in the caller's workspace, for a user who named this server there.
    pub async fn restart_here(&self) -> Result<(), Failure> {
        self.restart_as(&self.own_key).await
    }

    async fn restart_as(&self, key: &str) -> Result<(), Failure> {
        self.server.reset();
        self.discover_as(key);
        let attempt =
            self.server.discoveries.lock().get(key).and_then(|found| found.attempt.clone());
        if let Some(attempt) = attempt {
            attempt.done.cancelled().await;
        }
        self.server
            .discoveries
            .lock()
            .get(key)
            .and_then(|found| found.failure.clone())
            .map_or(Ok(()), Err)
    }

    /// A token's holder may be on another machine, and must not choose folders on this one.
    pub fn takes_callers_roots(&self) -> bool {
        self.caller.is_owner() && self.server.settings().definition.roots == Roots::Declared
    }

    /// `has_roots` is for a modern client, which declares them with each request.
    pub async fn lease(&self, has_roots: bool) -> Result<Lease, Failure> {
        let has_roots = has_roots
            && self.takes_callers_roots()
            && self.server.settings().definition.scope != Scope::Shared;
        if has_roots && let Some(binding) = &mut *self.binding.lock() {
            binding.roots.include_callers();
        }
        loop {
            let instance = match self.instance() {
                Some(instance) => instance,
                // Boxed, as it happens once and would otherwise be part of every call's future.
                None => Box::pin(self.bind(has_roots)).await?,
            };
            instance.mark_called();
            match instance.lease().await {
                Err(_) if instance.has_successor() => {}
                leased => return leased,
            }
        }
    }

    async fn bind(&self, has_roots: bool) -> Result<Arc<Instance>, Failure> {
        let mut launch = self.server.launch(&self.caller).await?;
        if has_roots {
            launch.roots.include_callers();
        }
        // Another of this client's calls may have got here first.
        if let Some(instance) = self.instance() {
            return Ok(instance);
        }
        let (roots, seen) = (launch.roots.clone(), self.catalog());
        let instance = self.server.instance(launch);
        let hold = (self.is_attached || instance.launch.client.is_some())
            .then(|| Hold::new(instance.clone()));
        self.inherited.lock().take();
        *self.binding.lock() = Some(Binding { instance: instance.clone(), roots, _hold: hold });
        if self.catalog() != seen {
            self.server.common.announce_change();
        }
        Ok(instance)
    }
}
