//! Who is signed in to the dashboard. Nothing here is stored, so it all ends with the daemon.

use crate::config::{digest, random_id};
use crate::supervisor::Origin;
use foldhash::HashMap;
use parking_lot::Mutex;
use std::time::{Duration, Instant};

const LINK_LIFE: Duration = Duration::from_secs(300);
const VISIT_LIFE: Duration = Duration::from_secs(7 * 86_400);

/// By a key's digest: where `khabot ui` was run, and until when the key is good.
type Passes = Mutex<HashMap<String, (Origin, Instant)>>;

#[derive(Default)]
pub struct Visits {
    links: Passes,
    signed_in: Passes,
}

fn issue(passes: &Passes, origin: Origin, life: Duration) -> String {
    let (key, mut passes) = (random_id(), passes.lock());
    passes.retain(|_, (_, end)| *end > Instant::now());
    passes.insert(digest(&key), (origin, Instant::now() + life));
    key
}

impl Visits {
    pub fn invite(&self, origin: Origin) -> String {
        issue(&self.links, origin, LINK_LIFE)
    }

    /// Trades a link's code, once, for a key.
    pub fn sign_in(&self, code: &str) -> Option<String> {
        let (origin, _) =
            self.links.lock().remove(&digest(code)).filter(|(_, end)| *end > Instant::now())?;
        Some(issue(&self.signed_in, origin, VISIT_LIFE))
    }

    pub fn origin(&self, key: &str) -> Option<Origin> {
        self.signed_in
            .lock()
            .get(&digest(key))
            .filter(|(_, end)| *end > Instant::now())
            .map(|(origin, _)| origin.clone())
    }
}
