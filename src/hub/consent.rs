//! How a person's yes to a call is had. Nothing that a model writes in a call counts.

use super::Session;
use super::for_agents::Mandator;
use super::inquiry::Inquiry;
use super::road::Via;
use crate::wire::{Object, Raw};
use serde_json::json;
use std::sync::{Arc, OnceLock};

pub enum Consent {
    /// The client shows them a form.
    ByForm,
    /// They have said yes already, at the command line.
    Given,
    /// The call stops, and leaves here what the command line should ask.
    Wanted(Arc<OnceLock<String>>),
    /// Whoever runs an agent finds its user.
    Through(Arc<dyn Mandator>),
}

/// A call that needs a person's approval.
#[derive(Clone)]
pub struct Petition {
    pub tool: String,
    pub question: String,
    /// Why it needs that, as a clause.
    pub need: String,
    /// The rules that would grant it, taken together. It may be that none can.
    pub rules: Vec<String>,
    /// They would do so under `allow` too.
    pub can_be_allowed: bool,
}

impl Inquiry {
    /// None unless an agent makes the call.
    pub(super) fn mandator(&self) -> Option<&dyn Mandator> {
        if let Consent::Through(mandator) = &self.consent { Some(&**mandator) } else { None }
    }
}

impl Session {
    /// The error says why the call is not run.
    pub(super) async fn seek_consent(
        &self,
        inquiry: &Inquiry,
        via: Via,
        petition: Petition,
    ) -> Result<(), String> {
        let need = &petition.need;
        match &inquiry.consent {
            // The command line asks between two tries, and the code would run twice.
            Consent::Given | Consent::Wanted(_) if via.is_in_code => {
                Err(format!("{need}, which the command line cannot give inside code"))
            }
            Consent::Given => Ok(()),
            Consent::Wanted(open) => {
                _ = open.set(petition.question);
                Err(petition.need)
            }
            Consent::Through(mandator) => mandator.approve(petition).await,
            Consent::ByForm => {
                let answer = self
                    .ask(inquiry, None, "elicitation/create", Petition::form(&petition.question))
                    .await;
                let answer = answer.map_err(|error| format!("{need}, and {error}"))?;
                let is_approved = answer
                    .member("action")
                    .is_some_and(|action| action.is_text("accept"))
                    && answer.at(&["content", "approve"]).is_some_and(|choice| choice.is_true());
                if is_approved { Ok(()) } else { Err(Petition::DECLINED.into()) }
            }
        }
    }
}

impl Petition {
    pub const DECLINED: &str = "the user did not approve it";

    /// It has a field to tick, since some clients accept an empty form without showing it.
    pub fn form(question: &str) -> Object {
        let field = json!({"type": "boolean", "title": "Run it", "default": false});
        Object::default().with("message", Raw::of(question)).with(
            "requestedSchema",
            json!({"type": "object", "properties": {"approve": field}, "required": ["approve"]}),
        )
    }
}
