//! The one road that every call takes: limits, routing, permission, the backend, the audit log.

use super::audit::{Record, Verdict};
use super::inquiry::Inquiry;
use super::permission::ask_in;
use super::relay::{Errand, Setback};
use super::routing::{Found, Location};
use super::{Session, bridge, uris};
use crate::supervisor::{Caller, Kind, Slot};
use crate::wire::{Object, Outcome, Raw, RpcError};
use serde_json::json;

/// The methods that a backend answers.
pub const RELAYED: [&str; 5] =
    ["tools/call", "resources/read", "prompts/get", "completion/complete", "skills/get"];

pub enum Stop {
    /// The request itself is wrong.
    Invalid(RpcError),
    Setback(Setback),
}

impl From<RpcError> for Stop {
    fn from(error: RpcError) -> Self {
        Self::Invalid(error)
    }
}

impl From<Setback> for Stop {
    fn from(setback: Setback) -> Self {
        Self::Setback(setback)
    }
}

impl Session {
    pub(super) async fn forward(
        &self,
        inquiry: &Inquiry,
        method: &'static str,
        params: Object,
    ) -> Outcome {
        let mut record = Record::begin(self, &inquiry.client, method, &params);
        let travelled = match admit(&record.caller) {
            Err(setback) => Err(setback.into()),
            Ok(_slot) if method == "tools/call" => {
                self.call_tool(inquiry, params, &mut record).await
            }
            Ok(_slot) => Box::pin(self.forward_other(inquiry, method, params, &mut record)).await,
        };
        let outcome;
        (record.verdict, outcome) = match travelled {
            Ok(Ok(result)) => (verdict_on(&result), Ok(result)),
            Ok(Err(error)) | Err(Stop::Invalid(error)) => (Verdict::Error, Err(error)),
            // A model can read a tool's error and recover, where it never sees a protocol error.
            Err(Stop::Setback(Setback { verdict, text })) if method == "tools/call" => (
                verdict,
                Ok(json!({"content": [bridge::text_block(&text)], "isError": true}).into()),
            ),
            Err(Stop::Setback(Setback { verdict, text })) => {
                (verdict, Err(RpcError::internal(text)))
            }
        };
        bridge::adapt(inquiry, method, outcome)
    }

    async fn call_tool(
        &self,
        inquiry: &Inquiry,
        params: Object,
        record: &mut Record<'_>,
    ) -> Result<Outcome, Stop> {
        let found = self.tool_called(&required(&params, "name")?).await?;
        let (tool, link) = (found.entry(), found.link());
        record.server = Some(link.server.clone());
        self.permit(inquiry, tool, &params).await?;
        let errand = |is_approved| Errand {
            needs_legacy_task: tool.needs_legacy_task(),
            pinned_tool: found.settings().pin.then_some(&tool.name),
            is_approved,
            ..Errand::new(
                inquiry,
                link,
                "tools/call",
                params.clone().with("name", tool.own_name.clone()),
            )
        };
        let outcome = self.relay(errand(false)).await?;
        let Some(ask) =
            outcome.as_ref().ok().filter(|_| found.settings().is_built_in()).and_then(ask_in)
        else {
            return Ok(outcome);
        };
        Box::pin(self.grant(inquiry, tool, &params, &ask)).await?;
        Ok(Box::pin(self.relay(errand(true))).await?)
    }

    async fn tool_called(&self, name: &str) -> Result<Found, Stop> {
        let Some(found) = self.known(Kind::Tools, name) else {
            let of_app = self.called_by_app(&self.reach().view, name);
            return self.find(Kind::Tools, of_app.as_deref().unwrap_or(name)).await;
        };
        match &found.reach.workspace {
            // A script is read when it is called, so it must be the trusted one now.
            Some(workspace)
                if found.link().server.is_of_workspace && found.settings().script().is_some() =>
            {
                workspace.refresh();
                self.find(Kind::Tools, name).await
            }
            _ => Ok(found),
        }
    }

    async fn forward_other(
        &self,
        inquiry: &Inquiry,
        method: &'static str,
        params: Object,
        record: &mut Record<'_>,
    ) -> Result<Outcome, Stop> {
        match method {
            "prompts/get" => self.get_prompt(inquiry, params, record).await,
            "completion/complete" => self.complete(inquiry, params, record).await,
            _ => self.read(inquiry, method, params, record).await,
        }
    }

    async fn get_prompt(
        &self,
        inquiry: &Inquiry,
        params: Object,
        record: &mut Record<'_>,
    ) -> Result<Outcome, Stop> {
        let name = required(&params, "name")?;
        let found = self.find(Kind::Prompts, &name).await?;
        let (prompt, link) = (found.entry(), found.link());
        record.server = Some(link.server.clone());
        if !prompt.is_listed() {
            return Err(Setback::new(
                Verdict::Denied,
                format!("a rule of the user's denies `{name}`"),
            )
            .into());
        }
        Ok(self
            .relay(Errand::new(
                inquiry,
                link,
                "prompts/get",
                params.with("name", prompt.own_name.clone()),
            ))
            .await?)
    }

    /// `resources/read` and `skills/get`.
    async fn read(
        &self,
        inquiry: &Inquiry,
        method: &'static str,
        params: Object,
        record: &mut Record<'_>,
    ) -> Result<Outcome, Stop> {
        let uri = required(&params, "uri")?.into_owned();
        let (link, own_uri) = match self.locate(&uri).await? {
            (reach, Location::Backend { source, own_uri }) => {
                (reach.links[source].clone(), own_uri)
            }
            (_, Location::Instructions(text)) => {
                let contents = json!([{"uri": uri, "mimeType": "text/markdown", "text": text}]);
                return Ok(Ok(json!({"contents": contents}).into()));
            }
        };
        record.server = Some(link.server.clone());
        let outcome = self
            .relay(Errand::new(inquiry, &link, method, params.with("uri", Raw::of(&own_uri))))
            .await?;
        if own_uri == uri {
            return Ok(outcome);
        }
        // What was asked for by a qualified URI comes back under qualified URIs.
        let relabel =
            |item: Raw| item.changing("uri", |uri| uris::qualify_json(&link.server.name, uri));
        let relabel_skill =
            |skill| relabel(skill).changing("resources", |files| files.each(relabel));
        Ok(outcome.map(|result| {
            result
                .changing("contents", |contents| contents.each(relabel))
                .changing("skill", relabel_skill)
        }))
    }

    async fn complete(
        &self,
        inquiry: &Inquiry,
        params: Object,
        record: &mut Record<'_>,
    ) -> Result<Outcome, Stop> {
        let nothing = || Ok(Ok(Raw::literal(r#"{"completion":{"values":[]}}"#)));
        let reference = params.object("ref").filter(|reference| reference.repeated_key().is_none());
        let reference =
            reference.ok_or_else(|| RpcError::invalid_params("`ref` must be an object"))?;
        let (link, reference) = if reference.string("type").as_deref() == Some("ref/prompt") {
            let found = self.find(Kind::Prompts, &required(&reference, "name")?).await?;
            (found.link().clone(), reference.with("name", found.entry().own_name.clone()))
        } else {
            match self.locate(&required(&reference, "uri")?).await? {
                (reach, Location::Backend { source, own_uri }) => {
                    (reach.links[source].clone(), reference.with("uri", Raw::of(&own_uri)))
                }
                (_, Location::Instructions(_)) => return nothing(),
            }
        };
        record.server = Some(link.server.clone());
        if !link.catalog().is_some_and(|catalog| catalog.declares("completions")) {
            return nothing();
        }
        Ok(self
            .relay(Errand::new(
                inquiry,
                &link,
                "completion/complete",
                params.with("ref", reference),
            ))
            .await?)
    }
}

pub fn required<'a>(params: &'a Object, key: &str) -> Result<std::borrow::Cow<'a, str>, RpcError> {
    params.string(key).ok_or_else(|| RpcError::invalid_params(format!("`{key}` must be a string")))
}

/// A token's calls past its limits are refused, so that one holder cannot queue up work for all.
fn admit(caller: &Caller) -> Result<Slot, Setback> {
    let Some(limiter) = &caller.limiter else { return Ok(None) };
    let slot = limiter.try_slot().and_then(|slot| limiter.check_rate().map(|()| slot));
    slot.map_err(|why| {
        Setback::new(Verdict::Limited, format!("the token `{}` is {why}", caller.principal))
    })
}

fn verdict_on(result: &Raw) -> Verdict {
    let is_interim =
        |kind: &str| kind.starts_with(r#""input_required""#) || kind.starts_with(r#""task""#);
    if result.has_flag("isError") {
        Verdict::ToolError
    } else if result.may_have("resultType", is_interim)
        && result.member("resultType").is_some_and(|kind| is_interim(kind.text()))
    {
        Verdict::Unfinished
    } else {
        Verdict::Ok
    }
}
