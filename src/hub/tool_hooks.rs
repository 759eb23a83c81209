//! The two hooks on the road: before a tool runs, and after.

use super::Session;
use super::bridge::text_block;
use super::hooks::Ruling;
use super::inquiry::Inquiry;
use super::relay::Setback;
use super::road::Via;
use super::routing::Found;
use crate::config::HookEvent;
use crate::wire::{Object, Raw};

impl Session {
    /// Gives the text for the model. Arguments that a hook changes are held to the rules again.
    pub(super) async fn before_tool(
        &self,
        inquiry: &Inquiry,
        found: &Found,
        via: Via,
        params: &mut Object,
    ) -> Result<Vec<String>, Setback> {
        let (tool, ruling) = (
            found.entry(),
            self.tool_hooks(HookEvent::PreToolUse, found, params, Object::default()).await,
        );
        if let Some(reason) = ruling.block {
            return Err(tool.refusal(&format!("a hook blocked it: {reason}")));
        }
        if let Some(arguments) =
            ruling.arguments.filter(|changed| Some(changed) != params.get("arguments"))
        {
            params.set("arguments", arguments);
            let judged = found.as_judged(params);
            tool.check_denial(&judged, via)?;
            self.permit(inquiry, tool, via, &judged).await?;
        }
        if let Some(reason) = ruling.ask {
            self.ask_for_hook(inquiry, tool, via, params, &reason).await?;
        }
        Ok(ruling.context)
    }

    pub(super) async fn after_tool(
        &self,
        found: &Found,
        via: Via,
        params: &Object,
        mut notes: Vec<String>,
        result: Raw,
    ) -> Raw {
        let facts = Object::default().with("tool_response", result.clone());
        let ruling = self.tool_hooks(HookEvent::PostToolUse, found, params, facts).await;
        notes.extend(ruling.context);
        // Code would take a note for part of the value, so it gets only an objection, as an error.
        notes.retain(|_| !via.is_in_code);
        notes.extend(
            ruling
                .block
                .iter()
                .map(|reason| format!("The call has run, and a hook objects: {reason}")),
        );
        let Some(mut fields) = result.object().filter(|_| !notes.is_empty()) else { return result };
        let mut blocks = fields.get("content").and_then(Raw::items).unwrap_or_default();
        blocks.extend(notes.iter().map(|note| text_block(&format!("[khabot] {note}")).into()));
        if via.is_in_code {
            fields.set("isError", Raw::literal("true"));
        }
        fields.with("content", Raw::array(&blocks)).into()
    }

    async fn tool_hooks(
        &self,
        event: HookEvent,
        found: &Found,
        params: &Object,
        facts: Object,
    ) -> Ruling {
        let tool = found.entry();
        let own_name = tool.own_name.string().unwrap_or_default();
        let full_name = format!("{}__{own_name}", found.settings().name);
        let facts = facts
            .with("tool_name", Raw::of(&tool.name))
            .with("tool_input", params.get("arguments").cloned().unwrap_or(Raw::EMPTY));
        self.run_hooks(
            event,
            &[&tool.name, &own_name, &full_name, &format!("mcp__{full_name}")],
            facts,
        )
        .await
    }
}
