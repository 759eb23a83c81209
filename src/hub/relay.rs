//! Carries one request to a backend, and its progress and answer back.

use super::audit::Verdict;
use super::road::Setback;
use super::session::{Attachment, Inquiry, Session, Use};
use crate::supervisor::{Lease, Link};
use crate::wire::{Event, Message, Object, Outcome, Raw, Unanswered, era};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

/// Tells the shim which servers to name if it has to attach to another daemon.
pub const USED_NOTIFICATION: &str = "khabot/used";

const UNKNOWN: &str =
    "The outcome is unknown: the call may have had its effect, and was not repeated.";

impl Session {
    pub(super) async fn relay(
        &self,
        inquiry: &Inquiry,
        link: &Link,
        method: &'static str,
        params: Object,
    ) -> Result<Outcome, Setback> {
        let server = &link.server.name;
        let mut meta = inquiry.meta.clone();
        era::strip_hop(&mut meta);
        let mut is_first_try = true;
        loop {
            let lease = link.lease().await;
            let lease = lease.map_err(|failure| Setback {
                verdict: Verdict::Failed,
                text: failure.to_string(),
            })?;
            let is_restarted = method == "tools/call" && self.note_use(server, &lease);
            let limit = link.server.settings().timeout;
            let mut call = lease.backend.relay(method, params.clone(), meta.clone());
            let why = loop {
                match timeout(limit, call.next()).await {
                    Ok(Event::Progress(progress)) => pass_on(inquiry, progress),
                    Ok(Event::Answered(Ok(result))) if !result.is_object() => {
                        break Unanswered::Lost("sent a result that is not an object".into());
                    }
                    Ok(Event::Answered(outcome)) => {
                        lease.answered();
                        return Ok(if is_restarted {
                            outcome.map(|result| with_note(result, server))
                        } else {
                            outcome
                        });
                    }
                    Ok(Event::Failed(why)) => break why,
                    Err(_) => {
                        drop(call);
                        lease.timed_out();
                        let seconds = limit.as_secs_f64();
                        let text = format!(
                            "server `{server}` gave no answer or progress for {seconds} s, so the call timed out and was cancelled\n\
                             {UNKNOWN}\nhint: if it is only slow, raise its `timeoutSeconds`"
                        );
                        return Err(Setback { verdict: Verdict::TimedOut, text });
                    }
                }
            };
            let text = format!("server `{server}` {}", lease.redact(why.reason()));
            // Only a request that certainly did not run is sent again.
            match why {
                Unanswered::Lost(_) => {
                    return Err(Setback {
                        verdict: Verdict::Unknown,
                        text: format!("{text}\n{UNKNOWN}"),
                    });
                }
                Unanswered::SessionExpired => lease.session_expired(),
                Unanswered::NotSent(_) => {
                    is_first_try &= lease.backend.connection.peer.closed_because().is_some()
                }
            }
            if !std::mem::take(&mut is_first_try) {
                return Err(Setback { verdict: Verdict::Failed, text });
            }
        }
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

fn pass_on(inquiry: &Inquiry, progress: Object) {
    if let Some(token) = inquiry.meta.get("progressToken") {
        let progress = progress.with("progressToken", token.clone());
        inquiry.stream.send(Message::notification("notifications/progress", progress));
    }
}

pub fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn with_note(result: Raw, server: &str) -> Raw {
    let Some(mut content) = result.member("content").and_then(|content| content.items()) else {
        return result;
    };
    let note = format!(
        "[khabot] Server `{server}` has restarted since your last call, so any state that it held in memory is gone."
    );
    content.push(text_block(&note).into());
    result.object().unwrap_or_default().with("content", Raw::array(&content)).into()
}
