//! Bad frames get a clear error, and disturb nobody.

use crate::support::*;

#[test]
fn each_bad_frame_gets_an_error_that_names_its_fault() {
    let call = |params: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#)
            .into_bytes()
    };
    let deep = format!(
        r#"{{"name":"m__echo","arguments":{{"a":{}{}}}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let cases: [(Vec<u8>, Value, i64, &str); 14] = [
        (b"hello".into(), Value::Null, -32700, "invalid JSON"),
        (b"{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"\xff\"}".into(), json!(7), -32700, "utf-8"),
        (call("{\"name\":\"m__echo"), json!(7), -32700, "invalid JSON"),
        (b"42".into(), Value::Null, -32600, "not an object"),
        (b"[]".into(), Value::Null, -32600, "batch"),
        (br#"{"id":7,"method":"ping"}"#.into(), json!(7), -32600, "jsonrpc"),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.into(), Value::Null, -32600, "`id`"),
        (
            br#"{"jsonrpc":"2.0","id":7,"method":"ping","method":"tools/call"}"#.into(),
            json!(7),
            -32600,
            "duplicate field `method`",
        ),
        (
            call(r#"{"name":"m__echo","name":"m__crash"}"#),
            json!(7),
            -32600,
            "duplicate field `name`",
        ),
        (
            call(r#"{"name":"m__echo","n\u0061me":"m__crash"}"#),
            json!(7),
            -32600,
            "duplicate field `name`",
        ),
        (call(r#"{"name":"m__echo","Name":"crash"}"#), json!(7), -32600, "duplicate field `Name`"),
        (call("[1]"), json!(7), -32600, "an object"),
        (call(&deep), json!(7), -32600, "256 levels"),
        (call(r#"{"name":5}"#), json!(7), -32602, "`name` must be a string"),
    ];
    let hub = Hub::of(&[("m", "good")]);
    for transport in [Transport::Stdio, Transport::Http] {
        let mut client = hub.client(transport, Era::Legacy);
        for (frame, id, code, fault) in &cases {
            client.send_bytes(frame, &Value::Null);
            let response: Value = client.next_line().parse().unwrap();
            assert_eq!(
                (&response["id"], &response["error"]["code"]),
                (id, &json!(code)),
                "{response}"
            );
            assert_has(response["error"]["message"].as_str().unwrap(), &[fault]);
        }
        assert!(
            hub.journal("m", "tools/call")
                .iter()
                .all(|call| call["params"]["arguments"]["text"] == "hi")
        );
        client.assert_echoes("m");
    }
}

#[test]
fn an_oversized_request_is_refused_and_a_large_one_is_not() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    let error = editor.error(
        "tools/call",
        json!({"name": "m__echo", "arguments": {"text": "x".repeat(65 << 20)}}),
    );
    assert_has(error.to_string(), &["limit of 64 MiB"]);
    assert_eq!(editor.says("m__echo", json!({"text": "[".repeat(5 << 20)})).len(), 5 << 20);

    let response = hub.http().header("content-length", "70000000").post("");
    assert_eq!(response.status, 413);
    assert_has(response.json().to_string(), &["limit of 64 MiB"]);
}

#[test]
fn frames_as_other_programs_write_them_are_read() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    let call =
        editor.message("tools/call", json!({"name": "m__echo", "arguments": {"text": "hi"}}));
    editor.send_bytes(format!("\r\n\n\u{feff}{call} \r").as_bytes(), &call);
    assert_eq!(text(&editor.finish(&call["id"])), "hi");

    let mut client = hub.client(Transport::Http, Era::Legacy);
    client.send_bytes(format!("{call:#}").replace('\n', "\r\n").as_bytes(), &call);
    assert_eq!(
        text(&client.finish(&call["id"])),
        "hi",
        "a pretty-printed body reaches stdio as one line"
    );
}

#[test]
fn a_batch_gets_one_answer_with_each_response() {
    let hub = Hub::of(&[("m", "good")]);
    for transport in [Transport::Stdio, Transport::Http] {
        let mut client = hub.ungreeted(transport, Era::Legacy).greeted_as("2025-03-26", json!({}));
        let echo =
            client.message("tools/call", json!({"name": "m__echo", "arguments": {"text": "hi"}}));
        let batch = json!([echo, {"jsonrpc": "2.0", "method": "notifications/x"}, client.message("ping", json!({}))]);
        client.send(batch);
        let responses = client.expect(Value::is_array);
        assert_eq!(
            (text(&responses[0]["result"]), &responses[1]["result"], &responses[2]),
            ("hi".into(), &json!({}), &Value::Null)
        );
    }
}

#[test]
fn an_id_that_is_still_in_use_is_refused() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    let id = editor.start_call("m__wait", hub.until_released());
    editor.send(json!({"jsonrpc": "2.0", "id": id, "method": "ping"}));
    assert_has(editor.response(&id).to_string(), &["still running"]);
    hub.release();
    assert_eq!(text(&editor.finish(&id)), "released");
}

#[test]
fn unknown_methods_tools_and_versions_are_named() {
    let hub = Hub::of(&[("m", "good")]);
    let mut client = hub.client(Transport::Stdio, Era::Modern);
    for method in ["no/such", "ping", "initialize"] {
        assert_eq!(client.error(method, json!({}))["code"], -32601);
    }
    assert_has(
        client.error("tools/call", json!({"name": "m__ecoh"})).to_string(),
        &["-32602", "did you mean `m__echo`"],
    );
    let error = client.error(
        "tools/list",
        json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2031-01-01"}}),
    );
    assert_eq!(
        (&error["code"], &error["data"]["supported"][0]),
        (&json!(-32022), &json!("2026-07-28"))
    );
}
