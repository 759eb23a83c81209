//! Raw JSON and its frames, held against what serde_json makes of the same bytes.

use bytes::{Bytes, BytesMut};
use khabot::fuzzing::lines::{Line, LineCodec};
use khabot::fuzzing::{Message, Outline, Raw, json_path};
use serde_json::{Value, json};
use tokio_util::codec::Decoder;

pub fn frame(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).map(|text| text.trim_start_matches('\u{feff}').trim_ascii());
    let value = text.ok().and_then(|text| text.parse::<Value>().ok());
    let message = match Message::parse(Bytes::copy_from_slice(input)) {
        Ok(message) => message,
        Err(malformed) => {
            let reason = format!("{:?}", malformed.error);
            let is_excused = ["duplicate field", "more than"].iter().any(|it| reason.contains(it));
            assert!(is_excused || !value.as_ref().is_some_and(is_valid), "{reason}");
            let answer = malformed.into_response();
            assert_eq!(Message::parse(answer.encode().into()).unwrap(), answer);
            return Some(());
        }
    };
    assert!(Raw::parse(text.unwrap()).is_ok());
    let line = message.encode();
    assert!(!line.contains(['\n', '\r']));
    assert_eq!(Message::parse(line.clone().into()).unwrap(), message);
    if let Message::Request(request) = &message {
        let outline = Outline::of(line.as_bytes());
        assert_eq!(outline.id.as_ref(), Some(&request.id));
        assert_eq!(outline.method.as_deref(), Some(&*request.method));
    }
    let value = value?;
    assert!(is_valid(&value));
    assert_eq!(meaning(&line.parse().unwrap()), meaning(&value));
    Some(())
}

fn is_valid(frame: &Value) -> bool {
    let is_message = |it: &Value| {
        let is_call = it["method"].is_string()
            && (it["params"].is_null() || it["params"].is_object())
            && it.get("id").is_none_or(|id| id.is_string() || id.is_number());
        let is_answer =
            it["method"].is_null() && (it.get("result").is_some() || !it["error"].is_null());
        it["jsonrpc"] == "2.0" && (is_call || is_answer)
    };
    match frame.as_array() {
        Some(batch) => !batch.is_empty() && batch.iter().all(is_message),
        None => is_message(frame),
    }
}

/// All that a relay must keep of a frame.
fn meaning(it: &Value) -> Value {
    match it {
        Value::Array(batch) => batch.iter().map(meaning).collect(),
        _ if it["method"].is_string() => {
            json!([it["id"], it["method"], it["params"].as_object().filter(|all| !all.is_empty())])
        }
        _ if it["error"].is_null() => json!({"id": it["id"], "result": it["result"]}),
        _ => json!({"id": it["id"], "error": it["error"]}),
    }
}

/// Lines do not depend on the pieces that they were read in.
pub fn lines(input: &[u8]) -> Option<()> {
    let (&[limit, piece], stream) = input.split_first_chunk()?;
    let (mut codec, mut buffer) = (LineCodec::new(limit.into()), BytesMut::new());
    let mut found = Vec::new();
    for piece in stream.chunks(usize::from(piece) + 1) {
        buffer.extend_from_slice(piece);
        found.extend(std::iter::from_fn(|| codec.decode(&mut buffer).unwrap()));
    }
    found.extend(std::iter::from_fn(|| codec.decode_eof(&mut buffer).unwrap()));
    let is_oversized = |line: &[u8]| line.len() > limit.into();
    let expected = stream.split(|byte| *byte == b'\n');
    let expected =
        Vec::from_iter(expected.filter(|line| is_oversized(line) || !line.trim_ascii().is_empty()));
    assert_eq!(found.len(), expected.len());
    for (found, line) in found.into_iter().zip(expected) {
        assert!(match found {
            Line::Whole(whole) => !is_oversized(line) && whole == line,
            Line::Oversized { head, tail } => {
                is_oversized(line) && line.starts_with(&head) && line.ends_with(&tail)
            }
        });
    }
    Some(())
}

/// None if the two may differ. Of a repeated key, `Raw` gives the first value and serde_json the
/// last. And its quick search does not look for an ASCII letter or digit that is written as an escape.
fn both(text: &str) -> Option<(Raw, Value)> {
    fn repeats_a_key(raw: &Raw) -> bool {
        raw.items().iter().flatten().any(repeats_a_key)
            || raw.object().is_some_and(|object| {
                object.repeated_key().is_some() || object.iter().any(|(_, it)| repeats_a_key(it))
            })
    }
    let mut escaped =
        text.split("\\u00").skip(1).filter_map(|rest| u8::from_str_radix(rest.get(..2)?, 16).ok());
    escaped.all(|byte| !byte.is_ascii_alphanumeric() && byte != b'_').then_some(())?;
    let value = text.parse().ok()?;
    let raw = Raw::parse(text).unwrap();
    (!repeats_a_key(&raw)).then_some((raw, value))
}

/// What `Raw` answers without a full parse.
pub fn shortcuts(input: &[u8]) -> Option<()> {
    let (raw, value) = both(str::from_utf8(input).ok()?)?;
    let decoded = |raw: &Raw| raw.decode::<Value>().unwrap();
    assert_eq!(decoded(&raw), value);
    assert_eq!(raw.string().as_deref(), value.as_str());
    assert_eq!(raw.lossy_string().as_deref(), value.as_str());
    assert_eq!(
        raw.items().map(|items| items.iter().map(decoded).collect()),
        value.as_array().cloned()
    );
    assert_eq!(raw.object().is_some(), value.is_object());
    let mut members = value.as_object()?.clone();
    assert_eq!(decoded(&raw.object().unwrap().into()), value);
    for key in members.keys().map(String::as_str).chain(["isError"]) {
        assert_eq!(raw.member(key).as_ref().map(decoded).as_ref(), value.get(key), "{key:?}");
    }
    assert_eq!(raw.has_flag("isError"), value["isError"] == true);
    members.insert("added".into(), 1.into());
    assert_eq!(decoded(&raw.extended(r#""added":1"#)), Value::from(members));
    Some(())
}

/// The first line is a path, and the rest a document.
pub fn path(input: &[u8]) -> Option<()> {
    let (path, document) = str::from_utf8(input).ok()?.split_once('\n')?;
    let (raw, value) = both(document)?;
    let select = |path: &str| json_path::select(&raw, path).map(|it| it.decode::<Value>().unwrap());
    let (picked, parts) = (select(path), parts(&value, String::new()));
    if let Ok(picked) = picked {
        let is_part = |picked: &Value| parts.iter().any(|(_, part)| *part == picked);
        assert!(is_part(&picked) || picked.as_array().unwrap().iter().all(is_part));
    }
    // Paths are trimmed, and their length is limited.
    let usable =
        parts.iter().filter(|(pointer, _)| pointer.trim() == pointer && pointer.len() < 128);
    usable.for_each(|(pointer, part)| assert_eq!(&select(pointer).unwrap(), *part));
    Some(())
}

/// Each value inside `value`, with its JSON Pointer.
fn parts(value: &Value, pointer: String) -> Vec<(String, &Value)> {
    let members = value.as_object().into_iter().flatten();
    let members = members.map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it));
    let items =
        value.as_array().into_iter().flatten().zip(0..).map(|(it, at)| (at.to_string(), it));
    let inner = members.chain(items).flat_map(|(step, it)| parts(it, format!("{pointer}/{step}")));
    inner.chain([(pointer.clone(), value)]).collect()
}
