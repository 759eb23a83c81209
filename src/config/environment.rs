//! A caller's environment variables, which are held in memory and never stored.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What any program needs to run, and no credentials: path, home, locale, temp, proxy, certificates.
const SAFE: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "LANG",
    "LANGUAGE",
    "TMPDIR",
    "TMP",
    "TEMP",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_RUNTIME_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// They tell one shell or window from the next, and no server acts on them.
const INCIDENTAL: [&str; 12] = [
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "COLUMNS",
    "LINES",
    "WINDOWID",
    "TMUX_PANE",
    "TERM_SESSION_ID",
    "ITERM_SESSION_ID",
    "GPG_TTY",
    "SSH_TTY",
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn of_this_process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self(std::env::vars_os().filter_map(text).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn safe(&self) -> BTreeMap<String, String> {
        self.matching(|name| {
            name.starts_with("LC_") || SAFE.iter().any(|safe| safe.eq_ignore_ascii_case(name))
        })
    }

    /// Callers that agree on these can share a server that inherits everything.
    pub fn lasting(&self) -> BTreeMap<String, String> {
        self.matching(|name| !INCIDENTAL.contains(&name))
    }

    pub fn matching(&self, wanted: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
        let chosen = self.0.iter().filter(|(name, _)| wanted(name));
        chosen.map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}
