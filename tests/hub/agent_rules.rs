//! What an agent may do unasked, and who can say yes to the rest.

use crate::support::*;

/// For each call, whether it was refused, and the hints for those that were.
fn refusals(hub: &Hub, step: Value, args: &[&str]) -> (Vec<bool>, String) {
    let model = hub.model(json!([calls(step), say("ok")]));
    let report = hub.job(args);
    let refused = model.texts("tool").iter().map(|result| result.contains("was not run")).collect();
    (refused, report["stderr"].as_str().unwrap().into())
}

fn bash(command: &str) -> Value {
    json!(["shell__bash", {"command": command}])
}

fn outside(command: &str) -> Value {
    json!(["shell__bash", {"command": command, "unsandboxed": true}])
}

#[test]
fn only_what_stays_on_this_machine_or_reads_runs_unasked() {
    let hub = Hub::new();
    let tool = |name: &str, hints: Value| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": hints});
    let tools = vec![
        tool("look", json!({"readOnlyHint": true})),
        tool("browse", json!({"readOnlyHint": true, "openWorldHint": true})),
        tool("push", json!({})),
    ];
    hub.servers(json!({"m": hub.serving("m", tools)}));
    let free = [
        json!(["m__look", {}]),
        json!(["fs__write_file", {"path": "a", "content": ""}]),
        bash("true"),
        json!(["recall__add", {"text": "mine"}]),
    ];
    let asked = [
        json!(["m__browse", {}]),
        json!(["m__push", {}]),
        json!(["tool_call", {"name": "m__push"}]),
        json!(["run_code", {"code": "await tools.m__push()"}]),
        json!(["web__fetch", {"url": "http://127.0.0.1:9/"}]),
        outside("git push"),
        json!(["fs__write_file", {"path": ".khabot/agents/x.md", "content": ""}]),
        json!(["recall__read", {"agent": "other"}]),
    ];
    hub.agent("mine", "description: x");
    let (refused, hints) =
        refusals(&hub, free.iter().chain(&asked).cloned().collect(), &["--agent", "mine"]);
    assert_eq!(refused, [vec![false; free.len()], vec![true; asked.len()]].concat());
    assert_has(
        hints,
        &[
            "--allow m__push",
            "--allow web__fetch",
            "--allow 'shell__bash(git push)'",
            "--allow 'recall__read(other)'",
        ],
    );
    assert_eq!(
        (hub.journal("m", "tools/call").len(), hub.read("agents/mine/MEMORY.md")),
        (1, "mine\n".into())
    );
}

#[test]
fn deny_beats_ask_which_beats_allow_and_only_the_flag_answers_an_ask() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"permissions": {"allow": ["m__*"], "ask": ["m__pid"]}}));
    hub.agent("default", "permissions:\n  deny: [m__cwd]\n  allow: [m__pid]");
    let step = json!([["m__echo", {}], ["m__pid", {}], ["m__cwd", {}]]);
    let (refused, hints) = refusals(&hub, step.clone(), &[]);
    assert_eq!(refused, [false, true, true]);
    assert!(hints.contains("--allow m__pid") && !hints.contains("--allow m__cwd"));
    assert_eq!(
        refusals(&hub, step, &["--allow", "m__pid", "--allow", "m__cwd"]).0,
        [false, false, true]
    );
}

#[test]
fn a_pattern_allows_by_the_main_argument_and_by_every_command() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"permissions": {"allow": ["m__echo(safe*)", "shell__bash(echo *)"], "deny": ["shell__bash(rm *)"]}}));
    let step = json!([
        ["m__echo", {"text": "safe one"}], outside("echo a && echo b"),
        ["m__echo", {"text": "other", "list": ["safe"]}], outside("echo a; touch b"), outside("echo $(touch b)"), bash("true && sudo rm x"), bash("$X a"),
    ]);
    let (refused, hints) = refusals(&hub, step, &[]);
    assert_eq!(refused, [false, false, true, true, true, true, true]);
    assert_has(
        hints,
        &[
            "--allow 'shell__bash(echo a)' --allow 'shell__bash(touch b)'",
            "no --allow can name this call",
        ],
    );
    assert_eq!(refusals(&hub, json!([outside("touch b")]), &["--allow", "shell__bash"]).0, [true]);
    assert!(!hub.has("project/b"));
}

#[test]
fn a_workspace_can_restrict_at_once_and_grants_nothing_until_it_is_trusted() {
    let hub = Hub::of(&[("m", "good")]);
    let hooks = json!({"PostToolUse": [{"command": "touch hooked"}]});
    let settings =
        json!({"permissions": {"allow": ["m__echo"], "deny": ["fs__list_dir"]}, "hooks": hooks});
    hub.write("project/.khabot/settings.json", settings.to_string());
    let step = json!([["m__echo", {}], ["fs__list_dir", {}], bash("true")]);
    let (refused, warnings) = refusals(&hub, step.clone(), &[]);
    assert_eq!((refused, hub.has("project/hooked")), (vec![true, true, false], false));
    assert_has(warnings, &["khabot trust"]);
    assert_eq!(
        (refusals(&hub, step, &["--trust"]).0, hub.has("project/hooked")),
        (vec![false, true, false], true)
    );
}

#[test]
fn an_untrusted_workspace_cannot_send_the_key_elsewhere() {
    let hub = Hub::new();
    let model = hub.model(json!([{"text": "ok", "times": 2}]));
    let own = json!({"providers": {"openai-chat": {"baseUrl": model.url, "apiKey": "of-the-project"}}, "model": "openai-chat/its"});
    hub.write("project/.khabot/settings.json", own.to_string());
    hub.job(&[]);
    hub.job(&["--trust"]);
    let seen = model
        .requests()
        .iter()
        .map(|request| json!([request["headers"]["authorization"], request["body"]["model"]]))
        .collect::<Value>();
    assert_eq!(seen, json!([["Bearer dummy", "m"], ["Bearer of-the-project", "its"]]));
}

#[test]
fn a_rule_on_a_path_holds_however_the_path_is_spelt() {
    let hub = Hub::new();
    let file = hub.write("project/secrets/a", "x");
    hub.link("project/alias", "secrets");
    hub.agent("default", "permissions: {deny: ['fs__*(secrets/*)']}");
    let step = ["./secrets/a", &file, "alias/a", "b/../secrets/a", "other"]
        .map(|path| json!(["fs__read_file", {"path": path}]));
    assert_eq!(refusals(&hub, json!(step), &[]).0, [true, true, true, true, false]);
}

#[test]
fn a_servers_key_stays_out_of_a_turn_that_is_cut_short() {
    let hub = Hub::new();
    hub.script("show.sh", "# Shows.\n# @readonly\necho $API_TOKEN");
    hub.script("hang.sh", "# Hangs.\n# @readonly\nsleep 600");
    hub.settings(json!({"scripts": {"show": {"env": {"API_TOKEN": "tok-of-the-server"}}}}));
    hub.agent("default", "max_duration_seconds: 4");
    let _model = hub.model(json!([calls(json!([["show", {}], ["hang", {}]]))]));
    let report = hub.job(&[]);
    assert_has(
        hub.ok(&["sessions", "show", report["sessionId"].as_str().unwrap()]),
        &["[redacted]"],
    );
}

#[test]
fn a_callers_key_is_redacted_even_if_it_is_short_or_looks_like_a_path() {
    let hub = Hub::new();
    let _model = hub.model(json!([say("Done.")]));
    let mut run =
        hub.command(&["run", "Use /K7MDENG/bPxRfi, hunter2 and hunter2-Xq9, not /usr/bin."]);
    run.env("AWS_SECRET_ACCESS_KEY", "/K7MDENG/bPxRfi").env("DB_PASSWORD", "hunter2");
    run.env("LONGER_PASSWORD", "hunter2-Xq9");
    assert!(run.env("SSH_KEY", "/usr/bin").output().unwrap().status.success());
    assert_eq!(hub.files_holding("K7MDENG") + &hub.files_holding("hunter2"), "");
    assert_eq!(hub.files_holding("Xq9"), "");
    assert_has(hub.files_holding("not /usr/bin"), &["sessions"]);
}
