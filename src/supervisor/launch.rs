//! Turns a server's definition into something to run for one caller.

use super::login::Login;
use super::resolver::Resolver;
use super::{Caller, Common};
use crate::config::{
    self, Definition, Inside, Reference, Roots, Scope, ServerSettings, Transport, digest,
};
use crate::platform::{files, keeper::Program};
use crate::wire::remote::Endpoint;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Names the home of the hub that started a server, so that a hub cannot be its own backend.
pub const PARENT_VARIABLE: &str = "KHABOT_PARENT";

pub struct Launch {
    pub target: Target,
    /// Callers whose launches have the same identity share an instance.
    pub identity: String,
    pub catalog_key: String,
    pub principal: Arc<str>,
    pub workspace: Option<PathBuf>,
    /// The one client that the instance belongs to, under `scope: client`.
    pub client: Option<u64>,
    pub roots: OfferedRoots,
    /// Values that must not reach a log or an error.
    pub secrets: Vec<String>,
}

pub enum Target {
    Process(Box<Program>),
    Inside(Inside, super::Host),
    /// With a login, unless the settings give an `Authorization` header.
    Remote(Box<Endpoint>, Option<(Arc<Login>, OAuthClient)>),
}

#[derive(Clone, PartialEq)]
pub enum OfferedRoots {
    None,
    Folders(Vec<PathBuf>),
    /// A modern client has roots, and tells them only when a call asks.
    AskTheCaller,
}

impl OfferedRoots {
    pub(super) fn include_callers(&mut self) {
        if *self == Self::None {
            *self = Self::AskTheCaller;
        }
    }
}

pub struct OAuthClient {
    pub id: Option<String>,
    pub secret: Option<String>,
    pub metadata_url: Option<String>,
    pub scopes: Vec<String>,
}

/// Names the catalog that this caller's instance would have. Listings need it, so it resolves
/// no secret and touches no file.
pub fn catalog_key(definition: &Definition, caller: &Caller) -> String {
    if let Some(revision) = definition.revision() {
        return format!("{revision:016x}");
    }
    let (mut values, mut is_local) = (Vec::new(), definition.scope != Scope::Shared);
    for reference in definition.references() {
        match reference {
            Reference::Variable { name, .. } => values.push(caller.origin.environment.get(name)),
            Reference::Secret(_) => {}
            Reference::Workspace | Reference::WorkspaceName => is_local = true,
        }
    }
    let workspace = caller.workspace.as_deref().filter(|_| is_local).map(Path::to_string_lossy);
    let has_roots = definition.roots == Roots::Declared && is_local && !caller.roots.is_empty();
    let inherited = match &definition.transport {
        Transport::Command(command) => Some(command.inherited(&caller.origin.environment)),
        Transport::Remote(_) => None,
    };
    digest(&(&caller.principal, values, inherited, workspace, has_roots))
}

impl Launch {
    pub(super) async fn resolve(
        settings: &ServerSettings,
        caller: &Caller,
        common: &Common,
    ) -> Result<Self> {
        let definition = &settings.definition;
        let is_shared = definition.scope == Scope::Shared;
        let workspace = caller.workspace.clone().filter(|_| !is_shared);
        let folder = workspace.clone().unwrap_or_else(|| common.home.scratch());
        files::create_private_folder(&common.home.scratch())?;
        let mut resolver = Resolver::new(definition.references().collect(), caller, common).await?;
        let (target, declared) = match &definition.transport {
            _ if let Some(config::Program::Inside { server, .. }) = definition.program() => (
                Target::Inside(
                    server.clone(),
                    common.host.get().context("the daemon is starting")?.clone(),
                ),
                String::new(),
            ),
            Transport::Command(command) => resolver.process(command, &folder).await?,
            Transport::Remote(remote) => resolver.remote(&settings.name, remote)?,
        };
        let roots = match &definition.roots {
            Roots::Declared if is_shared || definition.revision().is_some() => Vec::new(),
            Roots::Declared => caller.roots.clone(),
            Roots::Workspace => Vec::from_iter(workspace.clone()),
            Roots::Listed(paths) => paths
                .iter()
                .map(|path| Ok(folder.join(resolver.text(path)?)))
                .collect::<Result<_>>()?,
        };
        let roots: Vec<_> =
            roots.into_iter().filter(|root| *root != common.home.scratch()).collect();
        let client = (definition.scope == Scope::Client).then_some(caller.client);
        Ok(Self {
            target,
            identity: digest(&(declared, folder.to_string_lossy(), client, &caller.principal)),
            catalog_key: catalog_key(definition, caller),
            principal: caller.principal.clone(),
            workspace,
            client,
            roots: if roots.is_empty() { OfferedRoots::None } else { OfferedRoots::Folders(roots) },
            secrets: resolver.secrets,
        })
    }
}
