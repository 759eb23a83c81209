//! One run of one case: an ordinary task, in a fresh copy of the fixture.

use crate::agents::Event;
use crate::api::control::{AccessApiClient, AgentsApiClient, EvalsApiClient};
use crate::cli::control_client;
use crate::cli::control_client::Client;
use crate::cli::output;
use crate::config::{Home, digest};
use crate::evals::{Case, Evidence, Finding, Oracle, Run, Verdict, fixture};
use crate::models::tape::{Places, Recording, Taping};
use crate::store::shelf::{Cause, Job, Report};
use crate::supervisor::Origin;
use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

const MAX_DETAIL: usize = 4000;

#[derive(Clone, Copy)]
pub enum Mode {
    Live { is_saved: bool },
    Replay { has_live_model: bool },
}

#[derive(Clone)]
pub struct Trial<'a> {
    pub home: &'a Home,
    pub origin: &'a Origin,
    pub project: Option<&'a Path>,
    pub case: &'a Case,
    pub agent: &'a Option<String>,
    pub model: &'a Option<String>,
    pub mode: Mode,
    /// The copies that are trusted at present.
    pub trusted: &'a Mutex<Vec<PathBuf>>,
}

/// A run's connection and workspace.
struct Stage {
    client: Client,
    origin: Origin,
    workspace: PathBuf,
    places: Places,
    verdicts: Mutex<BTreeMap<String, String>>,
    is_offline: bool,
}

impl Trial<'_> {
    pub async fn run(self) -> Run {
        let mut run = Run {
            task_id: None,
            verdict: Verdict::Passed,
            seconds: 0.0,
            tokens: 0,
            checks: Vec::new(),
        };
        if let Err(error) = self.stage(&mut run).await {
            run.checks.push(Finding {
                check: "the run".into(),
                verdict: Verdict::Error,
                detail: format!("{error:#}"),
            });
        }
        Run {
            verdict: run
                .checks
                .iter()
                .map(|finding| finding.verdict)
                .max()
                .unwrap_or(Verdict::Error),
            ..run
        }
    }

    async fn stage(&self, run: &mut Run) -> Result<()> {
        let folder = tempfile::Builder::new().prefix("khabot-eval-").tempdir()?;
        let workspace = folder.path().canonicalize()?;
        self.case.fixture.iter().try_for_each(|fixture| fixture::copy(fixture, &workspace))?;
        let own = workspace.join(".khabot");
        self.project
            .filter(|_| !own.exists())
            .map_or(Ok(()), |project| fixture::copy(project, &own))?;
        let origin = Origin {
            workspace: Some(workspace.clone()),
            folder: Some(workspace.clone()),
            ..self.origin.clone()
        };
        let places = Places::new(&workspace, self.home.path(), origin.environment.get("HOME"));
        let stage = Stage {
            client: control_client::or_start(self.home)?,
            origin,
            workspace,
            places,
            verdicts: Mutex::default(),
            is_offline: matches!(self.mode, Mode::Replay { has_live_model: false }),
        };
        if !own.exists() {
            return self.play(&stage, run).await;
        }
        self.trusted.lock().push(stage.workspace.clone());
        crate::cli::agent::trust(&stage.client, &stage.origin).await?;
        let played = self.play(&stage, run).await;
        self.trusted.lock().retain(|copy| *copy != stage.workspace);
        let untrusted = stage.client.trust(stage.workspace, None, None).await;
        played.and(untrusted.map_err(Into::into))
    }

    async fn play(&self, stage: &Stage, run: &mut Run) -> Result<()> {
        let (case, mut changes) = (self.case, BTreeMap::new());
        let taping = match self.mode {
            Mode::Live { .. } => Taping::Trial,
            Mode::Replay { has_live_model } => {
                let recording = Recording::load(&case.recording())
                    .map_err(|error| anyhow::anyhow!("{error:#}\nhint: --record makes it"))?;
                (changes, *stage.verdicts.lock()) =
                    (recording.files.clone(), recording.verdicts.clone());
                Taping::Replay { recording: recording.into(), has_live_model }
            }
        };
        let before = matches!(self.mode, Mode::Live { is_saved: true })
            .then(|| fixture::entries(&stage.workspace));
        let (agent, model) =
            (self.agent.clone().or(case.agent.clone()), self.model.clone().or(case.model.clone()));
        let (job, began) = (
            Job {
                agent,
                model,
                input: case.input.clone(),
                allow: case.allow.clone(),
                ..Job::default()
            },
            Instant::now(),
        );
        let task = stage.finish(job, taping).await?;
        (run.task_id, run.seconds, run.tokens) =
            (Some(task.id().into()), began.elapsed().as_secs_f64(), task.summary.usage.total());
        let take = stage.client.take().await?;
        let has_files = take.is_faithful && fixture::are_whole(&changes);
        if has_files {
            fixture::redo(&changes, &stage.workspace, |text| stage.places.filled(text))?;
        }
        let changed = before.map(|before| fixture::changes(&before, &stage.workspace));
        // A model that cannot be reached says nothing about the agent.
        let is_its_own = matches!(task.outcome.cause, Some(Cause::Limit | Cause::Hook))
            || !task.outcome.output.is_empty();
        let ending = match (take.difference, take.outage, task.summary.error.clone()) {
            (Some(difference), ..) => Some((Verdict::Failed, difference)),
            (_, Some(outage), _) => Some((Verdict::Error, outage)),
            (_, _, error) => {
                error.map(|text| (if is_its_own { Verdict::Failed } else { Verdict::Error }, text))
            }
        };
        let is_broken = matches!(ending, Some((Verdict::Error, _)));
        let mut findings = Vec::from_iter(ending.map(|(verdict, detail)| Finding {
            check: "the run".into(),
            verdict,
            detail,
        }));
        let workspace = has_files.then_some(&*stage.workspace);
        let evidence = Evidence {
            task: &task,
            calls: &take.calls,
            seconds: run.seconds,
            input: &case.input,
            workspace,
        };
        for check in if findings.is_empty() { &case.checks[..] } else { &[] } {
            findings.push(check.apply(&evidence, stage).await);
        }
        run.checks = stage.scrub(findings).await?;
        run.checks
            .iter_mut()
            .for_each(|finding| finding.detail = output::clipped(&finding.detail, MAX_DETAIL));
        if let Some((recording, files)) = take.recording.zip(changed) {
            ensure!(!is_broken, "it is not recorded, and any older recording stays");
            let verdicts = stage.verdicts.lock().clone();
            stage
                .scrub(Recording { files, verdicts, ..recording })
                .await?
                .save(&case.recording())?;
        }
        Ok(())
    }
}

impl Stage {
    /// Only the daemon knows the run's secrets.
    async fn scrub<T: Serialize + DeserializeOwned>(&self, data: T) -> Result<T> {
        Ok(serde_json::from_str(
            &self.client.scrub(serde_json::to_value(data)?).await?.to_string(),
        )?)
    }

    async fn finish(&self, job: Job, taping: Taping) -> Result<Report> {
        let mut events = self.client.turn(self.origin.clone(), job, Some(taping)).await?;
        while let Some(event) = events.next().await {
            if let Event::Done(report) = event? {
                return Ok(*report);
            }
        }
        bail!("the daemon stopped during the run")
    }
}

impl Oracle for Stage {
    async fn closeness(&self, one: &str, other: &str) -> Result<f32> {
        Ok(self.client.closeness(one.into(), other.into()).await?)
    }

    /// A replay that asks the same as its recording has the same answer, and needs no model.
    async fn judge(&self, model: Option<&str>, system: &str, question: &str) -> Result<String> {
        let key = digest(&(model, system, self.places.named(question)));
        let known = self.verdicts.lock().get(&key).cloned();
        let answer = match known {
            Some(answer) => answer,
            None if self.is_offline => {
                bail!("the recording has no verdict on this\nhint: run --record again")
            }
            None => {
                self.client
                    .complete(
                        self.origin.clone(),
                        model.map(String::from),
                        system.into(),
                        question.into(),
                    )
                    .await?
            }
        };
        self.verdicts.lock().insert(key, answer.clone());
        Ok(answer)
    }

    async fn run(&self, line: &str, input: &str) -> Result<Option<String>> {
        self.client
            .check_command(self.origin.clone(), line.into(), input.into())
            .await
            .context("the command cannot be run")
    }
}
