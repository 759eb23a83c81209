//! `khabot init`: from a new install to editors that use it.

use super::{import, install, keys, start_each};
use crate::api::control::ControlApiClient;
use crate::cli::control_client;
use crate::cli::{Consent, Place, output, search};
use crate::config::{Home, ModelChoice, Settings, schema};
use crate::editors::import::{Plan, Source};
use crate::editors::install::Installation;
use crate::editors::{EDITORS, Editor};
use crate::platform::files;
use crate::supervisor::Caller;
use anyhow::Result;
use khabot_kit::folder;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Also take the imported servers out of the editors' own lists.
    #[arg(long)]
    replace: bool,
    /// Do not fetch the search model.
    #[arg(long)]
    no_model: bool,
    /// Show the plan, and change nothing.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    place: Place,
}

pub async fn run(
    home: &Home,
    Args { replace, no_model, dry_run, consent, place }: Args,
) -> Result<ExitCode> {
    let origin = place.origin()?;
    let plan = Plan::of(home, &Source::all(Caller::owner(origin.clone()).workspace.as_deref()))?;
    let fetches_model = !no_model && Settings::of(home).search_model == ModelChoice::Usual;
    import::show(&plan)?;
    let model = if fetches_model { ", fetch the search model (91 MB)" } else { "" };
    let steps = format!(
        "Import {}, start yours once{model}, and add a starter script and agent",
        output::count(plan.additions().count(), "server")
    );
    if dry_run {
        return output::line(format_args!("{steps}.")).map(|()| ExitCode::SUCCESS);
    }
    consent.require(&format!("{steps}?"))?;
    import::apply(home, &plan)?;
    add_starters(home)?;

    let (client, settings) = (control_client::or_start(home)?, Settings::of(home));
    keys::offer(home, &client, &origin, &consent).await?;
    let names = settings
        .servers
        .iter()
        .filter(|server| server.enabled)
        .map(|server| server.name.clone())
        .collect();
    let started = start_each(&client, &origin, names).await?;
    let (failing, errors): (Vec<_>, Vec<_>) = started
        .into_iter()
        .filter_map(|server| Some((server.name, server.error?.to_string())))
        .unzip();
    output::warnings(&errors);
    if fetches_model && let Err(error) = search::fetch(home).await {
        output::note(format_args!(
            "warning: {error:#}\nhint: `khabot search --fetch-model` tries again"
        ));
    }
    let tools = client.tools(origin, None, Some("default".into())).await?.tools.len();

    for editor in EDITORS.iter().filter(|editor| editor.is_present()) {
        output::warnings(point(home, editor, replace, &failing, &consent).err());
    }
    output::note(format_args!(
        "\nkhabot has {} for your editors. Next:\n  khabot call hello   runs the starter script\n  khabot ui           opens the dashboard\n  khabot doctor       checks everything",
        output::count(tools, "tool")
    ));
    Ok(ExitCode::SUCCESS)
}

/// A user who has scripts or agents needs no example.
fn add_starters(home: &Home) -> Result<()> {
    let starters = [
        (home.tools(), "hello.sh", include_str!("../../../manifests/starter/hello.sh")),
        (home.agents(), "reviewer.md", include_str!("../../../manifests/starter/reviewer.md")),
    ];
    for (place, name, text) in
        starters.into_iter().filter(|(place, ..)| folder::children(place).is_empty())
    {
        files::create_private_folder(&place)?;
        files::replace(&place.join(name), text.as_bytes())?;
    }
    files::replace(
        &home.path().join("settings.schema.json"),
        format!("{:#}\n", schema::generate()).as_bytes(),
    )
}

/// Taking entries out is a step of its own, which `--yes` alone does not agree to.
fn point(
    home: &Home,
    editor: &Editor,
    replace: bool,
    failing: &[String],
    consent: &Consent,
) -> Result<()> {
    let mut installation = Installation::open(home, editor)?;
    if installation.own_entry()?.is_none() {
        if !consent.is_given(&format!(
            "Point {} at khabot, in {}?",
            editor.title,
            installation.path().display()
        ))? {
            return Ok(());
        }
        installation.add_entry(&[], &keys::wanted(&Settings::of(home), []))?;
    }
    let twice = install::names(&installation, failing)?;
    let is_replaced = !twice.is_empty()
        && (replace || !consent.yes)
        && consent.is_given(&install::replacement(editor, &twice))?;
    if is_replaced {
        installation.remove_imported(failing)?;
    }
    installation.save()?;
    let rest = if is_replaced {
        format!(" It leaves {twice} to it.")
    } else if twice.is_empty() {
        String::new()
    } else {
        format!(" `khabot install {} --replace` takes out its own {twice}.", editor.name)
    };
    output::note(format_args!("{} has khabot.{rest}", editor.title));
    Ok(())
}
