//! `import`, `install` and `uninstall`.

use crate::support::*;

/// Each editor's file, with a server `a` whose `KEY` is the variable `MY_KEY`.
const FILES: [(&str, &str, &str); 9] = [
    (
        "claude-code",
        ".claude.json",
        r#"{"numStartups":3,"mcpServers":{"a":{"type":"stdio","command":"srv","args":["-v"],"env":{"KEY":"${MY_KEY}"}}}}"#,
    ),
    (
        "claude-desktop",
        ".config/Claude/claude_desktop_config.json",
        "{\n    \"mcpServers\": {\n        \"a\": {\"command\": \"plain\", \"args\": [\"${text}\"]}\n    }\n}",
    ),
    (
        "cursor",
        ".cursor/mcp.json",
        "{\n\t\"mcpServers\": {\n\t\t\"a\": {\"command\": \"srv\", \"args\": [\"-v\"], \"env\": {\"KEY\": \"${env:MY_KEY}\"}}\n\t}\n}\n",
    ),
    (
        "vscode",
        ".config/Code/User/mcp.json",
        "{\n  // Mine.\n  \"servers\": {\n    \"a\": {\"command\": \"srv\", \"args\": [\"-v\"], \"env\": {\"KEY\": \"${env:MY_KEY}\"}}, // Last.\n  },\n}\n",
    ),
    (
        "zed",
        ".config/zed/settings.json",
        "// Zed.\n{\n  \"theme\": \"One\",\n  \"context_servers\": {\"a\": {\"command\": {\"path\": \"plain\", \"args\": [\"${text}\"]}}}\n}\n",
    ),
    (
        "codex",
        ".codex/config.toml",
        "# Codex.\nmodel = 'm'\n\n[mcp_servers.a]\ncommand = \"plain\" # It.\nargs = ['${text}']\n\n[features]\nx = true\n",
    ),
    (
        "windsurf",
        ".codeium/windsurf/mcp_config.json",
        r#"{"mcpServers":{"a":{"command":"srv","args":["-v"],"env":{"KEY":"${env:MY_KEY}"}}}}"#,
    ),
    (
        "gemini",
        ".gemini/settings.json",
        r#"{"mcpServers":{"a":{"command":"srv","args":["-v"],"env":{"KEY":"$MY_KEY"}}}}"#,
    ),
    (
        "opencode",
        ".config/opencode/opencode.jsonc",
        r#"{"mcp":{"servers":{"a":{"type":"local","command":["srv","-v"],"environment":{"KEY":"{env:MY_KEY}"}}}}}"#,
    ),
];

fn settings(text: &str) -> Value {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap()
}

#[test]
fn nine_editors_dialects_come_to_two_servers() {
    let hub = Hub::new();
    FILES.iter().for_each(|(_, file, text)| _ = hub.write(format!("user/{file}"), text));
    assert_has(
        hub.ok(&["import", "--dry-run"]),
        &["new, as `a-claude-desktop`", "the same as `a`"],
    );
    assert_eq!(hub.read("settings.json"), "");
    assert!(
        hub.command(&["import"]).env("MY_KEY", "sk-0123456789").output().unwrap().status.success()
    );
    let expected = json!({"a": {"command": "srv", "args": ["-v"], "env": {"KEY": "${MY_KEY}"}}, "a-claude-desktop": {"command": "plain", "args": ["$${text}"]}});
    assert_eq!(settings(&hub.read("settings.json"))["mcpServers"], expected);
    let once = hub.read("settings.json");
    hub.ok(&["install", "cursor"]);
    hub.ok(&["import"]);
    assert_eq!(hub.read("settings.json"), once);
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    let hub = Hub::new();
    let codex = "[mcp_servers.r]\nurl = 'https://example.com/mcp'\nbearer_token_env_var = 'T'\nenv_http_headers = { X = 'Y' }\n\
        tool_timeout_sec = 9\nenabled_tools = ['a']\ndisabled_tools = ['drop']\nenabled = false\n";
    let code = json!({"servers": {"i": {"command": "x", "env": {"K": "${input:api key}"}, "dev": {"watch": "a"}}, "f": {"command": "${file:/a}"}, "u": {"url": "unix:///a"}}});
    hub.write("user/.codex/config.toml", codex);
    hub.write("user/.config/Code/User/mcp.json", code.to_string());
    hub.write("user/.gemini/settings.json", r#"{"mcpServers": {"g": {"httpUrl": "https://example.com/g", "timeout": 1500, "trust": true}}}"#);
    hub.write("user/.cursor/mcp.json", "{ broken");
    let output = hub.run(&["import"]);
    assert_eq!(output.status.code(), Some(1));
    assert_has(String::from_utf8(output.stderr).unwrap(), &[".cursor/mcp.json", "line 1"]);
    let named = [
        "`enabled_tools` is not carried",
        "`dev` is not",
        "`trust` is not",
        "khabot secret set api_key",
        "f  left out: khabot cannot fill in",
        "u  left out",
    ];
    assert_has(String::from_utf8(output.stdout).unwrap(), &named);
    let saved = settings(&hub.read("settings.json"));
    assert_eq!(saved["permissions"]["deny"], json!(["r__drop"]));
    assert_eq!(
        saved["mcpServers"],
        json!({
            "i": {"command": "x", "env": {"K": "${secret:api_key}"}},
            "r": {"url": "https://example.com/mcp", "headers": {"Authorization": "Bearer ${T}", "X": "${Y}"}, "timeoutSeconds": 9, "enabled": false},
            "g": {"url": "https://example.com/g", "timeoutSeconds": 1.5},
        })
    );
}

#[test]
fn a_projects_servers_stay_with_it_and_wait_for_trust() {
    let hub = Hub::new();
    hub.write("project/.mcp.json", json!({"mcpServers": {"m": hub.mock("m", "good")}}).to_string());
    hub.write("shared/.khabot/settings.json", "{}");
    let own = json!({"mcpServers": {"own": {"command": "x", "env": {"KEY": "literal"}}}});
    hub.write(
        "user/.claude.json",
        json!({"projects": {hub.folder("other"): own, hub.file("shared"): own, "/gone": own}})
            .to_string(),
    );
    assert_has(hub.ok(&["import"]), &["may be shared", "/gone is gone"]);
    assert_eq!(settings(&hub.read("settings.json"))["mcpServers"], json!({}));
    assert_has(
        hub.content("other/.khabot/settings.json") + &hub.content("other/.khabot/.gitignore"),
        &["literal", "/settings.json"],
    );
    assert_eq!(hub.content("shared/.khabot/settings.json"), "{}");
    hub.fails(&["call", "m__echo"]);
    hub.ok(&["trust", "--yes"]);
    assert_eq!(hub.ok(&["call", "m__echo", "text=hi"]), "hi\n");
}

#[test]
fn a_named_file_is_read_by_its_keys() {
    for (editor, file, text) in FILES {
        let hub = Hub::new();
        let copy = hub.write(format!("copy-of-{}", file.rsplit('/').next().unwrap()), text);
        hub.ok(&["import", &copy]);
        assert!(settings(&hub.read("settings.json"))["mcpServers"]["a"].is_object(), "{editor}");
        assert_has(
            hub.fails(&["import", &hub.write("other.json", "{}")]),
            &["lists no MCP servers"],
        );
    }
}

#[test]
fn install_then_uninstall_leaves_each_file_byte_for_byte() {
    for (editor, file, clean) in FILES {
        for text in
            [clean.into(), format!("\u{feff}{}", clean.replace('\n', "\r\n")), String::new()]
        {
            let (hub, file) = (Hub::new(), format!("user/{file}"));
            hub.write(&file, &text);
            hub.ok(&["import"]);
            assert_has(hub.ok(&["install", editor, "--dry-run"]), &["+", "khabot"]);
            assert_eq!(hub.content(&file), text);
            hub.ok(&["install", editor]);
            let installed = hub.content(&file);
            assert_has(&installed, &[KHABOT, "KHABOT_HOME"]);
            assert_eq!(installed.contains("direct"), ["claude-code", "codex"].contains(&editor));
            assert!(
                !text.contains('\r') || !installed.replace("\r\n", "").contains('\n'),
                "{installed}"
            );
            hub.ok(&["install", editor]);
            assert_eq!(hub.content(&file), installed);
            if !text.is_empty() {
                assert_has(
                    hub.fails(&["install", editor, "--replace"]),
                    &["Take a out of", "--yes"],
                );
                hub.ok(&["install", editor, "--replace", "--yes"]);
                assert!(
                    !["srv", "plain"].iter().any(|command| hub.content(&file).contains(command)),
                    "{editor}"
                );
            }
            hub.ok(&["uninstall", editor]);
            assert_eq!(hub.content(&file), text, "{editor}");
        }
    }
}

#[test]
fn uninstall_keeps_later_edits_and_removes_what_it_made() {
    let hub = Hub::new();
    for (editor, file, text) in
        FILES.iter().filter(|(editor, ..)| ["vscode", "codex"].contains(editor))
    {
        let file = format!("user/{file}");
        hub.write(&file, text);
        hub.ok(&["import"]);
        hub.ok(&["install", editor, "--replace", "--yes"]);
        hub.write(
            &file,
            hub.content(&file).replace("Mine.", "Later.").replace("x = true", "x = 'Later.'"),
        );
        hub.ok(&["install", editor, "--profile", "default"]);
        hub.ok(&["uninstall", editor]);
        assert_has(hub.content(&file), &["Later."]);
        assert!(!hub.content(&file).contains("khabot"));
        assert_eq!(hub.json(&["import", "--from", editor])["servers"][0]["action"], "duplicate");
    }
    hub.ok(&["install", "windsurf"]);
    hub.write("user/.cursor/mcp.json", "{ broken");
    assert_has(hub.fails(&["install", "cursor"]), &["mcp.json"]);
    assert_has(hub.fails(&["uninstall"]), &["Took khabot out of"]);
    assert!(!hub.has("user/.codeium") && hub.content("user/.cursor/mcp.json") == "{ broken");
}

#[test]
fn nothing_widens_or_leaks_on_the_way() {
    let (hub, file) = (Hub::new(), "user/.gemini/settings.json");
    let servers = json!({
        "files": {"command": KHABOT, "args": ["server", "fs"], "env": {"K": "sk-private"}},
        "few": {"command": "a", "includeTools": []},
        "off": {"command": "b"},
        "unlisted": {"command": "d"},
    });
    hub.write(file, json!({"mcpServers": servers, "mcp": {"excluded": ["off"], "allowed": ["files", "few", "off"]}}).to_string());
    hub.write("project/.gitignore", ".cursor\n");
    hub.write("project/.cursor/mcp.json", r#"{"mcpServers": {"own": {"command": "c"}}}"#);
    assert!(
        std::process::Command::new("git")
            .args(["init", "--quiet", &hub.file("project")])
            .status()
            .unwrap()
            .success()
    );
    hub.ok(&["uninstall"]);
    assert_has(hub.ok(&["import"]), &["files     new", "`includeTools` is not carried"]);
    let imported = settings(&hub.read("settings.json"))["mcpServers"].take();
    let is_off = ["files", "few", "off", "unlisted"].map(|name| imported[name]["enabled"] == false);
    assert_eq!(is_off, [false, true, true, true]);
    assert!(hub.has("project/.khabot/.gitignore"));
    hub.write(
        "user/.codex/config.toml",
        "[mcp_servers.few]\ncommand = 'a'\ndisabled_tools = ['drop']\n",
    );
    hub.ok(&["import"]);
    assert_has(hub.read("settings.json"), &["few-codex__drop"]);

    hub.settings(with(settings(&hub.read("settings.json")), json!({"profiles": {"narrow": {}}})));
    hub.ok(&["install", "gemini", "--profile", "narrow"]);
    assert!(!hub.ok(&["install", "gemini", "--replace", "--yes"]).contains("sk-private"));
    let left = settings(&hub.content(file))["mcpServers"].take();
    assert_eq!(
        (&left["khabot"]["args"], &left["few"], &left["files"]),
        (&json!(["mcp", "--profile", "narrow"]), &servers["few"], &Value::Null)
    );
    hub.write("user/.cursor/mcp.json", r#"{"mcpServers": {}, "mcpServers": {}}"#);
    assert_has(hub.fails(&["install", "cursor"]), &["twice"]);
    hub.write(hub.home.join("agents/a.md"), "<!-- Mine. -->\n---\ntools: []\n---\n");
    assert_has(hub.fails(&["prompt", "a"]), &["at the very top"]);
}
