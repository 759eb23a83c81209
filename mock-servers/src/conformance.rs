//! The fixed names and answers that the official conformance suite expects of a server.

use crate::features::{form, inputs, log, missing, sampling};
use crate::server::{Reply, Request, error};
use crate::tools::say;
use serde_json::{Value, json};
use std::time::Duration;

/// One transparent pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";
/// A WAV header with no samples.
const WAV: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=";
const MRTR: &str = "test_input_required_result_";

const TOOLS: &str = "simple_text image_content audio_content embedded_resource multiple_content_types error_handling \
    tool_with_logging tool_with_progress sampling elicitation elicitation_sep1034_defaults elicitation_sep1330_enums \
    missing_capability streaming_elicitation logging_tool trigger_tool_change trigger_prompt_change";
const MRTR_TOOLS: &str = "elicitation sampling list_roots request_state multiple_inputs multi_round tampered_state capabilities";
const PROMPTS: &str = "simple_prompt prompt_with_arguments prompt_with_embedded_resource prompt_with_image input_required_result_prompt";

fn text(text: impl ToString) -> Value {
    json!({"type": "text", "text": text.to_string()})
}

fn image() -> Value {
    json!({"type": "image", "data": PNG, "mimeType": "image/png"})
}

fn embedded(uri: &Value) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}})
}

fn field(name: &str) -> Value {
    form(&format!("Your {name}?"), json!({name: {"type": "string"}}))
}

pub async fn answer(method: &str, request: &Request) -> Result<Reply, Reply> {
    let params = &request.params;
    let named = |prefix: &str, names: &str| {
        Vec::from_iter(names.split_whitespace().map(|name| format!("{prefix}{name}")))
    };
    let added = request.server.state().added_tools.clone();
    let resource =
        |name| json!({"uri": format!("test://{name}"), "name": name, "description": name});
    Ok(Reply::Result(match method {
        "tools/call" => return call(params["name"].as_str().unwrap_or_default(), request).await,
        "tools/list" => {
            let tool = |name| json!({"name": name, "description": name, "inputSchema": {"type": "object"}});
            let names = [named("test_", TOOLS), named(MRTR, MRTR_TOOLS), added].concat();
            let mirrored = crate::features::definitions()
                .into_iter()
                .filter(|tool| tool["name"] == "mirrored");
            json!({"tools": Vec::from_iter(names.iter().map(tool).chain(mirrored))})
        }
        "prompts/list" => {
            let prompt = |name| json!({"name": name, "description": name, "arguments": [{"name": "arg1"}, {"name": "arg2"}]});
            json!({"prompts": Vec::from_iter([named("test_", PROMPTS), added].concat().iter().map(prompt))})
        }
        "prompts/get" => {
            let content = match params["name"].as_str().unwrap_or_default() {
                "test_prompt_with_image" => image(),
                "test_prompt_with_embedded_resource" => {
                    embedded(&params["arguments"]["resourceUri"])
                }
                "test_input_required_result_prompt" => {
                    text(inputs(request, json!({"user_context": field("context")}), "s").await?)
                }
                _ => text(format!("A prompt with {}", params["arguments"])),
            };
            json!({"messages": [{"role": "user", "content": content}]})
        }
        "resources/list" => {
            json!({"resources": (["static-text", "static-binary", "watched-resource"].map(resource))})
        }
        "resources/templates/list" => {
            json!({"resourceTemplates": [{"uriTemplate": "test://template/{id}/data", "name": "data"}]})
        }
        "resources/read" => match params["uri"].as_str().unwrap_or_default() {
            uri @ "test://static-binary" => {
                json!({"contents": [{"uri": uri, "mimeType": "image/png", "blob": PNG}]})
            }
            uri if uri.contains("nonexistent") => {
                let code = if request.is_modern { -32602 } else { -32002 };
                return Err(Reply::Error(
                    json!({"code": code, "message": "Resource not found", "data": {"uri": uri}}),
                ));
            }
            uri => {
                json!({"contents": [{"uri": uri, "mimeType": "text/plain", "text": format!("The content of {uri}")}]})
            }
        },
        "completion/complete" => json!({"completion": {"values": ["paris"]}}),
        _ => return Err(error(-32601, "Method not found")),
    }))
}

async fn call(name: &str, request: &Request) -> Result<Reply, Reply> {
    let content = |blocks: Value| Ok(Reply::Result(json!({"content": blocks})));
    let ask = async |questions: Value| {
        Ok(say(format!("state-ok: {}", inputs(request, questions, "signed").await?)))
    };
    let roots = json!({"method": "roots/list", "params": {}});
    let choices = |keyword: &str| json!({keyword: [{"const": "value1", "title": "First"}, {"const": "value2", "title": "Second"}]});
    match name.strip_prefix(MRTR).map_or(name.trim_start_matches("test_").to_owned(), |name| format!("mrtr {name}")).as_str() {
        "image_content" => content(json!([image()])),
        "audio_content" => content(json!([{"type": "audio", "data": WAV, "mimeType": "audio/wav"}])),
        "embedded_resource" => content(json!([embedded(&json!("test://embedded"))])),
        "multiple_content_types" => content(json!([text("Several"), image(), embedded(&json!("test://mixed"))])),
        "error_handling" => Ok(Reply::Result(json!({"content": [text("It failed, as asked")], "isError": true}))),
        "tool_with_logging" | "logging_tool" | "tool_with_progress" => {
            for progress in [0, 50, 100] {
                let token = &request.params["_meta"]["progressToken"];
                request.notify("notifications/progress", json!({"progressToken": token, "progress": progress, "total": 100}));
                log(request, "info", &format!("{progress}% done"));
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Ok(say("Done"))
        }
        "missing_capability" if request.capabilities()["sampling"].is_null() => Err(missing(json!({"sampling": {}}))),
        "trigger_tool_change" | "trigger_prompt_change" => {
            let list = if name.contains("tool") { "tools" } else { "prompts" };
            let count = request.server.state().added_tools.len();
            request.server.state().added_tools.push(format!("added_{count}"));
            request.server.announce(&format!("{list}ListChanged"), &format!("notifications/{list}/list_changed"), json!({}));
            Ok(say("Changed"))
        }
        "sampling" | "mrtr sampling" | "mrtr capabilities" => ask(json!({"capital_question": sampling("The capital of France?")})).await,
        "elicitation" | "streaming_elicitation" | "mrtr elicitation" => ask(json!({"user_name": field("name")})).await,
        "mrtr request_state" | "mrtr tampered_state" => ask(json!({"confirm": field("ok")})).await,
        "mrtr list_roots" => ask(json!({"client_roots": roots})).await,
        "mrtr multiple_inputs" => ask(json!({"user_name": field("name"), "greeting": sampling("Greet"), "client_roots": roots})).await,
        "mrtr multi_round" => {
            if request.params["requestState"] != "signed" {
                inputs(request, json!({"step1": field("name")}), "first").await?;
            }
            ask(json!({"step2": field("color")})).await
        }
        "elicitation_sep1034_defaults" => {
            let properties = json!({
                "name": {"type": "string", "default": "John Doe"},
                "age": {"type": "integer", "default": 30},
                "score": {"type": "number", "default": 95.5},
                "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
                "verified": {"type": "boolean", "default": true},
            });
            ask(json!({"defaults": form("Review these", properties)})).await
        }
        "elicitation_sep1330_enums" => {
            let untitled = json!({"type": "string", "enum": ["option1", "option2", "option3"]});
            let properties = json!({
                "untitledSingle": untitled,
                "titledSingle": {"type": "string", "oneOf": choices("oneOf")["oneOf"]},
                "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
                "untitledMulti": {"type": "array", "items": untitled},
                "titledMulti": {"type": "array", "items": choices("anyOf")},
            });
            ask(json!({"enums": form("Choose", properties)})).await
        }
        _ => Ok(say("A simple text.")),
    }
}
