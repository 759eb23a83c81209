//! `khabot eval`.

mod showing;
mod trial;

use crate::api::control::{AccessApiClient, DashboardApiClient, RecordsApiClient};
use crate::cli::control_client;
use crate::cli::{Format, Place, output, success_if};
use crate::config::Home;
use crate::evals::{self, Baseline, Case, CaseResult, Report, Variant, history};
use crate::platform::files;
use crate::store::document;
use crate::supervisor::Caller;
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;
use tokio::signal::unix::{SignalKind, signal};
use trial::{Mode, Trial};

#[derive(clap::Args)]
pub struct Args {
    /// A case in YAML, or a folder of them. With --from, the file to write.
    #[arg(required_unless_present = "from")]
    path: Option<PathBuf>,
    /// Draft a case from this session.
    #[arg(long, value_name = "SESSION")]
    from: Option<String>,
    /// How often each case runs [default: its own `repeats`, or 1]
    #[arg(short = 'n', long, alias = "repeat", conflicts_with = "record")]
    repeats: Option<NonZeroU16>,
    /// How many runs at once.
    #[arg(short, long, default_value = "4")]
    jobs: NonZeroU16,
    /// In place of the cases' own. Give two to compare them.
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Vec<String>,
    /// In place of the cases' own. Give two to compare their prompts.
    #[arg(short, long)]
    agent: Vec<String>,
    /// Save each case's run beside it.
    #[arg(long)]
    record: bool,
    /// Run each case from its recording.
    #[arg(long, conflicts_with = "record")]
    replay: bool,
    /// In a replay, ask the real model, and take only the tools' results from the recording.
    #[arg(long, requires = "replay")]
    live_model: bool,
    /// Fail only on a drop from this baseline that luck does not explain.
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Save the pass rates as a baseline.
    #[arg(long, value_name = "FILE")]
    save_baseline: Option<PathBuf>,
    /// Write JUnit XML.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Trust this project's .khabot/ as it is now.
    #[arg(long)]
    trust: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

pub async fn run(home: &Home, args: Args) -> Result<ExitCode> {
    let suite = match (&args.from, &args.path) {
        (None, Some(suite)) => std::path::absolute(suite)?,
        (session, file) => {
            return draft(home, session.clone().unwrap_or_default(), file.clone()).await;
        }
    };
    let cases = Case::find(&suite)?;
    let load = |path: &PathBuf| {
        document::load::<Baseline>(path)?.with_context(|| {
            format!("there is no baseline {}\nhint: --save-baseline makes one", path.display())
        })
    };
    let baseline = args.baseline.as_ref().map(load).transpose()?;
    let Some(variants) = try_all(home, &args, &cases).await? else {
        return Ok(super::INTERRUPTED.into());
    };
    let is_exploring = args.save_baseline.is_some() || variants.len() > 1;
    let report = Report::new(
        suite,
        variants,
        baseline.as_ref(),
        args.replay && !args.live_model,
        is_exploring,
    );
    history::save(home, &report)?;
    if args.format.json {
        output::json(&report)?
    } else {
        showing::show(&report)?
    }
    if let Some(path) = &args.junit {
        files::replace(&std::path::absolute(path)?, report.junit().as_bytes())?;
    }
    if let Some(path) = &args.save_baseline {
        ensure!(report.ok, "the baseline is not saved, as there were errors or regressions");
        document::save(&std::path::absolute(path)?, &report.variants[0].baseline())?;
    }
    success_if(report.ok)
}

/// None if it is interrupted.
async fn try_all(home: &Home, args: &Args, cases: &[Case]) -> Result<Option<Vec<Variant>>> {
    let choices = |given: &[String]| {
        if given.is_empty() { vec![None] } else { given.iter().cloned().map(Some).collect() }
    };
    let variants = Vec::from_iter(choices(&args.agent).into_iter().flat_map(|agent| {
        choices(&args.model).into_iter().map(move |model| (agent.clone(), model))
    }));
    let is_single = args.record || args.baseline.is_some() || args.save_baseline.is_some();
    ensure!(
        variants.len() == 1 || !is_single,
        "a recording or a baseline is of one model and one agent"
    );
    ensure!(
        args.model.is_empty() || !args.replay || args.live_model,
        "a replay asks no model\nhint: add --live-model"
    );
    let (origin, project) = (args.place.origin()?, projects_own(home, args).await?);
    let mode = if args.replay {
        Mode::Replay { has_live_model: args.live_model }
    } else {
        Mode::Live { is_saved: args.record }
    };
    let repeats = |case: &Case| {
        if args.record || (args.replay && !args.live_model && args.repeats.is_none()) {
            1
        } else {
            args.repeats.or(case.repeats).map_or(1, |count| count.get().into())
        }
    };
    let (mut trials, trusted) = (Vec::new(), Default::default());
    for ((agent, model), case) in
        variants.iter().flat_map(|variant| cases.iter().map(move |case| (variant, case)))
    {
        trials.extend(vec![
            Trial {
                home,
                origin: &origin,
                project: project.as_deref(),
                case,
                agent,
                model,
                trusted: &trusted,
                mode
            };
            repeats(case)
        ]);
    }
    let bar = ProgressBar::new(trials.len() as u64)
        .with_style(ProgressStyle::with_template("Running {wide_bar} {pos} of {len}")?);
    let running = stream::iter(trials.into_iter().enumerate())
        .map(async |(at, trial)| (at, trial.run().await))
        .buffer_unordered(args.jobs.get().into());
    let mut terminate = signal(SignalKind::terminate())?;
    let runs: Option<Vec<_>> = tokio::select! {
        runs = running.inspect(|_| bar.inc(1)).collect() => Some(runs),
        _ = tokio::signal::ctrl_c() => None,
        _ = terminate.recv() => None,
    };
    bar.finish_and_clear();
    let left: Vec<_> = std::mem::take(&mut *trusted.lock());
    for copy in left {
        control_client::or_start(home)?.trust(copy, None, None).await?;
    }
    let Some(mut runs) = runs else { return Ok(None) };
    runs.sort_by_key(|(at, _)| *at);
    let mut runs = runs.into_iter().map(|(_, run)| run);
    let variant = |(agent, model): &(Option<String>, Option<String>)| {
        let name = Some(Vec::from_iter(agent.iter().chain(model).cloned()).join(" on "))
            .filter(|name| !name.is_empty());
        Variant::of(
            name.unwrap_or("as written".into()),
            cases
                .iter()
                .map(|case| CaseResult::of(&case.name, runs.by_ref().take(repeats(case)).collect()))
                .collect(),
        )
    };
    Ok(Some(variants.iter().map(variant).collect()))
}

/// The `.khabot/` of the project that this is run in, which a fixture without one gets.
async fn projects_own(home: &Home, args: &Args) -> Result<Option<PathBuf>> {
    let (client, origin) = (control_client::or_start(home)?, args.place.origin()?);
    let Some(own) = Caller::owner(origin.clone())
        .workspace
        .map(|root| root.join(".khabot"))
        .filter(|own| own.is_dir() && own != home.path())
    else {
        return Ok(None);
    };
    if args.trust {
        super::trust(&client, &origin).await?;
    }
    ensure!(
        client.review(origin).await?.is_trusted,
        "{} is not trusted\nhint: run `khabot trust`, or pass --trust",
        own.display()
    );
    Ok(Some(own.canonicalize()?))
}

async fn draft(home: &Home, session: String, file: Option<PathBuf>) -> Result<ExitCode> {
    let client = control_client::or_start(home)?;
    let (session, _) = client.session(session).await?;
    let case = evals::draft(&session, &client.messages(session.session_id.clone(), None).await?)?;
    match file.map(|path| {
        if path.is_dir() { path.join(format!("{}.yaml", session.session_id)) } else { path }
    }) {
        None => output::text(&case)?,
        Some(path) => {
            ensure!(!path.exists(), "{} is there already", path.display());
            files::replace(&std::path::absolute(&path)?, case.as_bytes())?;
            output::note(format_args!("Wrote {}.", path.display()));
        }
    }
    Ok(ExitCode::SUCCESS)
}
