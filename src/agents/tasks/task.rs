//! One task: what is known of it, its file, and what can stop it.

use super::clock::Clock;
use super::feed::Feed;
use super::queue::{Queue, Slot};
use super::recovery::forget_marker;
use crate::agents::event::Halt;
use crate::agents::secrets::Secrets;
use crate::agents::{Agents, Answer, Event, Seat};
use crate::config::{AgentSettings, Environment};
use crate::hub::Hub;
use crate::models::tape::Track;
use crate::store::blocking;
use crate::store::shelf::{
    Cause, Change, Line, Order, Record, Report, Shelf, Status, Usage, Waiting, Writer, title,
};
use crate::supervisor::Caller;
use crate::telemetry::Span;
use crate::wire::Outbox;
use anyhow::Result;
use parking_lot::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

pub struct Task {
    pub order: Order,
    pub(in crate::agents) seat: Arc<Seat>,
    pub track: Option<Arc<Track>>,
    pub(in crate::agents) secrets: Arc<Secrets>,
    /// What it was when the last daemon left it.
    pub(super) left_as: OnceLock<Report>,
    /// The stream of the call that waits for it. It is closed if that caller was cut off.
    pub(in crate::agents) line: Mutex<Option<Outbox>>,
    pub(super) hub: Arc<Hub>,
    pub(super) queue: Arc<Queue>,
    pub(super) slot: Mutex<Option<Slot>>,
    /// One that needs no slot waits for its session, so it goes without too.
    pub(super) urgency: CancellationToken,
    /// A wait has been given up, and its file still shows that wait.
    pub(super) has_left_wait: AtomicBool,
    pub(super) state: watch::Sender<Report>,
    pub(super) feed: Mutex<Feed>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) clock: Clock,
    pub(super) span: Mutex<Option<Box<Span>>>,
    pub(super) max_tokens: OnceLock<usize>,
    /// The most tokens for each child of the calls that now run side by side.
    pub(super) share: Mutex<Option<usize>>,
    /// Of its limit, when the last daemon left it.
    pub(super) time_left: Option<Duration>,
    pub(super) loan: watch::Sender<Option<Arc<Environment>>>,
    /// Calls that run side by side ask one after the other.
    pub(super) asking: tokio::sync::Mutex<()>,
    pub(super) reply: Mutex<Option<oneshot::Sender<Answer>>>,
    /// Whether it could be stored, once that has been tried.
    pub(super) acceptance: watch::Sender<Option<Result<(), String>>>,
    interruption: CancellationToken,
    reason: OnceLock<(Cause, String)>,
}

/// Its file, and the lines that are yet to be written to it.
pub(super) struct Ledger {
    shelf: Arc<Shelf>,
    pub writer: Mutex<Option<Writer>>,
    pub unsaved: Mutex<Vec<Line>>,
}

impl Task {
    pub(super) fn new(agents: &Agents, order: Order, report: Report, seat: Arc<Seat>) -> Self {
        let (secrets, line, slot, urgency, has_left_wait, feed, clock, max_tokens) =
            Default::default();
        let (left_as, span, loan, asking, reply, acceptance, interruption, reason) =
            Default::default();
        let (hub, queue, state) =
            (agents.hub.clone(), agents.queue.clone(), watch::Sender::new(report));
        let ledger = Arc::new(Ledger {
            shelf: agents.tasks.clone(),
            writer: Mutex::default(),
            unsaved: Mutex::default(),
        });
        Self {
            track: None,
            order,
            seat,
            secrets,
            left_as,
            line,
            hub,
            queue,
            slot,
            urgency,
            has_left_wait,
            state,
            feed,
            ledger,
            clock,
            span,
            max_tokens,
            share: Mutex::default(),
            time_left: None,
            loan,
            asking,
            reply,
            acceptance,
            interruption,
            reason,
        }
    }

    /// One that is only read.
    pub(in crate::agents) fn ended(agents: &Agents, report: Report) -> Arc<Self> {
        let mut order = Order { session: report.summary.session_id.clone(), ..Order::default() };
        order.header.id = report.id().into();
        let task = Arc::new(Self::new(agents, order, report.clone(), Arc::default()));
        task.tell(Event::Done(report.into()));
        task.feed.lock().close();
        task.acceptance.send_replace(Some(Ok(())));
        task
    }

    pub fn id(&self) -> &str {
        &self.order.header.id
    }

    pub fn report(&self) -> Report {
        self.state.borrow().clone()
    }

    /// For what is stored or sent elsewhere.
    pub fn redacted(&self, text: String) -> String {
        self.secrets.redacted(text)
    }

    /// With tracing off, its caller's is passed on.
    pub(in crate::agents) fn traceparent(&self) -> Option<String> {
        self.span.lock().as_ref().map(|span| span.traceparent()).or(self
            .order
            .job
            .traceparent
            .clone())
    }

    /// For a request to its model.
    pub(in crate::agents) fn begin_span(&self, model: &str) -> Option<Box<Span>> {
        let mut span = self.hub.tracer.begin(self.traceparent().as_deref())?;
        span.describe(
            format!("chat {model}"),
            &[("gen_ai.operation.name", "chat"), ("gen_ai.request.model", model)],
            None,
        );
        Some(span)
    }

    /// What its own model has used.
    pub(in crate::agents) fn consume(&self, model: &str, iterations: usize, usage: Usage) {
        for (kind, count) in [
            ("input", usage.input_tokens),
            ("cached", usage.cached_tokens),
            ("output", usage.output_tokens),
        ] {
            self.hub.metrics.count_tokens(model, kind, count);
        }
        self.spend(iterations, usage);
    }

    pub(in crate::agents) fn began(&self) -> jiff::Timestamp {
        self.state.borrow().summary.created_at
    }

    pub fn status(&self) -> Status {
        self.state.borrow().summary.status
    }

    pub(in crate::agents) fn belongs_to(&self, caller: &Caller) -> bool {
        caller.sees(&self.state.borrow().summary)
    }

    pub async fn until(&self, is_reached: impl FnMut(&Report) -> bool) -> Report {
        _ = self.state.subscribe().wait_for(is_reached).await;
        self.report()
    }

    pub(super) async fn accepted(&self) -> Result<()> {
        let outcome = self.acceptance.subscribe().wait_for(Option::is_some).await?.clone();
        outcome.unwrap_or(Ok(())).map_err(anyhow::Error::msg)
    }

    pub async fn end(&self) -> Report {
        self.until(|report| report.summary.status.is_over()).await
    }

    /// They end with `Done`, unless the daemon stops first.
    pub fn events(&self, with_recent: bool) -> mpsc::UnboundedReceiver<Event> {
        self.feed.lock().read(with_recent)
    }

    pub(in crate::agents) fn tell(&self, event: Event) {
        self.feed.lock().tell(event);
    }

    pub(in crate::agents) fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        warnings.into_iter().for_each(|text| self.tell(Event::Warning { text }));
    }

    /// It counts at once, and is written with the next save.
    pub(super) fn note(&self, record: Record) {
        self.note_line(Line::now(record));
    }

    pub(super) fn note_line(&self, line: Line) {
        self.state.send_modify(|report| report.take(&line));
        self.ledger.unsaved.lock().push(line);
    }

    pub(super) fn set_status(&self, status: Status, waiting: Option<Waiting>) {
        self.note(Record::Status(Change { status, waiting: waiting.clone(), ..Change::default() }));
        self.tell(Event::Status { status, waiting });
        self.queue.news.send_replace(());
    }

    /// Iterations, and tokens with those of its children.
    pub(in crate::agents) fn spent(&self) -> (usize, Usage) {
        let summary = &self.state.borrow().summary;
        (summary.task.as_ref().map_or(0, |task| task.iterations), summary.usage)
    }

    pub(super) fn spend(&self, iterations: usize, mut usage: Usage) {
        let before = self.spent();
        usage += before.1;
        let ms_left = self.clock.left().and_then(|left| left.as_millis().try_into().ok());
        self.note(Record::Spent { iterations: before.0 + iterations, usage, ms_left });
    }

    /// It writes whether or not it is awaited.
    pub(in crate::agents) fn save(
        &self,
        is_durable: bool,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (ledger, secrets, id) =
            (self.ledger.clone(), self.secrets.clone(), self.id().to_owned());
        blocking(move || {
            let mut slot = ledger.writer.lock();
            let mut lines = std::mem::take(&mut *ledger.unsaved.lock());
            for line in &mut lines {
                secrets.redact(&mut line.record);
                line.record.drop_needless_input();
            }
            let writer = slot.take().map_or_else(|| ledger.shelf.create(&id), Ok);
            let written =
                writer.and_then(|writer| slot.insert(writer).append(&lines, &[], is_durable));
            written.inspect_err(|_| _ = ledger.unsaved.lock().splice(..0, lines))
        })
    }

    /// Its input has got past the hooks, and is in its session.
    pub(in crate::agents) async fn note_beginning(&self) -> Result<()> {
        self.seat.note_beginning();
        if !self.order.job.is_detached {
            self.note(Record::Title { text: title(&self.redacted(self.order.job.input.clone())) });
        }
        self.store(|| self.save(false)).await
    }

    /// A hook has refused its input, which was stored for recovery before that.
    pub(in crate::agents) async fn forget_input(&self, why: &str) {
        // No later daemon may take it up with no input.
        self.halt(Cause::Hook, why);
        forget_marker(&self.hub.home, self.id());
        self.state.send_modify(|report| report.summary.title.clear());
        let ledger = self.ledger.clone();
        let rewrite = move || {
            ledger.writer.lock().iter_mut().try_for_each(|file| file.rewrite(Record::drop_input))
        };
        self.warn(
            blocking(rewrite)
                .await
                .err()
                .map(|error| format!("the input is still stored: {error:#}")),
        );
    }

    /// Saves what only a later daemon would need.
    pub(in crate::agents) async fn checkpoint(&self, is_durable: bool) -> Result<()> {
        if self.order.job.is_detached { self.store(|| self.save(is_durable)).await } else { Ok(()) }
    }

    pub(in crate::agents) fn start_clock(&self, limits: &AgentSettings) {
        let inherited = self.order.lineage.seconds.map_or(Duration::MAX, Duration::from_secs);
        self.clock
            .start(limits.max_duration.min(inherited).min(self.time_left.unwrap_or(Duration::MAX)));
        limits
            .max_tokens
            .into_iter()
            .chain(self.order.lineage.tokens)
            .min()
            .map(|most| self.max_tokens.set(most));
    }

    pub fn interrupt(&self, reason: &str) {
        self.halt(Cause::Interrupted, reason);
    }

    pub(super) fn halt(&self, cause: Cause, reason: &str) {
        _ = self.reason.set((cause, reason.into()));
        self.interruption.cancel();
    }

    /// A task that is canceled on a full disk has not failed, though it cannot store that.
    pub(super) fn root_of(&self, halt: Halt) -> Halt {
        match self.reason.get().filter(|_| halt.cause == Cause::Error).cloned() {
            Some((cause, text)) => Halt { cause, text, ..halt },
            None => halt,
        }
    }

    /// Returns once it has ended, and its children too.
    pub async fn cancel(&self) -> Report {
        self.interrupt("it was canceled");
        self.end().await
    }

    /// The daemon is stopping, and the next one will go on with it.
    pub(in crate::agents) fn is_suspended(&self) -> bool {
        self.order.job.is_detached
            && self.hub.stopping.is_cancelled()
            && !self.interruption.is_cancelled()
    }

    /// Drops `work`, which cancels it, if the task is interrupted or runs out of time.
    pub(in crate::agents) async fn watch<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, Halt> {
        let (cause, text) = tokio::select! {
            biased;
            () = self.interruption.cancelled() => self.reason.wait().clone(),
            () = self.hub.stopping.cancelled() => (Cause::Interrupted, "the daemon was stopped".into()),
            () = self.clock.run_out() => (Cause::Limit, "the agent passed its time limit\nhint: raise its `max_duration_seconds`".into()),
            done = work => return Ok(done),
        };
        Err(Halt::new(cause, text))
    }
}
