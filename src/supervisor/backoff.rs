//! How long to leave a failing server alone.

use std::time::Duration;
use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Backoff {
    pub failures: u32,
    pub retry_at: Option<Instant>,
}

impl Backoff {
    /// One failure costs no wait, so that the call after a crash just works.
    pub fn fail(&mut self) {
        let pause = match self.failures {
            0 => Duration::ZERO,
            earlier => FIRST_PAUSE.saturating_mul(2u32.saturating_pow(earlier - 1)),
        };
        self.failures = self.failures.saturating_add(1);
        self.retry_at = Some(Instant::now() + pause.min(LONGEST_PAUSE));
    }

    pub fn remaining(&self) -> Duration {
        self.retry_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_double_up_to_a_limit_and_run_out() {
        let mut backoff = Backoff::default();
        let mut next_pause = || {
            backoff.fail();
            backoff.remaining().as_millis()
        };
        let pauses: Vec<_> = (0..100).map(|_| next_pause()).collect();
        assert_eq!(pauses[..10], [0, 250, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000]);
        assert_eq!(pauses[99], 30000);
        tokio::time::advance(LONGEST_PAUSE).await;
        assert_eq!(backoff.remaining(), Duration::ZERO);
    }
}
