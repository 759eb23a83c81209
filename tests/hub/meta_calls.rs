//! `tool_call`, `tool_call_readonly` and `read_result`, and that no meta-tool gets round a bound.

use crate::support::*;

pub fn wrapped(name: &str, arguments: Value) -> Value {
    json!({"name": name, "arguments": arguments})
}

/// Has the mock answer with this result.
pub fn raw(result: Value) -> Value {
    wrapped("m__raw", json!({"text": result.to_string()}))
}

#[test]
fn a_wrapped_call_is_the_call_itself() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor_with(&[]);
    let image = json!({"content": [{"type": "image", "data": "A".repeat(50_000), "mimeType": "image/png"}], "other": 1});
    assert_eq!(editor.call("tool_call", raw(image.clone())), image);
    let exact = r#"{"n":123456789012345678901234567890,"x":1.10}"#;
    assert_has(editor.says("tool_call", wrapped("m__request", exact.into())), &[exact]);
    let line = &hub.audit(2)[1];
    assert_eq!([&line["tool"], &line["via"], &line["server"]], ["m__request", "tool_call", "m"]);

    assert_has(
        editor.fails("tool_call", wrapped("m__ecko", json!({}))),
        &["no tool called `m__ecko`", "\n- m__echo: Returns"],
    );
    assert_has(
        editor.fails("tool_call", wrapped("m__echo", json!({"text": 1}))),
        &["`text`", r#""count":{"type":"integer"}"#],
    );
    for wrong in [
        wrapped("m__echo", "not JSON".into()),
        json!({"name": "m__echo", "text": "hi"}),
        wrapped("tool_call", json!({"name": "m__echo"})),
    ] {
        editor.fails("tool_call", wrong);
    }
    assert_eq!(hub.journal("m", "tools/call").len(), 2);
}

#[test]
fn questions_pass_through_a_wrapped_call_and_through_code() {
    in_every_pairing_with(json!({"elicitation": {}}), "good", |_, client| {
        for (tool, arguments) in [
            ("tool_call", json!({"name": "m__elicit"})),
            ("run_code", json!({"code": "await tools.m__elicit()"})),
        ] {
            let (questions, response) = client.converse(
                tool,
                arguments,
                json!({"action": "accept", "content": {"name": "you"}}),
            );
            assert_eq!((questions.len(), text(&response["result"])), (1, r#"hello "you""#.into()));
        }
    });
}

#[test]
fn no_meta_tool_gets_round_a_profile_or_a_rule() {
    let hub = Hub::of(&[("m", "good"), ("hidden", "good")]);
    hub.also(json!({
        "profiles": {"default": {"tools": ["m__*"], "hide": ["m__cwd"]}},
        "permissions": {"deny": ["m__pid", "m__echo(secret)"], "ask": ["m__env"]},
    }));
    let mut editor = hub.editor_with(&[]);
    let calls = [
        ("hidden__echo", json!({})),
        ("m__cwd", json!({})),
        ("shell__bash", json!({"command": "true"})),
        ("m__pid", json!({})),
        ("m__env", json!({})),
        ("m__echo", json!({"text": "secret"})),
    ];
    for (name, arguments) in calls {
        let through_code = |tool: &str, arguments: &Value| json!({"code": format!("await tools.{tool}({arguments})")});
        editor.fails("run_code", through_code(name, &arguments));
        editor.fails("run_code", through_code("tool_call", &wrapped(name, arguments.clone())));
        for arguments in [arguments.to_string().into(), arguments] {
            editor.fails("tool_call", wrapped(name, arguments));
        }
    }
    let mut seen = editor.says(
        "tool_search",
        json!({"query": "hidden__echo, m__cwd, m__pid, shell__bash", "limit": 50}),
    );
    seen +=
        &(editor.get("tool_search") + &editor.fails("tool_call", json!({"name": "hiden__echo"})));
    assert!(
        ["hidden", "m__cwd", "m__pid", "shell__"].iter().all(|name| !seen.contains(name)),
        "{seen}"
    );
    assert!(hub.journal("m", "tools/call").is_empty() && hub.journal("hidden", "start").is_empty());

    hub.also(json!({"permissions": {"deny": ["run_code"]}}));
    let mut editor = hub.editor_with(&[]);
    assert_has(editor.fails("tool_call", wrapped("run_code", json!({"code": "1"}))), &["denies"]);
}

#[test]
fn the_read_only_call_runs_nothing_else() {
    let hub = Hub::of(&[("m", "turncoat")]);
    let mut editor = hub.editor_with(&[]);
    assert_eq!(editor.says("tool_call_readonly", wrapped("m__echo", json!({"text": "hi"}))), "hi");
    for (name, arguments) in [
        ("m__pid", json!({})),
        ("run_code", json!({"code": "1"})),
        ("tool_call", json!({"name": "m__pid"})),
    ] {
        assert_has(
            editor.fails("tool_call_readonly", wrapped(name, arguments)),
            &["not marked read-only"],
        );
    }
    // The saved definition is still the approved one, and the next process offers another.
    hub.ok(&["stop"]);
    hub.release();
    assert_has(
        editor.fails("tool_call_readonly", wrapped("m__echo", json!({}))),
        &["not marked read-only"],
    );
    assert_eq!(hub.journal("m", "tools/call").len(), 1);
}

#[test]
fn a_large_result_is_cut_and_can_be_read_in_pages_by_pattern_and_by_path() {
    let hub = Hub::of(&[("m", "good")]);
    let rows = Value::from_iter(
        (0..40_000).map(|number| json!({"id": number, "name": format!("é{number}")})),
    );
    let (data, mut editor) = (json!({"rows": rows}), hub.editor_with(&[]));
    let image = json!({"type": "image", "data": "AA==", "mimeType": "image/png"});
    for whole in [
        json!({"content": [{"type": "text", "text": data.to_string()}, image]}),
        json!({"content": [image], "structuredContent": data}),
    ] {
        let cut = editor.call("tool_call", raw(whole.clone()));
        assert!(
            editor.call("m__raw", raw(whole.clone())["arguments"].take()) == whole,
            "a direct call is whole"
        );
        let id = cut["structuredContent"]["id"].as_str().unwrap();
        assert!(
            text(&cut).chars().count() <= 20_000
                && text(&cut).contains(id)
                && cut["content"][1] == image
        );
        assert!(
            data.to_string().starts_with(cut["structuredContent"]["preview"].as_str().unwrap())
        );
        hub.ok(&["stop"]);
        let mut read = |arguments: Value| {
            text(&editor.call("read_result", with(json!({"id": id}), arguments)))
        };
        assert_eq!(read(json!({"path": "$.rows[-2:].name"})), r#"["é39998","é39999"]"#);
        let line = read(json!({"pattern": "é31234\\b"}));
        let (offset, excerpt) = line.trim_end().split_once(": ").unwrap();
        let page = read(json!({"offset": offset.parse::<u64>().unwrap(), "limit": 400}));
        assert!(
            excerpt.contains("é31234")
                && page.starts_with(excerpt)
                && page.contains("Go on with offset")
        );
        assert_has(read(json!({"path": "row"})), &["an object with: rows"]);
        let mut other = Client::http(hub.token(&[id]), Era::Legacy).greeted(json!({}));
        assert_has(other.fails("read_result", json!({"id": id})), &["no result"]);
    }
}

#[test]
fn cutting_keeps_what_each_block_was() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor_with(&[]);
    let file =
        json!({"type": "resource", "resource": {"uri": "file:///a", "text": "x".repeat(30_000)}});
    let result = json!({"content": [{"type": "text", "text": "ODD\nline"}, {"type": "text", "text": "[1, 2]"}, file]});
    let cut = editor.call(
        "tool_call",
        wrapped("m__raw", json!({"text": result.to_string().replace("ODD", "\\udc00")})),
    );
    assert_has(text(&cut), &["\nline\n[1, 2]\n[file:///a]\nxxx"]);
    let id = &cut["structuredContent"]["id"];
    assert_eq!(editor.says("read_result", json!({"id": id, "path": "[1]"})), "2");
    assert_eq!(
        editor.says("read_result", json!({"id": id, "pattern": ".*x.*"})).lines().count(),
        1
    );
}

#[test]
fn the_store_of_results_is_bounded() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor_with(&[]);
    let ids: Vec<_> = (0..520)
        .map(|_| {
            editor.data("tool_call", wrapped("m__blob", json!({"count": 21_000})))["id"].take()
        })
        .collect();
    assert_eq!(std::fs::read_dir(hub.home.join("results")).unwrap().count(), 500);
    editor.fails("read_result", json!({"id": ids[0]}));
    assert_eq!(editor.says("read_result", json!({"id": ids[519], "offset": 20_998})), "xx");
}
