//! The one road that every call takes: routing, permission, the backend, the audit log.

use super::audit::{Record, Verdict};
use super::routing::{Location, Miss};
use super::session::{Inquiry, Session};
use super::{relay, rules};
use crate::supervisor::Kind;
use crate::wire::{Object, Outcome, Raw, RpcError};
use serde_json::json;

/// The methods that a backend answers.
pub const RELAYED: [&str; 4] =
    ["tools/call", "resources/read", "prompts/get", "completion/complete"];

/// Why a call has no answer from its backend.
pub struct Setback {
    pub verdict: Verdict,
    pub text: String,
}

enum Stop {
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

impl From<Miss> for Stop {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::Unknown(error) => Self::Invalid(error),
            Miss::Down(failure) => {
                Self::Setback(Setback { verdict: Verdict::Failed, text: failure.to_string() })
            }
        }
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
        let travelled = match method {
            "tools/call" => self.call_named(inquiry, Kind::Tools, params, &mut record).await,
            _ => Box::pin(self.forward_other(inquiry, method, params, &mut record)).await,
        };
        let (verdict, outcome) = match travelled {
            Ok(Ok(result)) if result.has_flag("isError") => (Verdict::ToolError, Ok(result)),
            Ok(Ok(result)) => (Verdict::Ok, Ok(result)),
            Ok(Err(error)) | Err(Stop::Invalid(error)) => (Verdict::Error, Err(error)),
            // A model can read a tool's error and recover, where it never sees a protocol error.
            Err(Stop::Setback(Setback { verdict, text })) if method == "tools/call" => (
                verdict,
                Ok(json!({"content": [relay::text_block(&text)], "isError": true}).into()),
            ),
            Err(Stop::Setback(Setback { verdict, text })) => {
                (verdict, Err(RpcError::internal(text)))
            }
        };
        record.verdict = verdict;
        inquiry.era.adapt(method, outcome)
    }

    async fn forward_other(
        &self,
        inquiry: &Inquiry,
        method: &'static str,
        params: Object,
        record: &mut Record<'_>,
    ) -> Result<Outcome, Stop> {
        match method {
            "prompts/get" => self.call_named(inquiry, Kind::Prompts, params, record).await,
            "resources/read" => self.read(inquiry, params, record).await,
            _ => self.complete(inquiry, params, record).await,
        }
    }

    async fn call_named(
        &self,
        inquiry: &Inquiry,
        kind: Kind,
        mut params: Object,
        record: &mut Record<'_>,
    ) -> Result<Outcome, Stop> {
        let name = required(&params, "name")?;
        let reach = self.reach_with(kind, &name).await?;
        let entry = reach.view.find(kind, &name).expect("`reach_with` found it");
        let link = &reach.links[entry.source];
        record.server = Some(link.server.clone());
        if let Some(rule) = rules::covering(&entry.deny, params.get("arguments")) {
            let text = format!("`{name}` was not run: the user's rule `{}` denies it", rule.text);
            return Err(Setback { verdict: Verdict::Denied, text }.into());
        }
        params.set("name", entry.own_name.clone());
        let method = if kind == Kind::Tools { "tools/call" } else { "prompts/get" };
        Ok(self.relay(inquiry, link, method, params).await?)
    }

    async fn read(
        &self,
        inquiry: &Inquiry,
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
            .relay(inquiry, &link, "resources/read", params.with("uri", Raw::of(&own_uri)))
            .await?;
        Ok(outcome
            .map(|result| if own_uri == uri { result } else { relabel(result, &own_uri, &uri) }))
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
            let name = required(&reference, "name")?;
            let reach = self.reach_with(Kind::Prompts, &name).await?;
            let entry = reach.view.find(Kind::Prompts, &name).expect("`reach_with` found it");
            (reach.links[entry.source].clone(), reference.with("name", entry.own_name.clone()))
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
        Ok(self.relay(inquiry, &link, "completion/complete", params.with("ref", reference)).await?)
    }
}

fn required<'a>(params: &'a Object, key: &str) -> Result<std::borrow::Cow<'a, str>, RpcError> {
    params.string(key).ok_or_else(|| RpcError::invalid_params(format!("`{key}` must be a string")))
}

/// Gives contents the URI under which the client asked for them.
fn relabel(result: Raw, own_uri: &str, uri: &str) -> Raw {
    let Some(contents) = result.member("contents").and_then(|contents| contents.items()) else {
        return result;
    };
    let relabelled = |item: Raw| match item.object() {
        Some(object) if object.string("uri").as_deref() == Some(own_uri) => {
            object.with("uri", Raw::of(uri)).into()
        }
        _ => item,
    };
    let contents: Vec<_> = contents.into_iter().map(relabelled).collect();
    result.object().unwrap_or_default().with("contents", Raw::array(&contents)).into()
}
