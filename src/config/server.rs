//! One entry of `mcpServers`, in any editor's spelling.

use super::reader::{Fields, Node, Result};
use super::{CommandSettings, Inside, Program, Reference, SandboxSettings, Template};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct ServerSettings {
    pub name: String,
    pub enabled: bool,
    pub prefix: String,
    pub idle: Duration,
    pub startup: Duration,
    pub timeout: Duration,
    pub limits: Limits,
    /// A tool whose definition changes is withheld until the user approves it.
    pub pin: bool,
    /// Only the hub itself calls it.
    pub is_internal: bool,
    pub definition: Definition,
}

/// The settings that a running instance cannot take on: changing them restarts the server.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Definition {
    pub transport: Transport,
    pub scope: Scope,
    pub roots: Roots,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Transport {
    Command(CommandSettings),
    Remote(RemoteSettings),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RemoteSettings {
    pub url: Template,
    pub headers: BTreeMap<String, Template>,
    pub proxy: Option<Template>,
    pub oauth: OAuthSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct OAuthSettings {
    pub client_id: Option<Template>,
    pub client_secret: Option<Template>,
    pub client_metadata_url: Option<String>,
    pub scopes: Vec<String>,
    pub callback_port: Option<u16>,
}

/// Limits on calls, for a server or a token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_concurrent: Option<usize>,
    pub max_per_minute: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Workspace,
    Shared,
    Client,
}

/// Which roots a server is offered.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Roots {
    /// The caller's, if it declared any.
    Declared,
    Workspace,
    Listed(Vec<Template>),
}

impl ServerSettings {
    pub(super) fn new(name: &str, transport: Transport) -> Self {
        Self {
            name: name.into(),
            enabled: true,
            prefix: name.into(),
            idle: Duration::from_secs(300),
            startup: Duration::from_secs(60),
            timeout: Duration::from_secs(300),
            limits: Limits::default(),
            pin: false,
            is_internal: false,
            definition: Definition {
                scope: transport.usual_scope(),
                transport,
                roots: Roots::Declared,
            },
        }
    }

    pub(super) fn read(node: Node, sandbox: &SandboxSettings) -> Result<Self> {
        if node.key.trim().is_empty() || node.key.contains(char::is_control) {
            return Err(node.problem("a server needs a printable name"));
        }
        node.fields(|fields| {
            // An editor's own approvals and display settings.
            fields.ignore(&["autoApprove", "alwaysAllow", "trust", "name", "source", "dev"]);
            let mut server =
                Self::new(node.key, Transport::read(fields)?).adjusted(fields, Some(sandbox))?;
            fields.fill("pin", &mut server.pin, Node::flag)?;
            fields.fill("roots", &mut server.definition.roots, Roots::read)?;
            Ok(server)
        })
    }

    /// Takes on the keys that every server has. `sandbox` is the usual one, if it can have any.
    pub(super) fn adjusted(
        mut self,
        fields: &mut Fields,
        sandbox: Option<&SandboxSettings>,
    ) -> Result<Self> {
        let scopes =
            [("workspace", Scope::Workspace), ("shared", Scope::Shared), ("client", Scope::Client)];
        fields.fill("scope", &mut self.definition.scope, |node| node.choice(&scopes))?;
        fields.fill("prefix", &mut self.prefix, |node| node.text().map(String::from))?;
        fields.fill("idleSeconds", &mut self.idle, Node::seconds)?;
        fields.fill("startupSeconds", &mut self.startup, Node::seconds)?;
        fields.fill("timeoutSeconds", &mut self.timeout, Node::seconds)?;
        fields.fill("maxConcurrent", &mut self.limits.max_concurrent, |node| {
            node.count().map(Some)
        })?;
        fields
            .fill("maxPerMinute", &mut self.limits.max_per_minute, |node| node.count().map(Some))?;
        fields.fill("enabled", &mut self.enabled, Node::flag)?;
        self.enabled &= !fields.get("disabled", Node::flag)?.unwrap_or(false);
        if let Transport::Command(command) = &mut self.definition.transport {
            command.adjust(fields, sandbox)?;
        }
        Ok(self)
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self.definition.program(), Some(Program::BuiltIn { .. }))
    }

    pub fn is_inside(&self) -> bool {
        matches!(self.definition.program(), Some(Program::Inside { .. }))
    }

    pub fn is_tasks(&self) -> bool {
        matches!(self.definition.program(), Some(Program::Inside { server: Inside::Tasks, .. }))
    }

    pub fn is_skills(&self) -> bool {
        matches!(self.definition.program(), Some(Program::Skills { .. }))
    }

    /// The path of the script that it serves.
    pub fn script(&self) -> Option<&Path> {
        if let Program::Script { path, .. } = self.definition.program()? {
            Some(path)
        } else {
            None
        }
    }
}

impl Definition {
    pub fn program(&self) -> Option<&Program> {
        if let Transport::Command(command) = &self.transport {
            Some(&command.program)
        } else {
            None
        }
    }

    /// Only khabot's own servers have one. Their tools change with it, and with nothing else.
    pub fn revision(&self) -> Option<u64> {
        match self.program()? {
            Program::Named(_) => None,
            Program::BuiltIn { revision, .. }
            | Program::Script { revision, .. }
            | Program::Skills { revision, .. }
            | Program::Inside { revision, .. } => Some(*revision),
        }
    }

    pub fn remote(&self) -> Option<&RemoteSettings> {
        match &self.transport {
            Transport::Remote(remote) => Some(remote),
            Transport::Command(_) => None,
        }
    }

    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        let templates: Vec<&Template> = match &self.transport {
            Transport::Remote(RemoteSettings { url, headers, proxy, oauth }) => headers
                .values()
                .chain(proxy)
                .chain(&oauth.client_id)
                .chain(&oauth.client_secret)
                .chain([url])
                .collect(),
            Transport::Command(command) => command.templates().collect(),
        };
        templates.into_iter().flat_map(Template::references)
    }
}

impl Transport {
    fn read(fields: &mut Fields) -> Result<Self> {
        // Whether there is a `command` or a `url` says the same.
        fields.ignore(&["type", "transport", "transportType"]);
        let url = fields.any(&["url", "serverUrl", "httpUrl"], url)?;
        match (fields.get("command", Ok)?, url) {
            (Some(command), None) => CommandSettings::read(command, fields).map(Self::Command),
            (None, Some(url)) => Ok(Self::Remote(RemoteSettings {
                url,
                headers: fields.get("headers", templates)?.unwrap_or_default(),
                proxy: fields.get("proxy", template)?,
                oauth: fields
                    .get("oauth", |node| node.fields(OAuthSettings::read))?
                    .unwrap_or_default(),
            })),
            (None, None) => Err(fields.node.problem("it needs a `command` or a `url`")),
            (Some(_), Some(_)) => {
                Err(fields.node.problem("it has both `command` and `url`; keep one"))
            }
        }
    }

    fn usual_scope(&self) -> Scope {
        static KNOWN: LazyLock<BTreeMap<Scope, Vec<&str>>> = LazyLock::new(|| {
            serde_json::from_str(include_str!("../../manifests/scopes.json")).expect("it is tested")
        });
        let Self::Command(settings) = self else { return Scope::Shared };
        // The package is a whole word, or a whole part of a path, with or without a version.
        let mentions = |package: &&str| {
            settings.words().any(|word| {
                let word = format!("/{}/", word.ending());
                word.contains(&format!("/{package}/")) || word.contains(&format!("/{package}@"))
            })
        };
        let known = KNOWN.iter().find(|(_, packages)| packages.iter().any(mentions));
        known.map_or(Scope::Workspace, |(scope, _)| *scope)
    }
}

impl OAuthSettings {
    fn read(fields: &mut Fields) -> Result<Self> {
        let text = |node: Node| node.text().map(String::from);
        let port = |node: Node| u16::try_from(node.count()?).map_err(|_| node.must_be("a port"));
        Ok(Self {
            client_id: fields.get("clientId", template)?,
            client_secret: fields.get("clientSecret", template)?,
            client_metadata_url: fields.get("clientMetadataUrl", text)?,
            scopes: fields.list("scopes", text)?,
            callback_port: fields.get("callbackPort", port)?,
        })
    }
}

impl Roots {
    fn read(node: Node) -> Result<Self> {
        match node.flag() {
            Ok(true) => Ok(Self::Workspace),
            Ok(false) => Ok(Self::Listed(Vec::new())),
            Err(_) => node.list(path).map(Self::Listed),
        }
    }
}

pub(super) fn template(node: Node) -> Result<Template> {
    node.parsed(Template::parse)
}

pub(super) fn path(node: Node) -> Result<Template> {
    node.parsed(|text| Template::parse_path(text.trim()))
}

pub(super) fn templates(node: Node) -> Result<BTreeMap<String, Template>> {
    let given = node.entries()?.into_iter().filter(|entry| !entry.is_null());
    given.map(|entry| Ok((entry.key.into(), template(entry)?))).collect()
}

fn url(node: Node) -> Result<Template> {
    let url = template(node)?;
    let is_http =
        |text| url::Url::parse(text).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
    if url.references().next().is_none() && !is_http(url.ending()) {
        return Err(node.must_be("an http:// or https:// address"));
    }
    Ok(url)
}
