//! Seeded property tests of the parsers, and of the peer's bookkeeping.

use super::lines::{Line, LineCodec};
use super::*;
use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use proptest::prelude::*;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio_util::codec::Decoder;

/// Values whose keys and text look like the envelope around them.
fn value() -> impl Strategy<Value = Value> {
    let text = || prop_oneof!["id|isError|jsonrpc", r#"[\[\]{}",:\\ \néid]{0,8}"#];
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text().prop_map(Value::from)
    ];
    leaf.prop_recursive(5, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

struct Silent;

impl Handler for Silent {
    async fn request(self: Arc<Self>, _: Request, _: Outbox) -> Outcome {
        Ok(Raw::EMPTY)
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_message_keeps_its_meaning_on_one_line(method in r#"[a-z/"\n]{1,6}"#, payload in value()) {
        for message in [
            json!({"jsonrpc": "2.0", "id": "a", "method": method, "params": {"k\"": payload}}),
            json!({"jsonrpc": "2.0", "method": method}),
            json!([{"jsonrpc": "2.0", "id": 1, "result": payload}]),
        ] {
            let line = Message::parse(format!("{message:#}").into()).unwrap().encode();
            prop_assert!(!line.contains('\n'));
            prop_assert_eq!(line.parse::<Value>().unwrap(), message);
        }
    }

    #[test]
    fn a_damaged_frame_is_refused_or_stays_valid(payload in value(), at: prop::sample::Index, byte: u8) {
        let mut frame = json!({"jsonrpc": "2.0", "id": 1, "method": "m", "params": {"a": payload}}).to_string().into_bytes();
        *at.get_mut(&mut frame) = byte;
        let answer = Message::parse(frame.into()).unwrap_or_else(Malformed::into_response);
        prop_assert!(Raw::parse(&answer.encode()).is_ok());
    }

    #[test]
    fn the_scanner_takes_just_what_a_full_parse_takes(payload in value(), at: prop::sample::Index, mark in r#"[\[\]{}",: 1x\\\n\x0c]?"#) {
        let mut text = json!({"a": payload, "b": [payload]}).to_string();
        let at = text.floor_char_boundary(at.index(text.len()));
        text.replace_range(at..text.ceil_char_boundary(at + 1), &mark);
        let source = text.clone().into();
        let scanned = scan::Scanner::whole(&source, &source, scan::Scanner::object);
        let parsed = text.parse::<Value>().ok().filter(Value::is_object);
        prop_assert_eq!(scanned.map(|object| Raw::from(object).decode().unwrap()), parsed);
    }

    #[test]
    fn the_id_is_found_at_either_end_of_a_frame_with_no_middle(payload in value(), id in 0..99u64) {
        let result = json!({"before": payload, "middle": "x".repeat(100), "after": payload});
        for message in [json!({"jsonrpc": "2.0", "id": id, "result": result}), json!({"result": result, "jsonrpc": "2.0", "id": id})] {
            let frame = message.to_string();
            let (head, tail) = frame.split_once(&"x".repeat(50)).unwrap();
            let outline = Malformed::oversized(head.as_bytes(), tail.as_bytes()).outline;
            prop_assert_eq!(outline.id, Some(Raw::number(id)));
            prop_assert!(outline.is_response && outline.is_json_rpc);
        }
    }

    #[test]
    fn shortcuts_agree_with_a_full_parse(payload in value(), limit in 0..5usize) {
        let raw = Raw::parse(&format!("{payload:#}")).unwrap();
        prop_assert_eq!(raw.nests_deeper_than(limit), depth(&payload) > limit);
        prop_assert_eq!(raw.has_flag("isError"), payload["isError"] == true);
        prop_assert_eq!(raw.member("id").and_then(|id| id.decode()), payload.get("id").cloned());
        if payload.is_object() {
            prop_assert_eq!(&raw.extended(r#""new":1"#).decode::<Value>().unwrap()["new"], &json!(1));
        }
    }

    #[test]
    fn lines_do_not_depend_on_how_they_were_read(lines in prop::collection::vec("[a-z]{0,20}", 0..10), chunk in 1..30usize) {
        let (mut codec, mut buffer, mut found) = (LineCodec::new(12), BytesMut::new(), Vec::new());
        for piece in lines.join("\n").as_bytes().chunks(chunk) {
            buffer.extend_from_slice(piece);
            found.extend(std::iter::from_fn(|| codec.decode(&mut buffer).unwrap()));
        }
        found.extend(codec.decode_eof(&mut buffer).unwrap());
        let found = found.into_iter().map(|line| match line {
            Line::Whole(line) => Some(line),
            Line::Oversized { .. } => None,
        });
        let expected = lines.into_iter().filter(|line| !line.is_empty()).map(|line| (line.len() <= 12).then(|| Bytes::from(line)));
        prop_assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    }

    #[test]
    fn any_text_survives_a_header(text in r"(=\?base64\?)?[ a\n\té?=]{0,8}") {
        let header = headers::encode(&text);
        prop_assert_eq!(headers::decode(&header).unwrap(), text.as_str());
    }

    /// Each call is answered, dropped, left open or never written, in any order.
    #[test]
    fn each_call_ends_exactly_one_way(fates in prop::collection::vec(0..3u8, 0..20), unwritten in 0..3usize) {
        let (peer, handler) = (Arc::<Peer>::default(), Arc::new(Silent));
        let calls: Vec<_> = fates.iter().map(|_| peer.call("m", Object::default())).collect();
        while peer.outbox.try_next().is_some() {}
        let (mut kept, mut cancelled) = (Vec::new(), Vec::new());
        for (index, (call, fate)) in calls.into_iter().zip(&fates).enumerate().rev() {
            let id = Raw::number(index as u64 + 1);
            match fate {
                0 => cancelled.push(Message::notification("notifications/cancelled", Object::default().with("requestId", id))),
                1 => {
                    // The second answer is a stray.
                    for result in [id.clone(), Raw::NULL] {
                        peer.dispatch(&handler, Message::Response { id: id.clone(), outcome: Ok(result) }, &peer.outbox);
                    }
                    kept.push((call, format!("Ok(Ok({id:?}))")));
                }
                _ => kept.push((call, r#"Err(Lost("left"))"#.into())),
            }
        }
        prop_assert_eq!(std::iter::from_fn(|| peer.outbox.try_next()).collect::<Vec<_>>(), cancelled);
        kept.extend((0..unwritten).map(|_| (peer.call("m", Object::default()), r#"Err(NotSent("left"))"#.into())));
        peer.close("left");
        for (mut call, ending) in kept {
            prop_assert_eq!(format!("{:?}", call.answer().now_or_never().unwrap()), ending);
        }
    }
}
