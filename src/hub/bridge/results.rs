//! Makes a backend's answer one that the client's revision can read. Most need nothing.

use crate::hub::inquiry::Inquiry;
use crate::wire::era::{self, Era};
use crate::wire::{Object, Outcome, Raw, RpcError, code};
use serde_json::{Value, json};

pub fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// The result of a call that failed.
pub fn failure(text: &str) -> Raw {
    json!({"content": [text_block(text)], "isError": true}).into()
}

pub fn adapt(inquiry: &Inquiry, method: &str, outcome: Outcome) -> Outcome {
    if inquiry.era == Era::Modern {
        return era::as_modern(method, outcome);
    }
    let revision = inquiry.client.revision;
    let block = |block| known_block(revision, block);
    match outcome {
        Ok(result) if method == "tools/call" => {
            let result = if result.may_have("structuredContent", |value| !value.starts_with('{')) {
                result.changing("structuredContent", as_object)
            } else {
                result
            };
            Ok(if revision < "2025-06-18" {
                result.changing("content", |content| content.each(block))
            } else {
                result
            })
        }
        Ok(result) if method == "prompts/get" && revision < "2025-06-18" => Ok(result
            .changing("messages", |messages| {
                messages.each(|message| message.changing("content", block))
            })),
        Err(error) if error.code() == Some(code::MISSING_CAPABILITY) => {
            let required = error.0.at(&["data", "requiredCapabilities"]).unwrap_or(Raw::EMPTY);
            let text = format!(
                "the server needs something that this client does not support, {}: {error}",
                required.text()
            );
            match method {
                "tools/call" => Ok(failure(&text)),
                _ => Err(RpcError::internal(text)),
            }
        }
        outcome => outcome,
    }
}

fn as_object(value: Raw) -> Raw {
    if value.is_object() { value } else { Object::default().with("result", value).into() }
}

/// Resource links came in 2025-06-18, and audio in 2025-03-26.
fn known_block(revision: &str, block: Raw) -> Raw {
    let fields = block.object().unwrap_or_default();
    let field = |key| fields.string(key).unwrap_or_default();
    match &*field("type") {
        "resource_link" => text_block(format!("Resource {}: {} {}", field("name"), field("uri"), field("description")).trim_end()).into(),
        "audio" if revision < "2025-03-26" => {
            json!({"type": "resource", "resource": {"uri": "audio:result", "mimeType": field("mimeType"), "blob": field("data")}}).into()
        }
        _ => block,
    }
}
