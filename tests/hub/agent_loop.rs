//! The loop: its tools, its limits, and `khabot run`.

use crate::support::*;
use rustix::process::Signal;
use std::process::Stdio;

fn stderr(report: &Value) -> &str {
    report["stderr"].as_str().unwrap()
}

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr() {
    let hub = Hub::new();
    let write =
        with(call("fs__write_file", json!({"path": "a.txt", "content": "hello"})), say("Writing."));
    let model = hub.model(json!([write, call("shell__bash", json!({"command": "cat a.txt"})), {"text": "It says hello.", "times": 2}]));
    let output = hub.piped(&["run", "--input", "sum up"], "\u{feff}piped\ntext\n");
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"It says hello.\n"[..]));
    assert_has(
        String::from_utf8(output.stderr).unwrap(),
        &["default on openai-chat/m, session ", "Writing.", "→ shell__bash", "← hello"],
    );
    assert_eq!(model.texts("user"), ["sum up\n\npiped\ntext"]);
    assert_eq!(hub.audit(2)[0]["client"], "agent default");
    assert!(model.requests()[0]["bytes"].as_u64().unwrap() <= 10_000);
    assert!(hub.piped(&["run", "--quiet"], "alone").stderr.is_empty());
    assert_has(hub.fails(&["run"]), &["there is no input"]);
    assert_has(String::from_utf8(hub.piped(&["run"], PNG).stderr).unwrap(), &["not text"]);
    assert_has(
        String::from_utf8(hub.piped(&["run"], "x".repeat(600_000)).stderr).unwrap(),
        &["`openai-chat/m` takes 128000"],
    );
}

#[test]
fn a_few_tools_start_in_context_and_the_rest_come_by_search() {
    let hub = Hub::of(&[("m", "good"), ("other", "good")]);
    hub.agent("default", "tools: [fs__read_*, m__*, other__pid]\npreload: [m__cwd]");
    let wrapped = |name| call("tool_call", json!({"name": name, "arguments": {"text": "found"}}));
    let model = hub.model(json!([
        call("tool_search", json!({"query": "echo"})),
        wrapped("m__echo"),
        wrapped("other__echo"),
        call("shell__bash", json!({"command": "touch x"})),
        say("ok")
    ]));
    hub.job(&["--allow", "*"]);
    assert_eq!(
        model.tools(),
        [
            "m__cwd",
            "other__pid",
            "fs__read_file",
            "tool_search",
            "tool_call",
            "read_result",
            "run_code"
        ]
    );
    let results = model.texts("tool");
    assert!(
        results[0].starts_with(r#"{"tools":[{"name":"m__echo""#)
            && !results[0].contains("other__echo")
    );
    assert_eq!(results[1], "found");
    results[2..].iter().for_each(|result| assert_has(result, &["there is no tool called"]));
    assert!(!hub.has("project/x"));
}

#[test]
fn an_agent_with_nothing_to_search_for_gets_no_search() {
    let hub = Hub::of(&[("m", "good")]);
    let model = hub.model(json!([{"text": "ok", "times": 3}]));
    for (tools, offered) in
        [("[m__echo]", vec!["m__echo", "read_result"]), ("[]", vec![]), ("Read, Grep", vec![])]
    {
        hub.agent("default", &format!("tools: {tools}"));
        let report = hub.job(&[]);
        assert_eq!(
            (model.tools(), stderr(&report).contains("`Grep`, which names no tool")),
            (offered.iter().map(|name| name.to_string()).collect(), tools.contains("Grep"))
        );
    }
}

#[test]
fn read_only_calls_run_side_by_side_and_others_in_order() {
    let hub = Hub::new();
    // Each ends only once the other has begun.
    hub.script("meet.sh", format!("# Meets.\n# @readonly\n# @param {{string}} me\n# @param {{string}} you\ncd '{}'\ntouch $ARG_ME\nuntil [ -e $ARG_YOU ]; do sleep 0.01; done\necho $ARG_ME", hub.folder("met")));
    let append = |text: &str| json!(["shell__bash", {"command": format!("{text} >> order")}]);
    let step = json!([["meet", {"me": "a", "you": "b"}], ["tool_call", {"name": "meet", "arguments": {"me": "b", "you": "a"}}], append("sleep 0.2; echo 1"), append("echo 2"), ["fs__read_file", {"path": "order"}]]);
    let model = hub.model(json!([calls(step), say("ok")]));
    hub.job(&[]);
    let results = model.texts("tool");
    assert_eq!(
        [results[0].trim(), results[1].trim(), &hub.content("project/order")],
        ["a", "b", "1\n2\n"]
    );
    assert_has(&results[4], &["1\n", "2"]);
}

#[test]
fn a_models_mistakes_come_back_as_results_that_it_can_use() {
    let hub = Hub::of(&[("m", "good")]);
    let odd = r#"{"content":[{"type":"text","text":"half \uD83D"},{"type":"audio","data":"AA==","mimeType":"audio/wav"},{"type":"image","data":"AA==","mimeType":"image/png"}]}"#;
    let step = json!([
        ["m__echo", "{\"text\": "], ["m__ecko", {}], ["m__echo", {"count": "x"}], ["m__pid", ""], ["m__crash", {"text": "boom"}], ["m__raw", {"text": odd}],
        ["m__raw", {"text": r#"{"content":[],"structuredContent":{"a":1}}"#}], ["m__blob", {"count": 1_000_000}],
    ]);
    let model = hub.model(json!([calls(step), say("ok")]));
    assert_eq!(hub.job(&["--allow", "m__*"])["output"], "ok");
    let expected = [
        "not a valid JSON object",
        "- m__echo",
        "Its schema is",
        "",
        "stderr: boom",
        "audio/wav, which cannot",
        r#"{"a":1}"#,
        "Use read_result with id",
    ];
    let results = model.texts("tool");
    results.iter().zip(expected).for_each(|(result, part)| assert_has(result, &[part]));
    assert!(
        results[3].parse::<u32>().is_ok()
            && results[7].len() < 21_000
            && results[5].starts_with("half \u{fffd}")
    );
}

#[test]
fn each_limit_ends_the_turn_and_names_its_setting() {
    let hub = Hub::of(&[("m", "good")]);
    for (limit, requests) in [("max_iterations: 3", 3), ("max_tokens: 10", 1)] {
        hub.agent("default", limit);
        let model =
            hub.model(json!([with(call("m__echo", json!({"text": "{n}"})), json!({"times": 9}))]));
        let report = hub.job(&["--allow", "m__*"]);
        assert_eq!(
            (&report["code"], &report["status"], model.bodies().len()),
            (&json!(4), &json!("failed"), requests)
        );
        assert_has(stderr(&report), &[limit.split(':').next().unwrap()]);
        assert_eq!(model.texts("user").last().unwrap().contains("last step"), requests == 3);
    }
    hub.agent("default", "max_duration_seconds: 1");
    let _model = hub.model(json!([{"text": "and then", "fault": "stall"}]));
    assert_has(hub.fails(&["run", "hi"]), &["passed its time limit"]);
}

#[test]
fn an_agent_that_repeats_itself_is_reminded_and_then_stopped() {
    let hub = Hub::new();
    let model = hub.model(json!([with(call("fs__list_dir", json!({})), json!({"times": 9}))]));
    assert_eq!(hub.job(&[])["code"], 4);
    assert_eq!((model.bodies().len(), model.texts("user").len()), (5, 2));
    crate::models::assert_each_extends_the_last(&model.bodies());
}

#[test]
fn an_answer_is_held_to_the_output_schema() {
    let hub = Hub::new();
    hub.agent("default", "output_schema:\n  type: object\n  properties: {count: {type: integer}}\n  required: [count]");
    let model = hub.model(json!([say("Three."), say(r#"{"count": "3"}"#), say("Here:\n```json\n{\"count\": 3}\n```"), {"text": "no", "times": 3}]));
    assert_eq!(hub.ok(&["run", "count"]), "{\"count\": 3}\n");
    assert_has(
        model.texts("user").concat() + &model.texts("system")[0],
        &["not one JSON value", "`count`: ", r#""required":["count"]"#],
    );
    let failed = hub.run(&["run", "count"]);
    assert_eq!((failed.status.code(), failed.stdout.len()), (Some(1), 0));
}

#[test]
fn a_reply_that_is_cut_or_empty_is_not_taken_for_the_answer() {
    let hub = Hub::new();
    let cut_call =
        json!({"calls": [["fs__write_file", r#"{"path": "a", "content": "ha"#]], "cut": true});
    let model = hub.model(json!([cut_call, {"calls": [["fs__list_dir", ""]], "cut": true}, say(""), {"text": "One, tw", "cut": true}, say("o.")]));
    assert_eq!(hub.job(&["-m", "anthropic/m"])["output"], "One, two.");
    let last = model.bodies()[4].to_string();
    assert_has(&last, &["it is empty", "exactly where you stopped"]);
    assert_eq!(last.matches("Make smaller calls").count(), 2);
}

#[test]
fn leaving_in_any_way_cancels_the_call_and_the_session_can_go_on() {
    for (how, code) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let hub = Hub::of(&[("m", "good")]);
        let model = hub.model(json!([
            calls(json!([["m__wait", hub.until_released()], ["m__echo", {}]])),
            say("went on")
        ]));
        let mut run = Process(
            hub.command(&["run", "--allow", "m__*", "hi"])
                .stdin(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        hub.await_journal("m", "tools/call", 1);
        signal(&run.pid(), how);
        assert_eq!(run.0.wait().unwrap().code(), code);
        hub.await_journal("m", "notifications/cancelled", 1);
        eventually("the turn ended", || hub.sessions(&["--status", "canceled"]).len() == 1);
        assert_eq!(hub.job(&["--continue"])["output"], "went on");
        assert_has(
            model.texts("tool").join("|"),
            &[
                "outcome is unknown",
                "|Error: The turn was interrupted, and this call had no effect",
            ],
        );
    }
}
