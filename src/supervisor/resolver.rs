//! Fills in a definition's variables, secrets and paths, and notes which values are credentials.

use super::launch::{OAuthClient, PARENT_VARIABLE, Target};
use super::login::{Login, ServerLogin};
use super::{Caller, Common, Supervisor, env_file};
use crate::config::{
    CommandSettings, Home, Program, Reference, RemoteSettings, SandboxSettings, Template, digest,
};
use crate::platform::{keeper, process::running_executable, shell};
use crate::store::SHORTEST_SECRET;
use crate::wire::remote::{Endpoint, ProxyChoice, client_for, is_loopback};
use anyhow::{Context, Result, anyhow, ensure};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use khabot_sandbox::{Policy, Sandbox};
use reqwest::Proxy;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use url::Url;

pub struct Resolver<'a> {
    caller: &'a Caller,
    common: &'a Common,
    /// What the vault has for the references that need it.
    stored: BTreeMap<String, String>,
    pub secrets: Vec<String>,
}

/// A variable or a secret that is not there.
#[derive(Debug)]
pub struct Unset {
    pub name: String,
    pub is_secret: bool,
}

impl std::fmt::Display for Unset {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let name = &self.name;
        match self.is_secret {
            true => write!(
                formatter,
                "there is no secret called `{name}`\nhint: run `khabot secret set {name}`"
            ),
            false => write!(
                formatter,
                "the variable `{name}` is not set\nhint: set it where khabot is called from, or run `khabot secret set {name}`"
            ),
        }
    }
}

impl std::error::Error for Unset {}

impl Supervisor {
    pub async fn resolver<'a>(
        &'a self,
        references: Vec<&Reference>,
        caller: &'a Caller,
    ) -> Result<Resolver<'a>> {
        Resolver::new(references, caller, &self.common).await
    }
}

impl<'a> Resolver<'a> {
    pub(super) async fn new(
        references: Vec<&Reference>,
        caller: &'a Caller,
        common: &'a Common,
    ) -> Result<Self> {
        let mut stored = BTreeMap::new();
        for reference in references {
            let name = match reference {
                Reference::Secret(name) => name,
                Reference::Variable { name, .. }
                    if caller.origin.environment.get(name).is_none() =>
                {
                    name
                }
                _ => continue,
            };
            stored.extend(common.vault.get(name).await?.map(|value| (name.clone(), value)));
        }
        Ok(Self { caller, common, secrets: stored.values().cloned().collect(), stored })
    }

    /// Also gives a digest of what the settings declared, without the caller's incidentals.
    pub(super) async fn process(
        &mut self,
        settings: &CommandSettings,
        workspace: &Path,
    ) -> Result<(Target, String)> {
        let folder = match &settings.cwd {
            Some(cwd) => workspace.join(self.text(cwd)?),
            None => workspace.into(),
        };
        ensure!(folder.is_dir(), "its folder {} does not exist", folder.display());
        let args: Vec<_> = settings.args.iter().map(|arg| self.text(arg)).collect::<Result<_>>()?;
        for (flag, value) in [""].into_iter().chain(args.iter().map(String::as_str)).zip(&args) {
            self.note(if flag.starts_with('-') && !flag.contains('=') { flag } else { "" }, value);
        }
        let environment = &self.caller.origin.environment;
        let mut declared = settings.inherited(environment);
        if let Some(file) = &settings.env_file {
            declared.extend(env_file::read(&folder.join(self.text(file)?)).await?);
        }
        for (name, value) in &settings.env {
            declared.insert(name.clone(), self.text(value)?);
        }
        let mut env = if settings.inherits_everything() {
            environment.matching(|_| true)
        } else {
            environment.safe()
        };
        env.extend(declared.clone());
        env.iter().for_each(|(name, value)| self.note(name, value));

        let command = match &settings.program {
            Program::Named(command) => Some(self.text(command)?),
            _ => None,
        };
        let path = match declared.get("PATH") {
            Some(path) => path.clone(),
            None => self.path_for(command.as_deref(), &folder).await,
        };
        let mut policy = self.policy(&settings.sandbox, workspace)?;
        let allowed = format!("{policy:?}");
        let (executable, sandbox) = match command {
            Some(command) => {
                policy.read.push(folder.clone());
                let sandbox = Sandbox { policy, workspace: workspace.into(), temp: None };
                (find(&command, &path, &folder)?, settings.is_sandboxed.then_some(sandbox))
            }
            None => {
                env.insert(Home::VARIABLE.into(), self.common.home.path().to_string_lossy().into());
                env.insert(Policy::VARIABLE.into(), serde_json::to_string(&policy)?);
                (running_executable()?, None)
            }
        };
        env.insert("PATH".into(), path);
        env.insert(PARENT_VARIABLE.into(), self.common.home.path().to_string_lossy().into());
        // The folder is resolved and the file is not: `/bin` may be `/usr/bin`, but two virtual
        // environments' `python` links differ although they point to one file.
        let place = executable.parent().and_then(|parent| parent.canonicalize().ok());
        if settings.inherits_everything() {
            declared = environment.lasting().into_iter().chain(declared).collect();
        }
        let declared = digest(&(
            format!("{place:?}{:?}{folder:?}", executable.file_name()),
            &args,
            declared,
            allowed,
        ));
        Ok((
            Target::Process(Box::new(keeper::Program { executable, args, env, folder, sandbox })),
            declared,
        ))
    }

    fn policy(&mut self, settings: &SandboxSettings, workspace: &Path) -> Result<Policy> {
        let hidden = self.common.home.private_paths();
        let mut paths = |list: &[Template]| -> Result<_> {
            list.iter().map(|path| Ok(workspace.join(self.text(path)?))).collect()
        };
        let (read, write) = (paths(&settings.read)?, paths(&settings.write)?);
        Ok(Policy { read, write, network: settings.network, hidden })
    }

    /// Asks the login shell only when the caller's PATH looks like a desktop's, or falls short.
    pub async fn path_for(&self, command: Option<&str>, folder: &Path) -> String {
        let environment = &self.caller.origin.environment;
        let own = environment.get("PATH").unwrap_or("/usr/bin:/bin");
        let is_bare = shell::is_bare(own);
        if !is_bare && command.is_none_or(|command| find(command, own, folder).is_ok()) {
            return own.into();
        }
        let login =
            self.common.login_path.get_or_init(|| shell::login_path(environment.safe())).await;
        let login = login.as_deref().unwrap_or_default();
        let (first, second) = if is_bare { (login, own) } else { (own, login) };
        let mut folders: Vec<&str> = Vec::new();
        for entry in first.split(':').chain(second.split(':')) {
            if entry.starts_with('/') && !folders.contains(&entry) {
                folders.push(entry);
            }
        }
        folders.join(":")
    }

    pub(super) fn remote(
        &mut self,
        server: &str,
        settings: &RemoteSettings,
    ) -> Result<(Target, String)> {
        let RemoteSettings { url, headers, proxy, oauth } = settings;
        let url = Url::parse(self.text(url)?.trim()).context("its `url` is not valid")?;
        self.note("", url.as_str());
        let (mut map, mut declared) = (HeaderMap::new(), Vec::new());
        for (name, template) in headers {
            let text = self.text(template)?;
            self.note(name, &text);
            let invalid =
                || format!("its header `{name}` has a character that HTTP does not allow");
            let mut value = HeaderValue::from_str(text.trim()).with_context(invalid)?;
            value.set_sensitive(true);
            map.insert(HeaderName::try_from(name.trim()).with_context(invalid)?, value);
            declared.push(text);
        }
        let declared = digest(&(url.as_str(), declared));
        let mut optional = |template: &Option<Template>| {
            template.as_ref().map(|template| self.text(template)).transpose()
        };
        let client = OAuthClient {
            id: optional(&oauth.client_id)?,
            secret: optional(&oauth.client_secret)?,
            metadata_url: oauth.client_metadata_url.clone(),
            scopes: oauth.scopes.clone(),
        };
        let proxy = match optional(proxy)? {
            Some(proxy) => Some(Proxy::all(proxy).ok().context("its `proxy` is not a valid URL")?),
            None => self.callers_proxy(&url).and_then(|proxy| proxy.build()),
        };
        let login = (!map.contains_key(AUTHORIZATION)).then(|| {
            let new = || Arc::new(Login::new(url.clone(), self.common.vault.clone()));
            self.common.logins.lock().entry(url.clone()).or_insert_with(new).clone()
        });
        let credentials =
            login.clone().map(|login| Arc::new(ServerLogin { server: server.into(), login }) as _);
        let endpoint = Endpoint { url, headers: map, proxy, credentials };
        Ok((Target::Remote(endpoint.into(), login.map(|login| (login, client))), declared))
    }

    /// The daemon may have been started by an editor that knew of no proxy.
    pub fn callers_proxy(&self, url: &Url) -> Option<ProxyChoice> {
        let variable = |name: &str| {
            let environment = &self.caller.origin.environment;
            environment
                .get(&name.to_uppercase())
                .or(environment.get(name))
                .filter(|value| !value.is_empty())
        };
        let proxy = variable(&format!("{}_proxy", url.scheme()))
            .or(variable("all_proxy"))
            .filter(|_| !is_loopback(url))?;
        Some(ProxyChoice { url: proxy.into(), exceptions: variable("no_proxy").map(String::from) })
    }

    pub fn client(&self, url: &Url) -> Result<reqwest::Client> {
        client_for(url, self.callers_proxy(url).and_then(|proxy| proxy.build()))
    }

    /// Its errors leave out the URL, which is often the key.
    pub async fn send(
        &mut self,
        mut request: reqwest::RequestBuilder,
        headers: &BTreeMap<String, Template>,
    ) -> Result<http::StatusCode> {
        for (name, value) in headers {
            request = request.header(name, self.text(value)?.trim());
        }
        Ok(request.send().await.map_err(reqwest::Error::without_url)?.status())
    }

    pub fn text(&mut self, template: &Template) -> Result<String> {
        let (caller, home) = (self.caller, &self.common.home);
        template.expand(|reference| match reference {
            Reference::Workspace => Ok(caller.folder(home).to_string_lossy().into()),
            Reference::WorkspaceName => {
                Ok(caller.folder(home).file_name().unwrap_or_default().to_string_lossy().into())
            }
            Reference::Secret(name) => self
                .stored
                .get(name)
                .cloned()
                .ok_or_else(|| Unset { name: name.clone(), is_secret: true }.into()),
            Reference::Variable { name, default } => {
                let stored = self.stored.get(name).cloned();
                let value = caller.origin.environment.get(name).or(stored.as_deref());
                let value = value.filter(|value| !value.is_empty() || default.is_none());
                let value = value
                    .or(default.as_deref())
                    .ok_or_else(|| Unset { name: name.clone(), is_secret: false })?;
                self.note(name, value);
                Ok(value.into())
            }
        })
    }

    /// Those that it has filled in, and those among the caller's variables.
    pub fn callers_secrets(&mut self) -> Vec<String> {
        // Stricter than for a server's own variables, as `KEYCLOAK_REALM` only sounds like one.
        let is_credential = |name: &str| {
            let words = ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PAT"];
            name.rsplit('_')
                .next()
                .is_some_and(|last| words.iter().any(|word| word.eq_ignore_ascii_case(last)))
        };
        let own = self
            .caller
            .origin
            .environment
            .matching(is_credential)
            .into_values()
            .filter(|value| !(value.starts_with('/') && Path::new(value).exists()));
        self.secrets.drain(..).chain(own).filter(|secret| secret.len() >= SHORTEST_SECRET).collect()
    }

    /// Remembers a value whose name says that it is a credential.
    pub fn note(&mut self, name: &str, value: &str) {
        const WORDS: [&str; 9] =
            ["key", "token", "secret", "passw", "auth", "credential", "cookie", "private", "hook"];
        // A value can hold named parts: `--key=…`, `Authorization: …`, `…;Password=…`, `…?token=…`.
        let parts = value
            .split([';', '&', '?'])
            .filter_map(|part| part.split_once('=').or(part.split_once(": ")));
        for (name, value) in parts.chain(value.split_once(": ")).chain([(name, value)]) {
            let name = name.to_lowercase();
            if WORDS.iter().any(|word| name.contains(word)) || name.ends_with("_pat") {
                let without_scheme =
                    ["Bearer ", "Basic "].iter().find_map(|scheme| value.strip_prefix(scheme));
                self.secrets.push(without_scheme.unwrap_or(value).trim().into());
            }
        }
        if let Some(password) = Url::parse(value).ok().as_ref().and_then(Url::password) {
            self.secrets.push(password.into());
        }
    }
}

/// Relative folders on the PATH are skipped: they would find programs in a cloned repository.
pub(super) fn find(command: &str, path: &str, folder: &Path) -> Result<PathBuf> {
    let folders: Vec<_> = path.split(':').filter(|entry| entry.starts_with('/')).collect();
    which::which_in(command, Some(folders.join(":")), folder).map_err(|_| {
        let hint = match command.contains(' ') {
            true => "`command` is the program alone; put its arguments in `args`",
            false => "install it, or give its full path as `command`",
        };
        match command.contains('/') {
            true => anyhow!(
                "{} is not an executable file\nhint: {hint}",
                folder.join(command).display()
            ),
            false => anyhow!(
                "`{command}` was not found\n  looked in: {}\nhint: {hint}",
                folders.join(", ")
            ),
        }
    })
}
