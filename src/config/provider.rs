//! One entry of `providers`: where some models are, and how to call them.

use super::Template;
use super::reader::{Document, Fields, Node, Result};
use super::server::{template, templates};
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

pub type Providers = BTreeMap<String, Provider>;

/// Those that need no settings.
pub static USUAL_PROVIDERS: LazyLock<Providers> = LazyLock::new(|| {
    let manifest = Document::parse(include_str!("../../manifests/providers.jsonc"));
    let read = |manifest: Document| {
        manifest
            .root()
            .map_or(Ok(Providers::new()), |root| Provider::read_all(root, &Providers::new()))
    };
    manifest.and_then(read).expect("it is tested")
});

#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub api: Api,
    pub base_url: Template,
    pub api_key: Option<Template>,
    pub headers: BTreeMap<String, Template>,
    pub stall: Duration,
    pub retries: u32,
    usual: ModelSettings,
    models: BTreeMap<String, ModelSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Anthropic,
    OpenAiChat,
    OpenAiResponses,
    Gemini,
    Ollama,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelSettings {
    pub context_window: Option<usize>,
    pub max_output_tokens: Option<usize>,
    pub reasoning: Option<&'static str>,
    /// Merged into each request.
    pub body: serde_json::Map<String, serde_json::Value>,
}

impl Provider {
    /// An entry with a name in `usual` changes only the keys that it has.
    pub(super) fn read_all(node: Node, usual: &Providers) -> Result<Providers> {
        let read = |entry: Node| {
            let name = entry.key.to_lowercase();
            let provider = entry.fields(|fields| Self::read(fields, usual.get(&name)))?;
            Ok((name, provider))
        };
        node.entries()?.into_iter().map(read).collect()
    }

    fn read(fields: &mut Fields, usual: Option<&Self>) -> Result<Self> {
        let apis = [
            ("anthropic", Api::Anthropic),
            ("openai-chat", Api::OpenAiChat),
            ("openai-responses", Api::OpenAiResponses),
            ("gemini", Api::Gemini),
            ("ollama", Api::Ollama),
        ];
        let base_url = fields
            .any(&["baseUrl", "url"], template)?
            .or(usual.map(|usual| usual.base_url.clone()));
        let base_url = base_url.ok_or_else(|| {
            fields.node.problem(format!("provider `{}` needs a `baseUrl`", fields.node.key))
        })?;
        let mut provider = Self {
            api: usual.map_or(Api::OpenAiChat, |usual| usual.api),
            base_url,
            api_key: fields
                .get("apiKey", template)?
                .or(usual.and_then(|usual| usual.api_key.clone())),
            headers: fields.get("headers", templates)?.unwrap_or_default(),
            stall: fields.get("stallSeconds", Node::seconds)?.unwrap_or(Duration::from_secs(300)),
            retries: 5,
            usual: usual.map(|usual| usual.usual.clone()).unwrap_or_default().adjusted(fields)?,
            models: BTreeMap::new(),
        };
        fields.fill("api", &mut provider.api, |node| node.choice(&apis))?;
        fields.fill("retries", &mut provider.retries, |node| {
            node.text()?.trim().parse().map_err(|_| node.must_be("a whole number"))
        })?;
        for model in fields.get("models", Node::entries)?.into_iter().flatten() {
            provider.models.insert(
                model.key.into(),
                model.fields(|fields| provider.usual.clone().adjusted(fields))?,
            );
        }
        Ok(provider)
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.headers.values().chain(&self.api_key).chain([&self.base_url])
    }

    pub fn model(&self, name: &str) -> &ModelSettings {
        self.models.get(name).unwrap_or(&self.usual)
    }
}

impl ModelSettings {
    fn adjusted(mut self, fields: &mut Fields) -> Result<Self> {
        let efforts = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
            .map(|name| (name, Some(name)));
        fields.fill("contextWindow", &mut self.context_window, |node| node.count().map(Some))?;
        fields
            .fill("maxOutputTokens", &mut self.max_output_tokens, |node| node.count().map(Some))?;
        fields.fill("reasoning", &mut self.reasoning, |node| node.choice(&efforts))?;
        self.body.extend(fields.get("body", Node::object)?.unwrap_or_default());
        Ok(self)
    }
}
