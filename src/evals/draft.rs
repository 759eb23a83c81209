//! A first version of a case, from a session that went well.

use crate::store::shelf::{Message, Role, Summary};
use anyhow::{Context, Result};
use serde_json::json;

/// It is of the session's first turn. JSON's texts and lists are YAML's too.
pub fn draft(session: &Summary, messages: &[Message]) -> Result<String> {
    let start = messages
        .iter()
        .position(|message| message.role == Role::User)
        .context("the session has no input")?;
    let turn = messages[start + 1..].iter().take_while(|message| message.role != Role::User);
    let replies = Vec::from_iter(turn.filter(|message| message.role == Role::Assistant));
    let names = replies.iter().flat_map(|reply| &reply.calls).map(|call| {
        call.arguments["name"]
            .as_str()
            .filter(|_| call.name.contains("tool_call"))
            .unwrap_or(&call.name)
    });
    let mut calls = Vec::from_iter(names);
    calls.dedup();
    let tokens: usize = replies.iter().map(|reply| reply.usage.unwrap_or_default().total()).sum();
    let answer = replies.last().map(|reply| reply.text.trim()).filter(|text| !text.is_empty());
    let lines = [
        Some(format!("# Drafted from session {}. Keep the checks that matter.", session.session_id)),
        Some(format!("agent: {}\ninput: {}", json!(session.agent), json!(messages[start].text))),
        Some("# fixture: a folder beside this file, with the files that the agent needs\n# allow: [rules for the calls that would ask]\nchecks:".into()),
        (!calls.is_empty()).then(|| format!("  - called: {}", json!(calls))),
        Some(format!("  - max_steps: {}\n  - max_tokens: {}", replies.len() * 2 + 1, tokens.max(500) * 2)),
        answer.map(|text| format!("  # This needs the search model.\n  # - similar_to: {}", json!(format!("{text:.1000}")))),
    ];
    Ok(Vec::from_iter(lines.into_iter().flatten()).join("\n") + "\n")
}
