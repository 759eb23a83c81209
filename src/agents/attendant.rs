//! A turn's tie to whoever runs it: events out, and answers and interruptions in. It keeps the
//! turn's time too, as that stands still while a person is asked.

use super::event::{Answer, Cause, Event, Halt};
use crate::config::{edit, random_id};
use crate::hub::{Approver, Hub, Petition};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// What a user has said "always" to, for as long as they stay: a need, and a rule that meets it.
pub type Granted = Arc<Mutex<Vec<(String, String)>>>;

pub struct Attendant {
    hub: Arc<Hub>,
    events: mpsc::UnboundedSender<Event>,
    pub interruption: CancellationToken,
    /// None if nobody can be asked.
    granted: Option<Granted>,
    /// Calls that run side by side ask one after the other.
    asking: tokio::sync::Mutex<()>,
    open_ask: Mutex<Option<(String, oneshot::Sender<Answer>)>>,
    /// None while the clock stands still.
    deadline: watch::Sender<Option<Instant>>,
}

impl Attendant {
    pub fn new(
        hub: Arc<Hub>,
        interruption: CancellationToken,
        granted: Option<Granted>,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Event>) {
        let ((events, receiver), (asking, open_ask, deadline)) =
            (mpsc::unbounded_channel(), Default::default());
        (
            Arc::new(Self { hub, events, interruption, granted, asking, open_ask, deadline }),
            receiver,
        )
    }

    pub fn tell(&self, event: Event) {
        _ = self.events.send(event);
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        warnings.into_iter().for_each(|text| self.tell(Event::Warning { text }));
    }

    /// Says whether that ask was open.
    pub fn answer(&self, ask: &str, answer: Answer) -> bool {
        self.open_ask
            .lock()
            .take_if(|(id, _)| id == ask)
            .is_some_and(|(_, reply)| reply.send(answer).is_ok())
    }

    pub fn start_clock(&self, limit: Duration) {
        self.deadline.send_replace(Some(Instant::now() + limit));
    }

    /// Drops `work`, which cancels it, if the turn is interrupted or runs out of time.
    pub async fn watch<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        tokio::select! {
            biased;
            () = self.interruption.cancelled() => Err(Halt::new(Cause::Interrupted, "the turn was interrupted")),
            () = self.out_of_time() => Err(Halt::new(Cause::Limit, "the agent passed its time limit\nhint: raise its `max_duration_seconds`")),
            done = work => Ok(done),
        }
    }

    async fn out_of_time(&self) {
        let mut changes = self.deadline.subscribe();
        loop {
            let deadline = *changes.borrow_and_update();
            match deadline {
                Some(deadline)
                    if tokio::time::timeout_at(deadline, changes.changed()).await.is_err() =>
                {
                    return;
                }
                Some(_) => {}
                None => _ = changes.changed().await,
            }
        }
    }

    async fn ask(&self, petition: Petition) -> Answer {
        let (id, (reply, answer)) = (random_id()[..16].to_owned(), oneshot::channel());
        *self.open_ask.lock() = Some((id.clone(), reply));
        self.tell(Event::Ask { id, petition });
        let _paused = Pause {
            left: self.deadline.send_replace(None).map(|deadline| deadline - Instant::now()),
            attendant: self,
        };
        answer.await.unwrap_or(Answer::No)
    }

    async fn settle(&self, petition: Petition) -> Result<(), String> {
        let Some(granted) = &self.granted else {
            let why = format!(
                "{}, and nobody is here to ask. Do without it, or say what you need.",
                petition.need
            );
            self.tell(Event::Refused { petition });
            return Err(why);
        };
        let _turn = self.asking.lock().await;
        let grants =
            Vec::from_iter(petition.rules.iter().map(|rule| (petition.need.clone(), rule.clone())));
        if !grants.is_empty() && grants.iter().all(|grant| granted.lock().contains(grant)) {
            return Ok(());
        }
        match self.ask(petition.clone()).await {
            Answer::No => return Err(Petition::DECLINED.into()),
            Answer::Once => return Ok(()),
            Answer::Always => granted.lock().extend(grants),
        }
        if petition.can_be_allowed && !petition.rules.is_empty() {
            let saved = edit::add_allow_rules(&self.hub.home.settings(), &petition.rules);
            self.warn(
                saved.err().map(|error| format!("the rule lasts only for this chat: {error:#}")),
            );
        }
        Ok(())
    }
}

/// The clock goes on however the ask ends: code that is stopped drops its calls.
struct Pause<'a> {
    attendant: &'a Attendant,
    left: Option<Duration>,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.left.inspect(|left| self.attendant.start_clock(*left));
    }
}

impl Approver for Attendant {
    fn approve(&self, petition: Petition) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(self.settle(petition))
    }
}
