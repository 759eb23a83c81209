//! A reply as each provider streams it.

use super::Format;
use super::script::{Step, signature};
use serde_json::{Value, json};

const OUTPUT_TOKENS: usize = 7;
const CACHED_TOKENS: usize = 3;

pub fn frames(format: Format, step: &Step, tokens: usize) -> Vec<String> {
    let events = match format {
        Format::Anthropic => anthropic(step, tokens),
        Format::Chat => chat(step, tokens),
        Format::Responses => responses(step, tokens),
        Format::Gemini => gemini(step, tokens),
        Format::Ollama => ollama(step, tokens),
    };
    let done = (format == Format::Chat).then(|| "data: [DONE]\n\n".into());
    events.iter().map(|event| frame(format, event)).chain(done).collect()
}

pub fn error(format: Format) -> String {
    frame(
        format,
        &match format {
            Format::Responses => {
                json!({"type": "error", "code": "server_error", "message": "Overloaded"})
            }
            Format::Ollama => json!({"error": "Overloaded"}),
            _ => {
                json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
            }
        },
    )
}

fn frame(format: Format, event: &Value) -> String {
    match format {
        Format::Ollama => format!("{event}\n"),
        Format::Chat | Format::Gemini => format!("data: {event}\n\n"),
        _ => format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default()),
    }
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive([' ', ':'])
}

/// Each call's id, name and arguments as text.
fn calls(step: &Step) -> impl Iterator<Item = (String, &str, String)> {
    step.calls.iter().enumerate().map(|(index, (name, arguments))| {
        (
            format!("call_{}_{index}", step.number),
            &**name,
            arguments.as_str().map_or_else(|| arguments.to_string(), String::from),
        )
    })
}

fn anthropic(step: &Step, tokens: usize) -> Vec<Value> {
    let mut blocks = Vec::from_iter(step.reasoning.iter().map(|text| {
        let deltas = vec![
            json!({"type": "thinking_delta", "thinking": text}),
            json!({"type": "signature_delta", "signature": signature(text)}),
        ];
        (json!({"type": "thinking", "thinking": "", "signature": ""}), deltas)
    }));
    if !step.text.is_empty() {
        blocks.push((
            json!({"type": "text", "text": ""}),
            pieces(&step.text).map(|text| json!({"type": "text_delta", "text": text})).collect(),
        ));
    }
    blocks.extend(calls(step).map(|(id, name, arguments)| {
        let deltas = pieces(&arguments)
            .map(|part| json!({"type": "input_json_delta", "partial_json": part}));
        (json!({"type": "tool_use", "id": id, "name": name, "input": {}}), deltas.collect())
    }));
    let usage = json!({"input_tokens": tokens - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1});
    let mut events = vec![
        json!({"type": "message_start", "message": {"id": "msg", "role": "assistant", "content": [], "usage": usage}}),
        json!({"type": "ping"}),
    ];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = if step.cut {
        "max_tokens"
    } else if step.calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn chat(step: &Step, tokens: usize) -> Vec<Value> {
    let mut deltas = vec![json!({"role": "assistant", "reasoning_content": step.reasoning})];
    deltas.extend(pieces(&step.text).map(|text| json!({"content": text})));
    for (index, (id, name, arguments)) in calls(step).enumerate() {
        deltas.push(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}]}));
        deltas.extend(pieces(&arguments).map(
            |part| json!({"tool_calls": [{"index": index, "function": {"arguments": part}}]}),
        ));
    }
    let reason = if step.cut {
        "length"
    } else if step.calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    };
    let usage = json!({"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS, "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS}});
    let ends = [
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}),
        json!({"choices": [], "usage": usage}),
    ];
    deltas
        .iter()
        .map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}))
        .chain(ends)
        .collect()
}

fn responses(step: &Step, tokens: usize) -> Vec<Value> {
    let mut items = Vec::from_iter(step.reasoning.iter().map(|text| json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": signature(text)})));
    if !step.text.is_empty() {
        items.push(json!({"type": "message", "id": "msg", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}));
    }
    items.extend(calls(step).map(|(id, name, arguments)| {
        // A name with a dot is in a namespace.
        let (namespace, name) = name.split_once('.').map_or((None, name), |(namespace, name)| (Some(namespace), name));
        json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "namespace": namespace, "name": name, "arguments": arguments})
    }));
    let mut events = vec![json!({"type": "response.created", "response": {"id": "resp"}})];
    for (index, item) in items.iter().enumerate() {
        let mut empty = item.clone();
        for (key, nothing) in [("content", json!([])), ("arguments", json!(""))] {
            empty.get_mut(key).into_iter().for_each(|value| *value = nothing.clone());
        }
        events.push(
            json!({"type": "response.output_item.added", "output_index": index, "item": empty}),
        );
        let (kind, text) = match item["arguments"].as_str() {
            Some(arguments) => ("response.function_call_arguments.delta", arguments),
            None => (
                "response.output_text.delta",
                item["content"][0]["text"].as_str().unwrap_or_default(),
            ),
        };
        events.extend(pieces(text).map(|delta| json!({"type": kind, "output_index": index, "item_id": item["id"], "delta": delta})));
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    let usage = json!({
        "input_tokens": tokens, "output_tokens": OUTPUT_TOKENS, "total_tokens": tokens + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
    });
    let status = if step.cut { "incomplete" } else { "completed" };
    events.push(json!({"type": format!("response.{status}"), "response": {"id": "resp", "model": "m", "status": status, "output": items, "usage": usage}}));
    events
}

fn gemini(step: &Step, tokens: usize) -> Vec<Value> {
    let mut parts = Vec::from_iter(pieces(&step.text).map(|text| json!([{"text": text}])));
    let mut calls = Vec::from_iter(
        step.calls
            .iter()
            .map(|(name, arguments)| json!({"functionCall": {"name": name, "args": arguments}})),
    );
    if let Some((first, reasoning)) = calls.first_mut().zip(step.reasoning.as_ref()) {
        first["thoughtSignature"] = signature(reasoning).into();
    }
    parts.extend((!calls.is_empty()).then(|| calls.into()));
    let usage = json!({"promptTokenCount": tokens, "cachedContentTokenCount": CACHED_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS});
    let end = json!({"candidates": [{"finishReason": if step.cut { "MAX_TOKENS" } else { "STOP" }}], "usageMetadata": usage});
    parts
        .iter()
        .map(|parts| json!({"candidates": [{"content": {"role": "model", "parts": parts}}]}))
        .chain([end])
        .collect()
}

fn ollama(step: &Step, tokens: usize) -> Vec<Value> {
    let mut messages = vec![json!({"content": "", "thinking": step.reasoning})];
    messages.extend(pieces(&step.text).map(|text| json!({"content": text})));
    messages.extend(step.calls.iter().map(|(name, arguments)| json!({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]})));
    let end = json!({
        "done": true, "done_reason": if step.cut { "length" } else { "stop" },
        "prompt_eval_count": tokens, "prompt_eval_cached_count": CACHED_TOKENS, "eval_count": OUTPUT_TOKENS,
    });
    messages.iter().map(|message| json!({"message": message, "done": false})).chain([end]).collect()
}
