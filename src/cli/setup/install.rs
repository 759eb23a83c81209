//! `khabot install` and `uninstall`.

use super::keys;
use crate::cli::{Consent, Format, output, success_if};
use crate::config::{Exposure, Home, Settings};
use crate::editors::install::Installation;
use crate::editors::{EDITORS, Editor};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Install {
    #[arg(ignore_case = true, value_parser = editor())]
    editor: &'static Editor,
    /// The profile that bounds what the editor can reach.
    #[arg(long)]
    profile: Option<String>,
    /// Which tools are listed [default: what suits the editor]
    #[arg(long)]
    exposure: Option<Exposure>,
    /// Also take out the editor's entries for servers that khabot has.
    #[arg(long)]
    replace: bool,
    /// Show the change, and do not make it.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Uninstall {
    /// [default: every editor]
    #[arg(ignore_case = true, value_parser = editor())]
    editor: Option<&'static Editor>,
    /// Show the change, and do not make it.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    _consent: Consent,
    #[command(flatten)]
    format: Format,
}

fn editor() -> impl TypedValueParser<Value = &'static Editor> {
    PossibleValuesParser::new(EDITORS.iter().map(|editor| &*editor.name))
        .try_map(|name| Editor::named(&name))
}

pub(super) fn names(installation: &Installation, failing: &[String]) -> Result<String> {
    Ok(Vec::from_iter(
        installation.imported(failing)?.iter().filter_map(|keys| keys.last().cloned()),
    )
    .join(", "))
}

pub(super) fn replacement(editor: &Editor, names: &str) -> String {
    format!("Take {names} out of {}'s own list? `khabot uninstall` puts them back.", editor.title)
}

pub fn install(
    home: &Home,
    Install { editor, profile, exposure, replace, dry_run, consent, format }: Install,
) -> Result<ExitCode> {
    let settings = Settings::of(home);
    profile
        .iter()
        .try_for_each(|name| settings.profile(name).map(drop))
        .map_err(anyhow::Error::msg)?;
    let exposure = exposure.map(|exposure| format!("{exposure:?}").to_lowercase());
    let options = [("--profile", profile), ("--exposure", exposure)]
        .into_iter()
        .filter_map(|(flag, value)| Some([flag.into(), value?]));
    let mut installation = Installation::open(home, editor)?;
    installation.add_entry(&Vec::from_iter(options), &keys::wanted(&settings, []))?;
    let twice = names(&installation, &[])?;
    if replace && !twice.is_empty() {
        if !dry_run {
            consent.require(&replacement(editor, &twice))?;
        }
        installation.remove_imported(&[])?;
    }
    let news = finish(editor, installation, dry_run, &format)?
        .map(|file| format!("{} now has khabot, in {file}. Restart it.", editor.title));
    if !dry_run {
        output::note(news.unwrap_or(format!("{} has khabot already.", editor.title)));
    }
    if !replace && !twice.is_empty() {
        output::note(format_args!(
            "It also lists {twice} itself. To leave them to khabot: khabot install {} --replace",
            editor.name
        ));
    }
    Ok(ExitCode::SUCCESS)
}

pub fn uninstall(
    home: &Home,
    Uninstall { editor, dry_run, format, .. }: Uninstall,
) -> Result<ExitCode> {
    let (mut is_whole, mut is_found) = (true, false);
    for editor in editor.map_or(Vec::from_iter(&*EDITORS), |editor| vec![editor]) {
        let undo = || {
            let mut installation = Installation::open(home, editor)?;
            installation.undo()?;
            is_found |= installation.is_changed();
            finish(editor, installation, dry_run, &format)
        };
        match { undo }() {
            Ok(file) => file
                .iter()
                .for_each(|file| output::note(format_args!("Took khabot out of {file}."))),
            Err(error) => {
                output::note(format_args!("error: {error:#}"));
                is_whole = false;
            }
        }
    }
    if is_whole && !is_found {
        output::note("There is no entry of khabot's to take out.");
    }
    success_if(is_whole)
}

/// Gives the file, if it has been changed.
fn finish(
    editor: &Editor,
    installation: Installation,
    dry_run: bool,
    format: &Format,
) -> Result<Option<String>> {
    let (file, is_changed) = (installation.path().display().to_string(), installation.is_changed());
    if format.json {
        output::line(
            json!({"editor": editor.name, "file": file, "changed": is_changed, "entries": installation.outline()?}),
        )?;
    } else if is_changed {
        output::line(format_args!("{file}\n{}", installation.outline()?.join("\n")))?;
    }
    if dry_run { Ok(None) } else { installation.save().map(|()| is_changed.then_some(file)) }
}
