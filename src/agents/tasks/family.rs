//! Tasks that agents give each other: what a child inherits, and what its parent learns of it.

use super::Task;
use crate::agents::{Agents, Event};
use crate::config::Objection;
use crate::hub::{Mandator, Petition};
use crate::store::shelf::{Lineage, Record, Refusal, Usage};
use crate::wire::{Object, Raw};
use anyhow::Result;
use futures_util::future::{BoxFuture, join_all};
use std::sync::Arc;

/// In the `_meta` of a result that tells of a task: its usage so far.
pub const SPENT_KEY: &str = "dev.khabot/usage";

impl Agents {
    pub(super) fn check_descent(&self, agent: &str, Lineage { chain, .. }: &Lineage) -> Result<()> {
        let (supervisor, names) = (
            &self.hub.supervisor,
            chain.iter().map(|link| link.split_once('/').map_or(&**link, |(_, name)| name)),
        );
        let (path, most) = (
            Vec::from_iter(names.chain([agent])).join(" → "),
            supervisor.settings().tasks.max_depth,
        );
        if chain.contains(&format!("{}/{agent}", supervisor.hub_id())) {
            Err(Objection::Invalid
                .because(format!("agents would call each other in a cycle: {path:.500}")))
        } else if chain.len() >= most {
            Err(Objection::Invalid.because(format!("agents would call each other past the depth limit of {most}: {path:.500}\nhint: raise `tasks.maxDepth`")))
        } else {
            Ok(())
        }
    }

    /// None too if it is on another hub.
    pub(super) fn parent(&self, lineage: &Lineage, principal: &str) -> Option<Arc<Task>> {
        self.live
            .lock()
            .get(lineage.parent.as_ref()?)
            .filter(|parent| parent.order.header.principal == principal)
            .cloned()
    }

    /// A parent need not be waiting for its child, and is told all the same.
    pub(super) fn inform_parent(&self, child: &Task) {
        if let Some(parent) = self.parent(&child.order.lineage, &child.order.header.principal) {
            let report = child.report();
            parent.count_child(child.id(), report.summary.usage, report.outcome.refused);
        }
    }

    pub(super) async fn cancel_children(&self, parent: &Task) {
        let is_its = |task: &Task| {
            task.order.lineage.parent.as_deref() == Some(parent.id())
                && task.order.header.principal == parent.order.header.principal
        };
        let children = self.unfinished(is_its);
        children.iter().for_each(|child| child.interrupt("its parent has ended"));
        // One that has been suspended meanwhile will not end under this daemon.
        self.hub
            .stopping
            .run_until_cancelled(join_all(children.iter().map(|child| child.end())))
            .await;
    }
}

impl Task {
    fn tokens_left(&self) -> Option<usize> {
        self.max_tokens.get().map(|most| most.saturating_sub(self.spent().1.total()))
    }

    /// Before so many calls run side by side.
    pub(in crate::agents) fn share_tokens(&self, calls: usize) {
        *self.share.lock() = self.tokens_left().map(|left| left / calls);
    }

    fn count_child(&self, id: &str, usage: Usage, refused: Vec<Refusal>) {
        let known = self.state.borrow().children.get(id).copied();
        if known.is_none_or(|known| known.total() < usage.total()) {
            self.note(Record::Child { id: id.into(), usage });
            self.spend(0, usage.since(known.unwrap_or_default()));
        }
        refused.into_iter().for_each(|refusal| self.note_refusal(refusal));
    }

    pub(super) fn note_refusal(&self, refusal: Refusal) {
        let mut outcome = self.state.borrow().outcome.clone();
        if !outcome.refused.contains(&refusal) {
            outcome.refused.push(refusal.clone());
            self.note(Record::Outcome(outcome));
            self.tell(Event::Refused(refusal));
        }
    }
}

impl Mandator for Task {
    fn can_ask(&self) -> bool {
        self.order.job.can_ask
    }

    fn is_suspended(&self) -> bool {
        Task::is_suspended(self)
    }

    fn traceparent(&self) -> Option<String> {
        Task::traceparent(self)
    }

    fn approve(&self, petition: Petition) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(self.seek_approval(petition))
    }

    fn elicit(&self, params: Object) -> BoxFuture<'_, Raw> {
        Box::pin(self.pass_on(params))
    }

    fn lineage(&self) -> Lineage {
        let own = format!("{}/{}", self.hub.supervisor.hub_id(), self.order.header.agent);
        Lineage {
            chain: self.order.lineage.chain.iter().cloned().chain([own]).collect(),
            parent: Some(self.id().into()),
            tokens: self.tokens_left().map(|left| left.min(self.share.lock().unwrap_or(left))),
            seconds: self.clock.left().map(|left| left.as_secs() + 1),
            is_unattended: !self.can_ask(),
            ..Lineage::default()
        }
    }

    fn note_child(&self, result: &Raw) {
        let field = |key| result.at(&["structuredContent", key]);
        if let Some(id) = field("task_id").and_then(|id| id.lossy_string()) {
            let usage = result.at(&["_meta", SPENT_KEY]).and_then(|usage| usage.decode());
            self.count_child(
                &id,
                usage.unwrap_or_default(),
                field("refused").and_then(|list| list.decode()).unwrap_or_default(),
            );
        }
    }
}
