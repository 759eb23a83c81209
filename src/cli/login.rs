//! `khabot login` and `khabot logout`. The daemon does the OAuth; this end meets the browser.

use super::control_client;
use super::{Format, Place, output, success_if};
use crate::api::control::AccessApiClient;
use crate::config::Home;
use anyhow::{Context, Result, bail};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    server: String,
    /// Only print the page to open.
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Logout {
    server: String,
    #[command(flatten)]
    place: Place,
}

pub async fn login(
    home: &Home,
    Args { server, no_browser, place, format }: Args,
) -> Result<ExitCode> {
    let (client, origin) = (control_client::or_start(home)?, place.origin()?);
    let port = client.callback_port(origin.clone(), server.clone()).await?.unwrap_or(0);
    let listener = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    let redirect = Url::parse(&format!("http://{}/callback", listener.local_addr()?))?;
    let (id, page) = client.begin_login(origin, server.clone(), redirect.to_string()).await?;
    output::note(format_args!(
        "Log in to `{server}` at:\n\n  {page}\n\nIf the browser is on another machine, paste here the address that it ends up at."
    ));
    if !no_browser {
        open(&page);
    }
    let callback =
        tokio::time::timeout(PATIENCE, callback(listener, redirect, &Url::parse(&page)?)).await;
    let callback = callback.context("nobody logged in within ten minutes")??;
    if let Some(error) = parameter(&callback, "error") {
        bail!(
            "the login was refused: {error} {}",
            parameter(&callback, "error_description").unwrap_or_default()
        );
    }
    let started = client.finish_login(id, callback.into()).await?;
    match &started.error {
        _ if format.json => output::json(&started)?,
        None => output::note(format_args!(
            "Logged in to `{server}`, which has {}.",
            output::count(started.tools, "tool")
        )),
        Some(error) => output::note(format_args!("error: the login is saved, but {error}")),
    }
    success_if(started.error.is_none())
}

pub async fn logout(home: &Home, Logout { server, place }: Logout) -> Result<ExitCode> {
    control_client::or_start(home)?.logout(place.origin()?, server.clone()).await?;
    output::note(format_args!("Forgot the login to `{server}`."));
    Ok(ExitCode::SUCCESS)
}

/// If no browser opens, the user has the printed address.
pub fn open(page: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let browser =
        std::env::var_os("BROWSER").filter(|name| !name.is_empty()).unwrap_or(usual.into());
    _ = Command::new(browser)
        .arg(page)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// The first address, visited or pasted, that carries this login's `state`.
async fn callback(listener: TcpListener, redirect: Url, page: &Url) -> Result<Url> {
    let (sender, mut addresses) = mpsc::unbounded_channel::<String>();
    let pasted = sender.clone();
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| pasted.send(line))
    });
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let sender = sender.clone();
                let service = hyper::service::service_fn(move |request: hyper::Request<Incoming>| {
                    _ = sender.send(request.uri().to_string());
                    let text = Bytes::from_static(b"You can close this page, and go back to khabot.");
                    std::future::ready(Ok::<_, Infallible>(hyper::Response::new(Full::new(text))))
                });
                tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(accepted?.0), service));
            }
            Some(address) = addresses.recv() => {
                let is_ours = |url: &Url| parameter(url, "state") == parameter(page, "state");
                if let Some(url) = redirect.join(address.trim()).ok().filter(is_ours) {
                    return Ok(url);
                }
            }
        }
    }
}
