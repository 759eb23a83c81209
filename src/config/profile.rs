//! A profile bounds what a client can reach.

use super::reader::{Node, Result};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    tools: Vec<Pattern>,
    resources: Vec<Pattern>,
    hide: Vec<Pattern>,
    always_listed: Vec<Pattern>,
    /// Only an agent has these. For others, skills are tools like the rest.
    skills: Option<Vec<Pattern>>,
    pub has_built_ins: bool,
    pub exposure: Exposure,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Exposure {
    /// Every tool, for an editor that has its own tool search.
    Direct,
    /// Only the tools that find and call the others.
    Search,
    /// Both while there are few tools, and then as `search`.
    #[default]
    Auto,
}

impl Exposure {
    pub const NAMES: [(&str, Self); 3] =
        [("direct", Self::Direct), ("search", Self::Search), ("auto", Self::Auto)];
}

#[derive(Clone, Debug, PartialEq)]
struct Pattern {
    /// The text before the first wildcard, in lower case.
    start: String,
    is_whole_name: bool,
    matcher: WildMatch,
}

impl Pattern {
    fn new(text: &str) -> Self {
        let start = text.split(['*', '?']).next().unwrap_or_default().to_lowercase();
        Self {
            start,
            is_whole_name: !text.contains(['*', '?']),
            matcher: WildMatch::new_case_insensitive(text),
        }
    }
}

fn any_matches(patterns: &[Pattern], spellings: &[impl AsRef<str>]) -> bool {
    patterns
        .iter()
        .any(|pattern| spellings.iter().any(|name| pattern.matcher.matches(name.as_ref())))
}

impl Profile {
    pub const DEFAULT: &str = "default";

    pub fn everything() -> Self {
        Self { tools: vec![Pattern::new("*")], ..Self::default() }
    }

    /// `None` stands for all. Tools that are named in full start in the agent's context.
    pub(super) fn of_agent(
        tools: Option<Vec<String>>,
        hide: Vec<String>,
        preload: Vec<String>,
        skills: Option<Vec<String>>,
    ) -> Self {
        let patterns =
            |names: &[String]| Vec::from_iter(names.iter().map(|name| Pattern::new(name)));
        let tools = patterns(&tools.unwrap_or_else(|| vec!["*".into()]));
        let usual_skills = Vec::from_iter((!tools.is_empty()).then(|| "*".into()));
        Self {
            always_listed: tools
                .iter()
                .filter(|tool| tool.is_whole_name)
                .cloned()
                .chain(patterns(&preload))
                .collect(),
            tools,
            hide: patterns(&hide),
            skills: Some(patterns(&skills.unwrap_or(usual_skills))),
            has_built_ins: true,
            exposure: Exposure::Search,
            ..Self::default()
        }
    }

    pub fn has_tools(&self) -> bool {
        !self.tools.is_empty()
    }

    pub fn names_in_full(&self, spellings: &[impl AsRef<str>]) -> bool {
        self.tools
            .iter()
            .filter(|tool| tool.is_whole_name)
            .any(|tool| any_matches(std::slice::from_ref(tool), spellings))
    }

    /// By more than `*`.
    pub fn names_narrowly(&self, spellings: &[impl AsRef<str>]) -> bool {
        self.tools
            .iter()
            .filter(|tool| !tool.start.is_empty())
            .any(|tool| any_matches(std::slice::from_ref(tool), spellings))
    }

    pub fn has_wildcards(&self) -> bool {
        self.tools.iter().any(|tool| !tool.is_whole_name)
    }

    /// All that it says of tools, as written.
    pub fn patterns(&self) -> [Vec<String>; 3] {
        [&self.tools, &self.hide, &self.always_listed]
            .map(|list| list.iter().map(|pattern| pattern.matcher.to_string()).collect())
    }

    /// The patterns of `tools` that none of these names matches.
    pub fn unmatched(&self, names: &[String]) -> Vec<String> {
        let idle = self.tools.iter().filter(|tool| {
            !tool.start.is_empty() && !names.iter().any(|name| tool.matcher.matches(name))
        });
        idle.map(|tool| tool.matcher.to_string()).collect()
    }

    /// The same as `allows`, for a skill called `name`.
    pub fn allows_skill(&self, name: &str, spellings: &[impl AsRef<str>]) -> bool {
        any_matches(self.skills.as_ref().map_or(&[], Vec::as_slice), &[name])
            && !self.hides(spellings)
            || self.skills.is_none() && self.allows(spellings)
    }

    pub(super) fn read(node: Node) -> Result<Self> {
        let pattern = |node: Node| Ok(Pattern::new(node.text()?.trim()));
        node.strict_fields(|fields| {
            let mut profile = Self::everything();
            fields.fill("tools", &mut profile.tools, |node| node.list(pattern))?;
            Ok(Self {
                resources: fields.list("resources", pattern)?,
                hide: fields.list("hide", pattern)?,
                always_listed: fields.list("alwaysList", pattern)?,
                exposure: fields
                    .get("exposure", |node| node.choice(&Exposure::NAMES))?
                    .unwrap_or_default(),
                has_built_ins: fields.get("builtins", Node::flag)?.unwrap_or(false),
                ..profile
            })
        })
    }

    /// A tool or a prompt, given every name that it goes by.
    pub fn allows(&self, spellings: &[impl AsRef<str>]) -> bool {
        any_matches(&self.tools, spellings) && !self.hides(spellings)
    }

    pub fn always_lists(&self, spellings: &[impl AsRef<str>]) -> bool {
        any_matches(&self.always_listed, spellings)
    }

    pub fn hides(&self, spellings: &[impl AsRef<str>]) -> bool {
        any_matches(&self.hide, spellings)
    }

    /// A resource comes with its server if the profile has all of that, or else by its URI.
    pub fn allows_resource(&self, server: &str, prefix: &str, uri: &str) -> bool {
        let whole = [format!("{server}__*"), format!("{prefix}__*")];
        // A server may decode escapes and resolve paths, so a pattern means nothing for a URI that
        // has another spelling.
        let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
        let path = decoded.split_once("://").map_or(&*decoded, |(_, path)| path);
        let is_plain =
            !["..", "//", "/./", "\\", "\t", "\n", "\r"].iter().any(|detour| path.contains(detour));
        let hides_uris =
            self.hide.iter().any(|pattern| pattern.matcher.to_string().contains([':', '/']));
        let is_named = is_plain && any_matches(&self.resources, &[&decoded]);
        let is_hidden =
            self.hides(&whole) || self.hides(&[uri, &decoded]) || (hides_uris && !is_plain);
        (is_named || any_matches(&self.tools, &whole)) && !is_hidden
    }

    /// False only if none of the server's tools and prompts can be in the profile.
    pub fn may_name(&self, server: &str, prefixes: &[&str]) -> bool {
        let could_match = |pattern: &Pattern, prefix: &str| {
            let stem = format!("{prefix}__").to_lowercase();
            prefix.is_empty()
                || stem.starts_with(&pattern.start)
                || pattern.start.starts_with(&stem)
        };
        let is_wanted =
            |pattern| prefixes.iter().chain([&server]).any(|prefix| could_match(pattern, prefix));
        self.tools.iter().any(is_wanted) && !self.hides(&[format!("{server}__*")])
    }

    /// Any server could have a resource that the profile names.
    pub fn names_resources(&self) -> bool {
        !self.resources.is_empty()
    }
}
