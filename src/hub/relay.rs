//! Carries one request to a backend, and all that comes of it back.

use super::audit::Verdict;
use super::bridge::text_block;
use super::desk::{LINEAGE_KEY, TICKET_KEY};
use super::inquiry::Inquiry;
use super::road::Via;
use super::session::{Attachment, Session, Use};
use crate::config::Scope;
use crate::supervisor::{Backend, Caller, Kind, Lease, Link, OfferedRoots, Slot};
use crate::wire::era::{self, Era};
use crate::wire::{Event, Object, Outcome, Raw, Unanswered};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout};

/// Tells the shim which servers to name if it has to attach to another daemon.
pub const USED_NOTIFICATION: &str = "khabot/used";

const UNKNOWN: &str =
    "The outcome is unknown: the call may have had its effect, and was not repeated.";

/// A request on its way to a backend.
pub struct Errand<'a> {
    pub inquiry: &'a Inquiry,
    pub link: &'a Link,
    pub method: &'static str,
    pub params: Object,
    pub needs_legacy_task: bool,
    /// The hub declares the tasks extension in the client's place.
    pub declares_tasks: bool,
    pub via: Via,
    /// The hub's name for the tool, if its definition must be the approved one when it runs.
    pub checked_tool: Option<&'a str>,
    /// The user has agreed to what a built-in server asked.
    pub is_approved: bool,
    /// The client takes an MCP task from this agent.
    pub wants_handle: bool,
    /// For an agent's call to an agent.
    pub lineage: Option<Raw>,
    /// The `traceparent` of the hub's own span, in place of the client's.
    pub trace: Option<Raw>,
}

/// Why a call has no answer from its backend.
pub struct Setback {
    pub verdict: Verdict,
    pub text: String,
}

impl Setback {
    pub fn new(verdict: Verdict, text: impl ToString) -> Self {
        Self { verdict, text: text.to_string() }
    }
}

/// Why one exchange has no answer.
pub enum Lapse {
    Unanswered(Unanswered),
    TimedOut,
}

impl<'a> Errand<'a> {
    pub fn new(inquiry: &'a Inquiry, link: &'a Link, method: &'static str, params: Object) -> Self {
        Self {
            inquiry,
            link,
            method,
            params,
            needs_legacy_task: false,
            declares_tasks: false,
            via: Via::default(),
            checked_tool: None,
            is_approved: false,
            wants_handle: false,
            lineage: None,
            trace: None,
        }
    }

    pub fn setback(&self, lease: &Lease, lapse: &Lapse) -> Setback {
        let server = &self.link.server;
        let Lapse::Unanswered(why) = lapse else {
            lease.timed_out();
            let text = format!(
                "server `{}` gave no answer or progress for {} s, so the call timed out and was cancelled\n\
                 {UNKNOWN}\nhint: if it is only slow, raise its `timeoutSeconds`",
                server.name,
                server.settings().timeout.as_secs_f64()
            );
            return Setback::new(Verdict::TimedOut, text);
        };
        let text = format!("server `{}` {}", server.name, lease.backend.redact(why.reason()));
        if let Unanswered::Lost(_) = why {
            return Setback::new(Verdict::Unknown, format!("{text}\n{UNKNOWN}"));
        }
        lease.refused(why.reason());
        Setback::new(Verdict::Failed, text)
    }

    /// What a modern backend is told that its client can do.
    fn capabilities(&self, backend: &Backend) -> Raw {
        let client = &self.inquiry.client;
        let has_roots = backend.inbox.roots != OfferedRoots::None;
        if backend.greeting.era == Era::Legacy
            || (client.capabilities == Raw::EMPTY && !has_roots && !self.declares_tasks)
        {
            return Raw::EMPTY;
        }
        let mut capabilities = client.capabilities.object().unwrap_or_default();
        let mut extensions = capabilities.object("extensions").unwrap_or_default();
        capabilities.retain(|key, _| !matches!(key, "roots" | "tasks" | "extensions"));
        if self.declares_tasks {
            extensions.set(era::TASKS, Raw::EMPTY);
        }
        if !extensions.is_empty() {
            capabilities.set("extensions", extensions);
        }
        // A modern client answers for its own roots, call by call, so even a shared server may ask.
        if has_roots
            || (self.inquiry.era == Era::Modern
                && client.declares(&["roots"])
                && self.link.takes_callers_roots())
        {
            capabilities.set("roots", Raw::EMPTY);
        }
        capabilities.into()
    }

    /// Waits its turn if the server limits how many calls run at once.
    async fn admission(&self) -> Result<Slot, Setback> {
        let (server, limiter) = (&self.link.server, self.link.server.limiter());
        let limited =
            |why| Setback::new(Verdict::Limited, format!("server `{}` is {why}", server.name));
        limiter.check_rate().map_err(limited)?;
        match limiter.try_slot() {
            Ok(slot) => Ok(slot),
            Err(why) => Box::pin(timeout(server.settings().timeout, limiter.slot()))
                .await
                .map_err(|_| limited(why)),
        }
    }
}

impl Session {
    pub(super) async fn relay(&self, mut errand: Errand<'_>) -> Result<Outcome, Setback> {
        let (inquiry, link) = (errand.inquiry, errand.link);
        let _slot = errand.admission().await?;
        let mut is_first_try = true;
        loop {
            let lease = self.lease(inquiry, link).await?;
            // What was approved is the saved definition, and this process may offer another.
            if let Some(name) = errand.checked_tool {
                Box::pin(link.settled()).await;
                let gone = || {
                    Setback::new(
                        Verdict::Denied,
                        format!("`{name}` was not run: its server no longer lists it"),
                    )
                };
                self.known(Kind::Tools, name)
                    .ok_or_else(gone)?
                    .entry()
                    .check_standing(errand.via)?;
            }
            // A script restarts when it is saved, which is no news.
            let is_restarted = errand.method == "tools/call"
                && self.note_use(&link.server.name, &lease)
                && link.server.settings().definition.revision().is_none();
            let mut params = errand.params.clone_with_room();
            if lease.backend.greeting.era == Era::Legacy {
                params.retain(|key, _| !matches!(key, "task" | "inputResponses" | "requestState"));
                if errand.needs_legacy_task {
                    params.set("task", Raw::EMPTY);
                }
            }
            let lapse = match self.exchange(&errand, &lease, errand.method, params).await {
                Ok(mut outcome) => {
                    if may_go_on(&errand, &lease.backend, &outcome) {
                        outcome = Box::pin(self.conclude(&mut errand, &lease, outcome)).await?;
                    }
                    // Code would take the note for part of the value.
                    return Ok(if is_restarted && !errand.via.is_in_code {
                        outcome.map(|result| with_note(result, &link.server.name))
                    } else {
                        outcome
                    });
                }
                Err(lapse) => lapse,
            };
            // Only a request that certainly did not run is sent again.
            let may_retry = match &lapse {
                Lapse::Unanswered(Unanswered::SessionExpired) => {
                    lease.session_expired();
                    true
                }
                Lapse::Unanswered(Unanswered::NotSent(_)) => {
                    lease.backend.connection.peer.closed_because().is_some()
                }
                _ => false,
            };
            if !(may_retry && std::mem::take(&mut is_first_try)) {
                return Err(errand.setback(&lease, &lapse));
            }
        }
    }

    pub(super) async fn lease(&self, inquiry: &Inquiry, link: &Link) -> Result<Lease, Setback> {
        let has_roots = inquiry.era == Era::Modern && inquiry.client.declares(&["roots"]);
        link.lease(has_roots).await.map_err(|failure| Setback::new(Verdict::Failed, failure))
    }

    /// One request to the backend, with its progress, logs and questions.
    pub(super) async fn exchange(
        &self,
        errand: &Errand<'_>,
        lease: &Lease,
        method: &'static str,
        params: Object,
    ) -> Result<Outcome, Lapse> {
        let (inquiry, backend) = (errand.inquiry, &lease.backend);
        let mut meta = inquiry.meta.clone();
        if errand.is_approved {
            meta.set(khabot_kit::APPROVED_KEY, Raw::literal("true"));
        }
        let settings = errand.link.server.settings();
        errand.lineage.iter().for_each(|lineage| meta.set(LINEAGE_KEY, lineage.clone()));
        errand.trace.iter().for_each(|trace| meta.set("traceparent", trace.clone()));
        let ticket = settings.is_inside().then(|| {
            self.hub.issue_ticket(
                self.caller(),
                inquiry,
                backend.connection.peer.clone(),
                errand.wants_handle,
            )
        });
        ticket.iter().for_each(|ticket| meta.set(TICKET_KEY, Raw::number(ticket.number)));
        if let Some(agent) = errand.link.agent().filter(|_| settings.is_built_in()) {
            meta.set(khabot_kit::AGENT_KEY, Raw::of(&agent.name));
        }
        let log_level = inquiry.round.lock().log_level;
        match (log_level, backend.greeting.era) {
            (Some(level), Era::Modern) => {
                meta.set(era::LOG_LEVEL_KEY, Raw::of(era::LOG_LEVELS[level]))
            }
            (Some(level), Era::Legacy) => Box::pin(backend.lower_log_level(level)).await,
            (None, _) => {}
        }
        let limit = settings.timeout;
        let mut call = backend
            .relay(method, params, meta, errand.capabilities(backend))
            .on_behalf_of(self.asker(errand.link));
        let (mut questions, mut deadline) = (None::<FuturesUnordered<_>>, Instant::now() + limit);
        let mut holds_guesses = false;
        loop {
            let event = match questions.as_mut().filter(|open| !open.is_empty()) {
                None => tokio::time::timeout_at(deadline, call.next())
                    .await
                    .map_err(|_| Lapse::TimedOut)?,
                Some(open) => tokio::select! {
                    event = call.next() => event,
                    _ = open.next() => {
                        deadline = Instant::now() + limit;
                        continue;
                    }
                },
            };
            match event {
                Event::Progress(progress) => {
                    deadline = Instant::now() + limit;
                    // Calls that run side by side would make the count go back and forth.
                    if !errand.via.is_in_code {
                        inquiry.report_progress(progress);
                    }
                }
                Event::Notice(message) => inquiry.log(message),
                Event::Question(request, reply) => {
                    holds_guesses |= request.parent.is_none();
                    questions
                        .get_or_insert_default()
                        .push(self.pass_question(inquiry, backend, request, reply));
                }
                Event::Answered(Ok(result)) if !result.is_object() => {
                    return Err(Lapse::Unanswered(Unanswered::Lost(
                        "sent a result that is not an object".into(),
                    )));
                }
                Event::Answered(outcome) => {
                    lease.answered();
                    // Another of this client's calls may be the one that waits for these answers.
                    if let Some(open) = questions.filter(|_| holds_guesses) {
                        open.count().await;
                    }
                    return Ok(backend.without_secrets(outcome));
                }
                Event::Failed(why) => return Err(Lapse::Unanswered(why)),
            }
        }
    }

    /// Sessionless clients that share a token cannot be told apart, so each of their calls counts
    /// as another client's, unless the user has said with `scope: client` that they are one.
    fn asker(&self, link: &Link) -> u64 {
        let is_anyone = self.attachment == Attachment::None
            && link.server.settings().definition.scope != Scope::Client;
        if is_anyone { Caller::new_number() } else { self.client }
    }

    /// Says whether this client's last call to the server went to another process.
    fn note_use(&self, server: &str, lease: &Lease) -> bool {
        let now = Use { run: lease.run, at: Instant::now() };
        let mut state = self.state.lock();
        if let Some(used) = state.used.get_mut(server) {
            return std::mem::replace(used, now).run != now.run;
        }
        state.used.insert(server.into(), now);
        if self.attachment == Attachment::Shim {
            self.peer.notify(USED_NOTIFICATION, Object::default().with("server", Raw::of(server)));
        }
        false
    }
}

/// A quick look for an answer that may not be the last, so that a plain result is never parsed.
fn may_go_on(errand: &Errand, backend: &Backend, outcome: &Outcome) -> bool {
    let Ok(result) = outcome else { return true };
    errand.needs_legacy_task
        || (backend.greeting.era == Era::Modern
            && result.may_have("resultType", |value| !value.starts_with(r#""complete""#)))
}

fn with_note(result: Raw, server: &str) -> Raw {
    let note = format!(
        "[khabot] Server `{server}` has restarted since your last call, so any state that it held in memory is gone."
    );
    result.changing("content", |content| match content.items() {
        Some(blocks) => Raw::array(blocks.iter().chain([&text_block(&note).into()])),
        None => content,
    })
}
