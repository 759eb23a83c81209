//! One entry of `mcpServers`, in any editor's spelling.

use super::reader::{Fields, Node, Result};
use super::{Environment, Reference, Template};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;
use wildmatch::WildMatch;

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

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CommandSettings {
    pub command: Template,
    pub args: Vec<Template>,
    pub env: BTreeMap<String, Template>,
    pub env_file: Option<Template>,
    /// Patterns for names of the caller's variables.
    pub inherit_env: Vec<String>,
    pub cwd: Option<Template>,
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
    pub(super) fn read(node: Node) -> Result<Self> {
        if node.key.trim().is_empty() || node.key.contains(char::is_control) {
            return Err(node.problem("a server needs a printable name"));
        }
        node.fields(|fields| {
            // An editor's own approvals and display settings.
            fields.ignore(&["autoApprove", "alwaysAllow", "trust", "name", "source", "dev"]);
            let transport = Transport::read(fields)?;
            let scopes = [
                ("workspace", Scope::Workspace),
                ("shared", Scope::Shared),
                ("client", Scope::Client),
            ];
            let scope = fields.get("scope", |node| node.choice(&scopes))?;
            let roots = fields.get("roots", Roots::read)?.unwrap_or(Roots::Declared);
            let mut seconds = |name, default| -> Result<Duration> {
                Ok(fields.get(name, Node::seconds)?.unwrap_or(Duration::from_secs(default)))
            };
            Ok(Self {
                name: node.key.into(),
                idle: seconds("idleSeconds", 300)?,
                startup: seconds("startupSeconds", 60)?,
                timeout: seconds("timeoutSeconds", 300)?,
                enabled: fields.get("enabled", Node::flag)?.unwrap_or(true)
                    & !fields.get("disabled", Node::flag)?.unwrap_or(false),
                limits: Limits {
                    max_concurrent: fields.get("maxConcurrent", Node::count)?,
                    max_per_minute: fields.get("maxPerMinute", Node::count)?,
                },
                pin: fields.get("pin", Node::flag)?.unwrap_or(false),
                prefix: fields.get("prefix", Node::text)?.unwrap_or(node.key).into(),
                definition: Definition {
                    scope: scope.unwrap_or_else(|| transport.usual_scope()),
                    transport,
                    roots,
                },
            })
        })
    }
}

impl Definition {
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
            Transport::Command(CommandSettings { command, args, env, env_file, cwd, .. }) => args
                .iter()
                .chain(env.values())
                .chain(env_file)
                .chain(cwd)
                .chain([command])
                .collect(),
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
            settings.args.iter().chain([&settings.command]).any(|word| {
                let word = format!("/{}/", word.ending());
                word.contains(&format!("/{package}/")) || word.contains(&format!("/{package}@"))
            })
        };
        let known = KNOWN.iter().find(|(_, packages)| packages.iter().any(mentions));
        known.map_or(Scope::Workspace, |(scope, _)| *scope)
    }
}

impl CommandSettings {
    pub fn inherits_everything(&self) -> bool {
        self.inherit_env.iter().any(|pattern| pattern == "*")
    }

    /// The caller's variables that `inheritEnv` picks out. They count as declared, so callers that
    /// differ in them do not share an instance. "Everything" cannot: no two shells agree on that.
    pub fn inherited(&self, environment: &Environment) -> BTreeMap<String, String> {
        let named = self.inherit_env.iter().filter(|pattern| *pattern != "*");
        named
            .map(|pattern| WildMatch::new(pattern))
            .flat_map(|pattern| environment.matching(|name| pattern.matches(name)))
            .collect()
    }

    fn read(node: Node, fields: &mut Fields) -> Result<Self> {
        let words = if node.is_list() { node.list(Ok)? } else { vec![node] };
        let command =
            words.first().filter(|word| word.text().is_ok_and(|text| !text.trim().is_empty()));
        let mut args = words.iter().skip(1).copied().map(template).collect::<Result<Vec<_>>>()?;
        args.extend(fields.list("args", template)?);
        let inherited = |node: Node| match node.flag() {
            Ok(all) => Ok(Vec::from_iter(all.then(|| "*".into()))),
            Err(_) => node.list(|name| name.text().map(String::from)),
        };
        Ok(Self {
            command: path(*command.ok_or_else(|| node.must_be("the program to run"))?)?,
            args,
            env: fields.any(&["env", "environment"], templates)?.unwrap_or_default(),
            env_file: fields.get("envFile", path)?,
            inherit_env: fields.get("inheritEnv", inherited)?.unwrap_or_default(),
            cwd: fields.get("cwd", path)?,
        })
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

fn template(node: Node) -> Result<Template> {
    node.parsed(Template::parse)
}

fn path(node: Node) -> Result<Template> {
    node.parsed(|text| Template::parse_path(text.trim()))
}

fn templates(node: Node) -> Result<BTreeMap<String, Template>> {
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
