//! The results of an eval, and the gate that holds them against a baseline.

use super::statistics::{Tally, chance_of_drop};
use crate::store::document::Document;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// How often the gate may close on luck alone. Half is for the suite as a whole, and half shared among its cases.
const FALSE_ALARMS: f64 = 0.05;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub suite: PathBuf,
    pub at: jiff::Timestamp,
    pub is_replay: bool,
    pub variants: Vec<Variant>,
    /// Of two variants: how likely luck alone is to give so large a difference.
    pub chance_of_difference: Option<f64>,
    pub gate: Option<Gate>,
    pub ok: bool,
}

/// A model or an agent that is tried.
#[derive(Clone, Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    #[serde(flatten)]
    pub tally: Tally,
    pub cases: Vec<CaseResult>,
}

/// Runs that ended in an error count neither way.
#[derive(Clone, Serialize, Deserialize)]
pub struct CaseResult {
    pub name: String,
    #[serde(flatten)]
    pub tally: Tally,
    pub errors: usize,
    pub interval: [f64; 2],
    pub results: Vec<Run>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub task_id: Option<String>,
    pub verdict: Verdict,
    pub seconds: f64,
    pub tokens: usize,
    pub checks: Vec<Finding>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub verdict: Verdict,
    pub detail: String,
}

/// The worst of a run's findings is the run's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    Failed,
    Error,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Gate {
    pub regressions: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Baseline(BTreeMap<String, Tally>);

impl Document for Baseline {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = true;
}

impl Document for Report {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = false;
}

impl CaseResult {
    pub fn of(name: &str, results: Vec<Run>) -> Self {
        let count = |verdict| results.iter().filter(|run| run.verdict == verdict).count();
        let (errors, passed) = (count(Verdict::Error), count(Verdict::Passed));
        let tally = Tally { passed, runs: results.len() - errors };
        Self { name: name.into(), tally, errors, interval: tally.interval(), results }
    }
}

impl Variant {
    pub fn of(name: String, cases: Vec<CaseResult>) -> Self {
        let tally = Tally {
            passed: cases.iter().map(|case| case.tally.passed).sum(),
            runs: cases.iter().map(|case| case.tally.runs).sum(),
        };
        Self { name, tally, cases }
    }

    fn has_errors(&self) -> bool {
        self.cases.iter().any(|case| case.errors > 0)
    }

    pub fn baseline(&self) -> Baseline {
        Baseline(self.cases.iter().map(|case| (case.name.clone(), case.tally)).collect())
    }

    /// A replay has no luck in it, so there any drop counts.
    fn gate(&self, Baseline(baseline): &Baseline, is_replay: bool) -> Gate {
        let known = Vec::from_iter(
            self.cases
                .iter()
                .filter_map(|case| Some((&case.name, (*baseline.get(&case.name)?, case.tally)))),
        );
        let (mut gate, pairs) =
            (Gate::default(), Vec::from_iter(known.iter().map(|(_, pair)| *pair)));
        let (for_all, for_each) = (FALSE_ALARMS / 2.0, FALSE_ALARMS / 2.0 / known.len() as f64);
        for (name, pair @ (before, now)) in &known {
            if now.is_below(*before) && (is_replay || chance_of_drop(&[*pair]) <= for_each) {
                gate.regressions.push(format!(
                    "`{name}` fell from {} of {} to {} of {}",
                    before.passed, before.runs, now.passed, now.runs
                ));
            }
        }
        if gate.regressions.is_empty() && chance_of_drop(&pairs) <= for_all {
            gate.regressions.push(format!(
                "the cases fell together, which luck would do with a chance of {:.4}",
                chance_of_drop(&pairs)
            ));
        }
        let is_blind = |(before, now): &&(Tally, Tally)| {
            before.passed > 0
                && chance_of_drop(&[(*before, Tally { passed: 0, ..*now })]) > for_each
        };
        let blind = pairs.iter().filter(is_blind).count();
        gate.notes.extend((blind > 0 && !is_replay).then(|| format!("{blind} of the cases have too few runs for even their total failure to close the gate\nhint: raise --repeats, for the baseline too")));
        let new = self.cases.iter().filter(|case| !baseline.contains_key(&case.name));
        gate.notes.extend(new.map(|case| format!("`{}` is not in the baseline", case.name)));
        gate.regressions.extend(known.is_empty().then(|| "no case is in the baseline".into()));
        gate
    }
}

impl Report {
    /// `is_exploring` if failed runs are only to be counted, as for a new baseline.
    pub fn new(
        suite: PathBuf,
        variants: Vec<Variant>,
        baseline: Option<&Baseline>,
        is_replay: bool,
        is_exploring: bool,
    ) -> Self {
        let gate = baseline.map(|baseline| variants[0].gate(baseline, is_replay));
        let drop = |from: &Variant, to: &Variant| {
            chance_of_drop(&Vec::from_iter(
                from.cases.iter().zip(&to.cases).map(|(one, other)| (one.tally, other.tally)),
            ))
        };
        let chance_of_difference = if let [one, other] = &variants[..] {
            Some((2.0 * drop(one, other).min(drop(other, one))).min(1.0))
        } else {
            None
        };
        let all_passed = || {
            is_exploring
                || variants.iter().all(|variant| variant.tally.passed == variant.tally.runs)
        };
        let ok = !variants.iter().any(Variant::has_errors)
            && gate.as_ref().map_or_else(all_passed, |gate| gate.regressions.is_empty());
        Self {
            suite,
            at: jiff::Timestamp::now(),
            is_replay,
            variants,
            chance_of_difference,
            gate,
            ok,
        }
    }
}
