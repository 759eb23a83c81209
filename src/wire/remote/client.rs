//! Where a remote server is, and the HTTP client that reaches it.

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use reqwest::{Client, Proxy, redirect};
use std::sync::Arc;
use std::time::Duration;
use url::{Host, Url};

#[derive(Clone)]
pub struct Endpoint {
    pub url: Url,
    pub headers: HeaderMap,
    /// With none, the daemon's own proxy variables apply, except on loopback.
    pub proxy: Option<Proxy>,
    pub credentials: Option<Arc<dyn Credentials>>,
}

/// A source of bearer tokens. Its errors complete the sentence "server X …".
pub trait Credentials: Send + Sync {
    fn token(&self) -> BoxFuture<'_, Result<Option<String>, String>>;

    /// The server has turned `token` down. Success means that there is a newer one to try.
    fn renew(
        &self,
        token: Option<String>,
        status: StatusCode,
        challenge: String,
    ) -> BoxFuture<'_, Result<(), String>>;
}

impl Endpoint {
    pub(super) fn client(&self) -> Result<Client> {
        // Configured headers hold keys, which must not follow a redirect to another origin.
        let origin = self.url.origin();
        let redirects = redirect::Policy::custom(move |attempt| {
            let is_safe = attempt.url().origin() == origin && attempt.previous().len() < 5;
            if is_safe { attempt.follow() } else { attempt.stop() }
        });
        let builder = Client::builder()
            .user_agent(concat!("khabot/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(15))
            .redirect(redirects);
        let builder = match (&self.proxy, is_loopback(&self.url)) {
            (Some(proxy), _) => builder.proxy(proxy.clone()),
            // Loading the system's certificates takes tens of milliseconds.
            (None, true) if self.url.scheme() == "http" => builder.no_proxy().tls_certs_only([]),
            (None, true) => builder.no_proxy(),
            (None, false) => builder,
        };
        builder.build().context("cannot set up an HTTP client")
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
