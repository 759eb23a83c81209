//! `khabot run --record` and `--replay`.

use crate::support::*;

/// A run with a secret, a hook, a side effect, a change of its memory, and a child that it names by id.
fn recorded() -> (Hub, String) {
    let hub = Hub::of(&[("m", "good")]);
    let delegate =
        calls(json!([["agents__child", {"prompt": "one"}], ["agents__child", {"prompt": "two"}]]));
    let steps = json!([
        call("m__env", json!({})),
        call("fs__write_file", json!({"path": "made", "content": "x"})),
        call("recall__add", json!({"text": "a fact"})),
        delegate,
        say("done")
    ]);
    let child = ("child", "", json!([call("m__cwd", json!({})), say("part")]));
    let _model = hub.cast(&[("a", "permissions: {allow: [m__*]}", steps), child]);
    let hook = json!({"PreToolUse": [{"matcher": "fs__*", "command": format!("echo ran >> {}", hub.file("hooked"))}]});
    hub.also(json!({"mcpServers": {"m": with(hub.mock("m", "good"), json!({"env": {"K": "${MY_API_KEY}"}}))}, "hooks": hook}));
    let file = hub.file("run.json");
    let run = hub
        .command(&[
            "run",
            "--agent",
            "a",
            "--allow",
            "m__cwd",
            "--record",
            &file,
            "due on 2027-01-31",
        ])
        .env("MY_API_KEY", "sk-0123456789")
        .output()
        .unwrap();
    assert_eq!(run.stdout, b"done\n");
    hub.ok(&["stop"]);
    (hub, file)
}

#[test]
fn a_replay_needs_no_model_and_has_no_effect_wherever_it_runs() {
    let (hub, file) = recorded();
    let recording = hub.content("run.json");
    assert_has(&recording, &["[redacted]", "<workspace>", "child"]);
    assert!(!recording.contains("sk-0123456789") && !recording.contains(&hub.file("project")));
    assert_has(hub.read("agents/a/MEMORY.md"), &["a fact"]);
    hub.write(
        "run.json",
        recording.replace(&jiff::ZonedDateTime::now().strftime("%A %Y").to_string(), "Sunday 1999"),
    );
    let (calls, elsewhere) =
        (hub.journal("m", "tools/call").len(), hub.folder("a much longer place"));
    assert_eq!(hub.ok(&["run", "--replay", &file, "--workspace", &elsewhere]), "done\n");
    assert_eq!((hub.journal("m", "tools/call").len(), &*hub.content("hooked")), (calls, "ran\n"));
    assert!(!hub.has("a much longer place/made"));
    assert_eq!(hub.tasks(&["--agent", "child", "--status", "finished"]).len(), 4);
}

#[test]
fn a_replay_stops_at_the_first_request_that_differs() {
    let (hub, file) = recorded();
    assert_has(
        hub.fails(&["run", "--replay", &file, "due on 2027-02-28"]),
        &["request 1 differs", "-due on 2027-01-31", "+due on 2027-02-28"],
    );
    hub.write(hub.home.join("agents/child.md"), "Do otherwise.");
    assert_has(
        hub.fails(&["run", "--replay", &file]),
        &["request 1 of the call child", "-Do as told.", "+Do otherwise."],
    );
    hub.also(json!({"permissions": {"deny": ["fs__write_file(made)"]}}));
    assert_has(
        hub.fails(&["run", "--replay", &file]),
        &["request 3 differs", "+[error of fs__write_file]"],
    );
    for (text, why) in [(r#"{"format": 2}"#, "newer khabot"), ("{}", "no `format`"), ("{", "EOF")] {
        assert_has(
            hub.fails(&["run", "--replay", &hub.write("bad.json", text)]),
            &["bad.json", why],
        );
    }
}

#[test]
fn a_live_model_gets_recorded_results_and_no_tool_runs() {
    let (hub, file) = recorded();
    let steps = json!([
        call("m__env", json!({})),
        call("m__echo", json!({"text": "new"})),
        say("otherwise")
    ]);
    let (model, calls) = (
        hub.cast(&[("a", "permissions: {allow: [m__*]}", steps)]),
        hub.journal("m", "tools/call").len(),
    );
    assert_eq!(hub.ok(&["run", "--replay", &file, "--live-model"]), "otherwise\n");
    assert_has(
        model.results("a").join("|"),
        &["[redacted]", "|Error: it was not run, as this is a replay"],
    );
    assert_eq!(hub.journal("m", "tools/call").len(), calls);
}

#[test]
fn a_recorded_reply_names_the_ids_of_the_replay() {
    let hub = Hub::of(&[("m", "good")]);
    let _model =
        hub.cast(&[("a", "", json!([call("m__blob", json!({"count": 50_000})), say("ID")]))]);
    let file = hub.file("run.json");
    hub.ok(&["run", "--agent", "a", "--allow", "m__*", "--record", &file, "go"]);
    let id_in = |text: &str| {
        regex::Regex::new("[0-9a-f]{12,}")
            .unwrap()
            .find(&text[text.rfind("xxxx").unwrap()..])
            .unwrap()
            .as_str()
            .to_owned()
    };
    let old =
        id_in(&hub.content("run.json")[..hub.content("run.json").find("\"exchanges\"").unwrap()]);
    hub.write("run.json", hub.content("run.json").replace("\"ID\"", &format!("\"{old}\"")));
    let replayed = hub.json(&["run", "--replay", &file]);
    let new = id_in(&hub.ok(&["sessions", "show", replayed["sessionId"].as_str().unwrap()]));
    assert!(replayed["output"] == new && new != old, "{replayed}");
}
