//! `init`, `doctor`, `service`, completions and the schema.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;

fn with_key(hub: &Hub, args: &[&str]) -> (Option<i32>, String) {
    // The hub has no model to give, which stands for being offline.
    let output = hub
        .command(args)
        .env("MY_KEY", "sk-0123456789")
        .env("HF_ENDPOINT", format!("http://{}", hub.http().address))
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn init_takes_an_editor_from_its_own_list_to_the_hub() {
    let hub = Hub::new();
    let own = json!({"mcpServers": {"m": with(hub.mock("m", "good"), json!({"env": {"K": "${env:MY_KEY}"}})), "gone": {"command": "no-such-program"}}});
    hub.write("user/.cursor/mcp.json", own.to_string());
    assert_has(hub.fails(&["init"]), &["Import 2 servers", "--yes"]);
    assert_eq!(hub.read("settings.json"), "");
    let (code, said) = with_key(&hub, &["init", "--yes"]);
    assert_eq!(code, Some(0), "{said}");
    assert_has(
        said,
        &[
            "Stored MY_KEY",
            "no-such-program",
            "--fetch-model` tries again",
            "Cursor has khabot. `khabot install cursor --replace`",
        ],
    );
    hub.ok(&["stop"]);

    let listed =
        serde_json::from_str::<Value>(&hub.content("user/.cursor/mcp.json")).unwrap()["mcpServers"]
            .take();
    assert_eq!(listed["m"], own["mcpServers"]["m"]);
    assert_eq!([&listed["khabot"]["command"], &listed["khabot"]["args"][0]], [KHABOT, "mcp"]);
    let mut editor = hub.editor();
    assert_has(editor.get("m__env"), &["sk-0123456789"]);
    assert_eq!(editor.get("hello").trim(), "Hello, world!");
    assert!(editor.has_tool("agents__reviewer") && !hub.has("user/.codex"));
    assert_eq!(with_key(&hub, &["init", "--yes", "--replace", "--no-model"]).0, Some(0));
    assert_eq!(
        ["no-such-program", "khabot-mock"]
            .map(|command| hub.content("user/.cursor/mcp.json").contains(command)),
        [true, false]
    );
    hub.ok(&["uninstall"]);
    assert_eq!(hub.content("user/.cursor/mcp.json"), own.to_string());
}

#[test]
fn init_at_a_terminal_takes_no_for_each_offer() {
    let hub = Hub::new();
    let own = &*json!({"mcpServers": {"a": hub.mock("a", "good")}}).to_string();
    hub.write("user/.cursor/mcp.json", own);
    hub.write("user/.gemini/settings.json", own);
    let mut terminal = Terminal::start(&hub, &["init", "--no-model"]);
    terminal
        .expect("Import 1 server")
        .press("y\r")
        .expect("Point Cursor")
        .press("n\r")
        .expect("Point Gemini")
        .press("y\r")
        .expect("Take a out")
        .press("\r");
    assert_eq!(terminal.exit_code(), Some(0));
    assert_eq!(hub.content("user/.cursor/mcp.json"), own);
    assert_has(hub.content("user/.gemini/settings.json"), &["KHABOT_HOME", "khabot-mock"]);
}

#[test]
fn doctor_gives_each_fault_its_fix() {
    let hub = Hub::of(&[("m", "good")]);
    let _model = hub.model(json!([]));
    hub.ok(&["install", "zed"]);
    let running = hub.ok(&["call", "m__pid"]);
    assert_has(
        hub.ok(&["doctor"]),
        &["✓ settings", "✓ servers", "✓ models", "✓ sandbox", "✓ editors"],
    );
    assert_eq!(hub.ok(&["call", "m__pid"]), running);

    let (_locked, url) = hub.remote("locked", "good --oauth");
    let servers = json!({"gone": {"command": "no-such-program"}, "mute": {"command": "true"}, "locked": {"url": url}, "keyed": with(hub.mock("k", "good"), json!({"env": {"K": "${MY_KEY}"}}))});
    hub.also(json!({"mcpServers": servers, "model": "groq/m", "retension": {}, "schedules": {"s": {"cron": "0 0 29 2 *", "heartbeat": true}}}));
    hub.write(
        "user/.cursor/mcp.json",
        r#"{"mcpServers": {"khabot": {"command": "/moved/khabot"}}}"#,
    );
    let (code, said) = with_key(&hub, &["doctor"]);
    assert_eq!(code, Some(1));
    let fixes = [
        "did you mean `retention`",
        "no-such-program",
        "`mute`",
        "khabot login locked",
        "secret set GROQ_API_KEY",
        "lack MY_KEY",
        "HEARTBEAT.md",
        "khabot service install",
        "khabot install cursor",
    ];
    assert_has(said, &fixes);
    assert_has(with_key(&hub, &["doctor", "--yes"]).1, &["Stored MY_KEY"]);
    hub.settings("{,");
    let report = serde_json::from_slice::<Value>(&hub.run(&["doctor", "--json"]).stdout).unwrap();
    assert!(
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .all(|check| (check["level"] == "ok") == check["fix"].is_null())
    );
    assert_has(report.to_string(), &[r#""ok":false"#, "settings.json:1:2"]);
}

#[test]
fn the_service_is_written_enabled_and_removed() {
    let (hub, unit) = (Hub::at("100% \"home\""), "user/.config/systemd/user/khabot.service");
    for program in ["systemctl", "loginctl"] {
        let path = hub.write(
            format!("bin/{program}"),
            format!("#!/bin/sh\necho \"$@\" >> {}\n", hub.file("told")),
        );
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let shown = hub.ok(&["service", "--dry-run"]);
    assert_has(&shown, &[&format!("ExecStart=\"{KHABOT}\" serve"), r#"100%% \"home\"""#]);
    assert!(!hub.has(unit));
    hub.ok(&["service", "install"]);
    assert!(shown.ends_with(&hub.content(unit)));
    assert_eq!(hub.status()["running"], false);
    hub.ok(&["service", "uninstall"]);
    assert_has(
        hub.content("told"),
        &["--user enable khabot.service", "--user restart", "enable-linger", "disable --now"],
    );
    assert!(!hub.has(unit));
}

#[test]
fn the_schema_takes_the_manuals_examples_and_finds_faults() {
    let hub = Hub::new();
    let validator =
        jsonschema::validator_for(&serde_json::from_str(&hub.ok(&["schema"])).unwrap()).unwrap();
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs"))
        .unwrap()
        .filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok());
    let examples = Vec::from_iter(pages.flat_map(|page| {
        Vec::from_iter(
            page.split("```jsonc").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()),
        )
    }));
    assert!(examples.len() > 10);
    for example in examples.iter().filter(|example| !example.contains("inputSchema")) {
        let settings =
            jsonc_parser::parse_to_serde_value::<Value>(example, &Default::default()).unwrap();
        validator.validate(&settings).unwrap_or_else(|error| panic!("{error} in {example}"));
    }
    for bad in [
        json!({"retension": {}}),
        json!({"mcpServers": {"a": {"args": "x"}}}),
        json!({"profiles": {"a": {"exposure": "all"}}}),
    ] {
        assert!(!validator.is_valid(&bad), "{bad}");
    }
    assert_has(hub.ok(&["completions", "bash"]), &["claude-desktop", "--dry-run"]);
}
