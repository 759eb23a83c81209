//! Where a remote server is, and the HTTP client that reaches it.

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use reqwest::{Client, NoProxy, Proxy, redirect};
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

/// What the proxy variables say.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ProxyChoice {
    pub url: String,
    pub exceptions: Option<String>,
}

impl ProxyChoice {
    pub fn build(&self) -> Option<Proxy> {
        Some(
            Proxy::all(&self.url)
                .ok()?
                .no_proxy(self.exceptions.as_deref().and_then(NoProxy::from_string)),
        )
    }
}

/// A client that goes to `url`'s origin and no other.
pub fn client_for(url: &Url, proxy: Option<Proxy>) -> Result<Client> {
    // Configured headers hold keys, which must not follow a redirect to another origin.
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        let is_safe = attempt.url().origin() == origin && attempt.previous().len() < 5;
        if is_safe { attempt.follow() } else { attempt.stop() }
    });
    let builder = Client::builder()
        .user_agent(concat!("khabot/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        // A server that compresses an event stream holds its events back.
        .no_gzip()
        .redirect(redirects);
    let builder = match (proxy, is_loopback(url)) {
        (Some(proxy), _) => builder.proxy(proxy),
        // Loading the system's certificates takes tens of milliseconds.
        (None, true) if url.scheme() == "http" => builder.no_proxy().tls_certs_only([]),
        (None, true) => builder.no_proxy(),
        (None, false) => builder,
    };
    builder.build().context("cannot set up an HTTP client")
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
