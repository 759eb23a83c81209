//! The relayed methods that call no tool: prompts, resources, skills and completions.

use super::audit::{Record, Verdict};
use super::inquiry::Inquiry;
use super::relay::{Errand, Setback};
use super::road::{Stop, required};
use super::routing::Location;
use super::{Session, uris};
use crate::supervisor::Kind;
use crate::wire::{Object, Outcome, Raw, RpcError};
use serde_json::json;

impl Session {
    pub(super) async fn forward_other(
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
