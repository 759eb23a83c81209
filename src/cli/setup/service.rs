//! `khabot service`: the daemon as a user service of systemd or launchd.

use super::keys;
use crate::api::control::ControlApiClient;
use crate::cli::{Consent, Place, control_client, output};
use crate::config::Home;
use crate::editors::{install::own_command, locate};
use crate::platform::files;
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

const IS_MAC: bool = cfg!(target_os = "macos");
const UNIT: &str = "khabot.service";
const LABEL: &str = "dev.khabot";

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value_t = Action::Install)]
    action: Action,
    /// Print the service's file, and change nothing.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    Install,
    Uninstall,
    Status,
}

pub(super) fn file() -> Result<PathBuf> {
    let written = if IS_MAC {
        format!("~/Library/LaunchAgents/{LABEL}.plist")
    } else {
        format!("${{CONFIG}}/systemd/user/{UNIT}")
    };
    locate(&written).context("cannot find your home\nhint: set HOME")
}

pub async fn run(home: &Home, Args { action, dry_run, consent }: Args) -> Result<ExitCode> {
    let (path, domain) = (file()?, format!("gui/{}", files::user_id()));
    let (shown, target) = (path.display().to_string(), format!("{domain}/{LABEL}"));
    let manage = |systemd: &[&str], launchd: &[&str]| {
        if IS_MAC {
            tell("launchctl", launchd)
        } else {
            tell("systemctl", &[&["--user"], systemd].concat())
        }
    };
    match action {
        Action::Status | Action::Uninstall if !path.exists() => {
            output::note("The service is not installed.")
        }
        Action::Status => output::line(format_args!(
            "{shown}: {}",
            if manage(&["is-active", UNIT], &["print", &target]).is_ok() {
                "running"
            } else {
                "not running"
            }
        ))?,
        Action::Uninstall if dry_run => output::line(shown)?,
        Action::Uninstall => {
            output::warnings(manage(&["disable", "--now", UNIT], &["bootout", &target]).err());
            std::fs::remove_file(&path).with_context(|| format!("cannot remove {shown}"))?;
            output::note("Removed the service.");
        }
        Action::Install if dry_run => {
            output::line(format_args!("# {shown}\n{}", definition(home)?.trim_end()))?
        }
        Action::Install => {
            let client = control_client::or_start(home)?;
            keys::offer(home, &client, &Place::default().origin()?, &consent).await?;
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            files::replace_durably(&path, definition(home)?.as_bytes())?;
            let hint = || {
                format!(
                    "{shown} is written, but the service is not started\nhint: have your system run `khabot serve` at login"
                )
            };
            manage(&["enable", UNIT], &["enable", &target]).with_context(hint)?;
            // The service takes over this daemon's tasks.
            _ = client.stop().await;
            client.on_disconnect().await;
            _ = manage(&["daemon-reload"], &["bootout", &target]);
            manage(&["restart", UNIT], &["bootstrap", &domain, &shown]).with_context(hint)?;
            let lingers = !IS_MAC && tell("loginctl", &["enable-linger"]).is_ok();
            output::note(format_args!(
                "Installed {shown}. khabot starts {}.",
                if lingers { "at boot" } else { "when you log in" }
            ));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn tell(program: &str, args: &[&str]) -> Result<()> {
    let done = Command::new(program)
        .args(args)
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        done.status.success(),
        "{program} failed: {}",
        String::from_utf8_lossy(&done.stderr).trim()
    );
    Ok(())
}

/// It is not started again after `khabot stop`, which is no failure.
fn definition(home: &Home) -> Result<String> {
    let (command, home) = (own_command()?, home.path().to_string_lossy());
    ensure!(
        !format!("{command}{home}").contains(char::is_control),
        "a service cannot have a path with a control character"
    );
    let (template, escapes): (_, &[_]) = match IS_MAC {
        true => (
            include_str!("../../../manifests/service/launchd.plist"),
            &[('&', "&amp;"), ('<', "&lt;")],
        ),
        false => (
            include_str!("../../../manifests/service/systemd.service"),
            &[('\\', "\\\\"), ('"', "\\\""), ('%', "%%")],
        ),
    };
    let escaped = |text: &str| {
        escapes
            .iter()
            .fold(text.to_owned(), |text, (letter, written)| text.replace(*letter, written))
    };
    Ok(template.replace("{home}", &escaped(&home)).replace("{command}", &escaped(&command)))
}
