//! `khabot import`.

use crate::cli::{Consent, Format, Place, output, success_if};
use crate::config::Home;
use crate::editors::Editor;
use crate::editors::import::{Fate, Plan, Source};
use crate::supervisor::Caller;
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// [default: every editor's files, for you and for this project]
    file: Option<PathBuf>,
    /// The editor whose file it is, or whose files to read.
    #[arg(long, value_name = "EDITOR", value_parser = Editor::named)]
    from: Option<&'static Editor>,
    /// Show what would be imported, and change nothing.
    #[arg(long)]
    dry_run: bool,
    /// It asks nothing, but scripts pass this to every step of a set-up.
    #[command(flatten)]
    _consent: Consent,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

pub fn run(home: &Home, Args { file, from, dry_run, place, format, .. }: Args) -> Result<ExitCode> {
    let mut sources = match file {
        Some(path) => vec![Source::at(&path, from)?],
        None => Source::all(Caller::owner(place.origin()?).workspace.as_deref()),
    };
    sources.retain(|source| from.is_none_or(|editor| source.is_of(editor)));
    let plan = Plan::of(home, &sources)?;
    if format.json {
        output::json(&plan)?;
    } else {
        show(&plan)?;
    }
    if !dry_run {
        apply(home, &plan)?;
    }
    success_if(plan.problems.is_empty())
}

pub(super) fn show(plan: &Plan) -> Result<()> {
    for steps in plan.servers.chunk_by(|step, next| step.file == next.file) {
        output::line(steps[0].file.display())?;
        let width = steps.iter().map(|step| step.name.chars().count()).max().unwrap_or_default();
        for step in steps {
            let place = step
                .project
                .as_ref()
                .map_or(String::new(), |folder| format!(", for {}", folder.display()));
            let fate = match &step.fate {
                Fate::Add { r#as } if *r#as == step.name => format!("new{place}"),
                Fate::Add { r#as } => format!("new, as `{as}`, since its name is taken{place}"),
                Fate::Duplicate { of } => format!("the same as `{of}`"),
                Fate::Skip { reason } => format!("left out: {reason}"),
            };
            output::line(format_args!("  {:width$}  {fate}", step.name))?;
            step.notes
                .iter()
                .try_for_each(|note| output::line(format_args!("  {:width$}  {note}", "")))?;
        }
    }
    output::warnings(&plan.problems);
    output::warnings(&plan.notes);
    if plan.servers.is_empty() && plan.problems.is_empty() {
        output::note("No editor has a server to import.");
    }
    Ok(())
}

pub(super) fn apply(home: &Home, plan: &Plan) -> Result<()> {
    home.furnish()?;
    plan.apply(home)?;
    if !plan.servers.is_empty() {
        output::note(format_args!(
            "Imported {}.",
            output::count(plan.additions().count(), "server")
        ));
    }
    for folder in
        BTreeSet::from_iter(plan.additions().filter_map(|(_, step)| step.project.as_ref()))
    {
        output::note(format_args!(
            "The servers of {} run once you have run `khabot trust` there.",
            folder.display()
        ));
    }
    Ok(())
}
