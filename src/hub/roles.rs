//! Agents and the task tools in a view: who has them, and what hubs among the servers may pass on.

use super::desk::ROLE_KEY;
use super::entry::{Entry, Standing};
use super::view::View;
use crate::supervisor::Catalog;
use crate::wire::Raw;

/// In a definition's `_meta`: the hubs that it has come from.
const HUBS_KEY: &str = "khabot/hubs";

impl Entry {
    fn has_role(&self, role: &str) -> bool {
        let own = self.definition.get("_meta").and_then(|meta| meta.member(ROLE_KEY));
        own.is_some_and(|own| own.is_text(role))
    }

    /// On this hub or another.
    pub fn is_agent(&self) -> bool {
        self.has_role("agent")
    }

    /// Being an agent restricts a tool whatever its standing, and eases nothing until it is approved.
    pub(super) fn is_approved_agent(&self) -> bool {
        self.is_agent() && self.standing == Standing::Approved
    }

    /// Its result tells of a task.
    pub fn reports_task(&self) -> bool {
        self.is_agent() || self.has_role("steer")
    }

    /// Notes the hub that it comes from. False if it began at `own_hub`: two hubs that list each
    /// other would otherwise pass the same tools to and fro without end.
    pub(super) fn is_news_from(&mut self, catalog: &Catalog, own_hub: &str) -> bool {
        let Some(hub) = crate::wire::era::hub_id(&catalog.capabilities) else { return true };
        let meta = self.definition.object("_meta").unwrap_or_default();
        let mut hubs: Vec<String> = meta.get(HUBS_KEY).and_then(Raw::decode).unwrap_or_default();
        hubs.push(hub);
        self.definition.set("_meta", meta.with(HUBS_KEY, Raw::of(&hubs)));
        hubs.iter().all(|hub| hub != own_hub)
    }
}

impl View {
    /// For a tool that the profile's patterns allow. Naming an agent grants all that it can do, so a
    /// token's wildcard names none. Nor does an agent's name the agent itself.
    pub(super) fn admit_agent(
        &self,
        entry: &mut Entry,
        own_name: &str,
        spellings: &[&String],
    ) -> bool {
        let (policy, is_local) = (&self.policy, self.sources[entry.source].server.is_inside());
        let is_named =
            policy.profile.as_ref().is_none_or(|profile| profile.names_in_full(spellings));
        let Some(terms) = &policy.agent else {
            entry.is_always_listed = true;
            return is_named || !policy.is_for_token;
        };
        entry.asks_by_default &=
            !(is_local || entry.is_approved_agent() && terms.profile.names_narrowly(spellings));
        is_named || !(is_local && own_name == terms.name)
    }

    /// The tools that follow a task come with the agents, and the one that asks with an agent's task.
    pub(super) fn settle_task_tools(&self, tools: &mut Vec<Entry>) {
        let is_local = |entry: &Entry| self.sources[entry.source].server.is_inside();
        let agents = Vec::from_iter(
            tools.iter().filter(|entry| is_local(entry) && entry.is_agent() && entry.is_listed()),
        );
        let (has_agents, lists_agents) =
            (!agents.is_empty(), agents.iter().any(|entry| entry.is_always_listed));
        tools.retain_mut(|entry| {
            let (is_kept, is_listed) = match &self.policy.agent {
                _ if !is_local(entry) || entry.is_agent() => return true,
                terms if entry.has_role("ask") => {
                    (terms.as_ref().is_some_and(|terms| terms.may_ask), true)
                }
                _ => (has_agents, lists_agents),
            };
            (entry.is_always_listed, entry.asks_by_default) =
                (entry.is_always_listed || is_listed, false);
            is_kept
        });
    }
}
