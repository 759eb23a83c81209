//! `khabot serve`.

use super::{control_client, output};
use crate::api::control::ControlApiClient;
use crate::config::Home;
use crate::daemon::{self, Lock, Options};
use anyhow::{Result, bail};
use serde_json::json;
use std::net::SocketAddr;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The address for HTTP [default: 127.0.0.1:7411, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = crate::config::listen_address)]
    listen: Option<SocketAddr>,
    /// Serve MCP over HTTP without a token. Loopback only.
    #[arg(long)]
    no_auth: bool,
    #[arg(long, hide = true)]
    on_demand: bool,
}

pub async fn run(home: Home, Args { listen, no_auth, on_demand }: Args) -> Result<ExitCode> {
    let Some(lock) = Lock::take(&home)? else {
        if on_demand {
            return Ok(ExitCode::SUCCESS);
        }
        let status = match control_client::if_running(&home)? {
            Some(client) => client.status().await.ok(),
            None => None,
        };
        let whereabouts = status.map_or(String::new(), |status| {
            format!(" as process {}, at {}", status.pid, status.url)
        });
        bail!("khabot is already running{whereabouts}\nhint: run `khabot stop` first");
    };
    let on_ready =
        |url: &str| if on_demand { release_starter() } else { introduce(&home, url, no_auth) };
    daemon::run(home.clone(), lock, Options { listen, no_auth, on_demand }, on_ready).await?;
    Ok(ExitCode::SUCCESS)
}

/// Whoever started the daemon waits for its stderr to close.
fn release_starter() -> Result<()> {
    Ok(rustix::stdio::dup2_stderr(std::fs::File::create("/dev/null")?)?)
}

fn introduce(home: &Home, url: &str, no_auth: bool) -> Result<()> {
    let mut entry = json!({"command": std::env::current_exe()?.to_string_lossy(), "args": ["mcp"]});
    if !home.is_usual() {
        entry["env"] = json!({Home::VARIABLE: home.path().to_string_lossy()});
    }
    let token = if no_auth {
        "no token needed".into()
    } else {
        format!("bearer token in {}", home.token().display())
    };
    // The hub goes on serving whether or not anybody reads this.
    _ = output::line(format_args!(
        "khabot is serving {url} ({token})\n\nList your servers in {}\nand give each editor this in place of them:\n\n{:#}\n",
        home.settings().display(),
        json!({"mcpServers": {"khabot": entry}})
    ));
    Ok(())
}
