//! `khabot server`: one of khabot's own servers on stdio. The hub starts them this way too.

use crate::config::Home;
use crate::platform::process;
use anyhow::{Context, Result};
use khabot_kit::serve_stdio;
use khabot_sandbox::Policy;
use khabot_scripts::Defaults;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub enum Command {
    /// The files of the working directory.
    Fs,
    /// A sandboxed shell in the working directory.
    Shell,
    /// Public web pages.
    Web {
        /// A private host, host:port or range that may be fetched from too.
        #[arg(long, value_name = "HOST")]
        allow: Vec<khabot_web::Exception>,
    },
    /// What agents remember.
    Recall,
    /// Vectors for texts, from a local model.
    Embed,
    /// The skills in some folders, of which the first wins by name.
    Skills {
        #[arg(required = true)]
        folders: Vec<PathBuf>,
    },
    /// A script, or a folder of scripts.
    Scripts {
        path: PathBuf,
        /// The limit on a call, for a script that sets none.
        #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
        timeout: Duration,
        /// Run every script in the sandbox.
        #[arg(long)]
        sandbox: bool,
        /// Take a folder for one script, whatever it holds.
        #[arg(long, hide = true)]
        one: bool,
    },
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

pub async fn run(home: &Home, command: Command) -> Result<ExitCode> {
    process::set_name(c"khabot-server");
    let given = std::env::var(Policy::VARIABLE).ok().map(|json| serde_json::from_str(&json));
    let mut policy: Policy = given.transpose().context(Policy::VARIABLE)?.unwrap_or_default();
    policy.hidden = home.private_paths();
    let workspace = std::env::current_dir()?;
    match command {
        Command::Fs => serve_stdio(khabot_fs::server(workspace, &policy.hidden)).await?,
        Command::Shell => khabot_shell::serve(workspace, policy).await?,
        Command::Web { allow } => serve_stdio(khabot_web::server(allow)).await?,
        Command::Embed => khabot_embed::serve().await?,
        Command::Skills { folders } => serve_stdio(khabot_skills::Server::open(&folders)).await?,
        Command::Recall => serve_stdio(khabot_recall::server(home.agents())).await?,
        Command::Scripts { path, timeout, sandbox, one } => {
            let defaults = Defaults { time_limit: timeout, policy, is_sandbox_forced: sandbox };
            let open =
                if one { khabot_scripts::Server::of_script } else { khabot_scripts::Server::open };
            open(&std::path::absolute(path)?, defaults)?.serve_stdio().await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
