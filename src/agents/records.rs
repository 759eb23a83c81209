//! Stored sessions and tasks, as far as a caller may see them.

use super::{Agents, Task};
use crate::config::Objection;
use crate::store::blocking;
use crate::store::shelf::{
    Message, Page, Query, Record, Selection, Shelf, Subject, Summary, Tidied, Tidying, reading,
};
use crate::supervisor::Caller;
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Arc;

impl Caller {
    /// The owner sees everything, and a token what was done with it.
    pub(super) fn sees(&self, found: &Summary) -> bool {
        self.is_owner()
            || (*self.principal == found.principal
                && self.since.is_none_or(|since| since <= found.created_at))
    }
}

impl Agents {
    async fn stored<T: Send + 'static>(
        &self,
        subject: Subject,
        work: impl FnOnce(&Arc<Shelf>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shelf = if subject == Subject::Session { &self.sessions } else { &self.tasks }.clone();
        blocking(move || work(&shelf)).await
    }

    /// The one id that starts so. Only the owner's commands are so lenient.
    pub async fn resolve(&self, subject: Subject, start: String) -> Result<String> {
        if self.is_in_use(subject, &start) {
            return Ok(start);
        }
        self.stored(subject, move |shelf| shelf.resolve(&start)).await
    }

    fn is_in_use(&self, subject: Subject, id: &str) -> bool {
        let live = self.live.lock();
        if subject == Subject::Task {
            live.contains_key(id)
        } else {
            live.values().any(|task| task.order.session == id)
        }
    }

    pub async fn page(
        &self,
        caller: &Caller,
        subject: Subject,
        query: Query,
        is_wanted: impl Fn(&Summary) -> bool + Send + 'static,
    ) -> Result<Page> {
        let (caller, _) = (caller.clone(), self.lend(caller));
        self.stored(subject, move |shelf| {
            shelf.page(&query, |found| caller.sees(found) && is_wanted(found))
        })
        .await
    }

    /// An agent has only those that it has started, in this turn or an earlier one.
    pub async fn task(&self, caller: &Caller, id: &str) -> Result<Arc<Task>> {
        let task = self.any_task(id).await?;
        let parent = task.report().summary.task.and_then(|own| own.parent_task_id);
        let is_its = match (&caller.agent, parent) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(agent), Some(parent)) => self
                .any_task(&parent)
                .await
                .is_ok_and(|parent| parent.order.session == agent.session),
        };
        self.lend(caller);
        if is_its && task.belongs_to(caller) { Ok(task) } else { Err(Subject::Task.missing(id)) }
    }

    pub(super) async fn any_task(&self, id: &str) -> Result<Arc<Task>> {
        if let Some(task) = self.live.lock().get(id) {
            return Ok(task.clone());
        }
        let id = id.to_owned();
        Ok(Task::ended(self, self.stored(Subject::Task, move |tasks| tasks.report(&id)).await?))
    }

    /// A session has no file while its first task is in the queue.
    pub async fn session(&self, caller: &Caller, id: &str) -> Result<(Summary, Option<PathBuf>)> {
        let (own, path) = (id.to_owned(), self.sessions.path_of(id).ok());
        let summary = match self
            .unfinished(|task| path.is_none() && task.order.session == id)
            .first()
        {
            Some(task) => Summary { task: None, message_count: Some(0), ..task.report().summary },
            None => self.stored(Subject::Session, move |sessions| sessions.summary(&own)).await?,
        };
        if caller.sees(&summary) { Ok((summary, path)) } else { Err(Subject::Session.missing(id)) }
    }

    /// With a `limit`, so many from the end.
    pub async fn messages(
        &self,
        caller: &Caller,
        id: &str,
        limit: Option<usize>,
    ) -> Result<Vec<Message>> {
        let Some(path) = self.session(caller, id).await?.1 else { return Ok(Vec::new()) };
        let lines = blocking(move || reading::tail(&path, limit.unwrap_or(usize::MAX))).await?;
        Ok(lines
            .into_iter()
            .filter_map(|line| {
                if let Record::Message(message) = line.record { Some(message) } else { None }
            })
            .collect())
    }

    /// The agent of a session that the caller may go on with. It needs no index, which is slow to open.
    pub(super) fn partner(&self, caller: &Caller, id: &str) -> Result<String> {
        let mut found = Summary::default();
        match self.unfinished(|task| task.order.session == id).first() {
            Some(task) => found = task.report().summary,
            None => reading::first_line(&self.sessions.path_of(id)?)?
                .iter()
                .for_each(|line| found.take(line)),
        }
        match found.principal {
            _ if !caller.sees(&found) => Err(Subject::Session.missing(id)),
            // That token could read what the owner added.
            other if !other.is_empty() && *other != *caller.principal => Err(Objection::Forbidden
                .because(format!("session {id} belongs to the token `{other}`"))),
            _ => Ok(found.agent),
        }
    }

    pub async fn select(
        &self,
        subject: Subject,
        tidying: Tidying,
        selection: Selection,
    ) -> Result<Vec<String>> {
        self.stored(subject, move |shelf| shelf.select(tidying, &selection)).await
    }

    pub async fn tidy(
        self: &Arc<Self>,
        subject: Subject,
        tidying: Tidying,
        selection: Selection,
    ) -> Result<Tidied> {
        let agents = self.clone();
        self.stored(subject, move |shelf| {
            shelf.tidy(tidying, &selection, |id| agents.is_in_use(subject, id))
        })
        .await
    }
}
