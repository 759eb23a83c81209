//! A model behind a provider's API: one streamed request, and the retries around it.

use super::convert::Dialect;
use super::fault::{Fault, Kind};
use super::{Failure, Listener, Model, News, Reply, Request};
use crate::config::{Api, ModelSettings, Provider};
use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatStreamEvent, ReasoningEffort, StopReason};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use serde_json::{Value, json};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use url::Url;

const USUAL_WINDOW: usize = 128_000;
/// Anthropic demands a limit, and counts it against the window.
const ANTHROPIC_OUTPUT: usize = 32_000;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A service that asks for a longer wait is given up on.
const MAX_WAIT: Duration = Duration::from_secs(300);
const MAX_REPLY: usize = 16 << 20;

pub struct Remote {
    name: String,
    provider: Provider,
    url: Url,
    target: ServiceTarget,
    headers: Vec<(String, String)>,
    http: reqwest::Client,
    client: genai::Client,
    pub secrets: Vec<String>,
    takes_images: AtomicBool,
    /// What Ollama has loaded the model with.
    served_window: OnceLock<Option<usize>>,
}

impl Remote {
    pub fn new(
        name: String,
        provider: Provider,
        url: Url,
        key: Option<String>,
        mut headers: Vec<(String, String)>,
        http: reqwest::Client,
    ) -> Result<Self> {
        let adapter = match provider.api {
            Api::Anthropic => AdapterKind::Anthropic,
            Api::OpenAiChat => AdapterKind::OpenAI,
            Api::OpenAiResponses => AdapterKind::OpenAIResp,
            Api::Gemini => AdapterKind::Gemini,
            Api::Ollama => AdapterKind::Ollama,
        };
        // genai tells headers apart by letter case, and sends Ollama no key.
        headers.iter_mut().for_each(|(name, _)| {
            *name = name.to_lowercase().replace("authorization", "Authorization")
        });
        if let Some(key) = key.as_ref().filter(|_| provider.api == Api::Ollama) {
            headers.push(("Authorization".into(), format!("Bearer {key}")));
        }
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(url.to_string()),
            auth: AuthData::Key(key.unwrap_or("none".into())),
            model: ModelIden::new(adapter, name.split_once('/').unwrap_or_default().1),
        };
        let client = genai::Client::builder().with_reqwest(http.clone()).build()?;
        let (secrets, served_window) = Default::default();
        Ok(Self {
            name,
            provider,
            url,
            target,
            headers,
            http,
            client,
            secrets,
            takes_images: true.into(),
            served_window,
        })
    }

    fn own_name(&self) -> &str {
        &self.target.model.model_name
    }

    fn settings(&self) -> &ModelSettings {
        self.provider.model(self.own_name())
    }

    fn max_output(&self) -> Option<usize> {
        self.settings()
            .max_output_tokens
            .or((self.provider.api == Api::Anthropic).then_some(ANTHROPIC_OUTPUT))
    }

    fn options(&self, request: Request) -> ChatOptions {
        let (api, settings) = (self.provider.api, self.settings());
        let is_openai = matches!(api, Api::OpenAiChat | Api::OpenAiResponses);
        let mut body = settings.body.clone();
        // genai would ask for a summary, which needs a verified account and a model that reasons.
        if api == Api::OpenAiResponses {
            body.entry("reasoning").or_insert(
                settings.reasoning.map_or(Value::Null, |effort| json!({"effort": effort})),
            );
        }
        // Unless it is given an effort, it takes the end of `qwen3-max` for one. These send none.
        let neutral = if is_openai { ReasoningEffort::Budget(0) } else { ReasoningEffort::Zero };
        let neutral = (api != Api::Ollama
            && ReasoningEffort::from_model_name(self.own_name()).0.is_some())
        .then_some(neutral);
        ChatOptions {
            max_tokens: self.max_output().map(|tokens| tokens.try_into().unwrap_or(u32::MAX)),
            reasoning_effort: settings
                .reasoning
                .and_then(ReasoningEffort::from_keyword)
                .or(neutral),
            // Other services with OpenAI's chat format refuse keys that they do not know.
            prompt_cache_key: request
                .cache_key
                .filter(|_| {
                    api == Api::OpenAiResponses || self.url.domain() == Some("api.openai.com")
                })
                .map(String::from),
            stream_header_timeout: Some(self.provider.stall),
            stream_read_timeout: Some(self.provider.stall),
            capture_usage: Some(true),
            capture_content: Some(true),
            capture_tool_calls: Some(true),
            // For Gemini it asks for thoughts, which not every model has. Signatures come anyway.
            capture_reasoning_content: Some(api != Api::Gemini || settings.reasoning.is_some()),
            extra_headers: Some(self.headers.clone().into()),
            extra_body: Some(body.into()),
            ..ChatOptions::default()
        }
    }

    async fn attempt(&self, request: Request<'_>, listener: Listener<'_>) -> Result<Reply, Fault> {
        let dialect = Dialect {
            api: self.provider.api,
            model: &self.name,
            takes_images: self.takes_images.load(Relaxed),
        };
        let options = self.options(request);
        let mut events = self
            .client
            .exec_chat_stream(self.target.clone(), dialect.request(request), Some(&options))
            .await?
            .stream;
        let (broken, mut size) =
            (|| Fault::new(Kind::Passing, "broke off before the end of its reply"), 0);
        let end = loop {
            match events.next().await.ok_or_else(broken)?? {
                ChatStreamEvent::Chunk(chunk) => {
                    size += chunk.content.len();
                    listener(News::Text(chunk.content));
                }
                ChatStreamEvent::ReasoningChunk(chunk) => {
                    size += chunk.content.len();
                    listener(News::Reasoning(chunk.content));
                }
                ChatStreamEvent::ToolCallChunk(chunk) => {
                    size = size.max(chunk.tool_call.fn_arguments.as_str().map_or(0, str::len))
                }
                ChatStreamEvent::End(end) => break end,
                _ => {}
            }
            if size > MAX_REPLY {
                return Err(Fault::new(
                    Kind::Refused,
                    format!("sent a reply of over {} MiB", MAX_REPLY >> 20),
                ));
            }
        };
        // For some formats genai takes any end of the stream for the end of the reply.
        let is_whole = match self.provider.api {
            Api::Anthropic | Api::OpenAiChat => true,
            Api::Ollama => end.captured_usage.is_some(),
            Api::OpenAiResponses | Api::Gemini => end.captured_stop_reason.is_some(),
        };
        match end.captured_stop_reason.clone() {
            _ if !is_whole => Err(broken()),
            Some(StopReason::ContentFilter(why)) => {
                Err(Fault::new(Kind::Refused, format!("declined to answer ({why})")))
            }
            Some(StopReason::MaxTokens(why)) if why.contains("context") => {
                Err(Fault::new(Kind::Overflow, "ran out of its window"))
            }
            Some(StopReason::Other(why)) if why.starts_with("MALFORMED") || why == "error" => {
                Err(Fault::new(Kind::Passing, format!("failed ({why})")))
            }
            reason => Ok(Reply {
                message: dialect.reply(end),
                is_cut: matches!(reason, Some(StopReason::MaxTokens(_))),
            }),
        }
    }

    /// Ollama drops the start of a request that is too long, and says nothing.
    async fn served_window(&self) -> Option<usize> {
        let request = self.http.get(self.url.join("api/ps").ok()?).timeout(Duration::from_secs(2));
        let loaded: Value = request.send().await.ok()?.json().await.ok()?;
        let is_it = |model: &&Value| {
            model["name"].as_str().is_some_and(|name| {
                [name, name.trim_end_matches(":latest")].contains(&self.own_name())
            })
        };
        loaded["models"].as_array()?.iter().find(is_it)?["context_length"]
            .as_u64()
            .map(|tokens| tokens as usize)
    }

    /// None if another try would not help.
    fn pause_before(&self, retry: u32, fault: &Fault) -> Option<Duration> {
        let most = match fault.kind {
            Kind::Passing => self.provider.retries,
            Kind::Unreachable => self.provider.retries.min(2),
            _ => 0,
        };
        // Uneven, so that many agents do not all come back at once.
        let jitter = 0.75 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 4.0;
        let backoff = (FIRST_WAIT * (1 << retry.min(10))).min(MAX_BACKOFF).mul_f64(jitter);
        Some(fault.wait.unwrap_or(backoff)).filter(|wait| retry < most && *wait <= MAX_WAIT)
    }

    fn describe(&self, fault: &Fault) -> String {
        self.secrets
            .iter()
            .fold(format!("the model `{}` {}", self.name, fault.text), |text, secret| {
                text.replace(secret, "[redacted]")
            })
    }

    fn failure(&self, fault: &Fault) -> Failure {
        let key = self.provider.api_key.iter().flat_map(|key| key.references()).next();
        let hint = match (fault.kind, fault.wait, key) {
            (Kind::Overflow, ..) => return Failure::Overflow(self.describe(fault)),
            (Kind::Unreachable, ..) => format!(
                "\nhint: check that {} is up, and is the provider's `baseUrl`",
                self.url.origin().ascii_serialization()
            ),
            (Kind::Unauthorized, _, Some(crate::config::Reference::Variable { name, .. })) => {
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
            let fault = match self.attempt(request, listener).await {
                Ok(reply) => break reply,
                Err(fault) => fault,
            };
            // An image that the model cannot take would otherwise spoil the session for good.
            let blames_image = ["image", "vision", "multimodal"]
                .iter()
                .any(|word| fault.text.to_lowercase().contains(word))
                && request.messages.iter().any(|message| !message.images.is_empty());
            let wait = match blames_image && self.takes_images.swap(false, Relaxed) {
                true => Duration::ZERO,
                false => self.pause_before(retry, &fault).ok_or_else(|| self.failure(&fault))?,
            };
            listener(News::Retry { reason: self.describe(&fault), wait });
            tokio::time::sleep(wait).await;
            retry += 1;
        };
        if self.provider.api == Api::Ollama && self.served_window.get().is_none() {
            _ = self.served_window.set(self.served_window().await);
        }
        Ok(reply)
    }
}

impl Model for Remote {
    fn name(&self) -> &str {
        &self.name
    }

    fn window(&self) -> usize {
        let known = self
            .served_window
            .get()
            .copied()
            .flatten()
            .into_iter()
            .chain(self.settings().context_window);
        let whole = known.min().unwrap_or(USUAL_WINDOW);
        whole - self.max_output().filter(|output| *output <= whole / 4).unwrap_or(0)
    }

    fn reply<'a>(
        &'a self,
        request: Request<'a>,
        listener: Listener<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(self.persist(request, listener))
    }
}
