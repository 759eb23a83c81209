//! Starting a server only to learn what it offers.

use super::backoff::Backoff;
use super::{Caller, Failure, Server};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub const AT_ONCE: usize = 4;
/// A slow or hung server gives up its place among those few after this long.
const TURN: Duration = Duration::from_secs(1);
/// How long a listing waits for a handshake. Later servers join by notification.
const LISTING_WAIT: Duration = Duration::from_secs(5);
/// After this many failures it is tried only when a client asks, as each try may prompt the user.
const UNASKED_TRIES: u32 = 8;

#[derive(Default)]
pub struct Discovery {
    /// Set while it runs.
    pub attempt: Option<Attempt>,
    pub failure: Option<Failure>,
    backoff: Backoff,
}

#[derive(Clone)]
pub struct Attempt {
    pub done: CancellationToken,
    pub wait_until: Instant,
}

impl Discovery {
    /// When to try again without being asked.
    pub fn retry_at(&self) -> Option<Instant> {
        let is_due = self.attempt.is_none() && self.backoff.failures < UNASKED_TRIES;
        self.backoff.retry_at.filter(|_| is_due)
    }
}

impl Server {
    /// Learns the catalog under `key` as `caller` sees it, unless that is under way. The instance
    /// stays for `linger` afterwards.
    pub(super) fn discover(self: &Arc<Self>, key: &str, caller: Caller, linger: Duration) {
        let mut discoveries = self.discoveries.lock();
        let discovery = discoveries.entry(key.into()).or_default();
        if discovery.attempt.is_some() {
            return;
        }
        let is_late = self.saved.habits().is_late || discovery.backoff.failures > 1;
        let wait = if is_late { Duration::ZERO } else { LISTING_WAIT };
        let attempt = Attempt { done: CancellationToken::new(), wait_until: Instant::now() + wait };
        let done = discovery.attempt.insert(attempt).done.clone();
        let (server, key) = (self.clone(), key.to_owned());
        tokio::spawn(async move {
            let outcome = server.visit(&key, &caller, linger).await;
            let mut discoveries = server.discoveries.lock();
            if let Some((mut discovery, Err(failure))) = discoveries.remove(&key).zip(Some(outcome))
            {
                discovery.backoff.fail();
                discoveries
                    .insert(key, Discovery { attempt: None, failure: Some(failure), ..discovery });
            }
            done.cancel();
            server.common.announce_change();
        });
    }

    async fn visit(
        self: &Arc<Self>,
        key: &str,
        caller: &Caller,
        linger: Duration,
    ) -> Result<(), Failure> {
        let slot = self.common.discovery_slots.acquire().await;
        let start = async {
            if let Some(catalog) = self.read_in_memory().await {
                self.saved.keep(key, catalog.map_err(|what| self.fail(&what))?);
                return Ok(());
            }
            let instance = loop {
                let instance = self.instance(self.launch(caller).await?);
                instance.linger(linger);
                match instance.lease().await {
                    Err(_) if instance.has_successor() => {}
                    leased => break leased.map(|_| instance)?,
                }
            };
            // An instance that was started for another caller saved its catalog under their key.
            let catalog = instance.catalog().ok_or_else(|| self.fail("gave no catalog"))?;
            self.saved.keep(key, (*catalog).clone());
            Ok::<_, Failure>(())
        };
        let keep_time = async {
            sleep(TURN).await;
            drop(slot);
            sleep(LISTING_WAIT - 2 * TURN).await;
            self.saved.learn(|habits| habits.is_late = true);
            std::future::pending().await
        };
        tokio::select! {
            started = start => started?,
            () = keep_time => {}
        }
        self.saved.learn(|habits| habits.is_late = false);
        Ok(())
    }
}
