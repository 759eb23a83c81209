//! A model behind a provider's API: its retries, and what it is spared once it has refused it.

use super::convert::Dialect;
use super::fault::{Fault, Kind};
use super::service::Service;
use super::{Failure, Listener, Model, News, Reply, Request};
use crate::config::Reference;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;

const USUAL_WINDOW: usize = 128_000;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A service that asks for a longer wait is given up on.
const MAX_WAIT: Duration = Duration::from_secs(300);

/// What has been learnt of a model, which lasts beyond a turn.
#[derive(Default)]
pub struct Habits {
    served_window: Option<usize>,
    takes_no_reasoning: bool,
}

/// What it has refused in this turn.
#[derive(Clone, Copy, Default)]
struct Spared {
    images: bool,
    /// Reasoning in the messages before this number.
    reasoning_before: usize,
}

pub struct Remote {
    name: String,
    service: Service,
    secrets: Vec<String>,
    habits: Arc<Mutex<Habits>>,
    spared: Mutex<Spared>,
}

impl Remote {
    pub fn new(
        name: String,
        service: Service,
        secrets: Vec<String>,
        habits: Arc<Mutex<Habits>>,
    ) -> Self {
        Self { name, service, secrets, habits, spared: Mutex::default() }
    }

    pub async fn learn_window(&self) {
        if let Some(window) = self.service.served_window().await {
            self.habits.lock().served_window = Some(window);
        }
    }

    fn dialect(&self) -> Dialect<'_> {
        let spared = *self.spared.lock();
        let reasoning_from = if self.habits.lock().takes_no_reasoning {
            usize::MAX
        } else {
            spared.reasoning_before
        };
        Dialect {
            api: self.service.provider.api,
            model: &self.name,
            takes_images: !spared.images,
            reasoning_from,
        }
    }

    /// Leaves out what a refusal blames, as that would otherwise spoil the session for good. Says
    /// whether there was anything to leave out.
    fn concede(&self, fault: &Fault, request: Request) -> bool {
        // The model's own name may have `vision` in it.
        let words = fault
            .text
            .split([' ', '`', '"', '\''])
            .filter(|word| word.trim_end_matches(['.', ',', ':']) != self.service.model());
        let text = Vec::from_iter(words).join(" ").to_lowercase();
        let blames = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let has_images = request.messages.iter().any(|message| !message.images.is_empty());
        let signed = request
            .messages
            .iter()
            .rfind(|message| !message.reasoning.is_empty())
            .map_or(0, |message| message.number + 1);
        let mut spared = self.spared.lock();
        // llama.cpp answers 500 to an image.
        if has_images
            && (fault.kind == Kind::Refused || text.starts_with("answered 500"))
            && blames(&["image", "vision", "multimodal"])
        {
            !std::mem::replace(&mut spared.images, true)
        } else if fault.kind != Kind::Refused {
            false
        } else if blames(&["reasoning_content", "encrypted content is not supported"]) {
            !std::mem::replace(&mut self.habits.lock().takes_no_reasoning, true)
        } else {
            // A signature can be bound to all that came before it, which a compaction changes.
            blames(&["signature", "thinking", "encrypted"])
                && std::mem::replace(&mut spared.reasoning_before, signed) < signed
        }
    }

    /// None if another try would not help.
    fn pause_before(&self, retry: u32, fault: &Fault) -> Option<Duration> {
        let most = match fault.kind {
            Kind::Passing => self.service.provider.retries,
            Kind::Unreachable => self.service.provider.retries.min(2),
            _ => 0,
        };
        // Uneven, so that many agents do not all come back at once.
        let jitter = 0.75 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 4.0;
        let backoff = (FIRST_WAIT * (1 << retry.min(10))).min(MAX_BACKOFF).mul_f64(jitter);
        Some(fault.wait.unwrap_or(backoff)).filter(|wait| retry < most && *wait <= MAX_WAIT)
    }

    fn describe(&self, fault: &Fault) -> String {
        crate::store::redacted(&format!("the model `{}` {}", self.name, fault.text), &self.secrets)
    }

    fn failure(&self, fault: &Fault) -> Failure {
        let Service { provider, url, .. } = &self.service;
        let hint = match (
            fault.kind,
            fault.wait,
            provider.api_key.iter().flat_map(|key| key.references()).next(),
        ) {
            (Kind::Overflow, ..) => return Failure::Overflow(self.describe(fault)),
            (Kind::Unreachable, ..) => format!(
                "\nhint: check that {} is up, and is the provider's `baseUrl`",
                url.origin().ascii_serialization()
            ),
            (Kind::Unauthorized, _, Some(Reference::Variable { name, .. })) => {
                format!("\nhint: check the key in {name}")
            }
            (Kind::Unauthorized, ..) => {
                "\nhint: check the provider's `apiKey` in settings.json".into()
            }
            (Kind::Passing, Some(wait), _) => {
                format!("\nhint: it asks for a wait of {} s", wait.as_secs())
            }
            _ => String::new(),
        };
        Failure::Other(self.describe(fault) + &hint)
    }

    async fn persist(
        &self,
        request: Request<'_>,
        listener: Listener<'_>,
    ) -> Result<Reply, Failure> {
        let mut retry = 0;
        let reply = loop {
            let fault = match self.service.ask(self.dialect(), request, listener).await {
                Ok(reply) => break reply,
                Err(fault) => fault,
            };
            let conceded = self.concede(&fault, request).then_some(Duration::ZERO);
            let wait = conceded
                .or_else(|| self.pause_before(retry, &fault))
                .ok_or_else(|| self.failure(&fault))?;
            listener(News::Retry { reason: self.describe(&fault), wait });
            tokio::time::sleep(wait).await;
            retry += 1;
        };
        self.learn_window().await;
        Ok(reply)
    }
}

impl Model for Remote {
    fn name(&self) -> &str {
        &self.name
    }

    fn window(&self) -> usize {
        let known = self
            .habits
            .lock()
            .served_window
            .into_iter()
            .chain(self.service.settings().context_window);
        let whole = known.min().unwrap_or(USUAL_WINDOW);
        whole - self.service.max_output().filter(|output| *output <= whole / 4).unwrap_or(0)
    }

    fn reply<'a>(
        &'a self,
        request: Request<'a>,
        listener: Listener<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(self.persist(request, listener))
    }
}
