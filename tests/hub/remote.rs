//! What is particular to backends on HTTP.

use crate::support::*;

#[test]
fn configured_headers_are_sent_and_the_callers_token_is_not() {
    let hub = Hub::new();
    let (_mock, url) = hub.remote("m", "good");
    hub.servers(json!({"m": {"type": "http", "url": url, "headers": {"X-Key": "k-${KEY:-1}"}}}));
    hub.client(Transport::Http, Era::Legacy).assert_echoes("m");
    let last = hub.journal("m", "POST").pop().unwrap();
    assert_eq!(
        ["x-key", "mcp-protocol-version"].map(|name| last["headers"][name].clone()),
        ["k-1", "2025-11-25"]
    );
    assert!(last["headers"]["authorization"].is_null());
    hub.ok(&["stop"]);
    assert_eq!(hub.journal("m", "DELETE")[0]["session"], last["headers"]["mcp-session-id"]);
}

#[test]
fn an_expired_session_is_opened_again_and_each_call_runs_once() {
    ["good", "odd-session-error"].into_iter().for_each(assert_session_is_reopened);
}

fn assert_session_is_reopened(behaviour: &str) {
    let hub = Hub::new();
    let (_mock, url) = hub.remote("m", behaviour);
    hub.servers(json!({"m": {"url": url}}));
    let mut editor = hub.editor();
    editor.get("m__forget_sessions");
    let calls: Vec<_> =
        (0..10).map(|_| editor.start_call("m__echo", json!({"text": "hi"}))).collect();
    calls.iter().for_each(|call| assert_eq!(text(&editor.finish(call)), "hi"));
    assert_eq!(
        (hub.journal("m", "initialize").len(), hub.journal("m", "tools/call").len()),
        (2, 11)
    );
    hub.await_journal("m", "DELETE", 1);
}

#[test]
fn a_pretty_printed_body_reaches_stdio_as_one_line() {
    let hub = Hub::new();
    let (_mock, url) = hub.remote("m", "good");
    hub.servers(json!({"m": {"url": url}}));
    assert_eq!(hub.editor().get("m__pretty"), "two\nlines");
}

#[test]
fn a_server_that_dies_or_is_not_there_says_so_without_its_url() {
    let hub = Hub::new();
    let (mut mock, url) = hub.remote("m", "good --era modern");
    hub.servers(
        json!({"m": {"url": format!("{url}?k=private")}, "lost": {"url": format!("{url}/wrong")}}),
    );
    let mut editor = hub.editor();
    assert_has(editor.fails("lost__echo", json!({})), &["HTTP 404"]);
    assert_has(editor.fails("m__crash", json!({})), &["outcome is unknown"]);
    mock.0.wait().unwrap();
    let error = editor.fails("m__echo", json!({}));
    assert!(
        error.contains("cannot be reached")
            && !error.contains("private")
            && !error.contains("unknown"),
        "{error}"
    );
}

#[test]
fn one_hub_serves_another() {
    let (inner, outer) = (Hub::of(&[("m", "good")]), Hub::new());
    let url = format!("http://{}/mcp", inner.http().address);
    let headers = json!({"Authorization": format!("Bearer {}", inner.read("token").trim())});
    outer.servers(json!({"far": {"url": url, "headers": headers}, "locked": {"url": url}}));
    let mut editor = outer.editor();
    editor.assert_echoes("far__m");
    assert_has(editor.fails("locked__m__echo", json!({})), &["401"]);
}

#[test]
fn the_old_http_and_sse_transport_is_found_and_used() {
    let hub = Hub::new();
    let (_mock, url) = hub.remote("m", "good");
    hub.servers(json!({"m": {"type": "sse", "url": url.replace("/mcp", "/sse")}}));
    let mut editor = hub.ungreeted(Transport::Stdio, Era::Modern).greeted(json!({"sampling": {}}));
    editor.assert_echoes("m");
    let (_, response) =
        editor.converse("m__sample", json!({}), json!({"content": {"text": "idea"}}));
    assert_has(text(&response["result"]), &["idea"]);
    editor.says("m__add_tool", json!({"text": "fresh"}));
    assert!(editor.has_tool("m__fresh"));
}

#[test]
fn a_proxy_comes_from_the_settings_or_the_caller() {
    let hub = Hub::new();
    // The mock serves any request whose path is its own, so it passes for a proxy and its target.
    let (_mock, url) = hub.remote("m", "good");
    let (proxy, far) = (url.trim_end_matches("/mcp"), "http://far.invalid/mcp");
    hub.servers(json!({"set": {"url": far, "proxy": proxy}, "inherited": {"url": far}}));
    hub.editor().assert_echoes("set");
    Client::stdio(hub.command(&["mcp"]).env("http_proxy", proxy), Era::Legacy)
        .greeted(json!({}))
        .assert_echoes("inherited");
    assert!(hub.journal("m", "POST").iter().all(|post| post["headers"]["host"] == "far.invalid"));
}

#[test]
fn arguments_are_mirrored_into_headers_and_checked_against_them() {
    let hub = Hub::new();
    let (_mock, url) = hub.remote("m", "bad-schemas --era modern");
    hub.servers(json!({"m": {"url": url}}));
    let mut editor = hub.editor();
    editor.says("m__mirrored", json!({"text": "é\r\nX: y"}));
    let sent = &hub.journal("m", "POST").pop().unwrap()["headers"];
    assert_eq!(
        [&sent["mcp-name"], &sent["mcp-param-text"]],
        ["mirrored", "=?base64?w6kNClg6IHk=?="]
    );
    assert!(!editor.has_tool("m__bad_header"));

    let params = json!({"name": "m__mirrored", "arguments": {"text": "a"}});
    for (header, code) in [("a", Value::Null), ("b", json!(-32020)), ("", json!(-32020))] {
        let mut client = Client::http(hub.http().header("mcp-param-text", header), Era::Modern);
        let call = client.start("tools/call", params.clone());
        assert_eq!(client.response(&call)["error"]["code"], code);
    }
}

#[test]
fn a_stream_that_stays_open_after_its_answer_is_closed() {
    let hub = Hub::new();
    let (_mock, url) = hub.remote("m", "open-streams");
    hub.servers(json!({"m": {"url": url}}));
    let mut editor = hub.editor();
    (0..3).for_each(|_| editor.assert_echoes("m"));
    hub.await_journal("m", "hung up", 3);
}
