//! Whether a tool call may go ahead: `deny`, then a pin, then `ask`, and last whatever a built-in
//! server finds that it must ask about.

use super::Session;
use super::audit::Verdict;
use super::entry::{Entry, Standing};
use super::inquiry::{Consent, Inquiry};
use super::policy::covering;
use super::relay::Setback;
use super::road::Via;
use crate::config::{Permissions, Rule};
use crate::wire::{Object, Raw};
use khabot_kit::{ASK_KEY, Ask};
use khabot_shell::Line;
use serde_json::json;

/// How much of the arguments a question shows.
const SHOWN: usize = 4000;

impl Session {
    /// Asks the user, if a rule says to.
    pub(super) async fn permit(
        &self,
        inquiry: &Inquiry,
        tool: &Entry,
        via: Via,
        params: &Object,
    ) -> Result<(), Setback> {
        let Permissions { deny, ask, .. } = &tool.rules;
        let need = match (tool.covering(ask, params), deny.iter().chain(ask).next()) {
            (Some(rule), _) => format!("the rule `{}` needs the user's approval", rule.text),
            (None, Some(rule)) if tool.shell_line(params).is_some_and(|line| line.is_obscure) => {
                format!(
                    "what it runs cannot be held against the rule `{}`, so it needs the user's approval",
                    rule.text
                )
            }
            _ => return Ok(()),
        };
        Box::pin(self.confirm(inquiry, tool, via, &wording(tool, params), &need)).await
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
        let is_named = |subject: &String| {
            tool.rules.allow.iter().any(|rule| !rule.covers_every_call() && rule.covers(subject))
        };
        if !ask.subjects.is_empty() && ask.subjects.iter().all(is_named) {
            return Ok(());
        }
        let need = format!(
            "{} That needs the user's approval, or an `allow` rule that names it",
            ask.reason
        );
        self.confirm(
            inquiry,
            tool,
            via,
            &format!("{} {}", wording(tool, params), ask.reason),
            &need,
        )
        .await
    }

    /// Only the client's user can say yes. Nothing that a model writes in a call counts.
    async fn confirm(
        &self,
        inquiry: &Inquiry,
        tool: &Entry,
        via: Via,
        question: &str,
        need: &str,
    ) -> Result<(), Setback> {
        match &inquiry.consent {
            // The command line asks between two tries, and the code would run twice.
            Consent::Given | Consent::Wanted(_) if via.is_in_code => {
                return Err(tool
                    .refusal(&format!("{need}, which the command line cannot give inside code")));
            }
            Consent::Given => return Ok(()),
            Consent::Wanted(open) => {
                _ = open.set(question.into());
                return Err(tool.refusal(need));
            }
            Consent::ByForm => {}
        }
        let answer = self.ask(inquiry, None, "elicitation/create", form(question)).await;
        let answer = answer.map_err(|error| tool.refusal(&format!("{need}, and {error}")))?;
        let is_accepted = answer.member("action").is_some_and(|action| action.is_text("accept"));
        let is_approved = is_accepted
            && answer.at(&["content", "approve"]).is_some_and(|choice| choice.is_true());
        if is_approved { Ok(()) } else { Err(tool.refusal("the user did not approve it")) }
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
        covering(rules, params).or_else(|| {
            let line = self.shell_line(params)?;
            rules.iter().find(|rule| line.spellings.iter().any(|command| rule.covers(command)))
        })
    }

    fn shell_line(&self, params: &Object) -> Option<Line> {
        let arguments =
            params.get("arguments").filter(|_| self.is_shell)?.decode::<serde_json::Value>();
        // Of a repeated key this takes the last, as the shell's server does.
        Some(Line::parse(arguments?["command"].as_str()?))
    }

    fn refusal(&self, why: &str) -> Setback {
        Setback::new(Verdict::Denied, format!("`{}` was not run: {why}", self.name))
    }
}

/// What a built-in server's result asks, in place of having done anything.
pub fn ask_in(result: &Raw) -> Option<Ask> {
    result.has_flag("isError").then(|| result.at(&["_meta", ASK_KEY])?.decode())?
}

/// The user must see all that they agree to, so a cut is never silent.
fn wording(tool: &Entry, params: &Object) -> String {
    let arguments = params.get("arguments").map_or("{}", Raw::text);
    let cut = if arguments.chars().count() > SHOWN {
        format!("… ({} bytes in all)", arguments.len())
    } else {
        String::new()
    };
    format!("Run {} with {arguments:.SHOWN$}{cut}?", tool.name)
}

/// It has a field to tick, since some clients accept an empty form without showing it.
fn form(question: &str) -> Object {
    let field = json!({"type": "boolean", "title": "Run it", "default": false});
    Object::default().with("message", Raw::of(question)).with(
        "requestedSchema",
        json!({"type": "object", "properties": {"approve": field}, "required": ["approve"]}),
    )
}
