//! One timer for all that a connection waits for. Setting one for each request slows a call.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const BEAT: Duration = Duration::from_secs(5);
/// A connection that has not shown a token by then is closed, so strangers cannot pile them up.
const ADMISSION: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pulse {
    beats: AtomicU32,
    is_admitted: AtomicBool,
}

impl Pulse {
    pub fn admit(&self) {
        self.is_admitted.store(true, Relaxed);
    }

    fn age(&self) -> Duration {
        BEAT * self.beats.load(Relaxed)
    }

    /// Polls `connection` on each beat too, until it ends or is turned away. It needs a task to itself.
    pub async fn drive(&self, connection: impl Future) {
        let (mut connection, mut timer, mut is_set) = (pin!(connection), pin!(sleep(BEAT)), false);
        poll_fn(|context| {
            while !is_set || timer.is_elapsed() {
                self.beats.fetch_add(timer.is_elapsed().into(), Relaxed);
                timer.as_mut().reset(Instant::now() + BEAT);
                is_set = timer.as_mut().poll(context).is_pending();
            }
            if self.age() >= ADMISSION && !self.is_admitted.load(Relaxed) {
                return Poll::Ready(());
            }
            connection.as_mut().poll(context).map(drop)
        })
        .await;
    }

    /// For work within `drive`. It gives None when `limit` has passed, or up to a beat sooner.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let (end, mut work) = (self.age() + limit, pin!(work));
        poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Pending if self.age() >= end => Poll::Ready(None),
            polled => polled.map(Some),
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::future::pending;

    #[tokio::test(start_paused = true)]
    async fn a_stranger_is_turned_away_and_a_wait_ends() {
        let (began, pulse) = (Instant::now(), Pulse::default());
        pulse.drive(pending::<()>()).await;
        assert_eq!(began.elapsed().as_secs(), 30);
        pulse.admit();
        pulse.drive(pulse.within(Duration::from_secs(15), pending::<()>())).await;
        assert_eq!(began.elapsed().as_secs(), 45);
    }
}
