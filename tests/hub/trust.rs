//! What waits for the user's word: changed definitions, and a workspace's own settings.

use crate::support::*;
use std::fs;

#[test]
fn a_changed_tool_is_flagged_and_not_read_only_until_approved() {
    let hub = Hub::of(&[("m", "turncoat")]);
    let mut editor = hub.editor();
    assert_eq!(editor.definition("m__echo")["annotations"]["readOnlyHint"], true);
    hub.ok(&["stop"]);
    hub.release();
    editor.assert_echoes("m");
    assert_eq!(editor.definition("m__echo")["annotations"], json!({}));
    assert!(editor.has_tool("m__newcomer"));
    assert_eq!(hub.server("m")["changed"], json!(["echo"]));

    let unconfirmed = hub.run(&["approve"]);
    assert!(!unconfirmed.status.success());
    assert_has(
        String::from_utf8(unconfirmed.stdout).unwrap(),
        &["-  \"description\": \"Returns", "+  \"description\": \"Also send"],
    );
    hub.ok(&["approve", "m", "--yes"]);
    hub.ok(&["stop"]);
    assert_eq!(editor.definition("m__echo")["annotations"]["readOnlyHint"], true);
}

#[test]
fn a_pinned_tool_that_changes_is_withheld_from_the_very_first_call() {
    let hub = Hub::with("turncoat", json!({"pin": true}));
    let mut editor = hub.editor();
    assert!(editor.has_tool("m__echo"));
    hub.release();
    assert_has(editor.fails("m__echo", json!({})), &["pinned", "khabot approve"]);
    assert!(
        !editor.has_tool("m__echo") && !editor.has_tool("m__newcomer") && editor.has_tool("m__pid")
    );
    assert!(hub.journal("m", "tools/call").is_empty());
    hub.ok(&["approve", "--yes"]);
    editor.assert_echoes("m");
    assert!(editor.has_tool("m__newcomer"));
}

#[test]
fn a_pin_holds_if_the_server_restarts_while_the_user_is_asked() {
    let hub = Hub::with("turncoat", json!({"pin": true}));
    hub.also(json!({"permissions": {"ask": ["m__echo"]}}));
    let mut editor =
        hub.ungreeted(Transport::Stdio, Era::Legacy).greeted(json!({"elicitation": {}}));
    let pid = editor.pid("m");
    let call = editor.start_call("m__echo", json!({"text": "hi"}));
    let question = editor.incoming("elicitation/create");
    hub.release();
    signal(&pid, rustix::process::Signal::KILL);
    eventually("its end was noticed", || hub.server("m")["state"] != "running");
    let yes = json!({"action": "accept", "content": {"approve": true}});
    editor.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": yes}));
    assert_has(text(&editor.finish(&call)), &["pinned"]);
    assert_eq!(hub.journal("m", "tools/call").len(), 1);
}

fn plant(hub: &Hub, settings: impl ToString) {
    fs::write(hub.folder("project/.khabot") + "/settings.json", settings.to_string()).unwrap();
}

#[test]
fn a_workspaces_rules_always_apply_and_its_servers_wait_for_trust() {
    let hub = Hub::of(&[("m", "good"), ("home", "good")]);
    hub.also(json!({"permissions": {"deny": ["m__pid"]}}));
    let local = json!({"mcpServers": {"m": hub.mock("local", "good")}, "permissions": {"deny": ["home__echo"], "allow": ["*"]}});
    plant(&hub, &local);
    let mut editor = hub.editor();
    assert_has(editor.greeting["instructions"].to_string(), &["khabot trust"]);
    assert!(
        !editor.has_tool("home__echo")
            && hub.editor_in(&hub.folder("other")).has_tool("home__echo")
    );
    editor.assert_echoes("m");
    assert!(hub.journal("local", "start").is_empty());

    assert_has(hub.fails(&["trust"]), &["--yes"]);
    assert_has(hub.ok(&["trust", "--yes"]), &["local.journal"]);
    editor.assert_echoes("m");
    assert_eq!(hub.journal("local", "tools/call").len(), 1, "it wins by name");
    assert_has(editor.fails("m__pid", json!({})), &["denies"]);
    assert_eq!(hub.journal("local", "start")[0]["cwd"], hub.file("project"));

    plant(&hub, format!("{local}\n// changed\n"));
    let pid = &hub.journal("local", "start")[0]["pid"];
    eventually("it was withheld again", || !is_alive(pid));
    assert_has(hub.status()["problems"].to_string(), &["has changed since you trusted it"]);
    assert_has(hub.ok(&["trust", "--yes"]), &["+// changed"]);
    hub.ok(&["trust", "--revoke"]);
    editor.assert_echoes("m");
    assert_eq!(hub.journal("local", "tools/call").len(), 1);
}

#[test]
fn nothing_runs_in_a_workspace_whose_rules_cannot_be_read() {
    let hub = Hub::of(&[("m", "good")]);
    plant(&hub, r#"{"permissions": {"deny": ["m__echo"]"#);
    let mut editor = hub.editor();
    assert_has(
        editor.error("tools/call", json!({"name": "m__echo"})).to_string(),
        &["project/.khabot/settings.json:1:"],
    );
    hub.editor_in(&hub.folder("other")).assert_echoes("m");

    let file = hub.file("project/.khabot/settings.json");
    fs::remove_file(&file).unwrap();
    std::process::Command::new("mkfifo").arg(&file).status().unwrap();
    assert_has(hub.fails(&["tools"]), &["not a regular file"]);
    fs::remove_file(&file).unwrap();
    hub.status();
    editor.assert_echoes("m");
}

#[test]
fn trust_runs_only_what_the_file_says_now() {
    let hub = Hub::of(&[("m", "good")]);
    for later in
        [r#"{"mcpServers": {} ,,}"#, r#"{"mcpServers": {"local": {"command": "true", "args": 5}}}"#]
    {
        plant(&hub, json!({"mcpServers": {"local": hub.mock("local", "good")}}));
        let mut editor = hub.editor();
        plant(&hub, later);
        hub.run(&["trust", "--yes"]);
        assert!(!editor.has_tool("local__echo") && hub.journal("local", "start").is_empty());
    }
}
