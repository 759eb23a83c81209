//! One GET, with each address checked before anything is sent to it.

use crate::addresses::{Exception, is_public};
use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response, StatusCode, redirect};
use std::net::SocketAddr;
use url::Url;

const MAX_REDIRECTS: usize = 10;
pub const MAX_SIZE: usize = 5 << 20;

pub struct Download {
    /// After redirects.
    pub url: Url,
    pub status: StatusCode,
    pub media_type: Option<mime::Mime>,
    pub body: Vec<u8>,
    pub is_cut: bool,
}

pub async fn get(mut url: Url, exceptions: &[Exception]) -> Result<Download> {
    for hop in 0..=MAX_REDIRECTS {
        let mut response = match request(&url, exceptions).await {
            Err(error) if hop > 0 => {
                return Err(error.context(format!("it redirects to {url:.200}")));
            }
            response => response?,
        };
        let (status, header) = (response.status(), |name| response.headers().get(name));
        if let Some(location) = header(LOCATION).filter(|_| status.is_redirection()) {
            url = url.join(&String::from_utf8_lossy(location.as_bytes()))?;
            continue;
        }
        let media_type = header(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse().ok());
        let mut body = Vec::new();
        while body.len() <= MAX_SIZE
            && let Some(chunk) = response.chunk().await?
        {
            body.extend(chunk);
        }
        return Ok(Download { url, status, media_type, is_cut: body.len() > MAX_SIZE, body });
    }
    bail!("it redirects more than {MAX_REDIRECTS} times")
}

async fn request(url: &Url, exceptions: &[Exception]) -> Result<Response> {
    ensure!(["http", "https"].contains(&url.scheme()), "only http and https are fetched");
    let host = url.host_str().context("it has no host")?;
    let addresses = vetted_addresses(url, exceptions).await?;
    let mut client = Client::builder()
        .user_agent(concat!("khabot/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        // A second lookup could give another answer.
        .resolve_to_addrs(host, &addresses);
    if addresses.iter().any(|address| address.ip().is_loopback()) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        // Reading the system's certificates takes longer than a nearby server does.
        client = client.tls_certs_only([]);
    }
    let request = client.build()?.get(url.clone());
    let request = request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
    Ok(request.send().await.map_err(reqwest::Error::without_url)?)
}

async fn vetted_addresses(url: &Url, exceptions: &[Exception]) -> Result<Vec<SocketAddr>> {
    let (own, host) = (url.clone(), url.host_str().unwrap_or_default());
    let addresses = tokio::task::spawn_blocking(move || own.socket_addrs(|| None)).await?;
    let addresses = addresses.with_context(|| format!("`{host}` was not found"))?;
    let is_allowed = |address: SocketAddr| {
        is_public(address.ip()) || exceptions.iter().any(|exception| exception.covers(url, address))
    };
    let (allowed, refused): (Vec<SocketAddr>, Vec<SocketAddr>) =
        addresses.iter().partition(|found| is_allowed(**found));
    // A proxy looks the name up again, so one private answer is too many, unless all are this machine.
    match refused.iter().find(|address| allowed.is_empty() || !address.ip().is_loopback()) {
        Some(address) => bail!(
            "{} is a private, loopback or link-local address\n\
             hint: the user can add \"{host}:{}\" to `builtins.web.allow` in khabot's settings",
            address.ip(),
            address.port()
        ),
        None => Ok(allowed),
    }
}
