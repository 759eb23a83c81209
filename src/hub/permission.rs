//! Whether a tool call may go ahead: `deny`, then a pin, then `ask`.

use super::Session;
use super::audit::Verdict;
use super::entry::{Entry, Standing};
use super::inquiry::Inquiry;
use super::policy::covering;
use super::relay::Setback;
use crate::wire::{Object, Raw};
use serde_json::json;

/// How much of the arguments a question shows.
const SHOWN: usize = 4000;

impl Session {
    pub(super) async fn permit(
        &self,
        inquiry: &Inquiry,
        tool: &Entry,
        params: &Object,
    ) -> Result<(), Setback> {
        let refuse = |why: String| {
            Err(Setback::new(Verdict::Denied, format!("`{}` was not run: {why}", tool.name)))
        };
        if let Some(rule) = covering(&tool.rules.deny, params) {
            return refuse(format!("the user's rule `{}` denies it", rule.text));
        }
        if tool.standing == Standing::Withheld {
            return refuse("its definition has changed, and its server is pinned\nhint: the user can run `khabot approve`".into());
        }
        let Some(rule) = covering(&tool.rules.ask, params).filter(|_| !inquiry.is_confirmed) else {
            return Ok(());
        };
        // Only the client's user can say yes. Nothing that a model writes in a call counts.
        let answer =
            match Box::pin(self.ask(inquiry, None, "elicitation/create", question(tool, params)))
                .await
            {
                Ok(answer) => answer,
                Err(error) => {
                    return refuse(format!(
                        "the rule `{}` needs the user's approval, and {error}",
                        rule.text
                    ));
                }
            };
        let is_accepted = answer.member("action").is_some_and(|action| action.is_text("accept"));
        let is_approved = is_accepted
            && answer.at(&["content", "approve"]).is_some_and(|choice| choice.is_true());
        if is_approved { Ok(()) } else { refuse("the user did not approve it".into()) }
    }
}

impl Entry {
    /// What the user must say yes to before this call, if it is not denied anyway.
    pub fn question_for(&self, arguments: &Raw) -> Option<String> {
        let params = Object::default().with("arguments", arguments.clone());
        let asks = covering(&self.rules.ask, &params).is_some()
            && covering(&self.rules.deny, &params).is_none();
        asks.then(|| wording(self, &params))
    }
}

fn wording(tool: &Entry, params: &Object) -> String {
    let arguments = params.get("arguments").map_or("{}", Raw::text);
    let cut = if arguments.chars().count() > SHOWN {
        format!("… ({} bytes in all)", arguments.len())
    } else {
        String::new()
    };
    format!("Run {} with {arguments:.SHOWN$}{cut}?", tool.name)
}

/// The form has a field to tick, since some clients accept an empty form without showing it.
fn question(tool: &Entry, params: &Object) -> Object {
    let field = json!({"type": "boolean", "title": "Run it", "default": false});
    Object::default().with("message", Raw::of(&wording(tool, params))).with(
        "requestedSchema",
        json!({"type": "object", "properties": {"approve": field}, "required": ["approve"]}),
    )
}
