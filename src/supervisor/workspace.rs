//! A workspace's own `.khabot/`. Its rules can only restrict, so they always apply. The rest could
//! run code, so it is withheld until the user trusts it as it reads.

use super::approvals::diff;
use super::roster::{Roster, Wanted};
use super::snapshot::{self, Stamps};
use super::{Common, Server};
use crate::config::{Settings, SettingsFile};
use crate::store::Files;
use khabot_scripts::Listing;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

const FOLDERS: [&str; 3] = ["tools", "agents", "skills"];

pub struct Workspace {
    pub path: PathBuf,
    common: Arc<Common>,
    state: Mutex<State>,
}

struct State {
    file: SettingsFile,
    files: Stamps,
    trusts_settings: bool,
    trusts_files: bool,
    /// What its file says, if that is trusted.
    trusted: Arc<Settings>,
    roster: Roster,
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
    /// The same for the files of its scripts, agents and skills.
    pub scripts: Files,
    pub scripts_diff: String,
}

impl Workspace {
    pub(super) fn open(path: PathBuf, common: Arc<Common>) -> Self {
        let file = SettingsFile::new(path.join(".khabot/settings.json"));
        let (files, roster, trusted) = Default::default();
        let state =
            State { file, files, trusted, trusts_settings: false, trusts_files: false, roster };
        let workspace = Self { path, common, state: Mutex::new(state) };
        workspace.notice_edits();
        workspace.reconsider();
        workspace
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.path.join(".khabot").join(name)
    }

    /// Takes on changes to its files.
    pub fn refresh(&self) {
        if self.notice_edits() {
            self.reconsider();
            self.common.announce_change();
        }
    }

    fn notice_edits(&self) -> bool {
        let files = Stamps::of(FOLDERS.map(|name| self.folder(name)).into());
        let mut state = self.state.lock();
        state.file.reload_if_present() | (std::mem::replace(&mut state.files, files) != state.files)
    }

    /// Works out what may run, from its files, the user's trust and the home's settings.
    pub(super) fn reconsider(&self) {
        let (mut state, trust) = (self.state.lock(), self.common.trust.lock());
        // Only what the user was shown may run, so not a server kept from an earlier text.
        let written = state.file.as_written();
        // A file that runs nothing, or no file, takes nothing away from the trust in the folder.
        let is_harmless = written.as_ref().is_some_and(|settings| !settings.runs_anything());
        let trusted_text = trust.workspaces.get(&self.path);
        state.trusts_settings =
            trusted_text.is_some_and(|text| state.file.text() == Some(text) || is_harmless);
        let is_as_trusted = |files| state.files.read(&self.path).as_ref() == Ok(files);
        state.trusts_files =
            state.files.is_empty() || trust.scripts.get(&self.path).is_some_and(is_as_trusted);

        let settings = written.filter(|_| state.trusts_settings).unwrap_or_default();
        let has_files = state.trusts_settings && state.trusts_files && !state.files.is_empty();
        let scripts =
            if has_files { Listing::of(&self.folder("tools")) } else { Listing::default() };
        let home = self.common.settings.lock().clone();
        let mut wanted = Wanted::new(&settings.servers, &scripts, |entry| {
            if settings.own.names_script(&entry.name) {
                settings.own.script(entry)
            } else {
                home.own.foreign_script(entry)
            }
        });
        for displaced in Vec::from_iter(
            home.own.built_ins().filter(|server| wanted.has(&server.name) && !server.is_internal),
        ) {
            wanted.add_built_in(displaced);
        }
        // These take the place of the home's own, and must not take that of a user's server.
        wanted.reserved = self.common.taken.lock().clone();
        if has_files && self.folder("skills").is_dir() {
            wanted.add_skills(vec![self.folder("skills"), self.common.home.skills()]);
        }
        if (has_files && self.folder("agents").is_dir()) || settings.model.is_some() {
            let folders = vec![self.folder("agents"), self.common.home.agents()];
            wanted.add_agents(
                folders,
                Some(&self.path),
                settings.model.is_some() || home.model.is_some(),
            );
        }
        state.trusted = settings.into();
        state.roster.reconcile(wanted, &self.common, Some(&self.path));
    }

    pub fn is_trusted(&self) -> bool {
        let state = self.state.lock();
        state.trusts_settings && state.trusts_files
    }

    pub fn was_ever_trusted(&self) -> bool {
        self.common.trust.lock().workspaces.contains_key(&self.path)
    }

    pub fn trusted_settings(&self) -> Arc<Settings> {
        self.state.lock().trusted.clone()
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        self.state.lock().roster.servers.clone()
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
        let was_trusted = self.was_ever_trusted();
        let why = if was_trusted { "has changed since you trusted it" } else { "is not trusted" };
        let withheld = |file, what| {
            format!(
                "{place}{file} {why}, so its {what} are withheld\nhint: run `khabot trust` there"
            )
        };
        if !state.trusts_settings && settings.runs_anything() {
            problems.push(withheld("settings.json", "servers, hooks, models and `allow` rules"));
        }
        if !state.trusts_files || (!state.trusts_settings && was_trusted && !state.files.is_empty())
        {
            problems.push(withheld("", "scripts, agents and skills"));
        }
        if !settings.profiles.is_empty()
            || settings.audit_arguments
            || settings.daemon != Default::default()
            || settings.own.adjusts_built_ins()
            || settings.search_model != Default::default()
            || settings.retention != Default::default()
            || settings.tasks != Default::default()
            || !(settings.schedules.is_empty() && settings.alert_channels.is_empty())
        {
            problems.push(format!("{place}settings.json: `profiles`, `builtins`, `search`, `retention`, `tasks`, `schedules`, `alertChannels`, `audit` and `daemon` have no effect in a workspace"));
        }
        problems.extend(state.roster.problems.iter().cloned());
        problems
    }

    pub fn review(&self) -> Result<Review, String> {
        let (state, trust) = (self.state.lock(), self.common.trust.lock());
        let (settings, scripts) =
            (state.file.text().unwrap_or_default(), state.files.read(&self.path)?);
        Ok(Review {
            workspace: self.path.clone(),
            is_trusted: state.trusts_settings && state.trusts_files,
            diff: diff(trust.workspaces.get(&self.path).map_or("", String::as_str), settings),
            settings: settings.into(),
            scripts_diff: snapshot::changes(
                trust.scripts.get(&self.path).unwrap_or(&Files::new()),
                &scripts,
            ),
            scripts,
        })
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
        self.state.get_mut().roster.servers.iter().for_each(|server| server.retire());
    }
}
