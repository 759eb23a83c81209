//! A workspace's own `.khabot/settings.json`. Its rules can only restrict, so they always apply.
//! Its servers would run code, so they are withheld until the user trusts the file as it reads.

use super::approvals::diff;
use super::{Common, Server, reconcile};
use crate::config::{Settings, SettingsFile};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

pub struct Workspace {
    pub path: PathBuf,
    common: Arc<Common>,
    state: Mutex<State>,
}

struct State {
    file: SettingsFile,
    is_trusted: bool,
    servers: Vec<Arc<Server>>,
}

/// What trusting a workspace would mean.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub workspace: PathBuf,
    pub is_trusted: bool,
    /// Its settings file, and how that differs from what was last trusted.
    pub settings: String,
    pub diff: String,
}

impl Workspace {
    pub(super) fn open(path: PathBuf, common: Arc<Common>) -> Self {
        let file = SettingsFile::new(path.join(".khabot/settings.json"));
        let workspace = Self {
            path,
            common,
            state: Mutex::new(State { file, is_trusted: false, servers: Vec::new() }),
        };
        workspace.refresh();
        workspace
    }

    /// Takes on changes to the file or to its trust, and says whether there were any.
    pub(super) fn refresh(&self) -> bool {
        let mut state = self.state.lock();
        let is_edited = state.file.reload_if_present();
        let trusted_text = self.common.trust.lock().workspaces.get(&self.path).cloned();
        // A file with no servers, or no file, takes nothing away from the trust in the folder.
        let has_servers =
            || state.file.as_written().is_none_or(|settings| !settings.servers.is_empty());
        let is_trusted =
            trusted_text.is_some_and(|text| state.file.text() == Some(&text) || !has_servers());
        if !is_edited && is_trusted == state.is_trusted {
            return false;
        }
        state.is_trusted = is_trusted;
        // Only what the user was shown may run, so not a server kept from an earlier text.
        let settings = is_trusted.then(|| state.file.as_written()).flatten().unwrap_or_default();
        reconcile(&mut state.servers, &settings.servers, &self.common, Some(&self.path));
        true
    }

    pub fn is_trusted(&self) -> bool {
        self.state.lock().is_trusted
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        self.state.lock().servers.clone()
    }

    /// Its last good settings. With none, its rules are unknown, so nothing may run.
    pub fn settings(&self) -> Result<Arc<Settings>, String> {
        let good = self.state.lock().file.good.clone();
        good.ok_or_else(|| self.problems().join("\n"))
    }

    pub fn problems(&self) -> Vec<String> {
        let state = self.state.lock();
        let place = format!("{}/.khabot/", self.path.display());
        let mut problems: Vec<_> =
            state.file.problems.iter().map(|problem| format!("{place}{problem}")).collect();
        let Some(settings) = &state.file.good else { return problems };
        if !state.is_trusted && !settings.servers.is_empty() {
            let was_trusted = self.common.trust.lock().workspaces.contains_key(&self.path);
            let why =
                if was_trusted { "has changed since you trusted it" } else { "is not trusted" };
            problems.push(format!("{place}settings.json {why}, so its servers are withheld\nhint: run `khabot trust` there"));
        }
        if !settings.profiles.is_empty()
            || settings.audit_arguments
            || settings.daemon != Default::default()
        {
            problems.push(format!("{place}settings.json: only `mcpServers` and `permissions` have effect in a workspace"));
        }
        problems
    }

    pub fn review(&self) -> Review {
        let state = self.state.lock();
        let settings = state.file.text().unwrap_or_default().to_owned();
        let trusted =
            self.common.trust.lock().workspaces.get(&self.path).cloned().unwrap_or_default();
        Review {
            workspace: self.path.clone(),
            is_trusted: state.is_trusted,
            diff: diff(&trusted, &settings),
            settings,
        }
    }

    pub(super) fn is_running_servers(&self) -> bool {
        self.servers()
            .iter()
            .flat_map(|server| server.instances())
            .any(|instance| instance.is_live())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.state.get_mut().servers.iter().for_each(|server| server.retire());
    }
}
