//! What applies to one caller: its profile, and the rules and hooks of the home, its workspace and
//! its agent.

use crate::config::{Exposure, Hook, Permissions, Profile, Rule, ServerSettings, Settings, Terms};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Policy {
    pub home: Arc<Settings>,
    pub workspace: Option<Arc<Settings>>,
    /// What of the workspace's settings the user trusts.
    pub trusted: Arc<Settings>,
    pub agent: Option<Arc<Terms>>,
    /// None for the owner's own commands.
    pub profile: Option<Arc<Profile>>,
    pub exposure: Exposure,
    pub is_for_token: bool,
    pub hub_id: Arc<str>,
}

impl Policy {
    pub fn is_same(&self, other: &Self) -> bool {
        let rules =
            |policy: &Self| policy.workspace.as_ref().map(|settings| settings.permissions.clone());
        Arc::ptr_eq(&self.home, &other.home)
            && self.profile == other.profile
            && self.exposure == other.exposure
            && self.agent == other.agent
            && self.is_for_token == other.is_for_token
            && (&self.trusted.hooks, &self.trusted.permissions)
                == (&other.trusted.hooks, &other.trusted.permissions)
            && rules(self) == rules(other)
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.home
            .hooks
            .iter()
            .chain(&self.trusted.hooks)
            .chain(self.agent.iter().flat_map(|terms| &terms.hooks))
    }

    /// False only if none of the server's tools and prompts can be in the profile.
    pub fn may_name(&self, server: &ServerSettings) -> bool {
        let prefixes = [&*server.prefix, &super::names::sanitize(&server.prefix)].map(String::from);
        let has_own_list = server.is_tasks() || (self.agent.is_some() && server.is_skills());
        self.profile.as_ref().is_none_or(|profile| {
            has_own_list || profile.may_name(&server.name, &prefixes.each_ref().map(String::as_str))
        })
    }

    /// The rules that name a tool, by any of its names.
    pub fn rules_for(&self, spellings: &[impl AsRef<str>]) -> Permissions {
        let common = || {
            [&self.home.permissions]
                .into_iter()
                .chain(self.agent.as_ref().map(|terms| &terms.permissions))
        };
        let naming = |own: Option<&Settings>, list: fn(&Permissions) -> &Vec<Rule>| {
            let rules = common().chain(own.map(|settings| &settings.permissions)).flat_map(list);
            rules
                .filter(|rule| spellings.iter().any(|name| rule.names(name.as_ref())))
                .cloned()
                .collect()
        };
        // Until it is trusted, a workspace can only restrict.
        Permissions {
            deny: naming(self.workspace.as_deref(), |rules| &rules.deny),
            ask: naming(self.workspace.as_deref(), |rules| &rules.ask),
            allow: naming(Some(&self.trusted), |rules| &rules.allow),
            granted: naming(None, |rules| &rules.granted),
        }
    }
}
