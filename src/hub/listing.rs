//! What a view lists: all of it, or under `search` exposure little more than the meta-tools.

use super::entry::Entry;
use super::meta::{MetaTool, directory};
use super::view::View;
use super::{schema, uris};
use crate::config::Exposure;
use crate::supervisor::Kind;
use crate::wire::era::Era;
use crate::wire::{Object, Raw};
use serde_json::json;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The most tools that `auto` lists. Some editors take only 40 in all.
const FEW_TOOLS: usize = 35;
/// Their models need repaired schemas, whatever the exposure.
const EDITORS: [&str; 9] = [
    "claude",
    "codex",
    "copilot",
    "cursor",
    "gemini",
    "opencode",
    "visual studio",
    "windsurf",
    "zed",
];

impl View {
    /// Whether tools have to be searched for.
    pub fn is_searched(&self) -> bool {
        match self.policy.exposure {
            Exposure::Auto => self.listed(Kind::Tools).nth(FEW_TOOLS).is_some(),
            exposure => exposure == Exposure::Search,
        }
    }

    /// Everything on one page, as some clients never ask for a second.
    pub fn listing(&self, kind: Kind, era: Era, client: &Raw) -> Raw {
        let client = client.text().to_lowercase();
        let is_editor = EDITORS.iter().any(|editor| client.contains(editor));
        let repairs =
            kind == Kind::Tools && (self.policy.exposure != Exposure::Direct || is_editor);
        let build = || {
            let mut items: Vec<_> = match kind {
                Kind::Tools => self.exposed(era, repairs),
                _ => self.listed(kind).map(|entry| entry.offered(kind, era)).collect(),
            };
            if kind == Kind::Resources {
                items.extend(self.instructed().map(|(server, _)| instructions_resource(server)));
            }
            let list = Raw::array(&items);
            drop(items);
            era.authored(kind.method(), Object::default().with(kind.field(), list))
        };
        self.listings[kind as usize][era as usize][usize::from(repairs)].get_or_init(build).clone()
    }

    pub fn exposed(&self, era: Era, repairs: bool) -> Vec<Raw> {
        let is_searched = self.is_searched();
        let offered = |entry: &Entry| match entry.offered(Kind::Tools, era) {
            definition if repairs => {
                definition.changing("inputSchema", |own| schema::repaired(&own))
            }
            definition => definition,
        };
        let meta = self
            .meta
            .iter()
            .filter(|(_, entry)| entry.is_listed() && self.policy.exposure != Exposure::Direct);
        let meta = meta.map(|(tool, entry)| match entry.offered(Kind::Tools, era) {
            definition if *tool == MetaTool::Search && is_searched => {
                definition.changing("description", |own| {
                    Raw::of(&format!("{}\n{}", own.string().unwrap_or_default(), directory(self)))
                })
            }
            definition => definition,
        });
        self.listed(Kind::Tools)
            .filter(|entry| !is_searched || entry.is_always_listed)
            .map(offered)
            .chain(meta)
            .collect()
    }

    pub fn lists_alike(&self, other: &Self, kind: Kind) -> bool {
        self.listing_hash(kind) == other.listing_hash(kind)
    }

    fn listing_hash(&self, kind: Kind) -> u64 {
        *self.hashes[kind as usize].get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            match kind {
                Kind::Tools if self.is_searched() => {
                    self.exposed(Era::Modern, false).hash(&mut hasher)
                }
                _ => self.listed(kind).for_each(|entry| {
                    (&entry.name, &entry.definition, entry.standing).hash(&mut hasher)
                }),
            }
            match kind {
                Kind::Tools => (self.policy.exposure == Exposure::Direct).hash(&mut hasher),
                Kind::Resources => self.instructed().for_each(|server| server.hash(&mut hasher)),
                _ => {}
            }
            hasher.finish()
        })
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
