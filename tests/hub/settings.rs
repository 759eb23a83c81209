//! Settings as people write them, and as they change.

use crate::support::*;

#[test]
fn a_save_restarts_only_what_changed() {
    let hub =
        Hub::of(&[("same", "good"), ("tuned", "good"), ("changed", "good"), ("removed", "good")]);
    let mut editor = hub.editor();
    editor.tools();
    let before = ["same", "tuned", "changed", "removed"].map(|name| editor.pid(name));
    hub.servers(json!({
        "added": hub.mock("added", "good"),
        "changed": with(hub.mock("changed", "good"), json!({"env": {"NEW": "1"}})),
        "tuned": with(hub.mock("tuned", "good"), json!({"timeoutSeconds": 99})),
        "same": hub.mock("same", "good"),
    }));
    editor.incoming("notifications/tools/list_changed");
    assert!(editor.has_tool("added__echo") && !editor.has_tool("removed__echo"));
    assert_eq!([editor.pid("same"), editor.pid("tuned")], before[..2]);
    assert_has(editor.call("changed__env", json!({})).to_string(), &["NEW", "restarted"]);
    eventually("the old processes ended", || !before[2..].iter().any(is_alive));
}

#[test]
fn a_call_in_flight_finishes_on_the_old_settings() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    let (pid, call) = (editor.pid("m"), editor.start_call("m__wait", hub.until_released()));
    hub.await_journal("m", "tools/call", 2);
    hub.servers(json!({"m": with(hub.mock("m", "good"), json!({"disabled": true}))}));
    editor.incoming("notifications/tools/list_changed");
    assert_eq!(hub.server("m")["state"], "disabled");
    hub.release();
    assert_eq!(text(&editor.finish(&call)), "released");
    eventually("it ended", || !is_alive(&pid));
}

#[test]
fn a_bad_edit_keeps_the_last_good_settings_and_says_where_it_is() {
    let hub = Hub::of(&[("m", "good")]);
    let (good, mut editor) = (hub.read("settings.json"), hub.editor());
    let pid = editor.pid("m");
    let cases = [
        ("{\n  \"mcpServers\": {\n    \"m\": ?", "settings.json:3:10: "),
        ("{\n\"mcpServers\": []}", "settings.json:2:15: `mcpServers` must be an object"),
        (
            "{\"mcpServers\": {\"m\": {\"command\": \"x\", \"args\": \"-y\"}}}",
            "1:47: server `m` keeps its last good settings: `args` must be a list",
        ),
        ("{\"mcpServers\": {\"m\": {\"command\": \"x\", \"args\": [\"a\" \"b\"]}}}", "comma"),
        ("{\"mcpServers\": {}, \"mcpservers\": {}}", "given twice"),
        ("{\"permissions\": {\"deny\": [\"x(\"]}}", "closing `)`"),
        ("{\"permissions\": {\"denny\": [\"*\"]}}", "did you mean `deny`"),
        ("{\"profiles\": {\"p\": {\"tool\": []}}}", "did you mean `tools`"),
        ("{\"permission\": {}}", "did you mean `permissions`"),
        ("{\"version\": 2}", "newer khabot"),
        ("", "empty"),
        (&"[".repeat(100_000), "nesting"),
        (&" ".repeat(9 << 20), "larger than 8 MiB"),
    ];
    for (text, fault) in cases {
        hub.settings(text);
        assert_has(hub.status()["problems"][0].as_str().unwrap(), &[fault, "last good settings"]);
        assert_eq!(editor.pid("m"), pid);
    }
    hub.settings(good);
    assert_eq!(hub.status()["problems"], json!([]));
    assert_eq!(editor.pid("m"), pid);
}

#[test]
fn one_bad_entry_or_stray_key_is_reported_and_the_rest_load() {
    let hub = Hub::new();
    hub.settings(json!({"deamon": {}, "mcpServers": {
        "empty": {},
        "both": {"command": "x", "url": "http://127.0.0.1:1"},
        "schemeless": {"url": "127.0.0.1:1/mcp"},
        "prompted": {"command": "x", "env": {"A": "${input:key}"}},
        "scoped": {"command": "x", "scope": "global"},
        "m": with(hub.mock("m", "good"), json!({"timeoutSecs": 5})),
    }}));
    let output = hub.run(&["tools"]);
    assert_has(String::from_utf8(output.stdout).unwrap(), &["m__echo"]);
    let faults = [
        "`command` or a `url`",
        "keep one",
        "http://",
        "${input:key}",
        "one of: workspace",
        "`timeoutSeconds`?",
        "`daemon`?",
    ];
    assert_has(String::from_utf8(output.stderr).unwrap(), &faults);
}

#[test]
fn settings_that_never_loaded_are_the_error_that_everyone_gets() {
    let hub = Hub::new();
    hub.settings("{ nonsense");
    assert_has(hub.fails(&["serve"]), &["settings.json:1:"]);
    assert_has(hub.fails(&["status"]), &["settings.json:1:"]);
    let mut editor = hub.editor();
    assert_has(editor.error("tools/list", json!({})).to_string(), &["settings.json:1:"]);
    assert_has(hub.fails(&["add", "x", "--", "x"]), &["settings.json:1:"]);
    assert_eq!(hub.read("settings.json"), "{ nonsense");
    hub.servers(json!({"m": hub.mock("m", "good")}));
    editor.incoming("notifications/tools/list_changed");
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let hub = Hub::new();
    let clean = format!(
        "{{\n\"mcpServers\": {{\n\"m\": {{\n\"command\": {},\n\"args\": [\"good\"]\n}}\n}}\n}}",
        json!(mock_path())
    );
    let variants = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")),
        clean.replace("]\n}", "],\n},").replace("{\n", "{ // why\n /* and how */ "),
        clean.replace("mcpServers", "MCPSERVERS").replace("\"command\"", "\"Command\""),
        clean.replace("mcpServers", "servers").replace(
            "\"args\"",
            "\"type\": \"stdio\", \"env\": null, \"autoApprove\": [], \"args\"",
        ),
        clean.replace("\"command\": ", "\"command\": [").replace(",\n\"args\": [", ", "),
    ];
    hub.settings(&clean);
    let expected = hub.ok(&["tools", "--json"]);
    assert_has(&expected, &["m__echo"]);
    for variant in variants {
        hub.ok(&["stop"]);
        hub.settings(&variant);
        assert_eq!(hub.ok(&["tools", "--json"]), expected, "{variant}");
    }
}

#[test]
fn a_linked_file_is_watched_and_edited_through_its_link() {
    let hub = Hub::new();
    let target = hub.folder("dotfiles") + "/khabot.json";
    let original = "\u{feff}{\r\n  // mine\r\n  \"McpServers\": {\r\n    \"off\": { \"command\": \"x\", \"enabled\": false } // keep\r\n  }\r\n}\r\n";
    std::fs::write(&target, original).unwrap();
    std::fs::create_dir(&hub.home).unwrap();
    std::os::unix::fs::symlink(&target, hub.home.join("settings.json")).unwrap();
    hub.ok(&["add", "m", "--", mock_path().to_str().unwrap(), "good"]);
    assert_eq!(hub.read("settings.json.bak"), original);
    assert_has(std::fs::read_to_string(&target).unwrap(), &["// mine", "// keep", "\"m\""]);
    hub.ok(&["remove", "m"]);
    assert!(hub.home.join("settings.json").is_symlink());
    assert_eq!(hub.read("settings.json"), original);

    let mut editor = hub.editor();
    editor.tools();
    std::fs::write(&target, json!({"mcpServers": {"m": hub.mock("m", "good")}}).to_string())
        .unwrap();
    editor.incoming("notifications/tools/list_changed");
}
