//! What `settings.json` says.

use super::own::OwnServers;
use super::provider::Providers;
use super::reader::{Document, Fields, Node, Result};
use super::{
    AlertChannel, Hook, Permissions, Problem, Profile, Provider, Schedule, ServerSettings,
    TraceSettings, USUAL_PROVIDERS,
};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

const FORMAT: usize = 1;
/// VS Code's name for the block is `servers`.
pub(super) const SERVERS_KEYS: [&str; 2] = ["mcpServers", "servers"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub servers: Vec<Arc<ServerSettings>>,
    pub own: OwnServers,
    pub permissions: Permissions,
    pub profiles: BTreeMap<String, Arc<Profile>>,
    pub audit_arguments: bool,
    pub daemon: DaemonSettings,
    pub search_model: ModelChoice,
    pub providers: Providers,
    /// For agents that name none.
    pub model: Option<String>,
    pub hooks: Vec<Hook>,
    pub retention: Retention,
    pub tasks: TaskSettings,
    pub traces: Option<TraceSettings>,
    /// One that is bad has its fault, and disturbs no other.
    pub schedules: BTreeMap<String, Result<Arc<Schedule>>>,
    pub alert_channels: BTreeMap<String, Result<AlertChannel>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ModelChoice {
    /// The one that `khabot search --fetch-model` fetches, if it has.
    #[default]
    Usual,
    /// From the home, if it is relative.
    Folder(PathBuf),
    None,
}

impl ModelChoice {
    fn read(node: Node) -> Result<Self> {
        let path = Path::new(node.text()?.trim());
        Ok(match (node.flag(), path.strip_prefix("~")) {
            (Ok(true), _) => Self::Usual,
            (Ok(false), _) => Self::None,
            (_, Ok(rest)) => Self::Folder(std::env::home_dir().unwrap_or_default().join(rest)),
            _ => Self::Folder(path.into()),
        })
    }
}

/// The ages at which sessions and tasks are compressed, and deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention {
    pub archive_after: Option<Duration>,
    pub delete_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskSettings {
    pub max_concurrent: usize,
    /// How many agents may call each other in a row.
    pub max_depth: usize,
    pub max_wait: Duration,
}

impl Default for TaskSettings {
    fn default() -> Self {
        Self { max_concurrent: 200, max_depth: 5, max_wait: Duration::from_secs(86_400) }
    }
}

impl TaskSettings {
    fn read(fields: &mut Fields) -> Result<Self> {
        let mut tasks = Self::default();
        fields.fill("maxConcurrent", &mut tasks.max_concurrent, Node::count)?;
        fields.fill("maxDepth", &mut tasks.max_depth, Node::count)?;
        fields.fill("maxWaitSeconds", &mut tasks.max_wait, Node::seconds)?;
        Ok(tasks)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSettings {
    pub listen: Option<SocketAddr>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub idle: Duration,
    pub session_idle: Duration,
    pub max_sessions: usize,
    pub max_instances: usize,
}

impl Default for DaemonSettings {
    fn default() -> Self {
        Self {
            listen: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            idle: Duration::from_secs(600),
            session_idle: Duration::from_secs(1800),
            max_sessions: 2048,
            max_instances: 32,
        }
    }
}

impl Settings {
    /// Whether it says what to run, or how, and so needs trust in a workspace.
    pub fn runs_anything(&self) -> bool {
        !(self.servers.is_empty()
            && self.hooks.is_empty()
            && self.providers.is_empty()
            && self.permissions.allow.is_empty())
            || self.model.is_some()
            || self.own != OwnServers::default()
    }

    pub fn profile(&self, name: &str) -> std::result::Result<Arc<Profile>, String> {
        static EVERYTHING: LazyLock<Arc<Profile>> = LazyLock::new(|| Profile::everything().into());
        let implicit = (name == Profile::DEFAULT).then_some(&*EVERYTHING);
        self.profiles.get(name).or(implicit).cloned().ok_or_else(|| {
            let hint = super::did_you_mean(name, self.profiles.keys().map(String::as_str));
            format!("there is no profile called `{name}`{hint}")
        })
    }

    /// Reads settings, with the problems that did not prevent it. A server whose entry is bad
    /// stays as it is in `previous`, so that one slip disturbs nothing else.
    pub fn parse(text: &str, previous: &Self) -> Result<(Self, Vec<Problem>)> {
        Self::read(&Document::parse(text)?, previous)
    }

    pub(super) fn read(document: &Document, previous: &Self) -> Result<(Self, Vec<Problem>)> {
        let Some(root) = document.root() else {
            // An editor empties a file just before it writes it.
            return match *previous == Self::default() {
                true => Ok(Default::default()),
                false => Err(Problem { place: None, message: "the file is empty".into() }),
            };
        };
        let server = |entry: Node, own: &OwnServers| {
            ServerSettings::read(entry, &own.sandbox).map(Arc::new).map(Some).unwrap_or_else(
                |problem| {
                    let kept = previous.servers.iter().find(|server| server.name == entry.key);
                    let effect =
                        if kept.is_some() { "keeps its last good settings" } else { "is skipped" };
                    let message = format!("server `{}` {effect}: {}", entry.key, problem.message);
                    document.warn(Problem { message, ..problem });
                    kept.cloned()
                },
            )
        };
        let settings = root.fields(|fields| {
            let mut settings = Self::default();
            fields.get("version", check_format)?;
            fields.ignore(&["inputs"]);
            settings.own = OwnServers::read(fields)?;
            let entries = fields.any(&SERVERS_KEYS, Node::entries)?;
            settings.servers = entries
                .into_iter()
                .flatten()
                .filter_map(|entry| server(entry, &settings.own))
                .collect();
            fields.fill("permissions", &mut settings.permissions, Permissions::read)?;
            fields.fill("hooks", &mut settings.hooks, Hook::read_all)?;
            fields.fill("providers", &mut settings.providers, |node| {
                Provider::read_all(node, &USUAL_PROVIDERS)
            })?;
            fields.fill("tasks", &mut settings.tasks, |node| node.fields(TaskSettings::read))?;
            settings.schedules = each_alone(fields, "schedules", document, |node| {
                Schedule::read(node).map(Arc::new)
            })?;
            settings.alert_channels =
                each_alone(fields, "alertChannels", document, AlertChannel::read)?;
            settings.traces = fields.get("traces", |node| node.fields(TraceSettings::read))?;
            settings.model = fields.get("model", |node| Ok(node.text()?.trim().into()))?;
            fields
                .fill("retention", &mut settings.retention, |node| node.fields(Retention::read))?;
            for profile in fields.get("profiles", Node::entries)?.into_iter().flatten() {
                settings.profiles.insert(profile.key.into(), Profile::read(profile)?.into());
            }
            fields
                .fill("daemon", &mut settings.daemon, |node| node.fields(DaemonSettings::read))?;
            fields.get("search", |node| {
                node.fields(|search| {
                    search.fill("model", &mut settings.search_model, ModelChoice::read)
                })
            })?;
            fields.get("audit", |node| {
                node.fields(|audit| {
                    audit.fill("arguments", &mut settings.audit_arguments, Node::flag)
                })
            })?;
            Ok(settings)
        })?;
        let guards = ["permissions", "profiles", "sandbox", "scripts", "hooks", "PreToolUse"];
        Ok((settings, without_misspelt_guards(document.warnings(), &guards)?))
    }
}

pub fn listen_address(text: &str) -> std::result::Result<SocketAddr, String> {
    let address = text.trim().replace("localhost", "127.0.0.1").parse();
    address.map_err(|_| format!("`{text}` is not an address such as 127.0.0.1:7411"))
}

fn each_alone<T>(
    fields: &mut Fields,
    key: &'static str,
    document: &Document,
    read: fn(Node) -> Result<T>,
) -> Result<BTreeMap<String, Result<T>>> {
    let entries = fields.get(key, Node::entries)?.into_iter().flatten().map(|entry| {
        let named = |problem: Problem| Problem {
            message: format!("`{}` of `{key}`: {}", entry.key, problem.message),
            ..problem
        };
        (
            entry.key.into(),
            read(entry).map_err(named).inspect_err(|problem| document.warn(problem.clone())),
        )
    });
    Ok(entries.collect())
}

fn check_format(node: Node) -> Result<()> {
    match node.count()? {
        FORMAT => Ok(()),
        newer => Err(node.problem(format!("version {newer} needs a newer khabot"))),
    }
}

/// A misspelt `permissions` would lift every rule, and a misspelt `sandbox` every wall.
pub(super) fn without_misspelt_guards(
    warnings: Vec<Problem>,
    guards: &[&str],
) -> Result<Vec<Problem>> {
    let is_guard =
        |stray: &&Problem| guards.iter().any(|key| stray.message.ends_with(&format!("`{key}`?")));
    warnings.iter().find(is_guard).cloned().map_or(Ok(warnings), Err)
}

impl Retention {
    pub(super) fn read(fields: &mut Fields) -> Result<Self> {
        let days = |node: Node| {
            node.seconds()
                .map(|days| days * 86_400)
                .map_err(|_| node.must_be("a number of days above 0"))
        };
        Ok(Self {
            archive_after: fields.get("archiveAfterDays", days)?,
            delete_after: fields.get("deleteAfterDays", days)?,
        })
    }
}

impl DaemonSettings {
    fn read(fields: &mut Fields) -> Result<Self> {
        let name = |node: Node| Ok(node.text()?.trim().trim_end_matches('/').to_lowercase());
        let mut daemon = Self {
            listen: fields.get("listen", |node| node.parsed(listen_address))?,
            allowed_hosts: fields.list("allowedHosts", name)?,
            allowed_origins: fields.list("allowedOrigins", name)?,
            ..Self::default()
        };
        fields.fill("idleSeconds", &mut daemon.idle, Node::seconds)?;
        fields.fill("sessionIdleSeconds", &mut daemon.session_idle, Node::seconds)?;
        fields.fill("maxSessions", &mut daemon.max_sessions, Node::count)?;
        fields.fill("maxInstances", &mut daemon.max_instances, Node::count)?;
        Ok(daemon)
    }
}
