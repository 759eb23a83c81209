//! What the real services refuse.

use super::Format;
use super::script::{Script, signature};
use crate::http::header;
use anyhow::{Result, bail, ensure};
use axum::http::HeaderMap;
use serde_json::Value;
use std::collections::HashSet;

/// A conversation in any format, as far as its order matters. Calls go by id, or else by name.
#[derive(PartialEq)]
enum Item {
    User,
    Reply,
    Call(String),
    Result(String),
}

/// Gives the number of the model's replies that the request holds, or else a status and a message.
pub fn check(
    format: Format,
    headers: &HeaderMap,
    body: &Value,
    script: &Script,
) -> Result<usize, (u16, String)> {
    let key = match format {
        Format::Anthropic => header(headers, "x-api-key"),
        Format::Gemini => header(headers, "x-goog-api-key"),
        _ => header(headers, "authorization").trim_start_matches("Bearer "),
    };
    if script.key.as_ref().is_some_and(|wanted| wanted != key) {
        return Err((401, format!("Incorrect API key provided: {key}")));
    }
    let checked = || {
        ensure!(format == Format::Gemini || body["model"].is_string(), "model is required");
        ensure!(
            format != Format::Anthropic || !header(headers, "anthropic-version").is_empty(),
            "anthropic-version is required"
        );
        for (text, message) in &script.refuses {
            ensure!(!body.to_string().contains(text), "{message}");
        }
        check_tools(format, body)?;
        check_order(&match format {
            Format::Anthropic => anthropic(body)?,
            Format::Chat | Format::Ollama => chat(format, body)?,
            Format::Responses => responses(body)?,
            Format::Gemini => gemini(body)?,
        })
    };
    checked().map_err(|error| (400, error.to_string()))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn check_tools(format: Format, body: &Value) -> Result<()> {
    ensure!(
        format != Format::Chat || body["tools"] != Value::Array(Vec::new()),
        "tools must not be empty"
    );
    let tools = if format == Format::Gemini {
        &body["tools"][0]["functionDeclarations"]
    } else {
        &body["tools"]
    };
    let mut names = HashSet::new();
    for tool in
        list(tools).iter().filter(|tool| tool["type"].is_null() || tool["type"] == "function")
    {
        let tool = tool.get("function").unwrap_or(tool);
        let name = text(&tool["name"]);
        ensure!(
            is_name(&name) && names.insert(name.clone()),
            "the tool name `{name}` is not valid, or not unique"
        );
        let schema = ["input_schema", "parameters", "parametersJsonSchema"]
            .iter()
            .find_map(|key| tool.get(key));
        let Some(schema) = schema.filter(|schema| schema["type"] == "object") else {
            bail!("the schema of `{name}` must be of type object")
        };
        ensure!(
            ["anyOf", "oneOf", "allOf"].iter().all(|key| schema.get(key).is_none()),
            "the schema of `{name}` has a union at its top level"
        );
        ensure!(!lacks_items(schema), "the schema of `{name}` has an array without items");
    }
    Ok(())
}

fn lacks_items(schema: &Value) -> bool {
    (schema["type"] == "array" && schema.get("items").is_none())
        || schema.as_object().is_some_and(|members| members.values().any(lacks_items))
}

fn check_order(items: &[Item]) -> Result<usize> {
    ensure!(items.first() == Some(&Item::User), "the first message must be the user's");
    ensure!(items.last() != Some(&Item::Reply), "the last message must not be the model's");
    let (mut open, mut replies, mut was_model) = (Vec::new(), 0, false);
    for item in items.iter().chain([&Item::User]) {
        let is_model = matches!(item, Item::Reply | Item::Call(_));
        match item {
            Item::Result(id) => match open.iter().position(|call| *call == id) {
                Some(at) => _ = open.remove(at),
                None => bail!("the result `{id}` follows no call"),
            },
            _ if !(open.is_empty() || is_model && was_model) => {
                bail!("the call `{}` has no result right after it", open[0])
            }
            Item::Call(id) => open.push(id),
            _ => {}
        }
        replies += usize::from(is_model && !was_model);
        was_model = is_model;
    }
    Ok(replies)
}

fn only_keys(body: &Value, known: &str) -> Result<()> {
    match body
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, _)| known.split(' ').all(|own| own != *key))
    {
        Some((key, _)) => bail!("unknown parameter `{key}`"),
        None => Ok(()),
    }
}

fn anthropic(body: &Value) -> Result<Vec<Item>> {
    only_keys(
        body,
        "model stream system tools messages max_tokens thinking output_config temperature",
    )?;
    ensure!(
        body["max_tokens"].as_u64() > body["thinking"]["budget_tokens"].as_u64().or(Some(0)),
        "max_tokens is missing or too small"
    );
    ensure!(
        body.to_string().matches(r#""cache_control":"#).count() <= 4,
        "a maximum of 4 blocks with cache_control may be provided"
    );
    let (mut items, mut ids) = (Vec::new(), HashSet::new());
    for message in list(&body["messages"]) {
        let plain = [serde_json::json!({"type": "text", "text": message["content"]})];
        let blocks = message["content"].as_array().map_or(&plain[..], Vec::as_slice);
        ensure!(!blocks.is_empty(), "messages must have content");
        for block in blocks {
            items.push(match (&*text(&message["role"]), &*text(&block["type"])) {
                (_, "text") if text(&block["text"]).trim().is_empty() => {
                    bail!("text content blocks must be non-empty")
                }
                ("user", "text" | "image") => Item::User,
                ("user", "tool_result") => Item::Result(text(&block["tool_use_id"])),
                ("assistant", "thinking")
                    if block["signature"] != signature(&text(&block["thinking"])) =>
                {
                    bail!("invalid signature in thinking block")
                }
                ("assistant", "text" | "thinking") => Item::Reply,
                ("assistant", "tool_use") => {
                    let id = text(&block["id"]);
                    ensure!(
                        is_name(&id) && ids.insert(id.clone()) && block["input"].is_object(),
                        "the tool_use `{id}` is not valid"
                    );
                    Item::Call(id)
                }
                (role, kind) => bail!("a message of `{role}` cannot have `{kind}`"),
            });
        }
    }
    Ok(items)
}

/// Ollama's is the same but for ids, and for arguments, which are no text there.
fn chat(format: Format, body: &Value) -> Result<Vec<Item>> {
    only_keys(
        body,
        "model stream stream_options tools tool_choice messages max_tokens max_completion_tokens reasoning_effort temperature options think",
    )?;
    let mut items = Vec::new();
    for message in list(&body["messages"]) {
        match &*text(&message["role"]) {
            "system" => ensure!(items.is_empty(), "a system message must come first"),
            "user" => items.push(Item::User),
            "assistant" => items.push(Item::Reply),
            "tool" if message["content"].is_string() => {
                items.push(Item::Result(text(&message["tool_call_id"])))
            }
            role => bail!("the message of `{role}` is not valid"),
        }
        for call in list(&message["tool_calls"]) {
            let arguments = &call["function"]["arguments"];
            let decoded = if format == Format::Chat {
                serde_json::from_str(&text(arguments))?
            } else {
                arguments.clone()
            };
            ensure!(
                decoded.is_object() && text(&call["id"]).len() <= 40,
                "a tool call is not valid"
            );
            items.push(Item::Call(text(&call["id"])));
        }
    }
    Ok(items)
}

fn responses(body: &Value) -> Result<Vec<Item>> {
    ensure!(
        body["reasoning"]["summary"] != "detailed",
        "your organization must be verified to generate reasoning summaries"
    );
    let item = |item: &Value| {
        Ok(match (&*text(&item["type"]), &*text(&item["role"])) {
            ("function_call", _) if item["arguments"].is_string() => {
                Item::Call(text(&item["call_id"]))
            }
            ("function_call_output", _) => Item::Result(text(&item["call_id"])),
            ("reasoning", _) if text(&item["encrypted_content"]).starts_with(&signature("")) => {
                Item::Reply
            }
            ("message" | "", "assistant") => Item::Reply,
            ("message" | "", "user" | "developer" | "system") => Item::User,
            (kind, _) => bail!("the item of type `{kind}` is not valid"),
        })
    };
    list(&body["input"]).iter().map(item).collect()
}

fn gemini(body: &Value) -> Result<Vec<Item>> {
    only_keys(body, "contents systemInstruction tools toolConfig generationConfig")?;
    let (mut items, mut calls) = (Vec::new(), 0);
    for content in list(&body["contents"]) {
        let parts = list(&content["parts"]);
        let count = |key| parts.iter().filter(|part| part.get(key).is_some()).count();
        ensure!(
            !parts.is_empty() && count("functionResponse") == calls,
            "a turn must answer each call of the turn before"
        );
        calls = count("functionCall");
        for part in parts {
            ensure!(
                part.get("thoughtSignature")
                    .is_none_or(|given| text(given).starts_with(&signature(""))),
                "corrupted thought signature"
            );
            items.push(match (part.get("functionCall"), part.get("functionResponse")) {
                (Some(call), _) => Item::Call(text(&call["name"])),
                (_, Some(result)) => Item::Result(text(&result["name"])),
                _ if content["role"] == "model" => Item::Reply,
                _ => Item::User,
            });
        }
    }
    Ok(items)
}
