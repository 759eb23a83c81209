//! What the clock has read, so that nothing is deleted for an age that only a wrong clock gives it.

use super::document::Document;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub const FILE: &str = "clock.json";
/// It is read each hour. A longer gap is a stop, a sleep or a wrong clock, which look the same.
const LONGEST_STEP: SignedDuration = SignedDuration::from_hours(2);
/// A gap counts once the clock has gone on from it for so long, and has not been set back.
const PROBATION: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Oldest first. The first reaches back for ever.
#[derive(Default, Serialize, Deserialize)]
pub struct Chronicle(Vec<Stretch>);

/// Time that has surely passed.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stretch {
    from: Timestamp,
    to: Timestamp,
}

impl Document for Chronicle {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = true;
}

impl Chronicle {
    pub fn note(&mut self, now: Timestamp) {
        match self.0.last_mut() {
            Some(last) if last.to <= now && now.duration_since(last.to) <= LONGEST_STEP => {
                last.to = now
            }
            _ => self.0.push(Stretch { from: now, to: now }),
        }
        while let Some(place) = (1..self.0.len()).find(|place| self.is_gap_real(*place, now)) {
            self.0[place - 1].to = self.0.remove(place).to;
        }
    }

    /// The gap before that stretch. Near a setback it may be the error, or its correction.
    fn is_gap_real(&self, place: usize, now: Timestamp) -> bool {
        let (left, reached) = (self.0[place - 1].to, self.0[place].from);
        let is_doubted_by = |next: usize| {
            let (before, after) = (self.0[next - 1].to, self.0[next].from);
            let undoes_it = left < before && before <= reached;
            after < before && (next >= place || undoes_it || left.duration_since(after) < PROBATION)
        };
        now.duration_since(reached) >= PROBATION && !(1..self.0.len()).any(is_doubted_by)
    }

    /// Whatever bears an earlier time is surely so old.
    pub fn ago(&self, mut age: SignedDuration) -> Option<Timestamp> {
        let mut earliest_since = Timestamp::MAX;
        for (place, Stretch { from, to }) in self.0.iter().enumerate().rev() {
            let length = to.duration_since(*from);
            if length >= age || place == 0 {
                return Some(to.checked_sub(age).ok()?.min(earliest_since));
            }
            (age, earliest_since) = (age - length, earliest_since.min(*from));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const DAY: i64 = 24;
    const AGE: i64 = 30 * DAY;

    fn time(hour: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_hours(500_000 + hour)
    }

    fn cutoff(hours: impl IntoIterator<Item = i64>) -> Timestamp {
        let mut chronicle = Chronicle::default();
        hours.into_iter().for_each(|hour| chronicle.note(time(hour)));
        chronicle.ago(SignedDuration::from_hours(AGE)).unwrap()
    }

    #[test]
    fn a_steady_clock_is_believed_and_a_leap_only_after_a_week() {
        assert_eq!(cutoff(0..=100), time(100 - AGE));
        assert_eq!(cutoff([0, 9000, 9001]), time(1 - AGE));
        assert_eq!(cutoff([0, 9000, 9000 + 7 * DAY]), time(9000 - AGE));
    }

    #[test]
    fn a_hub_that_runs_briefly_each_day_is_a_week_late() {
        assert_eq!(cutoff((0..=400).map(|day| day * DAY)), time(393 * DAY - AGE));
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 200, ..crate::seeded() })]
        #[test]
        fn a_clock_that_is_wrong_for_some_days_makes_nothing_old_early_or_young_for_ever(
            error in prop_oneof![-200_000..-3i64, -400..-3i64, 3..400i64, 3..200_000i64],
            wrong in (1..100i64, 1..7 * DAY),
        ) {
            let wrong = wrong.0..wrong.0 + wrong.1;
            let reading = |hour| time(hour + if wrong.contains(&hour) { error } else { 0 });
            let (mut chronicle, end) = (Chronicle::default(), 3 * AGE);
            for hour in 0..=end {
                chronicle.note(reading(hour));
                let cutoff = chronicle.ago(SignedDuration::from_hours(AGE)).unwrap();
                // The readings rise but for these places, so the lowest is at one of them.
                let young = [hour - AGE, wrong.start, wrong.end].map(|at| at.clamp(hour - AGE, hour));
                prop_assert!(young.into_iter().all(|written| reading(written) >= cutoff));
                prop_assert!(hour < end || cutoff == time(end - AGE));
            }
        }
    }
}
