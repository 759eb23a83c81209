//! Between khabot's messages and genai's.

use super::{Request, Tool};
use crate::config::{Api, digest};
use crate::store::shelf::{Image, Message, Role, Thought, ToolCall, Usage};
use genai::chat::{
    self, CacheControl, ChatMessage, ChatRequest, ContentPart, StreamEnd, ToolResponse,
};
use serde_json::{Value, json};

/// genai would put the provider's own tool in the place of one of these.
const RESERVED: [&str; 7] = [
    "web_search",
    "googleSearch",
    "google_search",
    "googleMaps",
    "codeExecution",
    "urlContext",
    "fileSearch",
];

pub struct Dialect<'a> {
    pub api: Api,
    pub model: &'a str,
    pub takes_images: bool,
    /// The number of the first message whose reasoning is sent back.
    pub reasoning_from: usize,
}

/// A name that a model made up may be one that its own service refuses.
fn outer_name(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    format!("{plain:.64}{}", if name.is_empty() || RESERVED.contains(&name) { "_" } else { "" })
}

fn inner_name(name: &str) -> String {
    name.strip_suffix('_').filter(|stem| RESERVED.contains(stem)).unwrap_or(name).into()
}

impl Dialect<'_> {
    pub fn request(&self, request: Request) -> ChatRequest {
        let mut messages = Vec::new();
        for group in request.messages.chunk_by(|_, next| next.role == Role::Tool) {
            match group[0].role {
                Role::Assistant => self.add_step(&mut messages, &group[0], &group[1..]),
                Role::Reminder => messages
                    .push(ChatMessage::user(format!("<reminder>\n{}\n</reminder>", group[0].text))),
                Role::User | Role::Tool => {
                    messages.push(self.with_images(&group[0].text, group[0].images.iter()))
                }
            }
        }
        let (mut system, is_marked) = (
            Some(request.system.to_owned()),
            self.api == Api::Anthropic && request.cache_key.is_some(),
        );
        // Anthropic caches only up to marks, and looks back just 20 blocks from each. The end of the
        // request before is marked too, so a step of many calls still finds it.
        if is_marked {
            let previous = messages
                .iter()
                .rposition(|message| message.role == chat::ChatRole::Assistant)
                .unwrap_or(0);
            for end in [previous, messages.len()].into_iter().filter(|end| *end > 0) {
                messages[end - 1].options = Some(CacheControl::Ephemeral.into());
            }
            messages.splice(
                ..0,
                system
                    .take()
                    .map(|text| ChatMessage::system(text).with_options(CacheControl::Ephemeral)),
            );
        }
        let tools = (!request.tools.is_empty())
            .then(|| request.tools.iter().map(|tool| self.tool(tool)).collect());
        ChatRequest { system, messages, tools, ..ChatRequest::default() }
    }

    fn tool(&self, Tool { name, description, schema }: &Tool) -> chat::Tool {
        // Responses is strict unless told, and its models then fill in every optional argument.
        let strict = (self.api == Api::OpenAiResponses).then_some(false);
        chat::Tool {
            strict,
            ..chat::Tool::new(outer_name(name))
                .with_description(description)
                .with_schema(schema.clone())
        }
    }

    /// A reply and the results of its calls.
    fn add_step(&self, messages: &mut Vec<ChatMessage>, reply: &Message, results: &[Message]) {
        let is_own = reply.model.as_deref() == Some(self.model);
        let has_reasoning = is_own && reply.number >= self.reasoning_from;
        let call = |(index, call): (usize, &ToolCall)| chat::ToolCall {
            // Providers have different rules for ids, and nine letters or digits suit them all.
            call_id: if is_own {
                call.id.clone()
            } else {
                digest(&(reply.number, index))[..9].into()
            },
            fn_name: outer_name(&call.name),
            fn_arguments: if call.arguments.is_object() {
                call.arguments.clone()
            } else {
                json!({})
            },
            thought_signatures: call.signatures.clone().filter(|_| has_reasoning),
        };
        let calls = Vec::from_iter(reply.calls.iter().enumerate().map(call));
        if calls.is_empty() && reply.text.trim().is_empty() {
            return;
        }
        let answers = Vec::from_iter(
            calls.iter().zip(results).map(|(call, result)| self.result(call, result)),
        );
        let thought = |thought: &Thought| match thought.clone() {
            Thought::Text(text) => ContentPart::ReasoningContent(text),
            Thought::Signature(signature) => ContentPart::ThoughtSignature(signature),
            Thought::Opaque(data) => ContentPart::from_custom(data, None),
        };
        let mut parts =
            Vec::from_iter(reply.reasoning.iter().filter(|_| has_reasoning).map(thought));
        parts.extend((!reply.text.trim().is_empty()).then(|| ContentPart::from_text(&reply.text)));
        parts.extend(calls.into_iter().map(ContentPart::ToolCall));
        messages.push(ChatMessage::assistant(parts));
        if self.api == Api::Anthropic {
            return messages.extend((!answers.is_empty()).then(|| ChatMessage::tool(answers)));
        }
        messages.extend(answers.into_iter().map(|answer| ChatMessage::tool(vec![answer])));
        let mut images = results.iter().flat_map(|result| &result.images).peekable();
        if images.peek().is_some() {
            messages.push(self.with_images("The images in those results:", images));
        }
    }

    /// Only Anthropic's results have an error flag and images.
    fn result(&self, call: &chat::ToolCall, result: &Message) -> ContentPart {
        if self.api != Api::Anthropic {
            let text = format!("{}{}", if result.is_error { "Error: " } else { "" }, result.text);
            return ContentPart::ToolResponse(ToolResponse::from_tool_call(call, text));
        }
        let image = |image: &Image| match self.data(image) {
            Ok(data) => {
                json!({"type": "image", "source": {"type": "base64", "media_type": image.mime_type, "data": &*data}})
            }
            Err(note) => json!({"type": "text", "text": note}),
        };
        let content = match result.images.is_empty() {
            true => json!(result.text),
            false => [json!({"type": "text", "text": result.text})]
                .into_iter()
                .chain(result.images.iter().map(image))
                .collect(),
        };
        let mut block =
            json!({"type": "tool_result", "tool_use_id": call.call_id, "content": content});
        if result.is_error {
            block["is_error"] = Value::Bool(true);
        }
        ContentPart::from_custom(block, None)
    }

    fn with_images<'a>(&self, text: &str, images: impl Iterator<Item = &'a Image>) -> ChatMessage {
        let part = |image: &Image| {
            self.data(image).map_or_else(ContentPart::from_text, |data| {
                ContentPart::from_binary_base64(&image.mime_type, data, None)
            })
        };
        ChatMessage::user(Vec::from_iter(
            [ContentPart::from_text(text)].into_iter().chain(images.map(part)),
        ))
    }

    fn data(&self, image: &Image) -> Result<std::sync::Arc<str>, &'static str> {
        image
            .data
            .clone()
            .filter(|_| self.takes_images)
            .ok_or("[An image that cannot be shown to you.]")
    }

    pub fn reply(&self, end: StreamEnd) -> Message {
        let (usage, count) = (end.captured_usage.unwrap_or_default(), |tokens: Option<i32>| {
            tokens.unwrap_or(0).max(0) as usize
        });
        let mut message = Message {
            model: Some(self.model.into()),
            usage: Some(Usage {
                input_tokens: count(usage.prompt_tokens),
                cached_tokens: count(
                    usage.prompt_tokens_details.and_then(|details| details.cached_tokens),
                ),
                output_tokens: count(usage.completion_tokens),
            }),
            ..Message::new(Role::Assistant, "")
        };
        for part in end.captured_content.into_iter().flatten() {
            match part {
                ContentPart::Text(text) => message.text += &text,
                ContentPart::ReasoningContent(text) => message.reasoning.push(Thought::Text(text)),
                ContentPart::ThoughtSignature(signature) => {
                    message.reasoning.push(Thought::Signature(signature))
                }
                ContentPart::Custom(custom) => message.reasoning.push(Thought::Opaque(custom.data)),
                ContentPart::ToolCall(call) => message.calls.push(self.call(call)),
                ContentPart::Binary(_) | ContentPart::ToolResponse(_) => {}
            }
        }
        // Anthropic's is among the parts, each with its signature.
        if self.api != Api::Anthropic {
            message.reasoning.extend(end.captured_reasoning_content.map(Thought::Text));
        }
        message
    }

    fn call(&self, call: chat::ToolCall) -> ToolCall {
        let arguments = match call.fn_arguments {
            Value::Null => json!({}),
            Value::String(text) if text.trim().is_empty() => json!({}),
            // Some models encode them twice.
            Value::String(text) => {
                serde_json::from_str(&text).ok().filter(Value::is_object).unwrap_or(text.into())
            }
            arguments => arguments,
        };
        ToolCall {
            id: Some(call.call_id)
                .filter(|id| !id.is_empty())
                .unwrap_or_else(|| crate::config::random_id()[..9].into()),
            name: inner_name(&call.fn_name),
            arguments,
            // For the others they are copies of what the reasoning has.
            signatures: call.thought_signatures.filter(|_| self.api == Api::Gemini),
        }
    }
}
