//! A task as a tool's result.

use crate::agents::Agents;
use crate::agents::tasks::SPENT_KEY;
use crate::store::shelf::{Need, Report, Status};
use khabot_kit::CallToolResult;
use serde_json::json;

impl Agents {
    pub(super) fn result(&self, report: &Report) -> CallToolResult {
        let Report { summary, outcome, waiting, .. } = report;
        let workspace = summary.workspace.clone().unwrap_or_else(|| self.hub.home.scratch());
        let mut fields = json!({
            "status": summary.status, "task_id": report.id(), "session_id": summary.session_id,
            "workspace": workspace.to_string_lossy(), "output": outcome.output,
        });
        let more = [
            (
                "error",
                summary
                    .error
                    .as_ref()
                    .filter(|_| summary.status.is_over())
                    .map(|error| json!(error)),
            ),
            (
                "waiting",
                waiting
                    .as_ref()
                    .map(|waiting| json!({"kind": waiting.kind, "message": waiting.message})),
            ),
            ("refused", (!outcome.refused.is_empty()).then(|| json!(outcome.refused))),
            ("next", next_step(report).map(|step| json!(step))),
        ];
        more.into_iter()
            .for_each(|(key, value)| value.into_iter().for_each(|value| fields[key] = value));
        let mut result = CallToolResult::structured(fields);
        result.is_error = Some(matches!(summary.status, Status::Failed | Status::Canceled));
        result.meta.get_or_insert_default().insert(SPENT_KEY.into(), json!(summary.usage));
        result
    }
}

fn next_step(report: &Report) -> Option<String> {
    let id = report.id();
    Some(match report.waiting.as_ref().map(|waiting| waiting.kind) {
        _ if report.summary.status.is_over() => return None,
        None => "It goes on. Call tasks__wait with its task_id.".into(),
        Some(Need::Question) => "Answer it with tasks__respond.".into(),
        Some(Need::Ask) => format!(
            "Only the user can approve this, with `khabot tasks approve {id}`. Then call tasks__wait."
        ),
        Some(Need::Form) => format!(
            "Only the user can answer this, with `khabot tasks respond {id}`. Then call tasks__wait."
        ),
        Some(Need::Setup) => "Once the user has set it, call tasks__wait.".into(),
    })
}
