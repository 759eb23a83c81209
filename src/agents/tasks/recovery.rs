//! Takes up the tasks that the last daemon left. Each has a marker, so no other file is read at start.

use super::Task;
use crate::agents::Agents;
use crate::config::Home;
use crate::platform::files;
use crate::store::blocking;
use crate::store::shelf::{Cause, Change, Need, Record, Report, Status};
use crate::supervisor::{Caller, Origin};
use crate::wire::Outbox;
use anyhow::{Context, Result};
use std::sync::Arc;
use std::time::Duration;

/// It may be this task that brings the daemon down.
const MAX_CRASHES: usize = 5;

pub(super) fn forget_marker(home: &Home, id: &str) {
    _ = std::fs::remove_file(home.unfinished_tasks().join(id));
}

impl Task {
    pub(super) fn is_recovered(&self) -> bool {
        self.left_as.get().is_some()
    }

    /// The tool whose call still waited for approval when the last daemon stopped, and so has not run.
    pub(in crate::agents) fn unapproved(&self) -> Option<&str> {
        self.left_as
            .get()?
            .waiting
            .as_ref()
            .filter(|waiting| waiting.kind == Need::Ask)?
            .tool
            .as_deref()
    }
}

impl Agents {
    pub(super) async fn store_for_recovery(&self, task: &Task) -> Result<()> {
        // One that has been taken up again has its file open.
        if !task.order.job.is_detached || task.ledger.writer.lock().is_some() {
            return Ok(());
        }
        let (folder, id) = (self.hub.home.unfinished_tasks(), task.id().to_owned());
        blocking(move || {
            files::create_private_folder(&folder)?;
            let marked = files::open_for_appending(&folder.join(id))
                .and_then(|_| files::sync_folder(&folder));
            marked.with_context(|| format!("cannot write in {}", folder.display()))
        })
        .await?;
        task.save(true).await
    }

    /// `caller_of` gives None for a token that is no longer valid.
    pub fn recover(self: &Arc<Self>, caller_of: impl Fn(&str) -> Option<Caller>) {
        let mut tasks = Vec::new();
        for marker in khabot_kit::folder::children(&self.hub.home.unfinished_tasks()) {
            let id = marker.file_name().unwrap_or_default().to_string_lossy();
            match self.reopen(&id) {
                Ok(Some(task)) => tasks.push(task),
                Ok(None) => forget_marker(&self.hub.home, &id),
                Err(error) => tracing::error!("cannot take up task {id}: {error:#}"),
            }
        }
        // The one that was running in a lane is its oldest.
        tasks.sort_by_key(|task| task.began());
        for task in tasks {
            tracing::info!("taking up task {}", task.id());
            let caller =
                caller_of(&task.order.header.principal).filter(|caller| task.belongs_to(caller));
            let mut caller = caller.unwrap_or_else(|| {
                task.interrupt("its token is no longer valid");
                Caller::new(task.order.header.principal.as_str().into(), Origin::default())
            });
            caller.workspace = task.order.header.workspace.clone();
            (caller.origin.workspace, caller.origin.folder) =
                (caller.workspace.clone(), task.order.folder.clone());
            self.launch(caller, task);
        }
    }

    /// None if it was never accepted, or has ended.
    fn reopen(&self, id: &str) -> Result<Option<Arc<Task>>> {
        if self.tasks.path_of(id).is_err() {
            return Ok(None);
        }
        let (mut order, mut report, mut crashes) = (None, Report::default(), 0);
        let mut time_left = None;
        let (writer, _) = self.tasks.resume(id, |line| {
            report.take(&line);
            match line.record {
                Record::Task(own) => order = Some(*own),
                Record::Status(Change { status: Status::Pending, error: Some(_), .. }) => {
                    crashes += 1
                }
                Record::Spent { ms_left: Some(left), .. } => {
                    time_left = Some(Duration::from_millis(left))
                }
                _ => {}
            }
        })?;
        let Some(order) = order.filter(|_| !report.summary.status.is_over()) else {
            // An empty file would pass for the first run of its key.
            if writer.path.metadata()?.len() == 0 {
                std::fs::remove_file(&writer.path)?;
            }
            return Ok(None);
        };
        let has_crashed = report.summary.status == Status::Processing;
        let (mut task, cut_off) =
            (Task::new(self, order, report.clone(), Arc::default()), Outbox::default());
        task.time_left = time_left;
        _ = task.left_as.set(report);
        cut_off.close();
        (*task.ledger.writer.lock(), *task.line.lock()) = (Some(writer), Some(cut_off));
        let error = has_crashed.then(|| "the daemon died while it ran, and it will go on".into());
        task.note(Record::Status(Change { status: Status::Pending, error, ..Change::default() }));
        if has_crashed && crashes >= MAX_CRASHES {
            task.halt(Cause::Error, &format!("the daemon died {} times while it ran", crashes + 1));
        }
        Ok(Some(task.into()))
    }
}
