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
    let hub = Hub::new();
    let (_mock, url) = hub.remote("m", "good");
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
