//! The user's hooks, around editors' calls and agents' turns.

use crate::support::*;

fn hook(matcher: &str, command: &str) -> Value {
    json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}])
}

fn prints(output: Value) -> String {
    format!("echo '{output}'")
}

fn logged(hub: &Hub) -> Vec<Value> {
    hub.content("project/log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn tool_hooks_see_an_editors_call_by_every_road() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"hooks": {"PreToolUse": hook("", "cat >> log"), "PostToolUse": hook("*", "cat >> log")}}));
    let mut editor = hub.editor();
    assert_eq!(text(&editor.call("m__echo", json!({"text": TRICKY}))), TRICKY);
    editor.call("tool_call", json!({"name": "m__pid"}));
    editor.call("run_code", json!({"code": "await tools.m__cwd()"}));
    let log = logged(&hub);
    assert_eq!(
        Vec::from_iter(log.iter().map(|input| &input["tool_name"])),
        ["m__echo", "m__echo", "m__pid", "m__pid", "m__cwd", "m__cwd"]
    );
    assert_eq!(
        json!([log[0]["hook_event_name"], log[0]["tool_input"], log[0]["cwd"]]),
        json!(["PreToolUse", {"text": TRICKY}, hub.file("project")])
    );
    assert_eq!(text(&log[1]["tool_response"]), TRICKY);
    assert!(!hub.has("project/pwned"));
}

#[test]
fn a_hook_that_objects_or_is_broken_blocks_the_call() {
    let hub = Hub::of(&[("m", "good")]);
    let denial = json!({"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "not today"}});
    for (command, said) in [
        ("echo not today >&2; exit 2".into(), "a hook blocked it: not today"),
        (prints(denial.clone()), "not today"),
        (format!("echo banner; {}", prints(denial)), "not today"),
        (prints(json!({"decision": "block", "reason": "not today"})), "not today"),
        ("echo oops >&2; exit 1".into(), "status 1: oops"),
        ("no-such-program".into(), "status 127"),
        ("kill -9 $$".into(), "signal 9"),
        ("echo '{\"decision\":'".into(), "not valid"),
        ("yes".into(), "printed more than"),
    ] {
        hub.also(json!({"hooks": {"PreToolUse": hook("m__echo", &command)}}));
        assert_has(hub.fails(&["call", "m__echo"]), &["was not run", said]);
    }
    hub.also(json!({"hooks": {"PreToolUse": [{"command": "echo $$ > pid; exec sleep 600", "timeout": 1}]}}));
    assert_has(hub.fails(&["call", "m__echo"]), &["time limit of 1 s"]);
    eventually("the hook was ended", || !is_alive(&hub.content("project/pid").parse().unwrap()));
    assert!(hub.journal("m", "tools/call").is_empty());
    assert_eq!(hub.audit(1)[0]["outcome"], "denied");
}

#[test]
fn a_matcher_is_a_whole_name_as_a_pattern_or_an_expression() {
    let hub = Hub::of(&[("m", "good")]);
    for (matcher, blocks) in [
        ("m__*", true),
        ("m__.*", true),
        ("Pid|Echo", true),
        ("mcp__m__ec.+", true),
        ("*__echo", true),
        ("m__ech", false),
        ("x__.*", false),
    ] {
        hub.also(json!({"hooks": {"PreToolUse": hook(matcher, "exit 2")}}));
        assert_eq!(hub.run(&["call", "m__echo"]).status.success(), !blocks, "{matcher}");
    }
    for (settings, fault) in [
        (json!({"hooks": {"PreToolUs": []}}), "`PreToolUse`?"),
        (json!({"hooks": {"Stop": hook("(a", "true")}}), "not a regular expression"),
    ] {
        hub.also(settings);
        assert_has(hub.warnings(), &[fault, "last good settings"]);
    }
}

#[test]
fn a_hook_can_change_arguments_or_ask_but_cannot_get_round_a_rule() {
    let hub = Hub::of(&[("m", "good")]);
    let with_output = |output: Value| {
        hub.also(json!({"hooks": {"PreToolUse": hook("", &prints(json!({"hookSpecificOutput": output})))}}))
    };
    hub.also(json!({"permissions": {"deny": ["m__echo(bad)"], "ask": ["m__pid"]}}));
    with_output(json!({"updatedInput": {"text": "changed"}, "additionalContext": "a note"}));
    assert_eq!(hub.ok(&["call", "m__echo", "text=a"]), "changed\n[khabot] a note\n");
    with_output(json!({"permissionDecision": "allow", "updatedInput": {"text": "bad"}}));
    assert_has(hub.fails(&["call", "m__echo", "text=a"]), &["denies it"]);
    assert_has(hub.fails(&["call", "m__pid"]), &["no terminal to ask"]);
    with_output(json!({"permissionDecision": "ask", "permissionDecisionReason": "are you sure"}));
    assert_has(hub.fails(&["call", "m__echo"]), &["A hook asks: are you sure"]);
    assert_eq!(hub.ok(&["call", "m__echo", "text=a", "--yes"]), "a\n");
}

#[test]
fn session_hooks_add_context_and_keep_an_agent_going() {
    let hub = Hub::new();
    let stop =
        r#"tee -a log | grep -q '"stop_hook_active":true' || { echo run the tests >&2; exit 2; }"#;
    let hooks = json!({
        "SessionStart": hook("startup", "cat >> log; echo on branch main"),
        "UserPromptSubmit": [{"command": "cat >> log; echo ticket 12"}, {"command": "exit 1"}],
        "PostToolUse": hook("", "echo lint failed >&2; exit 2"),
    });
    let model = hub.model(
        json!([call("fs__list_dir", json!({})), say("early"), {"text": "tested", "times": 3}]),
    );
    hub.also(json!({"hooks": hooks}));
    hub.agent("default", &format!("hooks: {}", json!({"Stop": [{"command": stop}]})));
    let report = hub.job(&[]);
    assert_eq!(report["output"], "tested");
    assert_has(
        report["stderr"].as_str().unwrap(),
        &["warning: the UserPromptSubmit hook `exit 1` failed"],
    );
    assert_has(
        model.texts("user").join("|") + &model.texts("tool")[0],
        &["on branch main", "ticket 12\n</reminder>|the job", "run the tests", "lint failed"],
    );
    let log = logged(&hub);
    assert_eq!(
        json!([
            log[0]["source"],
            log[1]["prompt"],
            log[1]["session_id"],
            log[2]["last_assistant_message"]
        ]),
        json!(["startup", "the job", report["sessionId"], "early"])
    );
    assert_has(
        std::fs::read_to_string(log[3]["transcript_path"].as_str().unwrap()).unwrap(),
        &["tested"],
    );
    hub.job(&["--continue"]);
    assert_eq!(model.texts("user").concat().matches("on branch main").count(), 1);
}

#[test]
fn a_blocked_input_reaches_neither_the_model_nor_the_disk() {
    let hub = Hub::new();
    let model = hub.model(json!([]));
    hub.also(
        json!({"hooks": {"UserPromptSubmit": hook("", "echo it has a password >&2; exit 2")}}),
    );
    let report = hub.job(&[]);
    assert_eq!(
        (&report["code"], &report["error"]),
        (&json!(5), &json!("a hook blocked the input: it has a password"))
    );
    let detached = hub.detach("default", &[]);
    assert_eq!(hub.run(&["tasks", "wait", &detached]).status.code(), Some(5));
    assert!(!hub.ok(&["tasks"]).contains("the job"));
    hub.ok(&["stop"]);
    std::fs::remove_dir_all(hub.home.join("index")).unwrap();
    assert_eq!((model.requests().len(), &*hub.files_holding("the job")), (0, ""));
}

#[test]
fn a_blocked_session_stays_blocked() {
    let hub = Hub::new();
    let model = hub.model(json!([say("ok")]));
    hub.also(json!({"hooks": {"SessionStart": hook("resume", "exit 2")}}));
    hub.job(&[]);
    assert_eq!(
        (hub.piped(&["chat", "--continue"], "one\ntwo\n").status.code(), model.requests().len()),
        (Some(5), 1)
    );
}
