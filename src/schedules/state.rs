//! What is stored of a schedule, and which tick is due by it.

use crate::config::Schedule;
use crate::store::document::Document;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const HISTORY: usize = 100;
/// A tick that is noticed later than this has been missed.
const GRACE: SignedDuration = SignedDuration::from_mins(1);
/// A clock that goes back by more was wrong, and its ticks are not waited out.
const CORRECTION: SignedDuration = SignedDuration::from_hours(3);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The cron line and the zone that `seen` is about.
    pub timing: String,
    /// Every tick until then has been dealt with.
    pub seen: Timestamp,
    /// By `start` and `stop`, over the setting `enabled`.
    pub is_switched_on: Option<bool>,
    pub tick_count: u64,
    /// Newest first.
    pub history: Vec<Tick>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tick {
    pub number: u64,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub result: Verdict,
    pub task_id: Option<String>,
    pub message: Option<String>,
    /// Only if there was something to report, and a channel for it.
    pub alert: Option<Delivery>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Running,
    Ok,
    Alert,
    Refused,
    Failed,
    Canceled,
    Skipped,
    Missed,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Delivery {
    /// With the error of the last try.
    Pending {
        error: Option<String>,
    },
    Sent,
    Failed {
        error: String,
    },
}

impl Document for State {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = true;
}

impl Tick {
    pub fn is_open(&self) -> bool {
        self.result == Verdict::Running || matches!(self.alert, Some(Delivery::Pending { .. }))
    }
}

impl State {
    pub fn is_active(&self, schedule: &Schedule) -> bool {
        self.is_switched_on.unwrap_or(schedule.enabled)
    }

    /// A schedule that is new, changed or switched on has missed nothing. Says whether it is so.
    pub fn follow(&mut self, schedule: &Schedule, now: Timestamp) -> bool {
        let zone = schedule.timezone.as_ref().and_then(|zone| zone.iana_name()).unwrap_or_default();
        let timing = if self.is_active(schedule) {
            format!("{} {zone}", schedule.cron)
        } else {
            String::new()
        };
        let starts_anew = timing != self.timing || self.seen.duration_since(now) > CORRECTION;
        if starts_anew {
            (self.timing, self.seen) = (timing, now);
        }
        starts_anew
    }

    pub fn next_tick(&self, schedule: &Schedule) -> Option<Timestamp> {
        schedule.tick_after(self.seen).filter(|_| self.is_active(schedule))
    }

    /// The last tick that is due, which stands for any before it, and whether it is to run.
    pub fn take_due(&mut self, schedule: &Schedule, now: Timestamp) -> Option<(Timestamp, bool)> {
        let first = self.next_tick(schedule).filter(|next| *next <= now)?;
        let last =
            schedule.tick_until(now).filter(|last| (first..=now).contains(last)).unwrap_or(first);
        self.seen = now;
        Some((last, schedule.catches_up || now.duration_since(last) <= GRACE))
    }

    pub fn add(&mut self, at: Timestamp, result: Verdict, message: Option<&str>) -> Tick {
        self.tick_count += 1;
        let tick = Tick {
            number: self.tick_count,
            at,
            result,
            task_id: None,
            message: message.map(String::from),
            alert: None,
        };
        self.history.insert(0, tick.clone());
        self.history.retain(|old| old.is_open() || old.number + HISTORY as u64 > tick.number);
        tick
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use proptest::prelude::*;

    /// The local times of the ticks that run while the clock moves by `steps` seconds.
    fn ticks(fields: &str, start: &str, steps: impl IntoIterator<Item = i64>) -> Vec<String> {
        let text = format!(
            r#"{{"schedules": {{"s": {{"input": "x", "timezone": "America/New_York", {fields}}}}}}}"#
        );
        let schedule =
            Settings::parse(&text, &Settings::default()).unwrap().0.schedules["s"].clone().unwrap();
        let (mut state, mut now) = (State::default(), start.parse::<Timestamp>().unwrap());
        let look = |step| {
            now += SignedDuration::from_secs(step);
            state.follow(&schedule, now);
            let (tick, _) = state.take_due(&schedule, now).filter(|(_, runs)| *runs)?;
            Some(tick.to_zoned_datetime(schedule.zone()).strftime("%d %H:%M %Z").to_string())
        };
        [0].into_iter().chain(steps).filter_map(look).collect()
    }

    fn hours(count: usize) -> Vec<i64> {
        vec![20; count * 180]
    }

    #[test]
    fn a_time_that_spring_skips_runs_once_at_the_change() {
        assert_eq!(
            ticks(r#""cron": "30 2 * * *""#, "2027-03-13T00:00-05:00", hours(72)),
            ["13 02:30 EST", "14 03:00 EDT", "15 02:30 EDT"]
        );
        assert_eq!(
            ticks(r#""cron": "*/30 * * * *""#, "2027-03-14T01:10-05:00", hours(2)),
            ["14 01:30 EST", "14 03:00 EDT", "14 03:30 EDT", "14 04:00 EDT"]
        );
    }

    #[test]
    fn a_time_that_autumn_repeats_runs_once_and_an_interval_goes_on() {
        assert_eq!(
            ticks(r#""cron": "30 1 * * *""#, "2027-11-06T00:00-04:00", hours(72)),
            ["06 01:30 EDT", "07 01:30 EDT", "08 01:30 EST"]
        );
        assert_eq!(
            ticks(r#""cron": "*/30 * * * *""#, "2027-11-07T01:10-04:00", hours(2)),
            ["07 01:30 EDT", "07 01:00 EST", "07 01:30 EST", "07 02:00 EST"]
        );
    }

    #[test]
    fn missed_ticks_run_once_or_not_at_all() {
        let sleep = [5 * 86_400, 60, 60];
        assert_eq!(
            ticks(r#""cron": "0 9 * * *""#, "2027-06-01T12:00-04:00", sleep),
            ["06 09:00 EDT"]
        );
        assert!(
            ticks(r#""cron": "0 9 * * *", "missed": "skip""#, "2027-06-01T12:00-04:00", sleep)
                .is_empty()
        );
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 60, ..crate::seeded() })]
        #[test]
        fn no_tick_runs_twice_however_the_clock_wanders(
            steps in prop::collection::vec(-500..4000i64, 0..20),
            cron in prop::sample::select(&["*/10 * * * *", "30 1 * * *", "0 1,2,3 * * *", "15 * * * *"][..]),
            start in prop::sample::select(&["2027-11-07T00:00-04:00", "2027-03-14T00:00-05:00"][..]),
        ) {
            let all = ticks(&format!(r#""cron": "{cron}""#), start, steps);
            prop_assert_eq!(std::collections::BTreeSet::from_iter(&all).len(), all.len());
        }
    }
}
