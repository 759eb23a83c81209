//! A task's way from the queue to its end.

use super::Task;
use super::recovery::forget_marker;
use crate::agents::event::Halt;
use crate::agents::turn::Turn;
use crate::agents::{Agents, Event};
use crate::config::Environment;
use crate::store::shelf::{Cause, Change, Line, Mode, Need, Outcome, Record, Status, Waiting};
use crate::supervisor::{Caller, Unset};
use anyhow::Result;
use futures_util::FutureExt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

impl Agents {
    pub(super) fn launch(self: &Arc<Self>, caller: Caller, task: Arc<Task>) {
        self.live.lock().insert(task.id().into(), task.clone());
        self.inform_parent(&task);
        if !task.takes_slot() {
            self.unfinished(|other| other.order.session == task.order.session)
                .iter()
                .for_each(|ahead| ahead.urgency.cancel());
        }
        self.lives.spawn(self.clone().live_through(caller, task));
    }

    async fn live_through(self: Arc<Self>, caller: Caller, task: Arc<Task>) {
        *task.span.lock() = self.hub.tracer.begin(task.order.job.traceparent.as_deref());
        let mut lanes = Vec::new();
        let queueing = async {
            // A schedule's tasks have a session each. Their children must not wait behind them.
            let schedule =
                task.order.header.schedule.as_ref().filter(|_| task.order.lineage.chain.is_empty());
            for name in schedule
                .map(|name| format!("schedule {name}"))
                .into_iter()
                .chain([task.order.session.clone()])
            {
                lanes.push(task.in_queue(self.queue.enter(name)).await);
            }
        };
        let storing = async {
            let stored = self.store_for_recovery(&task).await;
            task.acceptance.send_replace(Some(
                stored.as_ref().map(drop).map_err(|error| format!("{error:#}")),
            ));
            stored.inspect_err(|error| task.halt(Cause::Error, &format!("{error:#}")))
        };
        let work = async {
            // It lines up at once, so that a lane's order is the one that a later daemon finds on disk.
            let (queued, stored) = tokio::join!(task.watch(queueing), storing);
            queued.and(stored.map_err(Halt::from))?;
            task.watch(task.take_slot()).await?;
            task.set_status(Status::Processing, None);
            task.checkpoint(task.unapproved().is_some()).await?;
            task.watch(self.open_when_able(caller, &task)).await??.run().await
        };
        let ending = AssertUnwindSafe(Box::pin(work)).catch_unwind().await;
        match ending
            .unwrap_or_else(|_| Err(Halt::new(Cause::Error, "khabot has a fault; see its log")))
        {
            Err(_) if task.is_suspended() => task.suspend().await,
            ending => self.conclude(&task, ending.map_err(|halt| task.root_of(halt))).await,
        }
        task.feed.lock().close();
        self.observe_end(&task);
        drop(lanes);
        if task.status().is_over()
            && self.live.lock().get(task.id()).is_some_and(|live| Arc::ptr_eq(live, &task))
        {
            task.store_end_later().await;
            self.let_go(&task);
        }
    }

    fn observe_end(&self, task: &Task) {
        let (agent, status) = (&task.order.header.agent, task.status());
        if let Some(mut span) = task.span.lock().take() {
            let facts = [
                ("gen_ai.operation.name", "invoke_agent"),
                ("gen_ai.agent.name", agent),
                ("gen_ai.conversation.id", &task.order.session),
                ("khabot.task", task.id()),
            ];
            span.describe(
                format!("invoke_agent {agent}"),
                &facts,
                matches!(status, Status::Failed | Status::Canceled).then(|| status.name()),
            );
        }
        if status.is_over() {
            self.hub.metrics.count_task(agent, status.name());
        }
        self.queue.news.send_replace(());
    }

    /// A detached task waits for a variable that its model lacks. One that is taken up again waits
    /// for whatever has broken meanwhile, as its work so far would be lost.
    async fn open_when_able(&self, mut caller: Caller, task: &Arc<Task>) -> Result<Turn> {
        let (job, began) = (&task.order.job, tokio::time::Instant::now());
        loop {
            let (mut changes, mut loans) = (self.hub.supervisor.changes(), task.loan.subscribe());
            let error = match self.open(&caller, task).await {
                Err(error) if job.is_detached && job.can_ask => error,
                opened => return opened,
            };
            let unset = error.downcast_ref::<Unset>();
            if unset.is_none() && !task.is_recovered() {
                return Err(error);
            }
            let has_it = |loan: &Option<Arc<Environment>>| {
                let value = unset
                    .filter(|unset| !unset.is_secret)
                    .and_then(|unset| loan.as_ref()?.get(&unset.name));
                value.is_some_and(|value| !value.trim().is_empty())
            };
            let expires_at = task.expiry(began.elapsed());
            tokio::select! {
                biased;
                () = loans.wait_for(has_it).map(drop) => caller.origin.environment = task.loan.send_replace(None).unwrap_or_default(),
                _ = changes.changed() => {}
                _ = task.wait_for(Waiting { expires_at, ..Waiting::new(Need::Setup, format!("{error:#}")) }) => return Err(error),
            }
            task.regain_footing().await?;
        }
    }

    fn let_go(&self, task: &Task) {
        if task.status() != Status::Finished || task.ledger.unsaved.lock().is_empty() {
            forget_marker(&self.hub.home, task.id());
        }
        task.ledger.writer.lock().take();
        self.live.lock().remove(task.id());
    }

    async fn conclude(&self, task: &Task, ending: Result<String, Halt>) {
        task.slot.lock().take();
        let (status, error, cause, output) = match ending {
            Ok(output) => (Status::Finished, None, None, output),
            Err(halt) => {
                self.cancel_children(task).await;
                (halt.status(), Some(halt.text), Some(halt.cause), halt.output)
            }
        };
        let outcome = Outcome { output, cause, refused: task.report().outcome.refused };
        let lines = [
            Record::Outcome(outcome),
            Record::Status(Change { status, error, ..Change::default() }),
        ]
        .map(Line::now);
        // Nobody is told of an end that a crash could still undo.
        task.ledger.unsaved.lock().extend(lines.clone());
        let saved = task.save(task.order.job.is_detached).await;
        task.state.send_modify(|report| lines.iter().for_each(|line| report.take(line)));
        saved.as_ref().err().inspect(|error| tracing::error!("task {}: {error:#}", task.id()));
        // A file that lacks the end would tell of another, so the task stays until it has it.
        let has_file =
            || self.tasks.plain_path(task.id()).metadata().is_ok_and(|file| file.len() > 0);
        if saved.is_ok() || !has_file() {
            self.let_go(task);
        } else if status != Status::Finished {
            // The next daemon finds an answer in the session, but would go on with any other task.
            forget_marker(&self.hub.home, task.id());
        }
        self.inform_parent(task);
        task.tell(Event::Done(task.report().into()));
    }
}

impl Task {
    /// A chat's user is waiting. A child works in its parent's place, which so cannot starve it.
    fn takes_slot(&self) -> bool {
        self.order.job.mode != Mode::Chat && self.order.lineage.chain.is_empty()
    }

    pub(super) async fn take_slot(&self) {
        if self.takes_slot() && self.slot.lock().is_none() {
            let slot = self.urgency.run_until_cancelled(self.in_queue(self.queue.slot())).await;
            *self.slot.lock() = slot;
        }
    }

    /// If its turn does not come at once, it shows in listings meanwhile.
    async fn in_queue<T>(&self, turn: impl Future<Output = T>) -> T {
        let show = async {
            if !self.order.job.is_detached {
                self.warn(["it is queued behind other tasks, which `khabot tasks` lists".into()]);
                _ = self.save(false).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            turn = turn => turn,
            never = show => never,
        }
    }

    /// One that was waiting stays so, as its file must show that its call has not been approved.
    async fn suspend(&self) {
        self.spend(0, Default::default());
        if self.status() == Status::Processing {
            self.set_status(Status::Pending, None);
        }
        _ = self
            .save(true)
            .await
            .inspect_err(|error| tracing::error!("task {}: {error:#}", self.id()));
    }
}
