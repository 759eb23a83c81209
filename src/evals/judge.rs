//! A weighted rubric, scored by a model.

use super::check::{Evidence, Oracle, Shorthand};
use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

const INSTRUCTIONS: &str = include_str!("../../manifests/judge.md");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rubric {
    criteria: Vec<Shorthand<Criterion>>,
    at_least: Option<f64>,
    /// With none, the settings' model.
    judge: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Criterion {
    text: String,
    weight: Option<f64>,
}

#[derive(Deserialize)]
struct Scores {
    scores: Vec<Score>,
}

#[derive(Deserialize)]
struct Score {
    reason: String,
    score: f64,
}

impl Rubric {
    fn weights(&self) -> impl Iterator<Item = f64> {
        self.criteria.iter().map(|criterion| criterion.0.weight.unwrap_or(1.0))
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(
            !self.criteria.is_empty() && self.weights().all(|weight| weight > 0.0),
            "a rubric needs `criteria`, with weights above 0"
        );
        ensure!(
            self.at_least.is_none_or(|least| least > 0.0 && least <= 1.0),
            "`at_least` must be above 0, and at most 1"
        );
        Ok(())
    }

    pub async fn score(
        &self,
        evidence: &Evidence<'_>,
        oracle: &impl Oracle,
    ) -> Result<(bool, String)> {
        let (texts, count) = (
            Vec::from_iter(self.criteria.iter().map(|criterion| &criterion.0.text)),
            self.criteria.len(),
        );
        // As JSON, the answer cannot pass for a part of the question.
        let question = json!({"task": evidence.input, "answer": evidence.task.outcome.output, "criteria": texts});
        let reply =
            oracle.judge(self.judge.as_deref(), INSTRUCTIONS, &format!("{question:#}")).await?;
        let score = json!({"type": "object", "required": ["reason", "score"], "properties": {"reason": {"type": "string"}, "score": {"type": "number", "minimum": 0, "maximum": 1}}});
        let schema = json!({"type": "object", "required": ["scores"], "properties": {"scores": {"type": "array", "items": score, "minItems": count, "maxItems": count}}});
        let Scores { scores } = serde_json::from_str(
            &crate::agents::checked_output(&reply, Some(&schema))
                .map_err(|fault| anyhow!("{fault}: {reply:.300}"))?,
        )?;
        let total =
            self.weights().zip(&scores).map(|(weight, given)| weight * given.score).sum::<f64>()
                / self.weights().sum::<f64>();
        let reasons = texts.iter().zip(&scores).map(|(text, Score { reason, score })| {
            format!("\n{score:.2} for \"{text}\": {reason}")
        });
        Ok((
            total + 1e-9 >= self.at_least.unwrap_or(0.8),
            format!("the score is {total:.2}{}", String::from_iter(reasons)),
        ))
    }
}
