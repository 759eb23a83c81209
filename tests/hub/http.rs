//! What is particular to serving Streamable HTTP.

use crate::support::*;

fn initialize() -> Value {
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {}}})
}

pub fn open_session(http: &Http) -> Http {
    http.header("mcp-session-id", &http.post(initialize()).headers["mcp-session-id"])
}

fn call(tool: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}})
}

#[test]
fn abandoned_sessions_share_an_instance_and_are_capped() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"daemon": {"maxSessions": 100}}));
    let http = hub.http();
    let use_session = |_| {
        let session = open_session(&http);
        assert_eq!(session.post(call("m__echo")).status, 200);
        session
    };
    let sessions: Vec<_> = (0..500).map(use_session).collect();
    assert_eq!(hub.journal("m", "start").len(), 1);
    assert_eq!(hub.status()["clients"], 100);
    assert_eq!([0, 499].map(|index| sessions[index].post(call("m__echo")).status), [404, 200]);
}

#[test]
fn a_session_expires_unless_it_has_a_stream_open() {
    let hub = Hub::with("good", json!({"scope": "client"}));
    let mut streaming = hub.client(Transport::Http, Era::Legacy);
    let abandoned = open_session(&hub.http());
    let pid = text(&abandoned.post(call("m__pid")).json()["result"]).parse().unwrap();
    hub.also(json!({"daemon": {"sessionIdleSeconds": 0.2}}));
    eventually("its instance ended", || !is_alive(&pid));
    assert_eq!(abandoned.post(call("m__echo")).status, 404);
    streaming.assert_echoes("m");
}

#[test]
fn deleting_a_session_ends_it_and_its_calls() {
    let hub = Hub::of(&[("m", "good")]);
    let mut client = hub.client(Transport::Http, Era::Legacy);
    client.start_call("m__wait", hub.until_released());
    hub.await_journal("m", "tools/call", 1);
    assert_eq!(client.connection().request("DELETE", "").status, 200);
    hub.await_journal("m", "aborted", 1);
    assert_eq!(client.connection().post(call("m__echo")).status, 404);
}

#[test]
fn a_legacy_client_that_hangs_up_has_not_cancelled() {
    let hub = Hub::of(&[("m", "good")]);
    let mut client = hub.client(Transport::Http, Era::Legacy);
    let call = client.start_call("m__wait", hub.until_released());
    hub.await_journal("m", "tools/call", 1);
    client.hang_up(&call);
    client.assert_echoes("m");
    hub.release();
    assert!(hub.audit(2).iter().all(|entry| entry["outcome"] == "ok"));
}

#[test]
fn modern_headers_must_agree_with_the_body() {
    let hub = Hub::of(&[("m", "good")]);
    let mut author = hub.ungreeted(Transport::Http, Era::Modern);
    let body = author.message("tools/call", json!({"name": "m__echo"}));
    let good = hub
        .http()
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "m__echo");
    let outcome = |http: &Http, body: &Value| {
        let response = http.post(body);
        (response.status, response.json()["error"]["code"].as_i64())
    };
    assert_eq!(outcome(&good, &body), (200, None));
    assert_eq!(outcome(&good.header("mcp-name", "=?base64?bV9fZWNobw==?="), &body), (200, None));
    for name in ["mcp-protocol-version", "mcp-method", "mcp-name"] {
        for value in ["", "other"] {
            assert_eq!(
                outcome(&good.header(name, value), &body),
                (400, Some(-32020)),
                "{name}: {value}"
            );
        }
    }
    assert_eq!(outcome(&good, &call("m__echo")), (400, Some(-32602)));
    assert_eq!(
        outcome(&good.header("mcp-method", "no/such"), &author.message("no/such", json!({}))),
        (404, Some(-32601))
    );
    let future = body.to_string().replace("2026-07-28", "2031-01-01").parse().unwrap();
    assert_eq!(
        outcome(&good.header("mcp-protocol-version", "2031-01-01"), &future),
        (400, Some(-32022))
    );
    assert_eq!(good.request("GET", "").status, 405);
}

#[test]
fn the_url_can_name_the_workspace() {
    let hub = Hub::of(&[("m", "good")]);
    let (http, folder) = (hub.http(), hub.folder("a b"));
    for era in [Era::Legacy, Era::Modern] {
        let placed = http.at(&format!("/mcp?workspace={}", folder.replace(' ', "%20")));
        assert_eq!(Client::http(placed, era).greeted(json!({})).get("m__cwd"), folder);
    }
    assert_eq!(http.at("/mcp?workspace=relative").post(initialize()).status, 400);
}

#[test]
fn the_control_api_answers_on_http() {
    let hub = Hub::of(&[("m", "good")]);
    let control = hub.http().at("/rpc");
    let ask = |method, params| {
        control.post(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).json()
    };
    assert_eq!(ask("status", json!({}))["result"]["servers"][0]["name"], "m");
    assert_eq!(
        text(
            &ask("call", json!({"origin": {}, "tool": "m__echo", "arguments": {"text": "hi"}}))["result"]
        ),
        "hi"
    );
    assert_eq!(ask("no_such", json!({}))["error"]["code"], -32601);
}
