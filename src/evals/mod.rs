//! Evals: cases, the checks on a run, and what many runs add up to.

mod case;
mod check;
mod draft;
pub mod fixture;
pub mod history;
mod judge;
mod junit;
mod report;
mod statistics;

pub use case::Case;
pub use check::{Evidence, Oracle};
pub use draft::draft;
pub use report::{Baseline, CaseResult, Finding, Report, Run, Variant, Verdict};
