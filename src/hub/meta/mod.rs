//! The five tools of the hub itself, through which a model reaches all the others.

mod arguments;
mod code;
mod cutting;
mod directory;
pub mod json_path;
mod reading;
mod searching;

pub use code::CALLS_AT_ONCE;
pub use directory::directory;
pub use searching::{Matches, ToolSummary};

use super::audit::{Record, Verdict};
use super::entry::Entry;
use super::inquiry::Inquiry;
use super::policy::Policy;
use super::relay::Setback;
use super::road::{Stop, Via};
use super::routing::Found;
use super::{Session, bridge};
use crate::wire::{Object, Outcome, Raw, code::INVALID_PARAMS};
use serde_json::json;

#[derive(Clone, Copy, PartialEq)]
pub enum MetaTool {
    Search,
    Call,
    CallReadOnly,
    ReadResult,
    RunCode,
}

impl MetaTool {
    /// Those that the policy leaves. One whose name a user's tool has becomes `khabot-NAME`.
    pub fn entries(policy: &Policy, is_taken: impl Fn(&str) -> bool) -> Vec<(Self, Entry)> {
        const DEFINITIONS: &str = include_str!("../../../manifests/meta-tools.json");
        static COMPACT: std::sync::LazyLock<Vec<Raw>> = std::sync::LazyLock::new(|| {
            let all: Vec<serde_json::Value> =
                serde_json::from_str(DEFINITIONS).expect("it is tested");
            all.into_iter().map(Raw::from).collect()
        });
        let entry = |(tool, definition): (Self, &Raw)| {
            let mut entry =
                Entry::new(Entry::NO_SOURCE, definition.member("name")?, definition.object()?)?;
            let is_hidden =
                policy.profile.as_ref().is_some_and(|profile| profile.hides(&[&entry.name]));
            entry.rules = policy.rules_for(&[&entry.name]);
            // A rule for every tool meets the tools that are called through this one.
            for rules in [&mut entry.rules.deny, &mut entry.rules.ask] {
                rules.retain(|rule| !rule.text.starts_with('*'));
            }
            if is_taken(&entry.name) {
                entry.name.insert_str(0, "khabot-");
            }
            (!is_hidden).then_some((tool, entry))
        };
        let tools = [Self::Search, Self::Call, Self::CallReadOnly, Self::ReadResult, Self::RunCode];
        tools.into_iter().zip(&*COMPACT).filter_map(entry).collect()
    }
}

impl Session {
    pub(super) async fn call_meta(
        &self,
        inquiry: &Inquiry,
        (tool, found): (MetaTool, &Found),
        params: Object,
        via: Via,
        record: &mut Record<'_>,
    ) -> Result<Outcome, Stop> {
        found.reach.check()?;
        found.entry().check_denial(&params, via)?;
        self.permit(inquiry, found.entry(), via, &params).await?;
        let arguments = arguments::of_meta_tool(found.entry(), &params)?;
        let result = match tool {
            MetaTool::Search => self.search_tool(&arguments).await?,
            MetaTool::ReadResult => self.read_result(&record.caller, arguments).await?,
            MetaTool::RunCode if !via.is_in_code => self.run_code(inquiry, &arguments).await,
            MetaTool::Call | MetaTool::CallReadOnly if !via.is_wrapped => {
                let (name, inner) =
                    (arguments.get("name").cloned(), arguments.get("arguments").cloned());
                if !name.as_ref().is_some_and(|name| name.text().starts_with('"'))
                    || inner.as_ref().is_some_and(|inner| !inner.is_object())
                {
                    return Err(mistake("`name` must be text, and `arguments` an object").into());
                }
                // What else the request carries, such as answers to questions, is the inner call's.
                let params = params
                    .with("name", name.unwrap_or(Raw::NULL))
                    .with("arguments", inner.unwrap_or(Raw::EMPTY));
                let inner = Via {
                    is_wrapped: true,
                    must_be_read_only: tool == MetaTool::CallReadOnly,
                    ..via
                };
                record.redirect(&params, found.entry().own_name.clone());
                match self.call_wrapped(inquiry, params, inner, record).await? {
                    Ok(result) => result,
                    // A model never sees a protocol error, and this one may say what to change.
                    Err(error) if error.code() == Some(INVALID_PARAMS) => {
                        return Err(mistake(format!("the tool refused the call: {error}")).into());
                    }
                    Err(error) => return Ok(Err(error)),
                }
            }
            _ => {
                return Err(
                    mistake(format!("`{}` must be called directly", found.entry().name)).into()
                );
            }
        };
        let is_whole = !via.is_direct() || matches!(tool, MetaTool::Search | MetaTool::ReadResult);
        Ok(Ok(if is_whole { result } else { self.cut(&record.caller, result).await }))
    }
}

/// Something that the model can put right.
fn mistake(text: impl ToString) -> Setback {
    Setback::new(Verdict::Error, text)
}

fn text_result(text: &str) -> Raw {
    json!({"content": [bridge::text_block(text)]}).into()
}
