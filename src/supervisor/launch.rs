//! Turns a server's definition into something to run for one caller.

use super::{Caller, Common};
use crate::config::{
    CommandSettings, Definition, Reference, Roots, Scope, Template, Transport, digest,
};
use crate::platform::{keeper::Program, shell};
use anyhow::{Context, Result, anyhow, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use url::Url;
use wildmatch::WildMatch;

/// Names the home of the hub that started a server, so that a hub cannot be its own backend.
pub const PARENT_VARIABLE: &str = "KHABOT_PARENT";

pub struct Launch {
    pub target: Target,
    /// Callers whose launches have the same identity share an instance.
    pub identity: String,
    pub catalog_key: String,
    pub workspace: Option<PathBuf>,
    /// The one client that the instance belongs to, under `scope: client`.
    pub client: Option<u64>,
    pub roots: Vec<PathBuf>,
    /// Values that must not reach a log or an error.
    pub secrets: Vec<String>,
}

pub enum Target {
    Process(Program),
    Remote { url: Url, headers: HeaderMap },
}

/// Names the catalog that this caller's instance would have. Listings need it, so it resolves
/// no secret and touches no file.
pub fn catalog_key(definition: &Definition, caller: &Caller) -> String {
    let (mut values, mut is_local) = (Vec::new(), definition.scope != Scope::Shared);
    for reference in definition.references() {
        match reference {
            Reference::Variable { name, .. } => values.push(caller.origin.environment.get(name)),
            Reference::Workspace | Reference::WorkspaceName => is_local = true,
        }
    }
    let workspace = caller.workspace.as_deref().filter(|_| is_local).map(Path::to_string_lossy);
    let has_roots = definition.roots == Roots::Declared && is_local && !caller.roots.is_empty();
    digest(&(&caller.principal, values, workspace, has_roots))
}

impl Launch {
    pub(super) async fn resolve(
        definition: &Definition,
        caller: &Caller,
        common: &Common,
    ) -> Result<Self> {
        let is_shared = definition.scope == Scope::Shared;
        let workspace = caller.workspace.clone().filter(|_| !is_shared);
        let folder = workspace.clone().unwrap_or_else(|| common.home.scratch());
        let mut resolver = Resolver { caller, common, secrets: Vec::new() };
        let (target, declared) = match &definition.transport {
            Transport::Command(command) => resolver.process(command, &folder).await?,
            Transport::Remote { url, headers } => resolver.remote(url, headers)?,
        };
        let roots = match &definition.roots {
            Roots::Declared if is_shared => Vec::new(),
            Roots::Declared => caller.roots.clone(),
            Roots::Workspace => Vec::from_iter(workspace.clone()),
            Roots::Listed(paths) => paths
                .iter()
                .map(|path| Ok(folder.join(resolver.text(path)?)))
                .collect::<Result<_>>()?,
        };
        let client = (definition.scope == Scope::Client).then_some(caller.client);
        Ok(Self {
            target,
            identity: digest(&(declared, folder.to_string_lossy(), client, &caller.principal)),
            catalog_key: catalog_key(definition, caller),
            workspace,
            client,
            roots: roots.into_iter().filter(|root| *root != common.home.scratch()).collect(),
            secrets: resolver.secrets,
        })
    }
}

struct Resolver<'a> {
    caller: &'a Caller,
    common: &'a Common,
    secrets: Vec<String>,
}

impl Resolver<'_> {
    /// Also gives a digest of what the settings declared, without the caller's incidentals.
    async fn process(
        &mut self,
        settings: &CommandSettings,
        folder: &Path,
    ) -> Result<(Target, String)> {
        let folder = match &settings.cwd {
            Some(cwd) => folder.join(self.text(cwd)?),
            None => folder.into(),
        };
        ensure!(folder.is_dir(), "its folder {} does not exist", folder.display());
        let args: Vec<_> = settings.args.iter().map(|arg| self.text(arg)).collect::<Result<_>>()?;
        for (flag, value) in args.iter().zip(args.iter().skip(1)) {
            if flag.starts_with('-') && !flag.contains('=') {
                self.note(flag, value);
            }
        }
        args.iter()
            .filter_map(|arg| arg.split_once('='))
            .for_each(|(name, value)| self.note(name, value));

        let mut declared = BTreeMap::new();
        if let Some(file) = &settings.env_file {
            declared = read_env_file(&folder.join(self.text(file)?))?;
        }
        for (name, value) in &settings.env {
            declared.insert(name.clone(), self.text(value)?);
        }
        let patterns: Vec<_> =
            settings.inherit_env.iter().map(|name| WildMatch::new(name)).collect();
        let environment = &self.caller.origin.environment;
        let mut env = environment.safe();
        env.extend(environment.matching(|name| patterns.iter().any(|wanted| wanted.matches(name))));
        env.extend(declared.clone());
        env.iter().for_each(|(name, value)| self.note(name, value));

        let command = self.text(&settings.command)?;
        let (executable, path) = match declared.get("PATH") {
            Some(path) => (find(&command, path, &folder)?, path.clone()),
            None => self.find_on_any_path(&command, &folder).await?,
        };
        env.insert("PATH".into(), path);
        env.insert(PARENT_VARIABLE.into(), self.common.home.path().to_string_lossy().into());
        // The folder is resolved and the file is not: `/bin` may be `/usr/bin`, but two virtual
        // environments' `python` links differ although they point to one file.
        let place = executable.parent().and_then(|parent| parent.canonicalize().ok());
        let declared =
            digest(&(format!("{place:?}{:?}{folder:?}", executable.file_name()), &args, declared));
        Ok((Target::Process(Program { executable, args, env, folder }), declared))
    }

    /// Asks the login shell only when the caller's PATH looks like a desktop's, or falls short.
    async fn find_on_any_path(&self, command: &str, folder: &Path) -> Result<(PathBuf, String)> {
        let environment = &self.caller.origin.environment;
        let own = environment.get("PATH").unwrap_or("/usr/bin:/bin");
        let is_bare = shell::is_bare(own);
        if !is_bare && let Ok(executable) = find(command, own, folder) {
            return Ok((executable, own.into()));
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
        let path = folders.join(":");
        Ok((find(command, &path, folder)?, path))
    }

    fn remote(
        &mut self,
        url: &Template,
        headers: &BTreeMap<String, Template>,
    ) -> Result<(Target, String)> {
        let url = Url::parse(self.text(url)?.trim()).context("its `url` is not valid")?;
        url.query_pairs().for_each(|(name, value)| self.note(&name, &value));
        self.note("password", url.password().unwrap_or_default());
        let (mut map, mut declared) = (HeaderMap::new(), Vec::new());
        for (name, template) in headers {
            let text = self.text(template)?;
            self.note(name, text.rsplit(' ').next().unwrap_or_default());
            let invalid =
                || format!("its header `{name}` has a character that HTTP does not allow");
            let mut value = HeaderValue::from_str(text.trim()).with_context(invalid)?;
            value.set_sensitive(true);
            map.insert(HeaderName::try_from(name.trim()).with_context(invalid)?, value);
            declared.push(text);
        }
        let declared = digest(&(url.as_str(), declared));
        Ok((Target::Remote { url, headers: map }, declared))
    }

    fn text(&mut self, template: &Template) -> Result<String> {
        let (caller, home) = (self.caller, &self.common.home);
        template.expand(|reference| match reference {
            Reference::Workspace => Ok(caller.folder(home).to_string_lossy().into()),
            Reference::WorkspaceName => {
                Ok(caller.folder(home).file_name().unwrap_or_default().to_string_lossy().into())
            }
            Reference::Variable { name, default } => {
                let value = caller.origin.environment.get(name);
                let value = value.filter(|value| !value.is_empty() || default.is_none());
                let value = value.or(default.as_deref()).with_context(|| {
                    format!("the variable `{name}` is not set\nhint: set it where the editor or the command is started")
                })?;
                self.note(name, value);
                Ok(value.into())
            }
        })
    }

    /// Remembers a value whose name says that it is a credential.
    fn note(&mut self, name: &str, value: &str) {
        const WORDS: [&str; 9] =
            ["key", "token", "secret", "passw", "auth", "credential", "cookie", "private", "hook"];
        let name = name.to_lowercase();
        if WORDS.iter().any(|word| name.contains(word)) || name.ends_with("_pat") {
            self.secrets.push(value.into());
        }
        if let Some(password) = Url::parse(value).ok().as_ref().and_then(Url::password) {
            self.secrets.push(password.into());
        }
    }
}

/// Relative folders on the PATH are skipped: they would find programs in a cloned repository.
fn find(command: &str, path: &str, folder: &Path) -> Result<PathBuf> {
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

fn read_env_file(path: &Path) -> Result<BTreeMap<String, String>> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let entries = dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes());
    // The parser's own error quotes the line, which may hold a secret.
    let unreadable = |index| anyhow!("entry {} of {} is not NAME=value", index + 1, path.display());
    entries.enumerate().map(|(index, entry)| entry.map_err(|_| unreadable(index))).collect()
}
