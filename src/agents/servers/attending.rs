//! A tool call that waits for a task: it reports progress, and puts the task's asks to its user.

use crate::agents::{Agents, Event, Task};
use crate::hub::desk::Ticket;
use crate::store::shelf::{Report, Waiting};
use crate::wire::{Outbox, Raw};
use khabot_kit::{Call, CallToolResult};
use std::time::Duration;
use tokio::time::timeout;

/// Many clients give up on a call after a minute.
const USUAL_WAIT: Duration = Duration::from_secs(45);
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
/// Some keep waiting for as long as they hear of progress.
const PULSE: Duration = Duration::from_secs(10);

/// Unless its answer gets through, the caller counts as cut off, and its next identical call attaches.
struct Attendance<'a> {
    task: &'a Task,
    is_answered: bool,
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        let mut line = self.task.line.lock();
        if self.is_answered {
            line.take_if(|stream| !stream.is_closed());
        } else {
            line.insert(Outbox::default()).close();
        }
    }
}

impl Agents {
    pub(super) async fn attend(
        &self,
        task: &Task,
        ticket: &Ticket,
        call: &Call,
        seconds: Option<f64>,
    ) -> CallToolResult {
        if ticket.wants_handle {
            return self.result(&task.report());
        }
        // An agent has its own time limit, and each return costs it a step.
        let usual = if ticket.caller.agent.is_some() { LONGEST_WAIT } else { USUAL_WAIT };
        let patience = seconds.map_or(usual, |seconds| {
            Duration::from_secs_f64(seconds.clamp(0.0, LONGEST_WAIT.as_secs_f64()))
        });
        *task.line.lock() = ticket.stream.clone();
        let mut attendance = Attendance { task, is_answered: false };
        let waiting = async {
            let needs_caller =
                |report: &Report| report.summary.status.is_over() || report.waiting.is_some();
            while let Ok(Report { waiting: Some(waiting), .. }) =
                timeout(patience, task.until(needs_caller)).await
            {
                if !put_to_user(task, &waiting, ticket, call).await {
                    break;
                }
            }
        };
        tokio::select! {
            () = waiting => attendance.is_answered = true,
            () = report_progress(task, call) => {}
        }
        self.result(&task.report())
    }
}

/// Says whether the task has gone on, by this answer or by one from elsewhere.
async fn put_to_user(task: &Task, waiting: &Waiting, ticket: &Ticket, call: &Call) -> bool {
    let Some((params, token)) = waiting.elicitation().zip(call.meta("progressToken")) else {
        return false;
    };
    tokio::select! {
        _ = task.until(|report| report.waiting.as_ref().is_none_or(|now| now.id != waiting.id)) => true,
        response = ticket.elicit(Raw::of(token), params) => {
            let answer = response.ok().and_then(|response| waiting.read_response(&response));
            answer.is_some_and(|answer| task.answer(Some(&waiting.id), answer).is_ok())
        }
    }
}

/// It never ends. Arguments are left out, as the caller is owed only the agent's answer.
async fn report_progress(task: &Task, call: &Call) {
    let (mut events, status) =
        (task.events(false), || format!("task {} is {}", task.id(), task.status().name()));
    let mut message = status();
    loop {
        call.report_progress(&message).await;
        let news = async {
            while let Some(event) = events.recv().await {
                match event {
                    Event::Call { tool, .. } => {
                        return format!("{} calls {tool}", task.order.header.agent);
                    }
                    Event::Status { .. } => return status(),
                    _ => {}
                }
            }
            std::future::pending().await
        };
        message = timeout(PULSE, news).await.unwrap_or_else(|_| status());
    }
}
