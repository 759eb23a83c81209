//! One caller's tie to one server: the catalog that it sees, and the instance that it calls.

use super::discovery::{Attempt, Discovery};
use super::instance::Instance;
use super::launch::catalog_key;
use super::{Caller, Catalog, Failure, Lease, Server};
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

/// How long a discovered instance waits for its discoverer's first call.
const LINGER: Duration = Duration::from_secs(5);
/// How long a listing waits for a backend that has announced a change.
const REFRESH_WAIT: Duration = Duration::from_secs(2);

pub struct Link {
    pub server: Arc<Server>,
    caller: Arc<Caller>,
    /// An attached client keeps the instances that it has used from stopping.
    is_attached: bool,
    own_key: String,
    scratch_key: String,
    binding: Mutex<Option<Binding>>,
}

struct Binding {
    instance: Arc<Instance>,
    roots: Vec<PathBuf>,
    is_held: bool,
}

impl Drop for Binding {
    fn drop(&mut self) {
        if self.is_held {
            self.instance.release();
        }
        if self.instance.launch.client.is_some() {
            self.instance.stop("was stopped, as its client left");
        }
    }
}

impl Link {
    pub fn new(server: Arc<Server>, caller: Arc<Caller>, is_attached: bool) -> Self {
        let definition = &server.settings().definition;
        let own_key = catalog_key(definition, &caller);
        let scratch_key = catalog_key(definition, &caller.in_scratch());
        Self { server, caller, is_attached, own_key, scratch_key, binding: Mutex::default() }
    }

    /// The closest catalog there is. It starts nothing.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        let saved = &self.server.saved;
        let own = self.instance().and_then(|instance| instance.catalog());
        own.or_else(|| saved.catalog(&self.own_key)).or_else(|| saved.catalog(&self.scratch_key))
    }

    fn instance(&self) -> Option<Arc<Instance>> {
        let binding = self.binding.lock();
        let binding = binding.as_ref()?;
        self.server.roots_suit(&binding.instance, &binding.roots).then(|| binding.instance.clone())
    }

    /// Opening a cloned repository must run nothing inside it, so discovery happens in the scratch
    /// folder unless the user has chosen to run this server here.
    fn discovery_key(&self) -> &str {
        let trust = self.server.common.trust.lock();
        let added_in = trust.added_in.get(&self.server.name);
        let is_trusted = added_in.is_some() && added_in == self.caller.workspace.as_ref();
        if is_trusted { &self.own_key } else { &self.scratch_key }
    }

    fn discovery<T>(&self, read: impl FnOnce(&Discovery) -> Option<T>) -> Option<T> {
        self.server.discoveries.lock().get(self.discovery_key()).and_then(read)
    }

    fn attempt(&self) -> Option<Attempt> {
        self.discovery(|discovery| discovery.attempt.clone())
    }

    /// Starts finding out what the server offers, if that is not known.
    pub fn discover(&self) {
        if self.catalog().is_none() {
            self.rediscover();
        }
    }

    fn rediscover(&self) {
        match self.discovery_key() {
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

    /// Restarts the server's instances, and reads its catalog anew.
    pub async fn restart(&self) -> Result<(), Failure> {
        self.server.restart().await?;
        self.rediscover();
        self.discovered().await;
        self.discovery(|discovery| discovery.failure.clone()).map_or(Ok(()), Err)
    }

    pub async fn lease(&self) -> Result<Lease, Failure> {
        let instance = match self.instance() {
            Some(instance) => instance,
            // Boxed, as it happens once and would otherwise be part of every call's future.
            None => Box::pin(self.bind()).await?,
        };
        instance.mark_called();
        instance.lease().await
    }

    async fn bind(&self) -> Result<Arc<Instance>, Failure> {
        let launch = self.server.launch(&self.caller).await?;
        // Another of this client's calls may have got here first.
        if let Some(instance) = self.instance() {
            return Ok(instance);
        }
        let (roots, seen) = (launch.roots.clone(), self.catalog());
        let instance = self.server.instance(launch);
        if self.is_attached {
            instance.hold();
        }
        *self.binding.lock() =
            Some(Binding { instance: instance.clone(), roots, is_held: self.is_attached });
        if self.catalog() != seen {
            self.server.common.announce_change();
        }
        Ok(instance)
    }
}
