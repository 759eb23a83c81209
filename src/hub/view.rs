//! The catalogs of all servers merged into routing tables and ready-made listings.

use super::names::{self, Claim};
use super::uris;
use crate::config::{Rule, ServerSettings, Settings};
use crate::supervisor::{Catalog, Kind};
use crate::wire::era::Era;
use crate::wire::{Object, Raw};
use foldhash::HashMap;
use serde_json::json;
use std::sync::{Arc, OnceLock};

pub struct Source {
    pub server: Arc<ServerSettings>,
    pub catalog: Option<Arc<Catalog>>,
}

impl Source {
    pub fn instructions(&self) -> Option<&str> {
        self.catalog.as_ref()?.instructions.as_deref()
    }
}

pub struct View {
    pub settings: Arc<Settings>,
    pub sources: Vec<Source>,
    tables: [Table; 4],
}

struct Table {
    entries: Vec<Entry>,
    by_name: HashMap<String, usize>,
    /// The whole result of a listing, for each era.
    listings: [OnceLock<Raw>; 2],
}

pub struct Entry {
    /// The name or URI that clients use.
    pub name: String,
    /// An index into the view's sources.
    pub source: usize,
    /// The name or URI that the backend uses.
    pub own_name: Raw,
    pub definition: Object,
    /// The `deny` rules that name this tool.
    pub deny: Vec<Rule>,
}

impl Entry {
    fn is_listed(&self) -> bool {
        !self.deny.iter().any(Rule::covers_every_call)
    }

    fn offered(&self, kind: Kind, era: Era) -> Raw {
        let mut definition = self.definition.clone().with(kind.key(), Raw::of(&self.name));
        // Legacy clients reject the whole listing over an output schema of any other type.
        let is_of_object =
            |schema: &Raw| schema.member("type").is_some_and(|t| t.text() == r#""object""#);
        if era == Era::Legacy
            && definition.get("outputSchema").is_some_and(|schema| !is_of_object(schema))
        {
            definition.remove("outputSchema");
        }
        definition.into()
    }
}

impl View {
    pub fn new(settings: Arc<Settings>, sources: Vec<Source>) -> Self {
        let tables = Kind::ALL.map(|kind| Table::new(kind, &sources, &settings));
        Self { settings, sources, tables }
    }

    pub fn is_made_of(&self, settings: &Arc<Settings>, sources: &[Source]) -> bool {
        let address = |source: &Source| source.catalog.as_ref().map(Arc::as_ptr);
        Arc::ptr_eq(&self.settings, settings)
            && self.sources.iter().map(address).eq(sources.iter().map(address))
    }

    /// How many servers have no catalog yet.
    pub fn unknown(&self) -> usize {
        self.sources.iter().filter(|source| source.catalog.is_none()).count()
    }

    pub fn find(&self, kind: Kind, name: &str) -> Option<&Entry> {
        let table = &self.tables[kind as usize];
        table.by_name.get(name).map(|index| &table.entries[*index])
    }

    pub fn listed(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.tables[kind as usize].entries.iter().filter(|entry| entry.is_listed())
    }

    /// Everything on one page, as some clients never ask for a second.
    pub fn listing(&self, kind: Kind, era: Era) -> Raw {
        let build = || {
            let mut items: Vec<_> =
                self.listed(kind).map(|entry| entry.offered(kind, era)).collect();
            if kind == Kind::Resources {
                items.extend(self.instructed().map(|(server, _)| instructions_resource(server)));
            }
            era.authored(kind.method(), Object::default().with(kind.field(), Raw::array(&items)))
        };
        self.tables[kind as usize].listings[era as usize].get_or_init(build).clone()
    }

    pub fn lists_alike(&self, other: &Self, kind: Kind) -> bool {
        let items = |view| Self::listed(view, kind).map(|entry| (&entry.name, &entry.definition));
        items(self).eq(items(other))
            && (kind != Kind::Resources || self.instructed().eq(other.instructed()))
    }

    /// Each server that has instructions, with them.
    pub fn instructed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.sources
            .iter()
            .filter_map(|source| Some((source.server.name.as_str(), source.instructions()?)))
    }
}

fn instructions_resource(server: &str) -> Raw {
    Raw::from(json!({
        "uri": uris::instructions(server),
        "name": format!("{server} instructions"),
        "description": format!("What the {server} server says about how to use it."),
        "mimeType": "text/markdown",
    }))
}

impl Table {
    fn new(kind: Kind, sources: &[Source], settings: &Settings) -> Self {
        let mut entries = Vec::new();
        for (source, Source { catalog, .. }) in sources.iter().enumerate() {
            let definitions = catalog.iter().flat_map(|catalog| catalog.list(kind));
            entries.extend(definitions.filter_map(Raw::object).filter_map(|definition| {
                let own_name = definition.get(kind.key())?.clone();
                let name = own_name.string()?.into_owned();
                Some(Entry { name, source, own_name, definition, deny: Vec::new() })
            }));
        }
        match kind {
            Kind::Tools => name_entries(&mut entries, sources, &settings.deny),
            Kind::Prompts => name_entries(&mut entries, sources, &[]),
            Kind::Resources | Kind::Templates => qualify_shared_uris(&mut entries, sources),
        }
        let by_name = entries.iter().enumerate().map(|(index, entry)| (entry.name.clone(), index));
        Self { by_name: by_name.collect(), entries, listings: Default::default() }
    }
}

fn name_entries(entries: &mut [Entry], sources: &[Source], deny: &[Rule]) {
    let own_names: Vec<_> =
        entries.iter_mut().map(|entry| std::mem::take(&mut entry.name)).collect();
    let claim = |(entry, name): (&Entry, _)| {
        let server = &sources[entry.source].server;
        Claim { server: &server.name, prefix: &server.prefix, name }
    };
    let claims: Vec<_> =
        entries.iter().zip(own_names.iter().map(String::as_str)).map(claim).collect();
    for ((entry, name), claim) in entries.iter_mut().zip(names::assign(&claims)).zip(&claims) {
        if !deny.is_empty() {
            // A hash, a prefix or an undoubled name must not get a tool past a rule.
            let by_server = format!("{}__{}", claim.server, claim.name);
            let spellings =
                [&name, &claim.full_name(), &names::sanitize(&claim.full_name()), &by_server];
            let names_it = |rule: &&Rule| spellings.iter().any(|spelling| rule.names(spelling));
            entry.deny = deny.iter().filter(names_it).cloned().collect();
        }
        entry.name = name;
    }
}

fn qualify_shared_uris(entries: &mut [Entry], sources: &[Source]) {
    let mut claims = HashMap::<String, usize>::default();
    entries.iter().for_each(|entry| *claims.entry(entry.name.clone()).or_default() += 1);
    for entry in entries.iter_mut().filter(|entry| claims[&entry.name] > 1) {
        entry.name = uris::qualify(&sources[entry.source].server.name, &entry.name);
    }
}
