//! `hooks`: commands that run at points of a call or a session, written as for Claude Code.

use super::reader::{Fields, Node, Result};
use regex::RegexBuilder;
use std::time::Duration;
use wildmatch::WildMatch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HookEvent {
    PreToolUse,
    PostToolUse,
    UserPromptSubmit,
    SessionStart,
    PreCompact,
    Stop,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub event: HookEvent,
    pub command: String,
    pub timeout: Duration,
    matcher: Matcher,
}

/// People write both `git__.*` and `git__*`, and a guard must not miss over that.
#[derive(Clone, Debug)]
struct Matcher {
    text: String,
    regex: Option<regex::Regex>,
}

impl HookEvent {
    const NAMES: [(&str, Self); 6] = [
        ("PreToolUse", Self::PreToolUse),
        ("PostToolUse", Self::PostToolUse),
        ("UserPromptSubmit", Self::UserPromptSubmit),
        ("SessionStart", Self::SessionStart),
        ("PreCompact", Self::PreCompact),
        ("Stop", Self::Stop),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

impl Hook {
    pub(super) fn read_all(node: Node) -> Result<Vec<Self>> {
        node.fields(|events| {
            let mut hooks = Vec::new();
            for (name, event) in HookEvent::NAMES {
                hooks.extend(
                    events
                        .list(name, |group| group.fields(|fields| Self::read_group(fields, event)))?
                        .concat(),
                );
            }
            Ok(hooks)
        })
    }

    /// A group has a list of `hooks`, or is itself one.
    fn read_group(group: &mut Fields, event: HookEvent) -> Result<Vec<Self>> {
        let matcher = group.get("matcher", |node| node.parsed(Matcher::parse))?;
        let matcher = matcher.unwrap_or(Matcher { text: String::new(), regex: None });
        let read = |fields: &mut Fields| {
            fields.ignore(&["statusMessage"]);
            fields.get("type", |node| node.choice(&[("command", ())]))?;
            let command =
                fields.get("command", Node::text)?.filter(|command| !command.trim().is_empty());
            Ok(Self {
                event,
                command: command
                    .ok_or_else(|| fields.node.problem("a hook needs a `command`"))?
                    .into(),
                timeout: fields.get("timeout", Node::seconds)?.unwrap_or(Duration::from_secs(60)),
                matcher: matcher.clone(),
            })
        };
        match group.get("hooks", |node| node.list(|hook| hook.fields(read)))? {
            Some(hooks) => Ok(hooks),
            None => Ok(vec![read(group)?]),
        }
    }

    /// An event with no subject matches every hook.
    pub fn matches(&self, names: &[&str]) -> bool {
        let Matcher { text, regex } = &self.matcher;
        let is_match = |name: &&str| {
            regex.as_ref().is_some_and(|regex| regex.is_match(name))
                || text
                    .split('|')
                    .any(|part| WildMatch::new_case_insensitive(part.trim()).matches(name))
        };
        text.is_empty() || names.is_empty() || names.iter().any(is_match)
    }
}

impl Matcher {
    fn parse(text: &str) -> std::result::Result<Self, String> {
        let text = text.trim();
        match RegexBuilder::new(&format!("^(?:{text})$")).case_insensitive(true).build() {
            Err(_) if text.contains(['(', ')', '[', '\\', '{']) => {
                Err(format!("`{text}` is not a regular expression"))
            }
            regex => Ok(Self { text: text.into(), regex: regex.ok() }),
        }
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}
