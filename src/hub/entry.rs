//! One tool, prompt, resource or skill, as the hub offers it.

use super::uris;
use crate::config::{Permissions, Rule};
use crate::supervisor::Kind;
use crate::wire::era::Era;
use crate::wire::mirror::Mirrors;
use crate::wire::{Object, Raw};
use khabot_kit::Validator;
use std::sync::OnceLock;

pub struct Entry {
    /// The name or URI that clients use.
    pub name: String,
    /// An index into the view's sources.
    pub source: usize,
    /// The name or URI that the backend uses.
    pub own_name: Raw,
    /// Empty for a resource that is only mentioned, by an app's tool or by a skill.
    pub definition: Object,
    pub rules: Permissions,
    pub standing: Standing,
    pub is_always_listed: bool,
    /// It is the built-in `bash`, whose rules are held against each command of a line.
    pub is_shell: bool,
    /// The caller is an agent, which may not use it unasked.
    pub asks_by_default: bool,
    pub is_own_agent: bool,
    mirrors: OnceLock<Mirrors>,
    /// None for a schema that cannot be compiled, whose server is then the only judge.
    pub(super) validator: OnceLock<Option<Box<Validator>>>,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Standing {
    Approved,
    /// Its definition has changed, so it no longer counts as read-only.
    Flagged,
    /// Its definition has changed, and its server is pinned.
    Withheld,
}

impl Entry {
    /// The `source` of a meta-tool.
    pub const NO_SOURCE: usize = usize::MAX;

    pub fn new(source: usize, own_name: Raw, definition: Object) -> Option<Self> {
        let name = own_name.string()?.into_owned();
        let (rules, mirrors, validator) = Default::default();
        Some(Self {
            name,
            source,
            own_name,
            definition,
            rules,
            standing: Standing::Approved,
            mirrors,
            validator,
            is_always_listed: false,
            is_shell: false,
            asks_by_default: false,
            is_own_agent: false,
        })
    }

    pub fn is_listed(&self) -> bool {
        !self.definition.is_empty()
            && self.standing != Standing::Withheld
            && !self.rules.deny.iter().any(Rule::covers_every_call)
    }

    pub fn is_read_only(&self) -> bool {
        self.has_hint("readOnlyHint")
    }

    /// One that lets a caller do more, so a definition that has changed has none.
    pub fn has_hint(&self, hint: &str) -> bool {
        self.standing == Standing::Approved
            && self.definition.get("annotations").is_some_and(|hints| hints.has_flag(hint))
    }

    pub fn is_open_world(&self) -> bool {
        self.definition.get("annotations").is_some_and(|hints| hints.has_flag("openWorldHint"))
    }

    /// Whether the backend runs this tool only as a task of revision 2025-11-25.
    pub fn needs_legacy_task(&self) -> bool {
        self.definition
            .get("execution")
            .and_then(|how| how.member("taskSupport"))
            .is_some_and(|support| support.is_text("required"))
    }

    pub fn mirrors(&self) -> &Mirrors {
        self.mirrors
            .get_or_init(|| Mirrors::of(self.definition.get("inputSchema")).unwrap_or_default())
    }

    /// The resources that the definition points to: a tool's app, or a skill's files.
    pub fn mentions(&self, kind: Kind) -> Vec<Raw> {
        match (kind, self.definition.get("_meta")) {
            (Kind::Tools, Some(meta)) => Vec::from_iter(
                meta.at(&["ui", "resourceUri"]).or_else(|| meta.member("ui/resourceUri")),
            ),
            (Kind::Skills, _) => {
                let files =
                    self.definition.get("resources").and_then(Raw::items).unwrap_or_default();
                files
                    .iter()
                    .filter_map(|file| file.member("uri"))
                    .chain([self.own_name.clone()])
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// Points the definition at its server's copies of what it mentions.
    pub fn qualify_mentions(&mut self, server: &str) {
        let qualified = |uri: Raw| uris::qualify_json(server, uri);
        self.definition.retain(|key, value| {
            *value = match (key, value.clone()) {
                ("_meta", meta) => meta
                    .changing("ui", |ui| ui.changing("resourceUri", qualified))
                    .changing("ui/resourceUri", qualified),
                ("resources", files) => files.each(|file| file.changing("uri", qualified)),
                (_, other) => other,
            };
            true
        });
    }

    pub fn offered(&self, kind: Kind, era: Era) -> Raw {
        let mut definition = self.definition.clone().with(kind.key(), Raw::of(&self.name));
        // The hub runs such tasks itself, so to a client every tool but its own agents is a plain call.
        definition.remove("execution");
        if self.is_own_agent && era == Era::Legacy {
            definition.set("execution", Raw::literal(r#"{"taskSupport":"optional"}"#));
        }
        // Legacy clients reject the whole listing over an output schema of any other type.
        let is_of_object =
            |schema: &Raw| schema.member("type").is_some_and(|name| name.is_text("object"));
        if era == Era::Legacy
            && definition.get("outputSchema").is_some_and(|schema| !is_of_object(schema))
        {
            definition.remove("outputSchema");
        }
        if self.standing == Standing::Flagged
            && let Some(mut hints) = definition.object("annotations")
        {
            hints.remove("readOnlyHint");
            definition.set("annotations", hints);
        }
        definition.into()
    }
}
