//! Whether a tool call may go ahead: `deny`, then a pin, `ask`, `allow` and the caller's default,
//! and last whatever a hook or a built-in server finds that it must ask about.

use super::Session;
use super::audit::Verdict;
use super::consent::Petition;
use super::entry::{Entry, Standing};
use super::inquiry::Inquiry;
use super::relay::Setback;
use super::road::Via;
use super::routing::Found;
use crate::config::{Permissions, Rule};
use crate::wire::{Object, Raw};
use khabot_kit::{ASK_KEY, Ask};
use khabot_shell::Line;
use std::borrow::Cow;

/// How much of the arguments a question shows.
const SHOWN: usize = 4000;

impl Session {
    /// Asks the user, if a rule or the default says to.
    pub(super) async fn permit(
        &self,
        inquiry: &Inquiry,
        tool: &Entry,
        via: Via,
        params: &Object,
    ) -> Result<(), Setback> {
        let Permissions { deny, ask, allow, .. } = &tool.rules;
        let (need, can_be_allowed) =
            match (tool.covering(ask, params), deny.iter().chain(ask).next()) {
                (Some(rule), _) => {
                    (format!("the rule `{}` needs the user's approval", rule.text), false)
                }
                (None, Some(rule))
                    if tool.shell_line(params).is_some_and(|line| line.is_obscure) =>
                {
                    let why =
                        format!("what it runs cannot be held against the rule `{}`", rule.text);
                    (format!("{why}, so it needs the user's approval"), false)
                }
                _ if tool.asks_by_default && !tool.is_vouched_for(allow, params) => {
                    ("it needs the user's approval".into(), true)
                }
                _ => return Ok(()),
            };
        let petition = Petition { can_be_allowed, ..tool.petition(params, need) };
        Box::pin(self.confirm(inquiry, tool, via, params, petition)).await
    }

    pub(super) async fn ask_for_hook(
        &self,
        inquiry: &Inquiry,
        tool: &Entry,
        via: Via,
        params: &Object,
        reason: &str,
    ) -> Result<(), Setback> {
        let mut petition =
            tool.petition(params, format!("a hook wants the user's approval ({reason})"));
        petition.question += &format!(" A hook asks: {reason}");
        self.confirm(inquiry, tool, via, params, petition).await
    }

    async fn confirm(
        &self,
        inquiry: &Inquiry,
        tool: &Entry,
        via: Via,
        params: &Object,
        petition: Petition,
    ) -> Result<(), Setback> {
        if tool.is_vouched_for(&tool.rules.granted, params) {
            return Ok(());
        }
        self.seek_consent(inquiry, via, petition).await.map_err(|why| tool.refusal(&why))
    }

    /// Settles a built-in server's ask. Only rules that name its subjects stand in for the user.
    pub(super) async fn grant(
        &self,
        inquiry: &Inquiry,
        tool: &Entry,
        via: Via,
        params: &Object,
        ask: &Ask,
    ) -> Result<(), Setback> {
        if names_each(tool.rules.allow.iter().chain(&tool.rules.granted), &ask.subjects) {
            return Ok(());
        }
        let petition = Petition {
            tool: tool.name.clone(),
            question: format!("{} {}", tool.question(params), ask.reason),
            need: format!(
                "{} That needs the user's approval, or an `allow` rule that names it",
                ask.reason
            ),
            rules: tool.rules_naming(&ask.subjects),
            // As a pattern, a subject with a wildcard in it would allow more than was asked.
            can_be_allowed: !ask.subjects.iter().any(|subject| subject.contains(['*', '?'])),
        };
        self.seek_consent(inquiry, via, petition).await.map_err(|why| tool.refusal(&why))
    }
}

fn names_each<'a>(rules: impl Iterator<Item = &'a Rule> + Clone, subjects: &[String]) -> bool {
    let is_named = |subject: &String| {
        rules.clone().any(|rule| !rule.covers_every_call() && rule.covers(subject))
    };
    !subjects.is_empty() && subjects.iter().all(is_named)
}

impl Found {
    /// A call as `deny` and `ask` rules see it. For a built-in, `./a` and a link to `a` are `a`.
    pub(super) fn as_judged<'a>(&self, params: &'a Object) -> Cow<'a, Object> {
        let Permissions { deny, ask, .. } = &self.entry().rules;
        let spellings = || {
            (!(deny.is_empty() && ask.is_empty()) && self.settings().is_built_in()).then_some(())?;
            let (root, arguments) = (
                self.reach.caller.workspace.as_ref()?,
                params.get("arguments")?.decode::<serde_json::Value>()?,
            );
            let real = soft_canonicalize::soft_canonicalize(root.join(arguments["path"].as_str()?))
                .ok()?;
            let paths = [&real, real.strip_prefix(root).unwrap_or(&real)]
                .map(|path| path.to_string_lossy());
            Some(Raw::of(&[&*paths[0], &*paths[1]]))
        };
        spellings()
            .map_or(Cow::Borrowed(params), |paths| Cow::Owned(params.clone().with("paths", paths)))
    }
}

impl Entry {
    pub(super) fn check_denial(&self, params: &Object, via: Via) -> Result<(), Setback> {
        match self.covering(&self.rules.deny, params) {
            Some(rule) => Err(self.refusal(&format!("the user's rule `{}` denies it", rule.text))),
            None => self.check_standing(via),
        }
    }

    pub(super) fn check_standing(&self, via: Via) -> Result<(), Setback> {
        if self.standing == Standing::Withheld {
            let hint = "hint: the user can run `khabot approve`";
            Err(self
                .refusal(&format!("its definition has changed, and its server is pinned\n{hint}")))
        } else if via.must_be_read_only && !self.is_read_only() {
            Err(self.refusal("it is not marked read-only, so use `tool_call`"))
        } else {
            Ok(())
        }
    }

    /// A rule covers a line for the built-in shell if it covers any command in it.
    fn covering<'a>(&self, rules: &'a [Rule], params: &Object) -> Option<&'a Rule> {
        rules.first()?;
        covering_arguments(rules, params).or_else(|| {
            let line = self.shell_line(params)?;
            rules.iter().find(|rule| line.spellings.iter().any(|command| rule.covers(command)))
        })
    }

    /// To let a call through, patterns must match every command of a line, or else the tool's main
    /// argument. Were any argument enough, a model could add one that matches.
    fn is_vouched_for(&self, rules: &[Rule], params: &Object) -> bool {
        let subjects = || match self.shell_line(params) {
            Some(line) => line.plain,
            None => self.main_argument(params),
        };
        rules.iter().any(Rule::covers_every_call)
            || (!rules.is_empty() && names_each(rules.iter(), &subjects().unwrap_or_default()))
    }

    /// The texts of the first argument that the schema requires, or else describes.
    fn main_argument(&self, params: &Object) -> Option<Vec<String>> {
        let schema: serde_json::Value = self.definition.get("inputSchema")?.decode()?;
        let key = schema["required"][0]
            .as_str()
            .or_else(|| Some(schema["properties"].as_object()?.keys().next()?))?;
        let arguments =
            params.object("arguments").filter(|given| given.repeated_key().is_none())?;
        let value = arguments.get(key)?;
        let text = |item: &Raw| item.plain().into_owned();
        Some(value.items().unwrap_or_else(|| vec![value.clone()]).iter().map(text).collect())
    }

    fn shell_line(&self, params: &Object) -> Option<Line> {
        let arguments =
            params.get("arguments").filter(|_| self.is_shell)?.decode::<serde_json::Value>();
        // Of a repeated key this takes the last, as the shell's server does.
        Some(Line::parse(arguments?["command"].as_str()?))
    }

    fn petition(&self, params: &Object, need: String) -> Petition {
        let commands = self
            .shell_line(params)
            .and_then(|line| line.plain)
            .filter(|commands| !commands.is_empty());
        let rules = commands
            .map_or_else(|| vec![self.name.clone()], |commands| self.rules_naming(&commands));
        Petition {
            tool: self.name.clone(),
            question: self.question(params),
            need,
            rules,
            can_be_allowed: false,
        }
    }

    fn rules_naming(&self, subjects: &[String]) -> Vec<String> {
        subjects.iter().map(|subject| format!("{}({subject})", self.name)).collect()
    }

    /// The user must see all that they agree to, so a cut is never silent.
    fn question(&self, params: &Object) -> String {
        let arguments = params.get("arguments").map_or("{}", Raw::text);
        let cut = if arguments.chars().count() > SHOWN {
            format!("… ({} bytes in all)", arguments.len())
        } else {
            String::new()
        };
        format!("Run {} with {arguments:.SHOWN$}{cut}?", self.name)
    }

    pub(super) fn refusal(&self, why: &str) -> Setback {
        Setback::new(Verdict::Denied, format!("`{}` was not run: {why}", self.name))
    }
}

/// What a built-in server's result asks, in place of having done anything.
pub fn ask_in(result: &Raw) -> Option<Ask> {
    result.has_flag("isError").then(|| result.at(&["_meta", ASK_KEY])?.decode())?
}

/// The first of a tool's rules that covers a call. Any member of `params` may be the arguments to
/// a server that reads keys loosely.
fn covering_arguments<'a>(rules: &'a [Rule], params: &Object) -> Option<&'a Rule> {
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
