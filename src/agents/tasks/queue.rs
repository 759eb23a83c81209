//! Who runs next: one task at a time in each lane, and so many in all. Both go by order of arrival.

use crate::hub::Hub;
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use tokio::sync::{OwnedMutexGuard, watch};

type Turnstile = tokio::sync::Mutex<()>;

pub struct Queue {
    hub: Arc<Hub>,
    lanes: Mutex<HashMap<String, Weak<Turnstile>>>,
    /// Some task's status has changed.
    pub news: watch::Sender<()>,
    door: Turnstile,
    running: watch::Sender<usize>,
}

pub struct Slot(Arc<Queue>);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.running.send_modify(|running| *running -= 1);
    }
}

impl Queue {
    pub fn new(hub: Arc<Hub>) -> Arc<Self> {
        let (lanes, news, door, running) = Default::default();
        Arc::new(Self { hub, lanes, news, door, running })
    }

    pub async fn enter(&self, name: String) -> OwnedMutexGuard<()> {
        let lane = {
            let mut lanes = self.lanes.lock();
            lanes.retain(|_, lane| lane.strong_count() > 0);
            let lane = lanes.get(&name).and_then(Weak::upgrade).unwrap_or_default();
            lanes.insert(name, Arc::downgrade(&lane));
            lane
        };
        lane.lock_owned().await
    }

    pub async fn slot(self: &Arc<Self>) -> Slot {
        let _first = self.door.lock().await;
        let (mut running, mut changes) = (self.running.subscribe(), self.hub.supervisor.changes());
        while *running.borrow_and_update() >= self.hub.supervisor.settings().tasks.max_concurrent {
            tokio::select! {
                _ = running.changed() => {}
                _ = changes.changed() => {}
            }
        }
        self.running.send_modify(|running| *running += 1);
        Slot(self.clone())
    }
}
