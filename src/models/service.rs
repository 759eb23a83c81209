//! One streamed request to a provider's API.

use super::chat_frames::ChatFrames;
use super::convert::Dialect;
use super::fault::{Fault, Kind};
use super::{Listener, News, Reply, Request};
use crate::config::{Api, ModelSettings, Provider};
use anyhow::Result;
use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatStreamEvent, ReasoningEffort, StopReason};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use url::Url;

/// Anthropic demands a limit, and counts it against the window.
const ANTHROPIC_OUTPUT: usize = 32_000;
const MAX_REPLY: usize = 16 << 20;

pub struct Service {
    pub provider: Provider,
    pub url: Url,
    target: ServiceTarget,
    headers: Vec<(String, String)>,
    http: reqwest::Client,
    client: genai::Client,
}

impl Service {
    pub fn new(
        model: &str,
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
            model: ModelIden::new(adapter, model),
        };
        let client = genai::Client::builder().with_reqwest(http.clone()).build()?;
        Ok(Self { provider, url, target, headers, http, client })
    }

    pub fn model(&self) -> &str {
        &self.target.model.model_name
    }

    pub fn settings(&self) -> &ModelSettings {
        self.provider.model(self.model())
    }

    pub fn max_output(&self) -> Option<usize> {
        self.settings()
            .max_output_tokens
            .or((self.provider.api == Api::Anthropic).then_some(ANTHROPIC_OUTPUT))
    }

    fn effort(&self) -> Option<ReasoningEffort> {
        // genai takes the end of a name such as `qwen3-max` for an effort, unless it is given one.
        let has_suffix = ReasoningEffort::from_model_name(self.model()).0.is_some();
        match (self.settings().reasoning, self.provider.api) {
            (Some("none"), Api::Gemini) => Some(ReasoningEffort::Budget(0)),
            (Some(effort), _) => ReasoningEffort::from_keyword(effort),
            (None, Api::OpenAiChat | Api::OpenAiResponses) if has_suffix => {
                Some(ReasoningEffort::Budget(0))
            }
            (None, Api::Anthropic) if has_suffix => Some(ReasoningEffort::Zero),
            (None, _) => None,
        }
    }

    fn options(&self, dialect: &Dialect, request: Request) -> ChatOptions {
        let (api, settings) = (self.provider.api, self.settings());
        let mut body = settings.body.clone();
        // genai would ask for a summary, which needs a verified account and a model that reasons.
        if api == Api::OpenAiResponses {
            body.entry("reasoning").or_insert(
                settings.reasoning.map_or(Value::Null, |effort| json!({"effort": effort})),
            );
        }
        // Other services with OpenAI's chat format refuse keys that they do not know.
        let takes_cache_key =
            api == Api::OpenAiResponses || self.url.domain() == Some("api.openai.com");
        let wants_reasoning = match api {
            // There it asks for thoughts, which not every model has. Signatures come anyway.
            Api::Gemini => settings.reasoning.is_some_and(|effort| effort != "none"),
            _ => dialect.reasoning_from != usize::MAX,
        };
        ChatOptions {
            max_tokens: self.max_output().map(|tokens| tokens.try_into().unwrap_or(u32::MAX)),
            reasoning_effort: self.effort(),
            prompt_cache_key: request.cache_key.filter(|_| takes_cache_key).map(String::from),
            stream_header_timeout: Some(self.provider.stall),
            stream_read_timeout: Some(self.provider.stall),
            capture_usage: Some(true),
            capture_content: Some(true),
            capture_tool_calls: Some(api != Api::OpenAiChat),
            capture_reasoning_content: Some(wants_reasoning),
            extra_headers: Some(self.headers.clone().into()),
            extra_body: Some(body.into()),
            ..ChatOptions::default()
        }
    }

    pub async fn ask(
        &self,
        dialect: Dialect<'_>,
        request: Request<'_>,
        listener: Listener<'_>,
    ) -> Result<Reply, Fault> {
        let (mut options, frames) = (self.options(&dialect, request), Arc::<ChatFrames>::default());
        options.raw_frame_sink = (dialect.api == Api::OpenAiChat).then(|| frames.clone() as _);
        let mut events = self
            .client
            .exec_chat_stream(self.target.clone(), dialect.request(request), Some(&options))
            .await?
            .stream;
        let (broken, mut size) =
            (|| Fault::new(Kind::Passing, "broke off before the end of its reply"), 0);
        let mut end = loop {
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
            if size + frames.size() > MAX_REPLY {
                return Err(Fault::new(
                    Kind::Refused,
                    format!("sent a reply of over {} MiB", MAX_REPLY >> 20),
                ));
            }
        };
        end.captured_content.get_or_insert_default().extend(frames.take());
        // For some formats genai takes any end of the stream for the end of the reply.
        let is_whole = match dialect.api {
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

    /// Ollama drops the start of a request that is too long and says nothing, but it tells what
    /// window a model has been loaded with.
    pub async fn served_window(&self) -> Option<usize> {
        let url = self.url.join("api/ps").ok().filter(|_| self.provider.api == Api::Ollama)?;
        let request = self
            .headers
            .iter()
            .fold(self.http.get(url), |request, (name, value)| request.header(name, value));
        let loaded: Value =
            request.timeout(Duration::from_secs(2)).send().await.ok()?.json().await.ok()?;
        let is_it = |model: &&Value| {
            model["name"].as_str().is_some_and(|name| {
                [name, name.trim_end_matches(":latest")].contains(&self.model())
            })
        };
        loaded["models"].as_array()?.iter().find(is_it)?["context_length"]
            .as_u64()
            .map(|tokens| tokens as usize)
    }
}
