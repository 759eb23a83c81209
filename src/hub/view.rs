//! The catalogs of all servers merged into routing tables.
//!
//! What lies outside the caller's profile is not in the view at all, so no path can lead to it.

use super::entry::{Entry, Standing};
use super::finder::Searched;
use super::meta::MetaTool;
use super::names::{self, Claim};
use super::policy::Policy;
use super::uris;
use crate::config::ServerSettings;
use crate::supervisor::{Approved, Catalog, Kind};
use crate::wire::{Object, Raw};
use foldhash::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use tokio::sync::OnceCell;

pub struct Source {
    pub server: Arc<ServerSettings>,
    pub catalog: Option<Arc<Catalog>>,
    pub approved: Arc<Approved>,
}

#[derive(Default)]
pub struct View {
    pub policy: Policy,
    pub sources: Vec<Source>,
    pub(super) meta: Vec<(MetaTool, Entry)>,
    /// The whole result of each listing: by kind, by era, and with schemas repaired or not.
    pub(super) listings: [[[OnceLock<Raw>; 2]; 2]; 5],
    /// By kind, to tell quickly whether another view lists the same.
    pub(super) hashes: [OnceLock<u64>; 5],
    pub(super) searched: OnceCell<Arc<Searched>>,
    tables: [Table; 5],
}

#[derive(Default)]
struct Table {
    entries: Vec<Entry>,
    by_name: HashMap<String, usize>,
}

impl View {
    pub fn new(policy: Policy, sources: Vec<Source>) -> Self {
        let mut view = Self { policy, sources, ..Self::default() };
        let [mut tools, mut prompts, mut resources, mut templates, mut skills] =
            Kind::ALL.map(|kind| view.entries(kind));
        view.name(&mut tools);
        view.settle_task_tools(&mut tools);
        view.name(&mut prompts);
        for list in [&mut resources, &mut templates, &mut skills] {
            list.retain(|entry| view.allows_resource(entry.source, &entry.name));
        }
        let mut known: HashSet<_> =
            resources.iter().map(|entry| (entry.source, entry.own_name.clone())).collect();
        for (kind, list) in [(Kind::Tools, &tools), (Kind::Skills, &skills)] {
            let mentions = list
                .iter()
                .flat_map(|entry| entry.mentions(kind).into_iter().map(|uri| (entry.source, uri)));
            let new = mentions.filter(|mention| known.insert(mention.clone()));
            resources
                .extend(new.filter_map(|(source, uri)| Entry::new(source, uri, Object::default())));
        }
        let shared = view.qualify_shared(&mut resources);
        view.qualify_shared(&mut templates);
        for (kind, list) in [(Kind::Tools, &mut tools), (Kind::Skills, &mut skills)] {
            for entry in list
                .iter_mut()
                .filter(|entry| entry.mentions(kind).iter().any(|uri| shared.contains(uri)))
            {
                let server = &view.sources[entry.source].server.name;
                entry.qualify_mentions(server);
                if kind == Kind::Skills {
                    entry.name = uris::qualify(server, &entry.name);
                }
            }
        }
        view.tables = [tools, prompts, resources, templates, skills].map(|entries| {
            let by_name =
                entries.iter().enumerate().map(|(index, entry)| (entry.name.clone(), index));
            Table { by_name: by_name.collect(), entries }
        });
        // A script's one tool has its name, even before it is discovered.
        let is_taken = |name: &str| {
            view.find(Kind::Tools, name).is_some()
                || view.sources.iter().any(|source| source.server.prefix == name)
        };
        view.meta = MetaTool::entries(&view.policy, is_taken);
        view
    }

    fn entries(&self, kind: Kind) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (source, Source { server, catalog, approved }) in self.sources.iter().enumerate() {
            let Some(catalog) = catalog else { continue };
            entries.extend(catalog.list(kind).iter().enumerate().filter_map(
                |(index, definition)| {
                    let definition = definition.object()?;
                    let mut entry =
                        Entry::new(source, definition.get(kind.key())?.clone(), definition)?;
                    if kind == Kind::Tools
                        && approved.doubts(
                            &entry.name,
                            catalog.fingerprints.get(index)?,
                            server.pin,
                        )
                    {
                        entry.standing =
                            if server.pin { Standing::Withheld } else { Standing::Flagged };
                    }
                    entry.is_news_from(catalog, &self.policy.hub_id).then_some(entry)
                },
            ));
        }
        entries
    }

    /// Names tools or prompts, gives each its rules, and drops those outside the profile.
    fn name(&self, entries: &mut Vec<Entry>) {
        let own_names: Vec<_> =
            entries.iter_mut().map(|entry| std::mem::take(&mut entry.name)).collect();
        let claim = |(entry, name): (&Entry, _)| {
            let server = &self.sources[entry.source].server;
            Claim { server: &server.name, prefix: &server.prefix, name }
        };
        let claims: Vec<_> =
            entries.iter().zip(own_names.iter().map(String::as_str)).map(claim).collect();
        let mut named = names::assign(&claims).into_iter().zip(&claims);
        entries.retain_mut(|entry| {
            let Some((name, claim)) = named.next() else { return false };
            // A hash, a prefix or an undoubled name must not get a tool past a rule.
            let full_name = claim.full_name();
            let spellings = [
                &name,
                &full_name,
                &names::sanitize(&full_name),
                &[claim.server, "__", claim.name].concat(),
            ];
            entry.rules = self.policy.rules_for(&spellings);
            let (profile, server) =
                (self.policy.profile.as_deref(), &self.sources[entry.source].server);
            let is_allowed = profile.is_none_or(|profile| match server {
                _ if server.is_skills() => profile.allows_skill(claim.name, &spellings),
                _ if server.is_tasks() => !profile.hides(&spellings),
                _ => profile.allows(&spellings),
            });
            let is_for_agent = self.policy.agent.is_some();
            entry.is_always_listed = (is_for_agent && server.is_built_in())
                || profile.is_some_and(|profile| profile.always_lists(&spellings));
            entry.is_shell = claim.name == "bash" && server.is_built_in();
            // The built-ins that stay on this machine do their own asking.
            let is_contained =
                !entry.is_open_world() && (server.is_built_in() || entry.is_read_only());
            entry.asks_by_default = is_for_agent && !is_contained && !entry.is_shell;
            entry.is_own_agent = server.is_inside() && entry.is_agent();
            let is_allowed = is_allowed
                && (!entry.is_agent() || self.admit_agent(entry, claim.name, &spellings));
            entry.name = name;
            is_allowed
        });
    }

    /// Gives the URIs that several servers claim, after naming each claim's server in it.
    fn qualify_shared(&self, entries: &mut [Entry]) -> HashSet<Raw> {
        let mut claims = HashMap::<String, usize>::default();
        entries.iter().for_each(|entry| *claims.entry(entry.name.clone()).or_default() += 1);
        let qualify = |entry: &mut Entry| {
            entry.name = uris::qualify(&self.sources[entry.source].server.name, &entry.name);
            entry.own_name.clone()
        };
        entries.iter_mut().filter(|entry| claims[&entry.name] > 1).map(qualify).collect()
    }

    pub fn allows_resource(&self, source: usize, own_uri: &str) -> bool {
        let ServerSettings { name, prefix, .. } = &*self.sources[source].server;
        self.policy
            .profile
            .as_ref()
            .is_none_or(|profile| profile.allows_resource(name, prefix, own_uri))
    }

    pub fn is_made_of(&self, policy: &Policy, sources: &[Source]) -> bool {
        let addresses = |source: &Source| {
            (
                Arc::as_ptr(&source.server),
                source.catalog.as_ref().map(Arc::as_ptr),
                Arc::as_ptr(&source.approved),
            )
        };
        self.policy.is_same(policy)
            && self.sources.iter().map(addresses).eq(sources.iter().map(addresses))
    }

    /// How many servers have no catalog yet.
    pub fn unknown(&self) -> usize {
        self.sources.iter().filter(|source| source.catalog.is_none()).count()
    }

    pub fn find(&self, kind: Kind, name: &str) -> Option<&Entry> {
        self.position(kind, name).map(|index| self.at(kind, index))
    }

    pub fn position(&self, kind: Kind, name: &str) -> Option<usize> {
        self.tables[kind as usize].by_name.get(name).copied()
    }

    pub fn at(&self, kind: Kind, index: usize) -> &Entry {
        &self.tables[kind as usize].entries[index]
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Entry> + Clone {
        self.tables[kind as usize].entries.iter()
    }

    pub fn listed(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.all(kind).filter(|entry| entry.is_listed())
    }

    /// Each server that has instructions and something to offer the caller, with them.
    pub fn instructed(&self) -> impl Iterator<Item = (&str, &str)> {
        let offering: HashSet<_> = Kind::ALL
            .iter()
            .flat_map(|kind| self.listed(*kind))
            .map(|entry| entry.source)
            .collect();
        self.sources.iter().enumerate().filter_map(
            move |(index, Source { server, catalog, .. })| {
                let instructions = catalog.as_ref()?.instructions.as_deref();
                Some((server.name.as_str(), instructions.filter(|_| offering.contains(&index))?))
            },
        )
    }
}
