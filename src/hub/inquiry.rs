//! A client's request while it is being answered, and the client that made it.

use super::bridge::Question;
use super::consent::Consent;
use crate::wire::era::{self, Era};
use crate::wire::{Message, Notification, Object, Outbox, Raw};
use parking_lot::Mutex;
use std::sync::Arc;

/// A client as it describes itself: once in the legacy era, with each request in the modern.
pub struct Client {
    pub name: Raw,
    pub revision: &'static str,
    pub capabilities: Raw,
}

impl Client {
    pub fn new(revision: &'static str, info: Option<&Raw>, capabilities: Option<&Raw>) -> Self {
        let name = info.and_then(|info| info.member("name")).filter(|name| name.size() <= 128);
        let capabilities = capabilities.filter(|declared| declared.is_object()).cloned();
        Self {
            name: name.unwrap_or(Raw::NULL),
            revision,
            capabilities: capabilities.unwrap_or(Raw::EMPTY),
        }
    }

    pub fn declares(&self, path: &[&str]) -> bool {
        self.capabilities.at(path).is_some_and(|value| value.is_object())
    }
}

pub struct Inquiry {
    pub era: Era,
    pub client: Arc<Client>,
    /// What of its `_meta` goes on to the backend.
    pub meta: Object,
    pub consent: Consent,
    /// What makes an agent's call the same call after a crash.
    pub key: Option<String>,
    pub round: Mutex<Round>,
}

/// A modern client sends its request again to answer questions. This is what each round has anew.
#[derive(Default)]
pub struct Round {
    /// Where messages that belong to the request go.
    pub stream: Outbox,
    pub progress_token: Option<Raw>,
    pub log_level: Option<usize>,
    /// What the client has yet to answer.
    pub questions: Vec<Question>,
    /// How many questions there have been, which makes each key new.
    pub asked: usize,
}

impl Inquiry {
    pub fn new(
        era: Era,
        client: Arc<Client>,
        mut meta: Object,
        stream: Outbox,
        session_level: Option<usize>,
    ) -> Self {
        let log_level = if era == Era::Modern {
            meta.get(era::LOG_LEVEL_KEY).and_then(era::log_level)
        } else {
            session_level
        };
        let round = Round {
            stream,
            progress_token: meta.get("progressToken").cloned(),
            log_level,
            questions: Vec::new(),
            asked: 0,
        };
        era::strip_hop(&mut meta);
        Self { era, client, meta, consent: Consent::ByForm, key: None, round: Mutex::new(round) }
    }

    /// For a call from the command line or an agent, whose progress nobody reads.
    pub fn from_within(client: &str, consent: Consent) -> Self {
        let can_ask = matches!(&consent, Consent::Through(mandator) if mandator.can_ask());
        let capabilities = can_ask.then_some(Raw::literal(r#"{"elicitation":{}}"#));
        let client = Client {
            name: Raw::of(client),
            ..Client::new(era::LEGACY[0], None, capabilities.as_ref())
        };
        let stream = Outbox::default();
        stream.close();
        Self { consent, ..Self::new(Era::Legacy, client.into(), Object::default(), stream, None) }
    }

    pub fn stream(&self) -> Outbox {
        self.round.lock().stream.clone()
    }

    pub fn report_progress(&self, progress: Object) {
        let round = self.round.lock();
        if let Some(token) = &round.progress_token {
            round.stream.send(Message::notification(
                "notifications/progress",
                progress.with("progressToken", token.clone()),
            ));
        }
    }

    /// A legacy client that has set no level gets every message, and a modern one none.
    pub fn log(&self, message: Notification) {
        let round = self.round.lock();
        let threshold = round.log_level.or((self.era == Era::Legacy).then_some(0));
        let level = message.params.get("level").and_then(era::log_level);
        if threshold.zip(level).is_some_and(|(threshold, level)| level >= threshold) {
            round.stream.send(Message::Notification(message));
        }
    }
}
