//! Who may do what, and what is written down about it.

use crate::support::*;

pub fn status_of(http: &Http) -> u16 {
    http.post(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}})).status
}

#[test]
fn http_needs_the_token() {
    let hub = Hub::new();
    let (http, token) = (hub.http(), hub.read("token"));
    let token = token.trim();
    for wrong in [
        "",
        "Bearer",
        "Bearer wrong",
        &format!("Bearer {}", &token[1..]),
        &format!("Basic {token}"),
    ] {
        for path in ["/mcp", "/rpc"] {
            assert_eq!(status_of(&http.at(path).header("authorization", wrong)), 401, "{wrong}");
        }
    }
    assert_eq!(status_of(&http.header("authorization", &format!("bearer {token}"))), 200);
    assert!(!hub.read("logs/khabot.log").contains(token));
}

#[test]
fn foreign_hosts_and_origins_are_refused_even_with_the_token() {
    let hub = Hub::new();
    let http = hub.http();
    let port = http.address.rsplit_once(':').unwrap().1;
    let cases = [
        ("host", format!("localhost:{port}"), 200),
        ("host", format!("[::1]:{port}"), 200),
        ("host", format!("evil.example:{port}"), 403),
        ("host", "localhost.evil.example".into(), 403),
        ("host", String::new(), 403),
        ("origin", format!("http://localhost:{port}"), 200),
        ("origin", "http://localhost:1".into(), 403),
        ("origin", "https://evil.example".into(), 403),
        ("origin", "null".into(), 403),
        ("content-type", "text/plain".into(), 415),
    ];
    for (name, value, status) in cases {
        assert_eq!(status_of(&http.header(name, &value)), status, "{name}: {value}");
    }
    hub.settings(json!({"daemon": {"allowedHosts": ["Hub.example"], "allowedOrigins": ["https://app.example/"]}}));
    hub.status();
    assert_eq!(
        status_of(&http.header("host", "hub.example:443").header("origin", "https://app.example")),
        200
    );
}

#[test]
fn no_auth_opens_only_mcp_and_only_on_loopback() {
    let hub = Hub::new();
    assert_has(
        hub.fails(&["serve", "--no-auth", "--listen", "0.0.0.0:0"]),
        &["--no-auth", "loopback"],
    );
    let _daemon = hub.serve(&["--no-auth"]);
    let anonymous = hub.http().header("authorization", "");
    assert_eq!(status_of(&anonymous), 200);
    assert_eq!(status_of(&anonymous.at("/rpc")), 401);
    assert_eq!(status_of(&anonymous.header("origin", "https://evil.example")), 403);
}

#[test]
fn a_denied_tool_is_not_listed_and_not_run_by_any_door() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    editor.assert_echoes("m");
    assert!(editor.has_tool("m__recall"));
    hub.also(json!({"permissions": {"allow": ["*"], "deny": ["M__re*"]}}));
    editor.incoming("notifications/tools/list_changed");
    for (transport, era) in Client::KINDS {
        let mut client = hub.client(transport, era);
        assert!(!client.has_tool("m__recall"));
        assert_has(client.fails("m__recall", json!({})), &["`M__re*` denies"]);
    }
    assert_has(hub.fails(&["call", "m__recall"]), &["denies"]);
    hub.also(json!({"permissions": {"deny": ["m__*"]}}));
    assert_has(
        hub.editor().error("prompts/get", json!({"name": "m__greet"})).to_string(),
        &["denies"],
    );
    assert_eq!(hub.journal("m", "tools/call").len(), 1);
}

#[test]
fn a_rule_holds_whatever_the_tool_is_renamed_to() {
    let hub = Hub::with("long-names", json!({"prefix": ""}));
    hub.also(json!({"permissions": {"deny": ["m__echo", "*_number_2"]}}));
    let mut editor = hub.editor();
    assert_eq!(editor.tools().iter().filter(|name| name.starts_with("fetch_")).count(), 1);
    assert_has(editor.fails("echo", json!({})), &["denies"]);
}

#[test]
fn a_rule_can_look_at_the_arguments() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"permissions": {"deny": ["m__echo(rm *)"]}}));
    let mut editor = hub.editor();
    assert!(editor.has_tool("m__echo"));
    editor.assert_echoes("m");
    for arguments in [
        r#"{"text":" rm -rf"}"#,
        r#"{"list":[{"a":"\u0072m x"}]}"#,
        r#"{"text":"rm x","text":"ls"}"#,
    ] {
        let call = editor.message("tools/call", json!({"name": "m__echo", "arguments": "HERE"}));
        editor.send_bytes(call.to_string().replace(r#""HERE""#, arguments).as_bytes(), &call);
        assert_has(text(&editor.finish(&call["id"])), &["denies"]);
    }
}

#[test]
fn each_call_is_audited_without_its_arguments() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"permissions": {"deny": ["m__recall"]}}));
    let mut editor = hub.editor();
    for tool in ["m__echo", "m__fail", "m__recall"] {
        editor.call(tool, json!({"text": "private words"}));
    }
    editor.error("tools/call", json!({"name": "no \"such\"\ntool"}));
    let cancelled = editor.start_call("m__wait", hub.until_released());
    hub.await_journal("m", "tools/call", 3);
    editor.cancel(&cancelled);
    let audit = hub.audit(5);
    assert_eq!(
        Vec::from_iter(audit.iter().map(|entry| &entry["outcome"])),
        ["ok", "tool_error", "denied", "error", "cancelled"]
    );
    let who =
        ["principal", "client", "workspace", "server", "tool"].map(|key| audit[0][key].clone());
    assert_eq!(who, ["owner", "tester", &hub.file("project"), "m", "m__echo"]);
    assert!(
        audit[0]["durationMs"].is_f64() && audit[0]["time"].is_string() && audit[0]["format"] == 1
    );
    assert!(!hub.read("logs/audit.jsonl").contains("private words"));

    hub.also(json!({"audit": {"arguments": true}}));
    hub.ok(&["call", "m__echo", "text=shown"]);
    assert_eq!(hub.audit(6)[5]["arguments"], json!({"text": "shown"}));
}

#[test]
fn a_torn_audit_line_does_not_spoil_the_next() {
    let hub = Hub::of(&[("m", "good")]);
    std::fs::create_dir(hub.home.join("logs")).unwrap();
    std::fs::write(hub.home.join("logs/audit.jsonl"), r#"{"format":1,"ti"#).unwrap();
    hub.ok(&["call", "m__echo"]);
    hub.ok(&["stop"]);
    assert_eq!(
        hub.ok(&["logs", "--audit", "-n", "1"]).parse::<Value>().unwrap()["tool"],
        "m__echo"
    );
}

#[test]
fn credentials_are_kept_out_of_errors_logs_and_saved_files() {
    let hub = Hub::with(
        "good",
        json!({"env": {"API_KEY": "${MY_VALUE}", "DATABASE": "postgres://me:hunter2222@db/x"}}),
    );
    let output = hub
        .command(&["call", "m__crash", "text=bad sk-12345678 and hunter2222"])
        .env("MY_VALUE", "sk-12345678")
        .output()
        .unwrap();
    assert_has(
        String::from_utf8(output.stderr).unwrap(),
        &["stderr: bad [redacted] and [redacted]"],
    );
    hub.ok(&["stop"]);
    assert_eq!(hub.files_holding("sk-12345678"), "");
}
