//! The one road that every call takes: limits, routing, permission, hooks, the backend, the audit log.

use super::audit::{Record, Verdict};
use super::inquiry::Inquiry;
use super::permission::ask_in;
use super::relay::{Errand, Setback};
use super::routing::Found;
use super::{Session, bridge};
use crate::supervisor::{Caller, Kind, Slot};
use crate::wire::{Object, Outcome, Raw, RpcError};
use futures_util::future::BoxFuture;

/// In seconds.
const REATTACH_PAUSES: [u64; 8] = [1, 1, 2, 4, 8, 15, 30, 60];

/// The methods that a backend answers.
pub const RELAYED: [&str; 5] =
    ["tools/call", "resources/read", "prompts/get", "completion/complete", "skills/get"];

/// How a tool call came to be made.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Via {
    /// Through `tool_call` or `tool_call_readonly`.
    pub is_wrapped: bool,
    pub must_be_read_only: bool,
    /// By code, which can take nothing but a last answer.
    pub is_in_code: bool,
    pub is_of_agent: bool,
}

impl Via {
    pub fn is_direct(self) -> bool {
        self == Self::default()
    }
}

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
        bridge::adapt(inquiry, method, self.travel(inquiry, method, params, Via::default()).await)
    }

    /// Boxed, as the road leads here again.
    pub(super) fn travel_from_code<'a>(
        &'a self,
        inquiry: &'a Inquiry,
        params: Object,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(self.travel(
            inquiry,
            "tools/call",
            params,
            Via { is_in_code: true, ..Via::default() },
        ))
    }

    pub(super) async fn travel(
        &self,
        inquiry: &Inquiry,
        method: &'static str,
        params: Object,
        via: Via,
    ) -> Outcome {
        let mut record = Record::begin(self, inquiry, method, &params);
        record.via = via.is_in_code.then_some(Raw::literal(r#""run_code""#));
        let travelled = match admit(&record.caller, via) {
            Err(setback) => Err(setback.into()),
            Ok(_slot) if method == "tools/call" => {
                self.call_tool(inquiry, params, via, &mut record).await
            }
            Ok(_slot) => Box::pin(self.forward_other(inquiry, method, params, &mut record)).await,
        };
        let outcome;
        (record.verdict, outcome) = match travelled {
            Ok(Ok(result)) => (verdict_on(&result), Ok(result)),
            Ok(Err(error)) | Err(Stop::Invalid(error)) => (Verdict::Error, Err(error)),
            // A model can read a tool's error and recover, where it never sees a protocol error.
            Err(Stop::Setback(Setback { verdict, text })) if method == "tools/call" => {
                (verdict, Ok(bridge::failure(&text)))
            }
            Err(Stop::Setback(Setback { verdict, text })) => {
                (verdict, Err(RpcError::internal(text)))
            }
        };
        outcome
    }

    /// For the call that `tool_call` wraps. Boxed, as the road leads here again.
    pub(super) fn call_wrapped<'a>(
        &'a self,
        inquiry: &'a Inquiry,
        params: Object,
        via: Via,
        record: &'a mut Record<'_>,
    ) -> BoxFuture<'a, Result<Outcome, Stop>> {
        Box::pin(self.call_tool(inquiry, params, via, record))
    }

    async fn call_tool(
        &self,
        inquiry: &Inquiry,
        mut params: Object,
        via: Via,
        record: &mut Record<'_>,
    ) -> Result<Outcome, Stop> {
        let name = required(&params, "name")?;
        record.caller.tap().inspect(|tap| tap.note_call(&name));
        let found = match self.tool_called(&name, via).await {
            Err(Stop::Invalid(_)) if !via.is_direct() => {
                return Err(Box::pin(self.nearest_tools(&name)).await);
            }
            found => found?,
        };
        if let Some(meta) = found.meta() {
            return Box::pin(self.call_meta(inquiry, (meta, &found), params, via, record)).await;
        }
        let tool = found.entry();
        record.server = Some(found.link().server.clone());
        let judged = found.as_judged(&params);
        tool.check_denial(&judged, via)?;
        if !via.is_direct() {
            tool.check_arguments(params.get("arguments").unwrap_or(&Raw::EMPTY))?;
        }
        self.permit(inquiry, tool, via, &judged).await?;
        drop(judged);
        let trace = record.span.as_ref().map(|span| Raw::of(&span.traceparent()));
        if found.reach.view.policy.hooks().next().is_none() {
            return self.run_tool(inquiry, &found, &params, via, trace).await;
        }
        let hooked = async {
            let notes = self.before_tool(inquiry, &found, via, &mut params).await?;
            Ok(match self.run_tool(inquiry, &found, &params, via, trace).await? {
                Ok(result) if !matches!(verdict_on(&result), Verdict::Unfinished) => {
                    Ok(self.after_tool(&found, via, &params, notes, result).await)
                }
                outcome => outcome,
            })
        };
        Box::pin(hooked).await
    }

    async fn run_tool(
        &self,
        inquiry: &Inquiry,
        found: &Found,
        params: &Object,
        via: Via,
        trace: Option<Raw>,
    ) -> Result<Outcome, Stop> {
        let (tool, link) = (found.entry(), found.link());
        let mandator = inquiry.mandator();
        // Code makes many calls under one key.
        let key = || inquiry.key.clone().filter(|_| !via.is_in_code);
        let lineage = mandator
            .filter(|_| tool.is_agent())
            .map(|own| found.reach.view.lineage(own, &found.settings().prefix, key(), via));
        let wants_handle = tool.is_own_agent && inquiry.takes_task(params, via);
        let errand = |is_approved| Errand {
            needs_legacy_task: tool.needs_legacy_task(),
            checked_tool: (found.settings().pin || via.must_be_read_only).then_some(&tool.name),
            via,
            is_approved,
            wants_handle,
            // Another hub then gives a task, which can be cancelled along with its parent.
            declares_tasks: lineage.is_some() && !tool.is_own_agent,
            lineage: lineage.clone(),
            trace: trace.clone(),
            ..Errand::new(
                inquiry,
                link,
                "tools/call",
                params.clone().with("name", tool.own_name.clone()),
            )
        };
        let is_tapped = mandator.is_some()
            && !found.settings().is_inside()
            && found.reach.caller.tap().is_some();
        let mut outcome = if is_tapped {
            Box::pin(self.relay_tapped(found, errand(false))).await
        } else {
            self.relay(errand(false)).await
        };
        // The key leads to the first run, so the call is safe to repeat while its hub restarts.
        if lineage.is_some()
            && key().is_some()
            && outcome.as_ref().is_err_and(|setback| matches!(setback.verdict, Verdict::Unknown))
        {
            for pause in REATTACH_PAUSES {
                Box::pin(tokio::time::sleep(std::time::Duration::from_secs(pause))).await;
                if let Ok(found) = Box::pin(self.relay(errand(false))).await {
                    outcome = Ok(found);
                    break;
                }
            }
        }
        let outcome = outcome?;
        match (&outcome, mandator) {
            (Ok(result), _) if wants_handle => {
                return Ok(Box::pin(self.as_task(inquiry, result.clone())).await);
            }
            (Ok(result), Some(mandator)) if tool.reports_task() => mandator.note_child(result),
            _ => {}
        }
        let Some(ask) =
            outcome.as_ref().ok().filter(|_| found.settings().is_built_in()).and_then(ask_in)
        else {
            return Ok(outcome);
        };
        Box::pin(self.grant(inquiry, tool, via, params, &ask)).await?;
        Ok(if is_tapped {
            Box::pin(self.relay_tapped(found, errand(true))).await?
        } else {
            Box::pin(self.relay(errand(true))).await?
        })
    }

    /// All of the road before this is taken in a replay too, so that a change of it shows.
    async fn relay_tapped(&self, found: &Found, errand: Errand<'_>) -> Result<Outcome, Setback> {
        let request = serde_json::json!({"tool": found.entry().name, "arguments": errand.params.get("arguments").and_then(Raw::decode::<serde_json::Value>)});
        let Some(tap) = found.reach.caller.tap() else { return self.relay(errand).await };
        let live = async {
            self.relay(errand)
                .await
                .map(|outcome| outcome.map_err(|error| error.0))
                .map_err(|setback| setback.text)
        };
        tap.around(request, live)
            .await
            .flatten()
            .map(|outcome| outcome.map_err(RpcError))
            .map_err(|text| Setback::new(Verdict::Failed, text))
    }

    async fn tool_called(&self, name: &str, via: Via) -> Result<Found, Stop> {
        let Some(found) = self.known(Kind::Tools, name) else {
            let of_app =
                via.is_direct().then(|| self.called_by_app(&self.reach().view, name)).flatten();
            return self.find(Kind::Tools, of_app.as_deref().unwrap_or(name)).await;
        };
        match &found.reach.workspace {
            // A script or a skill is read when it is called, so it must be the trusted one now.
            Some(workspace)
                if found.meta().is_none()
                    && found.link().server.is_of_workspace
                    && (found.settings().script().is_some() || found.settings().is_skills()) =>
            {
                workspace.refresh();
                self.find(Kind::Tools, name).await
            }
            _ => Ok(found),
        }
    }
}

pub fn required<'a>(params: &'a Object, key: &str) -> Result<std::borrow::Cow<'a, str>, RpcError> {
    params.string(key).ok_or_else(|| RpcError::invalid_params(format!("`{key}` must be a string")))
}

/// A token's calls past its limits are refused, so that one holder cannot queue up work for all.
/// Code finds the slots for its own calls.
fn admit(caller: &Caller, via: Via) -> Result<Slot, Setback> {
    let Some(limiter) = &caller.limiter else { return Ok(None) };
    let slot = if via.is_in_code { Ok(None) } else { limiter.try_slot() };
    let slot = slot.and_then(|slot| limiter.check_rate().map(|()| slot));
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
