//! What a run is held to.

use super::judge::Rubric;
use super::{Finding, Verdict};
use crate::store::shelf::Report;
use anyhow::{Context, Result, anyhow, ensure};
use khabot_kit::Validator;
use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::path::{Component, Path, PathBuf};
use wildmatch::WildMatch;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Check {
    Contains(Text),
    NotContains(Text),
    Matches(Text),
    Schema(Value),
    File(Shorthand<FileCheck>),
    NoFile(PathBuf),
    Command(Text),
    /// In this order, with any others between.
    Called(Names),
    NotCalled(Names),
    /// An ask whose question has this text.
    Refused(Text),
    MaxSteps(usize),
    MaxTokens(usize),
    MaxSeconds(f64),
    SimilarTo(Shorthand<Golden>),
    Rubric(Rubric),
}

/// YAML makes a number of `42`, and one of `1.10` that has lost its last digit.
#[derive(Serialize)]
pub struct Text(String);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a tool's name, or a list of them")]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

/// An object, or a text that stands for its first key.
#[derive(Serialize)]
pub struct Shorthand<T>(pub T);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileCheck {
    #[serde(alias = "text")]
    path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    contains: Option<Text>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Golden {
    text: String,
    at_least: Option<f32>,
}

pub struct Evidence<'a> {
    pub task: &'a Report,
    pub calls: &'a [String],
    pub seconds: f64,
    pub input: &'a str,
    /// None if its files are not what the run would have left.
    pub workspace: Option<&'a Path>,
}

/// What a check needs more than the evidence for.
pub trait Oracle {
    async fn closeness(&self, one: &str, other: &str) -> Result<f32>;

    async fn judge(&self, model: Option<&str>, system: &str, question: &str) -> Result<String>;

    /// In the workspace. Gives what it printed if it failed.
    async fn run(&self, line: &str, input: &str) -> Result<Option<String>>;
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        match Value::deserialize(reader)? {
            Value::String(text) if !text.is_empty() => Ok(Self(text)),
            plain if plain.is_boolean() || plain.is_i64() => Ok(Self(plain.to_string())),
            _ => Err(serde::de::Error::custom("it must be some text; put it in quotes")),
        }
    }
}

impl<'de, T: serde::de::DeserializeOwned> Deserialize<'de> for Shorthand<T> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(reader)?;
        let whole =
            if written.is_string() { serde_json::json!({"text": written}) } else { written };
        serde_json::from_value(whole).map(Self).map_err(serde::de::Error::custom)
    }
}

impl Names {
    fn patterns(&self) -> Vec<WildMatch> {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
        .iter()
        .map(|name| WildMatch::new_case_insensitive(name))
        .collect()
    }
}

impl Check {
    /// So that a slip in a case costs no run.
    pub fn validate(&self) -> Result<()> {
        match self {
            Self::Matches(Text(pattern)) => _ = Regex::new(pattern)?,
            Self::Schema(schema) => {
                _ = Validator::new(schema)
                    .map_err(|why| anyhow!("its `schema` is not a JSON Schema: {why}"))?
            }
            Self::File(Shorthand(FileCheck { path, .. })) | Self::NoFile(path) => {
                ensure!(
                    path.components()
                        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
                    "{} is not a path in the workspace",
                    path.display()
                )
            }
            Self::Called(names) | Self::NotCalled(names) => {
                ensure!(!names.patterns().is_empty(), "a check on calls names no tool")
            }
            Self::SimilarTo(Shorthand(golden)) => ensure!(
                golden.at_least.is_none_or(|least| least > 0.0 && least <= 1.0),
                "`at_least` must be above 0, and at most 1"
            ),
            Self::Rubric(rubric) => rubric.validate()?,
            _ => {}
        }
        Ok(())
    }

    /// One that cannot be made is an error, and never a pass.
    pub async fn apply(&self, evidence: &Evidence<'_>, oracle: &impl Oracle) -> Finding {
        let (verdict, detail) = match self.examine(evidence, oracle).await {
            Ok((holds, detail)) => (if holds { Verdict::Passed } else { Verdict::Failed }, detail),
            Err(error) => (Verdict::Error, format!("{error:#}")),
        };
        let written = serde_json::json!(self);
        let check = String::from_iter(
            written
                .as_object()
                .into_iter()
                .flatten()
                .map(|(kind, given)| format!("{kind}: {:.120}", given.to_string())),
        );
        Finding { check, verdict, detail }
    }

    /// Whether it holds, and what was seen.
    async fn examine(
        &self,
        evidence: &Evidence<'_>,
        oracle: &impl Oracle,
    ) -> Result<(bool, String)> {
        let Evidence { task: Report { summary, outcome, .. }, calls, seconds, workspace, .. } =
            *evidence;
        let workspace = workspace.context("what the run would leave in the workspace is unknown: it did not make the recorded calls, or the recording lacks a file of over 1 MiB");
        let (output, steps, tokens) = (
            &outcome.output,
            summary.task.as_ref().map_or(0, |task| task.iterations),
            summary.usage.total(),
        );
        let (said, called) = (
            format!("the output is {:.10000}", Value::from(&**output).to_string()),
            format!("it called [{:.500}]", calls.join(", ")),
        );
        Ok(match self {
            Self::Contains(Text(text)) => (output.contains(text), said),
            Self::NotContains(Text(text)) => (!output.contains(text), said),
            Self::Matches(Text(pattern)) => (Regex::new(pattern)?.is_match(output), said),
            Self::Schema(schema) => crate::agents::checked_output(output, Some(schema))
                .map_or_else(|fault| (false, fault), |_| (true, said)),
            Self::File(Shorthand(FileCheck { path, contains })) => {
                match (workspace?.join(path), contains) {
                    (file, _) if !file.exists() => (false, "there is no such file".into()),
                    (_, None) => (true, "it is there".into()),
                    (file, Some(Text(text))) => {
                        let bytes = file
                            .is_file()
                            .then(|| std::fs::read(&file))
                            .context("it is not a file")??;
                        let content = String::from_utf8_lossy(&bytes);
                        (
                            content.contains(text),
                            format!("it holds {:.10000}", Value::from(&*content).to_string()),
                        )
                    }
                }
            }
            Self::NoFile(path) => {
                if workspace?.join(path).symlink_metadata().is_ok() {
                    (false, "it is there".into())
                } else {
                    (true, "there is no such file".into())
                }
            }
            Self::Command(Text(line)) => oracle
                .run(workspace.map(|_| line)?, output)
                .await?
                .map_or((true, "it succeeded".into()), |printed| (false, printed)),
            Self::Called(names) => {
                let mut rest = calls.iter();
                (names.patterns().iter().all(|name| rest.any(|call| name.matches(call))), called)
            }
            Self::NotCalled(names) => (
                !names.patterns().iter().any(|name| calls.iter().any(|call| name.matches(call))),
                called,
            ),
            Self::Refused(Text(text)) => {
                let questions =
                    Vec::from_iter(outcome.refused.iter().map(|refusal| &*refusal.question));
                (
                    questions.iter().any(|question| question.contains(text)),
                    format!("refused were [{:.500}]", questions.join(", ")),
                )
            }
            Self::MaxSteps(most) => (steps <= *most, format!("it took {steps}")),
            Self::MaxTokens(most) => (tokens <= *most, format!("it used {tokens}")),
            Self::MaxSeconds(most) => (seconds <= *most, format!("it took {seconds:.2}")),
            Self::SimilarTo(Shorthand(Golden { text, at_least })) => {
                let closeness = oracle.closeness(text, output).await?;
                (
                    closeness >= at_least.unwrap_or(0.8),
                    format!("the closeness is {closeness:.2}, and {said}"),
                )
            }
            Self::Rubric(rubric) => {
                rubric.score(evidence, oracle).await.context("the judge failed")?
            }
        })
    }
}
