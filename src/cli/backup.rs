//! `khabot backup` and `khabot restore`.

use super::{Consent, Format, control_client, output};
use crate::api::control::ControlApiClient;
use crate::config::{Home, Settings};
use crate::daemon::Lock;
use crate::platform::files::transfer;
use crate::store::Vault;
use crate::store::backup::{self, Staged};
use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Backup {
    /// A new file, or a folder to make one in [default: this folder]
    #[arg(value_name = "FILE")]
    target: Option<PathBuf>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Restore {
    file: PathBuf,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
}

/// Ctrl-C gives an error, so that what is half written is removed.
async fn interruptible<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::select! {
        done = tokio::task::spawn_blocking(work) => done?,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}

fn now() -> String {
    jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S").to_string()
}

pub async fn backup(home: &Home, Backup { target, consent, format }: Backup) -> Result<ExitCode> {
    let mut target = std::path::absolute(target.unwrap_or(".".into()))?;
    if target.is_dir() {
        target.push(format!("khabot-{}.tar.gz", now()));
    }
    let folder = target.parent().and_then(|folder| folder.canonicalize().ok());
    let folder = folder.with_context(|| format!("there is no folder for {}", target.display()))?;
    ensure!(
        !folder.starts_with(home.path()),
        "a backup cannot go inside {}",
        home.path().display()
    );
    ensure!(!target.ends_with("-"), "a backup needs a file's name");
    if target.exists() {
        consent.require(&format!("Replace {}?", target.display()))?;
    }
    let (staging, own_home) = (tempfile::tempdir_in(folder)?, home.clone());
    let partial = staging.path().join("backup");
    let files = interruptible(move || backup::write(&own_home, &partial)).await?;
    transfer(&staging.path().join("backup"), &target)?;
    let mut in_keyring = Vault::new(home).names().unwrap_or_default();
    in_keyring.retain(|(_, is_in_keyring)| *is_in_keyring);
    match format.json {
        true => output::json(&json!({"file": target.to_string_lossy(), "files": files}))?,
        false => output::line(target.display())?,
    }
    output::note(format_args!(
        "Saved {}. It holds your token and any secrets, so keep it private.",
        output::count(files, "file")
    ));
    if !in_keyring.is_empty() {
        output::note(format_args!(
            "warning: it lacks the {} in the system keyring",
            output::count(in_keyring.len(), "secret")
        ));
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn restore(home: &Home, Restore { file, consent, format }: Restore) -> Result<ExitCode> {
    let (staging, aside) =
        (tempfile::tempdir_in(home.path())?, home.path().join(format!("replaced-{}", now())));
    let (own_home, source, folder) = (home.clone(), file.clone(), staging.path().into());
    let staged = interruptible(move || Staged::unpack(&own_home, &source, folder)).await?;
    let replaced =
        Vec::from_iter(staged.differing.iter().map(|name| name.to_string_lossy().into_owned()));
    if !replaced.is_empty() {
        let names = output::clipped(&replaced.join(", "), 300);
        consent.require(&format!(
            "These differ from the backup: {names}. Move them to {} and restore?",
            aside.display()
        ))?;
    }
    let _alone = take_over(home).await?;
    staged.move_in(&aside)?;
    if format.json {
        output::json(
            &json!({"replaced": replaced, "movedTo": (!replaced.is_empty()).then(|| aside.to_string_lossy())}),
        )?;
    }
    output::note(format_args!("Restored {}.", file.display()));
    if Settings::of(home).retention.delete_after.is_some() {
        output::note(
            "warning: `deleteAfterDays` is set, and applies to these sessions too when the daemon starts",
        );
    }
    if !replaced.is_empty() {
        output::note(format_args!("What it replaced is in {}.", aside.display()));
    }
    Ok(ExitCode::SUCCESS)
}

/// Stops the daemon, which would not notice a new token. An editor may start another at once.
async fn take_over(home: &Home) -> Result<Lock> {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(30) {
        if let Some(lock) = Lock::take(home)? {
            return Ok(lock);
        }
        if let Some(client) = control_client::if_running(home)? {
            _ = client.stop().await;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    bail!("the daemon keeps being started, so nothing was restored\nhint: close your editors")
}
