//! Answers that are not the end of a call: a backend wants input, a visit to a page, or a task.

use super::parking::STATE_PREFIX;
use crate::hub::Session;
use crate::hub::audit::Verdict;
use crate::hub::inquiry::Inquiry;
use crate::hub::relay::{Errand, Setback};
use crate::supervisor::{Backend, Lease, OfferedRoots};
use crate::wire::era::{self, Era};
use crate::wire::{Object, Outcome, Raw, RpcError, code};
use futures_util::future::try_join_all;
use std::time::Duration;

const MAX_ROUNDS: usize = 16;
/// Before a retry that a backend asked for without any question, to shed load.
const BREATHER: Duration = Duration::from_millis(100);

impl Session {
    /// Sends the request again, with what the backend asked for, until it has a last answer.
    pub(in crate::hub) async fn conclude(
        &self,
        errand: &mut Errand<'_>,
        lease: &Lease,
        mut outcome: Outcome,
    ) -> Result<Outcome, Setback> {
        let (inquiry, backend) = (errand.inquiry, &lease.backend);
        for _ in 0..MAX_ROUNDS {
            let result_type = outcome.as_ref().ok().and_then(|result| result.member("resultType"));
            let is = |wanted| result_type.as_ref().is_some_and(|found| found.is_text(wanted));
            match outcome {
                Ok(result) if is("task") => return self.take_task(errand, lease, result).await,
                Ok(result)
                    if errand.needs_legacy_task
                        && let Some(task) = result.member("task") =>
                {
                    return self.await_task(errand, lease, task).await;
                }
                Ok(result)
                    if is("input_required")
                        && (errand.via.is_in_code
                            || !can_pass_through(inquiry, backend, &result)) =>
                {
                    errand
                        .params
                        .retain(|key, _| !matches!(key, "inputResponses" | "requestState"));
                    match self.gather(inquiry, backend, result.member("inputRequests")).await {
                        Ok(responses) if responses.is_empty() => tokio::time::sleep(BREATHER).await,
                        Ok(responses) => errand.params.set("inputResponses", responses),
                        Err(error) => return Ok(Err(error)),
                    }
                    if let Some(state) = result.member("requestState") {
                        errand.params.set("requestState", state);
                    }
                }
                Err(error) if error.code() == Some(code::URL_ELICITATION_REQUIRED) => {
                    let pages = error
                        .data()
                        .and_then(|data| data.get("elicitations")?.items())
                        .unwrap_or_default();
                    let pages: Vec<_> = pages.iter().filter_map(Raw::object).collect();
                    if inquiry.era == Era::Legacy {
                        pages.iter().for_each(|page| self.await_completion(inquiry, backend, page));
                        return Ok(Err(error));
                    }
                    let visits = pages
                        .into_iter()
                        .map(|page| self.ask(inquiry, None, "elicitation/create", page));
                    let is_accepted = |answer: &Raw| {
                        answer.member("action").is_some_and(|action| action.is_text("accept"))
                    };
                    match try_join_all(visits).await {
                        Ok(answers) if !answers.is_empty() && answers.iter().all(is_accepted) => {}
                        Ok(_) => {
                            return Err(Setback::new(
                                Verdict::Denied,
                                format!(
                                    "the user did not open the page that the server needs: {error}"
                                ),
                            ));
                        }
                        Err(error) => return Ok(Err(error)),
                    }
                }
                // A legacy client cannot declare tasks, so the hub does, and waits in its place.
                Err(error)
                    if (inquiry.era == Era::Legacy || errand.via.is_in_code)
                        && wants_tasks(&error)
                        && !errand.declares_tasks =>
                {
                    errand.declares_tasks = true
                }
                Err(error) if error.code() == Some(code::HEADER_MISMATCH) => {
                    backend.inbox.lists_changed();
                    return Ok(Err(RpcError::internal(format!(
                        "the tool's definition has changed; try again ({error})"
                    ))));
                }
                last => return Ok(last),
            }
            outcome = self
                .exchange(errand, lease, errand.method, errand.params.clone())
                .await
                .map_err(|lapse| errand.setback(lease, &lapse))?;
        }
        let text = format!(
            "server `{}` still wanted more after {MAX_ROUNDS} rounds of questions",
            errand.link.server.name
        );
        Err(Setback::new(Verdict::Error, text))
    }

    /// Gets an answer for each of a modern backend's `inputRequests`.
    pub(super) async fn gather(
        &self,
        inquiry: &Inquiry,
        backend: &Backend,
        requests: Option<Raw>,
    ) -> Result<Object, RpcError> {
        let requests = requests.and_then(|requests| requests.object()).unwrap_or_default();
        let mut asking = Vec::new();
        for (key, request) in requests.iter() {
            let request = request.object().unwrap_or_default();
            asking.push(async move {
                let method = request.string("method").unwrap_or_default();
                match (method == "roots/list").then(|| backend.inbox.known_roots()).flatten() {
                    Some(roots) => Ok(roots),
                    None => {
                        self.ask(
                            inquiry,
                            Some(key),
                            &method,
                            request.object("params").unwrap_or_default(),
                        )
                        .await
                    }
                }
            });
        }
        let mut responses = Object::default();
        for (answer, (key, _)) in try_join_all(asking).await?.into_iter().zip(requests.iter()) {
            responses.push(key, answer);
        }
        Ok(responses)
    }
}

/// Between a modern client and a modern backend the hub need keep no state, unless it has asked
/// something itself or answers for the client's roots, or the backend is another khabot, whose
/// state this one would take for its own.
fn can_pass_through(inquiry: &Inquiry, backend: &Backend, result: &Raw) -> bool {
    let state = result.member("requestState").unwrap_or(Raw::NULL);
    inquiry.era == Era::Modern
        && !state.string().is_some_and(|state| state.starts_with(STATE_PREFIX))
        && inquiry.round.lock().asked == 0
        && !matches!(backend.inbox.roots, OfferedRoots::Folders(_))
}

fn wants_tasks(error: &RpcError) -> bool {
    error.code() == Some(code::MISSING_CAPABILITY)
        && error.0.at(&["data", "requiredCapabilities", "extensions", era::TASKS]).is_some()
}
