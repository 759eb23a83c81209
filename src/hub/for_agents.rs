//! The hub as an agent's client sees it: which tools start in context, and how it calls them.

use super::consent::{Consent, Petition};
use super::entry::Entry;
use super::inquiry::Inquiry;
use super::meta::{CALLS_AT_ONCE, MetaTool, directory};
use super::road::Via;
use super::{Reach, Session, View, bridge, schema};
use crate::config::{Permissions, Profile, Rule};
use crate::store::shelf::Lineage;
use crate::supervisor::{Caller, Kind};
use crate::wire::{Object, Raw};
use futures_util::future::BoxFuture;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The task on whose behalf an agent calls.
pub trait Mandator: Send + Sync {
    /// Whether there is anybody to put a question to.
    fn can_ask(&self) -> bool;

    /// Whether its calls are dropped only until the next daemon takes it up.
    fn is_suspended(&self) -> bool;

    /// The error says why the call is not run.
    fn approve(&self, petition: Petition) -> BoxFuture<'_, Result<(), String>>;

    /// Answers a server's `elicitation/create`.
    fn elicit(&self, params: Object) -> BoxFuture<'_, Raw>;

    /// What an agent that it calls inherits, less the rules.
    fn lineage(&self) -> Lineage;

    fn traceparent(&self) -> Option<String>;

    /// Takes note of a result that tells of a child.
    fn note_child(&self, result: &Raw);
}

/// A tool as a model is told of it.
pub struct Offer {
    pub name: String,
    pub description: String,
    pub schema: Raw,
}

impl Offer {
    fn of(entry: &Entry) -> Self {
        Self {
            name: entry.name.clone(),
            description: entry.definition.string("description").unwrap_or_default().into(),
            schema: schema::repaired(entry.definition.get("inputSchema").unwrap_or(&Raw::EMPTY)),
        }
    }
}

impl View {
    /// An agent that has all that it can reach in context is spared the tools that search.
    pub fn in_context(&self) -> Vec<Offer> {
        let (listed, others): (Vec<_>, Vec<_>) =
            self.listed(Kind::Tools).partition(|entry| entry.is_always_listed);
        let searches = !others.is_empty()
            || self.unknown() > 0
            || self.policy.profile.as_ref().is_none_or(|profile| profile.has_wildcards());
        let meta =
            self.meta.iter().filter(|(_, entry)| entry.is_listed()).filter_map(|(tool, entry)| {
                let mut offer = Offer::of(entry);
                match tool {
                    MetaTool::Search if searches && !others.is_empty() => {
                        offer.description += &format!("\n{}", directory(self))
                    }
                    MetaTool::Search | MetaTool::Call | MetaTool::RunCode if searches => {}
                    MetaTool::ReadResult
                        if searches
                            || listed
                                .iter()
                                .any(|entry| !self.sources[entry.source].server.is_tasks()) => {}
                    _ => return None,
                }
                Some(offer)
            });
        listed.iter().copied().map(Offer::of).chain(meta).collect()
    }

    pub fn offer(&self, tool: &str) -> Option<Offer> {
        self.find(Kind::Tools, tool).filter(|entry| entry.is_listed()).map(Offer::of)
    }

    pub fn skills(&self) -> impl Iterator<Item = Offer> {
        self.listed(Kind::Tools)
            .filter(|entry| self.sources[entry.source].server.is_skills())
            .map(Offer::of)
    }

    /// The tool that a call runs, and its arguments, looking through `tool_call`.
    pub fn unwrap_call<'a>(
        &self,
        name: &'a str,
        arguments: &'a serde_json::Value,
    ) -> (&'a str, &'a serde_json::Value) {
        let wraps = self.meta.iter().any(|(tool, entry)| {
            matches!(tool, MetaTool::Call | MetaTool::CallReadOnly) && entry.name == name
        });
        arguments["name"]
            .as_str()
            .filter(|_| wraps)
            .map_or((name, arguments), |inner| (inner, &arguments["arguments"]))
    }

    pub fn is_search(&self, tool: &str) -> bool {
        self.meta.iter().any(|(meta, entry)| matches!(meta, MetaTool::Search) && entry.name == tool)
    }

    pub fn is_agent(&self, tool: &str) -> bool {
        self.find(Kind::Tools, tool).is_some_and(Entry::is_approved_agent)
    }

    /// Whether a call can be made again when its outcome is unknown. An agent's attaches to its first run.
    pub fn is_repeatable(&self, tool: &str) -> bool {
        self.is_read_only(tool)
            || self.is_agent(tool)
            || self.find(Kind::Tools, tool).is_some_and(|entry| entry.has_hint("idempotentHint"))
    }

    /// Whether the caller may give the agent a job, by any door.
    pub fn admits_agent(&self, agent: &str) -> bool {
        let spellings = [format!("agents__{agent}"), format!("khabot-agents__{agent}")];
        let is_in = |profile: &Arc<Profile>| {
            profile.allows(&spellings)
                && (!self.policy.is_for_token || profile.names_in_full(&spellings))
        };
        self.policy.profile.as_ref().is_none_or(is_in)
            && !self.policy.rules_for(&spellings).deny.iter().any(Rule::covers_every_call)
    }

    /// What a call to an agent of the server with this prefix carries.
    pub(super) fn lineage(
        &self,
        mandator: &dyn Mandator,
        prefix: &str,
        key: Option<String>,
        via: Via,
    ) -> Raw {
        let policy = &self.policy;
        let all = [&policy.home.permissions]
            .into_iter()
            .chain(policy.workspace.iter().map(|settings| &settings.permissions));
        let all = all.chain(policy.agent.iter().map(|terms| &terms.permissions));
        // Another hub knows its own tools without the prefix that they have here.
        let spelt = |rule: &Rule| {
            [
                Some(rule.text.clone()),
                rule.text
                    .strip_prefix(&format!("{prefix}__"))
                    .filter(|_| prefix != "agents")
                    .map(String::from),
            ]
        };
        let texts = |list: fn(&Permissions) -> &Vec<Rule>| {
            Vec::from_iter(BTreeSet::from_iter(
                all.clone().flat_map(list).flat_map(spelt).flatten(),
            ))
        };
        let (own, at_once) = (mandator.lineage(), if via.is_in_code { CALLS_AT_ONCE } else { 1 });
        Raw::of(&Lineage {
            tokens: own.tokens.map(|left| left / at_once),
            deny: texts(|rules| &rules.deny),
            ask: texts(|rules| &rules.ask),
            key,
            ..own
        })
    }

    pub fn is_read_only(&self, tool: &str) -> bool {
        let meta = || self.meta.iter().map(|(_, entry)| entry).find(|entry| entry.name == tool);
        self.find(Kind::Tools, tool).or_else(meta).is_some_and(Entry::is_read_only)
    }
}

impl Reach {
    /// Why an agent lacks tools that it was meant to have.
    pub fn absences(&self) -> Vec<String> {
        let view = &self.view;
        let mut absences =
            Vec::from_iter(self.links.iter().filter_map(|link| Some(link.absence()?.to_string())));
        if let Some(profile) = view.policy.profile.as_ref().filter(|_| absences.is_empty()) {
            let full_name = |entry: &Entry| {
                format!(
                    "{}__{}",
                    view.sources[entry.source].server.name,
                    entry.own_name.string().unwrap_or_default()
                )
            };
            let tools =
                view.all(Kind::Tools).flat_map(|entry| [entry.name.clone(), full_name(entry)]);
            let names =
                Vec::from_iter(tools.chain(view.meta.iter().map(|(_, entry)| entry.name.clone())));
            let worded = |pattern| {
                format!(
                    "the agent's `tools` has `{pattern}`, which names no tool\nhint: `khabot tools` lists them"
                )
            };
            absences.extend(profile.unmatched(&names).into_iter().map(worded));
        }
        absences
    }
}

impl Session {
    /// The same client goes on as `caller`, and keeps its instances.
    pub fn continue_as(&self, caller: Caller) {
        self.state.lock().caller = Caller { client: self.client, ..caller }.into();
    }

    /// Every failure is a result that a model can read, and a long result is cut. `key` is the same
    /// when the call is repeated after a crash.
    pub async fn call_for_agent(
        &self,
        tool: &str,
        arguments: Raw,
        key: String,
        mandator: Arc<dyn Mandator>,
    ) -> Raw {
        let caller = self.caller();
        let client = format!("agent {}", caller.agent.as_ref().map_or("", |agent| &agent.name));
        let meta = mandator
            .traceparent()
            .into_iter()
            .fold(Object::default(), |meta, trace| meta.with("traceparent", Raw::of(&trace)));
        let inquiry = Inquiry {
            key: Some(key),
            meta,
            ..Inquiry::from_within(&client, Consent::Through(mandator))
        };
        let params = Object::default().with("name", Raw::of(tool)).with("arguments", arguments);
        let outcome = self
            .travel(&inquiry, "tools/call", params, Via { is_of_agent: true, ..Via::default() })
            .await;
        self.cut(&caller, outcome.unwrap_or_else(|error| bridge::failure(&error.to_string()))).await
    }

    /// The credentials of the servers that it has called.
    pub fn secrets(&self) -> Vec<String> {
        self.reach().links.iter().flat_map(|link| link.secrets()).collect()
    }
}
