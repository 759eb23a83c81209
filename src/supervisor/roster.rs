//! Joins the servers of the settings, the scripts, the skills and the built-ins under distinct names.

use super::snapshot::Stamps;
use super::{Common, Server};
use crate::config::{Inside, ServerSettings};
use foldhash::{HashMap, HashSet};
use khabot_scripts::{Entry, Listing};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The servers of the home, or of one workspace.
#[derive(Default)]
pub struct Roster {
    pub servers: Vec<Arc<Server>>,
    pub problems: Vec<String>,
}

/// The servers that there should be. A name stays with whoever came first.
pub struct Wanted {
    servers: Vec<Arc<ServerSettings>>,
    names: HashSet<String>,
    /// More names that khabot's own servers give way to.
    pub reserved: HashSet<String>,
    problems: Vec<String>,
}

impl Wanted {
    pub fn new(
        servers: &[Arc<ServerSettings>],
        scripts: &Listing,
        settings_for: impl Fn(&Entry) -> ServerSettings,
    ) -> Self {
        let mut wanted = Self {
            servers: servers.into(),
            reserved: HashSet::default(),
            names: servers.iter().map(|server| server.name.clone()).collect(),
            problems: scripts.problems.iter().map(ToString::to_string).collect(),
        };
        for entry in &scripts.entries {
            if !wanted.add(settings_for(entry)) {
                let (path, name) = (entry.path.display(), &entry.name);
                wanted.problems.push(format!(
                    "{path}: the settings have a server called `{name}`\nhint: rename one of them"
                ));
            }
        }
        wanted
    }

    pub fn names(&self) -> HashSet<String> {
        self.names.clone()
    }

    /// With no agent that could run, an editor is spared their tools.
    pub fn add_agents(&mut self, folders: Vec<PathBuf>, workspace: Option<&Path>, has_model: bool) {
        let files = Stamps::of_agents(folders);
        if has_model || !files.is_empty() {
            let agents = Inside::Agents(workspace.map(PathBuf::from));
            self.add_built_in(ServerSettings::inside(
                agents,
                files.revision() ^ u64::from(has_model),
            ));
            self.add_built_in(ServerSettings::inside(Inside::Tasks, 0));
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// One whose name is taken becomes `khabot-NAME`.
    pub fn add_built_in(&mut self, mut server: ServerSettings) {
        if self.has(&server.name) || self.reserved.contains(&server.name) {
            server.name.insert_str(0, "khabot-");
            server.prefix.insert_str(0, "khabot-");
        }
        self.add(server);
    }

    /// There is a server for them only if there are any.
    pub fn add_skills(&mut self, folders: Vec<PathBuf>) {
        let (revision, library) =
            (Stamps::of(folders.clone()).revision(), khabot_skills::Library::open(&folders));
        // Those of the other folders are told where they belong.
        let own = folders[0].display().to_string();
        self.problems
            .extend(library.problems.iter().filter(|problem| problem.starts_with(&own)).cloned());
        if !library.is_empty() {
            self.add_built_in(ServerSettings::of_skills(folders, revision));
        }
    }

    fn add(&mut self, server: ServerSettings) -> bool {
        let is_new = self.names.insert(server.name.clone());
        self.servers.extend(is_new.then(|| server.into()));
        is_new
    }
}

impl Roster {
    /// Keeps the servers that need no restart, and retires the others.
    pub(super) fn reconcile(
        &mut self,
        wanted: Wanted,
        common: &Arc<Common>,
        workspace: Option<&Path>,
    ) {
        let mut former: HashMap<_, _> =
            self.servers.drain(..).map(|server| (server.name.clone(), server)).collect();
        for settings in wanted.servers {
            let is_kept = former.get(&settings.name).is_some_and(|server| server.update(&settings));
            let kept = is_kept.then(|| former.remove(&settings.name)).flatten();
            self.servers
                .push(kept.unwrap_or_else(|| Server::new(common.clone(), settings, workspace)));
        }
        former.values().for_each(|server| server.retire());
        self.problems = wanted.problems;
    }
}
