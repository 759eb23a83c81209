//! What applies to one caller: its profile, and the rules of the home and of its workspace.

use crate::config::{Exposure, Permissions, Profile, Rule, ServerSettings, Settings};
use crate::wire::{Object, Raw};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Policy {
    pub home: Arc<Settings>,
    pub workspace: Option<Arc<Settings>>,
    /// None for the owner's own commands.
    pub profile: Option<Arc<Profile>>,
    pub exposure: Exposure,
}

impl Policy {
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.home, &other.home)
            && self.profile == other.profile
            && self.exposure == other.exposure
            && self.workspace.as_ref().map(|settings| &settings.permissions)
                == other.workspace.as_ref().map(|settings| &settings.permissions)
    }

    /// False only if none of the server's tools and prompts can be in the profile.
    pub fn may_name(&self, server: &ServerSettings) -> bool {
        let prefixes = [&*server.prefix, &super::names::sanitize(&server.prefix)].map(String::from);
        self.profile.as_ref().is_none_or(|profile| {
            profile.may_name(&server.name, &prefixes.each_ref().map(String::as_str))
        })
    }

    /// The rules that name a tool, by any of its names.
    pub fn rules_for(&self, spellings: &[impl AsRef<str>]) -> Permissions {
        let all =
            [&self.home].into_iter().chain(&self.workspace).map(|settings| &settings.permissions);
        let names_it = |rule: &&Rule| spellings.iter().any(|name| rule.names(name.as_ref()));
        let naming = |rules: fn(&Permissions) -> &Vec<Rule>| {
            all.clone().flat_map(rules).filter(names_it).cloned().collect()
        };
        // A workspace can only restrict.
        let allow = self.home.permissions.allow.iter().filter(names_it).cloned().collect();
        Permissions { deny: naming(|all| &all.deny), ask: naming(|all| &all.ask), allow }
    }
}

/// The first of a tool's rules that covers a call. Any member of `params` may be the arguments to
/// a server that reads keys loosely.
pub fn covering<'a>(rules: &'a [Rule], params: &Object) -> Option<&'a Rule> {
    let arguments = || params.iter().filter(|(key, _)| !matches!(*key, "name" | "requestState"));
    rules.iter().find(|rule| {
        rule.covers_every_call()
            || arguments().any(|(_, value)| any_text(value, &|text| rule.covers(text)))
    })
}

/// Works on raw JSON so that both values of a repeated key are seen. The wire bounds the depth.
fn any_text(value: &Raw, matches: &impl Fn(&str) -> bool) -> bool {
    match value.text().as_bytes().first() {
        // Text that cannot be decoded, for a lone surrogate, cannot be shown to be harmless.
        Some(b'"') => value.string().is_none_or(|text| matches(&text)),
        Some(b'{') => {
            value.object().unwrap_or_default().iter().any(|(_, item)| any_text(item, matches))
        }
        Some(b'[') => value.items().unwrap_or_default().iter().any(|item| any_text(item, matches)),
        _ => matches(value.text()),
    }
}
