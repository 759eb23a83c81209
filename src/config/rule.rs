//! A permission rule: `git__*`, or `shell__bash(rm *)` to look at the arguments too.

use super::reader::{Node, Result};
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions {
    pub deny: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub allow: Vec<Rule>,
    /// The user's yes, given ahead with `--allow`. Unlike `allow`, it answers an `ask` rule.
    pub granted: Vec<Rule>,
}

impl Permissions {
    pub(super) fn read(node: Node) -> Result<Self> {
        node.strict_fields(|fields| {
            let mut rules = |name| fields.list(name, |rule| rule.parsed(Rule::parse));
            Ok(Self {
                deny: rules("deny")?,
                ask: rules("ask")?,
                allow: rules("allow")?,
                granted: Vec::new(),
            })
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub text: String,
    tool: WildMatch,
    argument: Option<WildMatch>,
}

impl Rule {
    pub fn parse(text: &str) -> std::result::Result<Self, String> {
        let text = text.trim();
        let (tool, argument) = match text.split_once('(') {
            None => (text, None),
            Some((tool, rest)) => match rest.strip_suffix(')') {
                Some(argument) => (tool.trim_end(), Some(WildMatch::new(argument))),
                None => return Err(format!("the rule `{text}` lacks its closing `)`")),
            },
        };
        if tool.is_empty() {
            return Err(format!("the rule `{text}` names no tool"));
        }
        // A rule that failed to match over letter case would let the call through.
        Ok(Self { text: text.into(), tool: WildMatch::new_case_insensitive(tool), argument })
    }

    pub fn names(&self, tool: &str) -> bool {
        self.tool.matches(tool)
    }

    pub fn covers_every_call(&self) -> bool {
        self.argument.is_none()
    }

    /// Whether the rule covers a call that has `text` among its arguments.
    pub fn covers(&self, text: &str) -> bool {
        self.argument.as_ref().is_none_or(|pattern| pattern.matches(text.trim()))
    }
}
