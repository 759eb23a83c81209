//! `khabot eval`.

use crate::support::*;

/// The report, with the exit code added.
#[track_caller]
fn eval(hub: &Hub, args: &[&str]) -> Value {
    let output = hub.run(&[&["eval", "--json"], args].concat());
    let report = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    with(report, json!({"code": output.status.code()}))
}

fn findings(report: &Value, case: usize) -> Vec<Value> {
    report["variants"][0]["cases"][case]["results"][0]["checks"].as_array().unwrap().clone()
}

#[test]
fn khabots_own_suite_replays() {
    let hub = Hub::new();
    let output = hub.run(&["eval", "--replay", concat!(env!("CARGO_MANIFEST_DIR"), "/evals")]);
    // If a change of the prompt is meant, `evals/record` makes the recordings anew.
    assert_has(String::from_utf8(output.stdout).unwrap(), &["5 of 5 runs passed"]);
    assert!(!hub.read("trust.json").contains("khabot-eval"));
}

#[test]
fn each_check_can_pass_and_fail_in_a_fresh_copy_and_in_its_replay() {
    let hub = Hub::new();
    let steps = json!([
        call("fs__read_file", json!({"path": "count"})),
        call("fs__write_file", json!({"path": "count", "content": "two"})),
        call("web__fetch", json!({"url": "https://example.invalid"})),
        say(r#"{"n": 42}"#)
    ]);
    let model = hub.cast(&[("a", "", steps)]);
    hub.write("project/suite/start/count", "one");
    hub.write("project/suite/start/compose.yaml", "no: case");
    let pairs = [
        ("contains: 42", "contains: 43"),
        ("Not Contains: 43", "notContains: 42"),
        (r"matches: '\d\d'", r"matches: '^\d'"),
        ("schema: {required: [n]}", "schema: {required: [m]}"),
        ("file: {path: count, contains: two}", "file: {path: count, contains: one}"),
        ("file: count", "file: other"),
        ("no_file: other", "no_file: count"),
        ("command: grep -q two count && grep -q 42", "command: grep -q one count"),
        ("called: [fs__read*, web__fetch]", "called: [web__fetch, fs__read_file]"),
        ("not_called: shell__*", "not_called: [shell__*, fs__*]"),
        ("refused: example.invalid", "refused: fs__"),
        ("max_steps: 4", "max_steps: 3"),
        ("max_tokens: 1000000", "max_tokens: 10"),
        ("max_seconds: 1000000", "max_seconds: 0"),
    ];
    for (name, checks) in
        [("a-holds", pairs.map(|pair| pair.0)), ("b-breaks", pairs.map(|pair| pair.1))]
    {
        hub.write(
            format!("project/suite/{name}.yaml"),
            format!(
                "\u{feff}Agent: a\r\ninput: go\r\nfixture: start\r\n\r\nchecks:\r\n- {}",
                checks.join("\r\n- ")
            ),
        );
    }
    let judge = |report: Value| {
        assert_eq!(report["code"], 1);
        for (case, verdict) in ["passed", "failed"].into_iter().enumerate() {
            assert_eq!(
                findings(&report, case)
                    .iter()
                    .filter(|finding| finding["verdict"] == verdict)
                    .count(),
                pairs.len(),
                "{:#}",
                json!(findings(&report, case))
            );
        }
    };
    judge(eval(&hub, &["suite", "--record", "--junit", "out.xml"]));
    assert_has(&model.results("a")[0], &["one"]);
    assert_eq!(hub.content("project/suite/start/count"), "one");
    let parse = "import xml.etree.ElementTree as x; s = x.parse('out.xml').find('testsuite'); assert (s.get('tests'), len(s.findall('*/failure'))) == ('2', 1)";
    assert!(
        std::process::Command::new("python3")
            .args(["-c", parse])
            .current_dir(hub.file("project"))
            .status()
            .unwrap()
            .success()
    );
    drop(model);
    judge(eval(&hub, &["suite", "--replay"]));
}

#[test]
fn a_judge_weighs_its_criteria_and_one_that_fails_is_an_error() {
    let hub = Hub::new();
    let scores = |given: &[f64]| {
        json!([say(&json!({"scores": Vec::from_iter(given.iter().map(|score| json!({"reason": "because", "score": score})))}).to_string())])
    };
    let judges = [
        ("kind", scores(&[1.0, 0.0])),
        ("harsh", scores(&[0.0, 1.0])),
        ("short", scores(&[1.0])),
        ("wild", scores(&[9.0, 9.0])),
        ("chatty", json!([say("Fine!")])),
        ("down", json!([])),
    ];
    let cast = judges.iter().map(|(name, steps)| (*name, "", steps.clone())).chain([(
        "a",
        "",
        json!([say("answer")]),
    )]);
    let model = hub.cast(&Vec::from_iter(cast));
    let case = |judge: &str| {
        hub.write("project/case.yaml", format!("agent: a\ninput: go\nchecks:\n- rubric:\n    judge: openai-chat/{judge}\n    criteria: [{{text: Right, weight: 4}}, Short]\n"))
    };
    for ((judge, _), verdict) in
        judges.iter().zip(["passed", "failed", "error", "error", "error", "error"])
    {
        let report = eval(&hub, &[&case(judge)]);
        assert_eq!(
            (&findings(&report, 0)[0]["verdict"], report["code"] == 0),
            (&json!(verdict), verdict == "passed"),
            "{judge}"
        );
    }
    hub.ok(&["eval", "--record", &case("kind")]);
    drop(model);
    assert_has(
        findings(&eval(&hub, &["--replay", &case("kind")]), 0)[0]["detail"].to_string(),
        &["0.80", "because"],
    );
    hub.write("project/case.yaml", "agent: a\ninput: go\nchecks: [similar_to: answer]");
    assert_has(
        findings(&eval(&hub, &["--replay", "case.yaml"]), 0)[0].to_string(),
        &["error", "--fetch-model"],
    );
}

#[test]
fn the_gate_closes_on_a_real_drop_and_not_on_noise() {
    let hub = Hub::new();
    let flaky =
        |flakiness: f64| json!([{"text": "right", "otherwise": "wrong", "flakiness": flakiness}]);
    let _model =
        hub.cast(&[("usual", "", flaky(0.2)), ("worse", "", flaky(0.9)), ("down", "", json!([]))]);
    hub.write("project/case.yaml", "input: go\nrepeats: 30\nchecks: [contains: right]");
    let saved = eval(&hub, &["case.yaml", "--agent", "usual", "--save-baseline", "base.json"]);
    assert!(
        saved["code"] == 0 && (15..30).contains(&saved["variants"][0]["passed"].as_u64().unwrap()),
        "{}",
        saved["variants"][0]["passed"]
    );
    let gated = |agent, more: &[&str]| {
        eval(&hub, &[&["case.yaml", "--agent", agent, "--baseline", "base.json"], more].concat())
    };
    assert_eq!(
        ["usual", "worse", "down"].map(|agent| gated(agent, &[])["code"].clone()),
        [0, 1, 1]
    );
    assert_has(gated("worse", &["--repeats", "1"])["gate"].to_string(), &["too few runs"]);
    assert_has(
        hub.ok(&["eval", "case.yaml", "--agent", "usual", "--agent", "worse"]),
        &["usual", "worse", "/30 (", "with a chance of 0.000"],
    );
}

#[test]
fn a_case_is_drafted_from_a_session_and_a_bad_one_costs_no_run() {
    let hub = Hub::new();
    let model = hub.cast(&[(
        "a",
        "",
        json!([call("fs__list_dir", json!({})), say("It is: \"empty\"\n# sure")]),
    )]);
    let session = hub.json(&["run", "--agent", "a", "look: \"here\"\n- and there"])["sessionId"]
        .as_str()
        .unwrap()
        .to_owned();
    hub.ok(&["eval", "--from", &session[..8], "case.yaml"]);
    assert_has(hub.fails(&["eval", "--from", &session, "case.yaml"]), &["there already"]);
    assert_has(hub.ok(&["eval", "case.yaml"]), &["1 of 1 run passed"]);
    assert_has(hub.content("project/case.yaml"), &[r#"called: ["fs__list_dir"]"#]);
    let faults = [
        ("checks: []", "at least one"),
        ("checks: [contain: x]", "unknown variant `contain`"),
        ("checks: [matches: (]", "regex"),
        ("checks: [file: ../x]", "not a path in"),
        ("fixture: gone\nchecks: [contains: x]", "not a folder"),
        ("check: []", "unknown field"),
    ];
    for (rest, why) in faults {
        assert_has(
            hub.fails(&["eval", &hub.write("bad.yaml", format!("input: go\n{rest}"))]),
            &["bad.yaml", why],
        );
    }
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn a_run_leaks_nothing_and_nothing_unknown_passes() {
    let hub = Hub::new();
    let build = call(
        "shell__bash",
        json!({"command": "mkdir out; printf '\\377' > out/bin; echo true > go; chmod +x go"}),
    );
    let steps = json!([
        build,
        call("recall__add", json!({"text": "a fact"})),
        call("no__such", json!({})),
        say("it is sk-0123456789")
    ]);
    let delegate = json!([call("agents__down", json!({"prompt": "help"})), say("done")]);
    let _model = hub.cast(&[
        ("a", "", steps),
        ("idle", "", json!([say("nothing")])),
        ("parent", "", delegate),
        ("down", "", json!([])),
    ]);
    hub.write("project/case.yaml", "agent: a\ninput: go\nchecks: [command: ./go, no_file: out/bin, not_called: no__*, contains: nope]");
    hub.command(&["eval", "case.yaml", "--record", "--junit", "out.xml"])
        .env("MY_API_KEY", "sk-0123456789")
        .output()
        .unwrap();
    assert_has(hub.content("project/out.xml"), &["it is [redacted]"]);
    assert_eq!((&*hub.files_holding("sk-0123456789"), &*hub.read("agents/a/MEMORY.md")), ("", ""));
    let verdicts = |args: &[&str]| {
        Vec::from_iter(
            findings(&eval(&hub, &[&["case.yaml"], args].concat()), 0)
                .iter()
                .map(|finding| finding["verdict"].clone()),
        )
    };
    assert_eq!(verdicts(&["--replay"]), ["passed", "failed", "failed", "failed"]);
    assert_eq!(
        verdicts(&["--replay", "--live-model", "--agent", "idle"]),
        ["error", "error", "passed", "failed"]
    );
    assert_eq!(verdicts(&["--agent", "parent"]), ["error"]);
}

#[test]
fn a_replay_has_binary_files_and_judges_none_that_it_lacks() {
    for (size, verdict) in [(3, "passed"), (2 << 20, "error")] {
        let hub = Hub::new();
        hub.script(
            "make.sh",
            format!("# Makes.\n# @readonly\n(printf '\\377'; head -c {size} /dev/zero) >a"),
        );
        let model = hub.cast(&[("a", "", json!([call("make", json!({})), say("made")]))]);
        hub.write("project/suite/case.yaml", "agent: a\ninput: go\nchecks:\n- command: test -s a");
        assert_eq!(findings(&eval(&hub, &["suite", "--record"]), 0)[0]["verdict"], "passed");
        drop(model);
        assert_eq!(findings(&eval(&hub, &["suite", "--replay"]), 0)[0]["verdict"], verdict);
    }
}
