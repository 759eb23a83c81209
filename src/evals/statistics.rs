//! What counts of passed runs can and cannot show. The tests are exact, as the counts are small.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub passed: usize,
    pub runs: usize,
}

impl Tally {
    /// Wilson's, at 95%.
    pub fn interval(self) -> [f64; 2] {
        let (square, passed, runs) = (1.96_f64.powi(2), self.passed as f64, self.runs as f64);
        let spread = (square * (passed * (runs - passed) / runs.max(1.0) + square / 4.0)).sqrt();
        [-spread, spread]
            .map(|side| ((passed + square / 2.0 + side) / (runs + square)).clamp(0.0, 1.0))
    }

    pub fn is_below(self, other: Self) -> bool {
        self.passed * other.runs < other.passed * self.runs
    }
}

/// The chance of each number of passes `now`, if only luck decided which runs of the two passed.
fn by_luck(before: Tally, now: Tally) -> Vec<f64> {
    let ln_choose = |all: usize, some: usize| {
        (0..some).map(|at| ((all - at) as f64 / (at + 1) as f64).ln()).sum::<f64>()
    };
    let passed = before.passed + now.passed;
    let chance = |count: usize| {
        let rest = passed.checked_sub(count).filter(|rest| *rest <= before.runs)?;
        Some(
            (ln_choose(now.runs, count) + ln_choose(before.runs, rest)
                - ln_choose(before.runs + now.runs, passed))
            .exp(),
        )
    };
    (0..=now.runs).map(|count| chance(count).unwrap_or(0.0)).collect()
}

/// The chance that luck alone gives so few passes. For one pair this is Fisher's one-sided test, and
/// for several the same with each case as a stratum, so that easy and hard cases are not mixed up.
pub fn chance_of_drop(pairs: &[(Tally, Tally)]) -> f64 {
    let add = |sums: Vec<f64>, more: Vec<f64>| {
        let mut both = vec![0.0; sums.len() + more.len() - 1];
        for (at, chance) in sums.iter().enumerate() {
            more.iter().enumerate().for_each(|(count, other)| both[at + count] += chance * other);
        }
        both
    };
    let sums = pairs.iter().map(|(before, now)| by_luck(*before, *now)).fold(vec![1.0], add);
    sums[..=pairs.iter().map(|(_, now)| now.passed).sum()].iter().sum::<f64>().min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(passed: usize, runs: usize) -> Tally {
        Tally { passed, runs }
    }

    #[test]
    fn the_figures_are_those_worked_out_by_hand() {
        assert_eq!(
            [tally(8, 10), tally(0, 10)]
                .map(|own| own.interval().map(|end| (end * 1000.0).round())),
            [[490.0, 943.0], [0.0, 278.0]]
        );
        let collapse = (tally(3, 3), tally(0, 3));
        let cases = [
            (vec![collapse], 1.0 / 20.0),
            (vec![(tally(3, 4), tally(1, 4))], 17.0 / 70.0),
            (vec![collapse; 2], 1.0 / 400.0),
            (vec![(tally(5, 5), tally(5, 5))], 1.0),
        ];
        cases.iter().for_each(|(pairs, chance)| {
            assert!((chance_of_drop(pairs) - chance).abs() < 1e-12, "{pairs:?}")
        });
    }
}
