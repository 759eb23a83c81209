//! Limits on how many calls run at once, and how many start in a minute.

use crate::config::Limits;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

const MINUTE: Duration = Duration::from_secs(60);

pub struct Limiter {
    pub limits: Limits,
    slots: Option<Arc<Semaphore>>,
    /// When the calls admitted so far will have been paid for, at the steady rate.
    paid_until: Mutex<Instant>,
}

pub type Slot = Option<OwnedSemaphorePermit>;

impl Limiter {
    pub fn new(limits: Limits) -> Self {
        let slots = limits
            .max_concurrent
            .map(|count| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS))));
        Self { limits, slots, paid_until: Mutex::new(Instant::now()) }
    }

    /// A minute's calls may come in one burst. The error completes "X is …".
    pub fn check_rate(&self) -> Result<(), String> {
        let Some(limit) = self.limits.max_per_minute else { return Ok(()) };
        let (now, mut paid_until) = (Instant::now(), self.paid_until.lock());
        let next = now.max(*paid_until) + MINUTE / u32::try_from(limit.max(1)).unwrap_or(u32::MAX);
        if next > now + MINUTE {
            let wait = (next - now - MINUTE).as_secs_f64().ceil();
            return Err(format!("at its limit of {limit} calls a minute; try again in {wait} s"));
        }
        *paid_until = next;
        Ok(())
    }

    /// Takes a slot if one is free. The error completes "X is …".
    pub fn try_slot(&self) -> Result<Slot, String> {
        let slot = self.slots.clone().map(Semaphore::try_acquire_owned).transpose();
        slot.map_err(|_| {
            format!(
                "at its limit of {} calls at once",
                self.limits.max_concurrent.unwrap_or_default()
            )
        })
    }

    /// Waits its turn for a slot.
    pub async fn slot(&self) -> Slot {
        self.slots.clone()?.acquire_owned().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_allowed_and_then_the_steady_rate() {
        let limiter = Limiter::new(Limits { max_per_minute: Some(6), max_concurrent: None });
        let admitted = || (0..100).filter(|_| limiter.check_rate().is_ok()).count();
        assert_eq!(admitted(), 6);
        assert!(limiter.check_rate().unwrap_err().ends_with("in 10 s"));
        tokio::time::advance(Duration::from_secs(25)).await;
        assert_eq!(admitted(), 2);
        tokio::time::advance(60 * MINUTE).await;
        assert_eq!(admitted(), 6);
    }
}
