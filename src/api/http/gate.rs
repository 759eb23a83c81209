//! Who gets in. Any web page can send requests to loopback, so that is checked like any address.

use super::refusal::Refusal;
use crate::api::keys::{Grant, Keys};
use crate::config::{DaemonSettings, Home, random_id};
use crate::platform::files;
use anyhow::{Context, Result};
use http::{HeaderMap, StatusCode, header};
use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::Arc;
use subtle::ConstantTimeEq;

pub struct Gate {
    token: String,
    /// MCP needs no token.
    pub is_open: bool,
    is_loopback: bool,
}

impl Gate {
    /// Reads the owner's token, making one if there is none.
    pub fn new(home: &Home, address: IpAddr, is_open: bool) -> Result<Self> {
        let path = home.token();
        let stored = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            stored => stored.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut token = stored.trim_start_matches('\u{feff}').trim().to_owned();
        if token.is_empty() {
            token = random_id();
            files::replace(&path, format!("{token}\n").as_bytes())?;
        }
        Ok(Self { token, is_open, is_loopback: address.is_loopback() })
    }

    /// Refuses a name that someone else's DNS points here, and a page from another origin.
    pub(super) fn check_provenance(
        &self,
        headers: &HeaderMap,
        settings: &DaemonSettings,
    ) -> Result<(), Refusal> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let refuse = |what, value, setting| {
            let message = format!("the {what} `{value}` is not allowed; see `daemon.{setting}`");
            Err(Refusal::new(StatusCode::FORBIDDEN, message))
        };
        let host = text(header::HOST).unwrap_or_default();
        let (name, port) = split_port(host);
        let is_listed =
            |list: &[String], value: &str| list.iter().any(|item| item.eq_ignore_ascii_case(value));
        let is_known = is_local(name)
            || (!self.is_loopback && address(name).is_some())
            || is_listed(&settings.allowed_hosts, name)
            || is_listed(&settings.allowed_hosts, host);
        if !is_known {
            return refuse("Host", host, "allowedHosts");
        }
        let is_own = |origin: &str| {
            let authority = origin
                .strip_prefix("http://")
                .or(origin.strip_prefix("https://"))
                .unwrap_or_default();
            let (other_name, other_port) = split_port(authority);
            authority.eq_ignore_ascii_case(host)
                || (is_local(name) && is_local(other_name) && port == other_port)
        };
        match text(header::ORIGIN) {
            Some(origin) if !is_own(origin) && !is_listed(&settings.allowed_origins, origin) => {
                refuse("Origin", origin, "allowedOrigins")
            }
            _ => Ok(()),
        }
    }

    /// Gives the grant of a named token, or None for the owner's.
    pub(super) fn check_token(
        &self,
        headers: &HeaderMap,
        keys: &Keys,
    ) -> Result<Option<Arc<Grant>>, Refusal> {
        let credentials = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.as_bytes().split_at_checked(7));
        match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer ")) {
            Some((_, token)) if token.trim_ascii().ct_eq(self.token.as_bytes()).into() => Ok(None),
            Some((_, token)) => match keys.find(token.trim_ascii()) {
                Some(grant) if grant.is_valid() => Ok(Some(grant)),
                Some(_) => Err(Refusal::unauthorized("the bearer token has expired")),
                None => Err(Refusal::unauthorized("the bearer token is not valid")),
            },
            None => Err(Refusal::unauthorized(
                "send `Authorization: Bearer TOKEN`, with the token from the file `token` in khabot's home",
            )),
        }
    }
}

fn split_port(authority: &str) -> (&str, &str) {
    authority
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .unwrap_or((authority, ""))
}

fn address(name: &str) -> Option<IpAddr> {
    name.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

fn is_local(name: &str) -> bool {
    name.eq_ignore_ascii_case("localhost")
        || address(name).is_some_and(|address| address.is_loopback())
}
