//! Tasks for the clients that poll them as MCP tasks.

use crate::agents::Agents;
use crate::hub::desk::{Desk, Handle, Stage};
use crate::store::shelf::{Query, Report, Status, Subject};
use crate::supervisor::Caller;
use crate::wire::Raw;
use futures_util::future::BoxFuture;

impl Agents {
    fn handle_of(&self, report: &Report) -> Handle {
        let (summary, waiting) = (&report.summary, report.waiting.as_ref());
        let stage =
            match waiting.and_then(|waiting| Some((waiting.id.clone(), waiting.elicitation()?))) {
                _ if summary.status.is_over() => Stage::Over {
                    result: Raw::of(&self.result(report)),
                    was_canceled: summary.status == Status::Canceled,
                },
                Some((key, params)) => Stage::Asking(key, params),
                None => Stage::Working,
            };
        let why = waiting.map(|waiting| &waiting.message).or(summary.error.as_ref());
        let message = why.map_or(summary.status.name().into(), |why| {
            format!("{}: {why}", summary.status.name())
        });
        Handle {
            id: report.id().into(),
            message,
            created: summary.created_at,
            updated: summary.updated_at,
            stage,
        }
    }
}

impl Desk for Agents {
    fn handle<'a>(&'a self, caller: &'a Caller, id: &'a str) -> BoxFuture<'a, Option<Handle>> {
        Box::pin(async { Some(self.handle_of(&self.task(caller, id).await.ok()?.report())) })
    }

    fn handles<'a>(
        &'a self,
        caller: &'a Caller,
        cursor: Option<String>,
    ) -> BoxFuture<'a, anyhow::Result<(Vec<Handle>, Option<String>)>> {
        Box::pin(async {
            let (principal, query) =
                (caller.principal.clone(), Query { cursor, ..Query::default() });
            let page = self
                .page(caller, Subject::Task, query, move |found| found.principal == *principal)
                .await?;
            let handles = page
                .items
                .into_iter()
                .map(|summary| self.handle_of(&Report { summary, ..Report::default() }));
            Ok((handles.collect(), page.next_cursor))
        })
    }

    fn respond(&self, caller: &Caller, id: &str, key: &str, response: &Raw) {
        for task in self.unfinished(|task| task.id() == id && task.belongs_to(caller)) {
            task.report()
                .waiting
                .and_then(|waiting| waiting.read_response(response))
                .map(|answer| task.answer(Some(key), answer));
        }
    }

    fn cancel<'a>(&'a self, caller: &'a Caller, id: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {
            if let Ok(task) = self.task(caller, id).await {
                task.cancel().await;
            }
        })
    }

    fn change<'a>(&'a self, id: &'a str, key: Option<&'a str>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let has_changed = |report: &Report| {
                let open =
                    report.waiting.as_ref().filter(|waiting| waiting.elicitation().is_some());
                report.summary.status.is_over() || open.map(|waiting| &*waiting.id) != key
            };
            if let Ok(task) = self.any_task(id).await {
                task.until(has_changed).await;
            }
        })
    }
}
