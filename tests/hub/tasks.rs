//! Tasks at the command line: the queue, waiting, cancelling and tidying.

use crate::support::*;
use rustix::process::Signal;
use std::process::Stdio;

#[test]
fn a_detached_task_goes_on_and_can_be_followed() {
    let hub = Hub::new();
    let _model = hub.cast(&[("a", "", json!([hub.held("done")]))]);
    let id = hub.detach("a", &[]);
    hub.task_when(&id[..6], "processing");
    assert_eq!(hub.json(&["agents"])["agents"][0]["activeTasks"], 1);
    assert_has(hub.fails(&["tasks", "prune", &id, "--yes"]), &["still at work"]);
    hub.release();
    assert_eq!(hub.ok(&["tasks", "wait", &id]), "done\n");
    let task = hub.task(&id);
    assert_eq!(
        [&task["invocationMode"], &task["iterations"], &task["title"]],
        [&json!("task"), &json!(1), &json!("the job")]
    );
    assert_has(hub.ok(&["tasks"]), &[&id, "finished", "1 step"]);
    hub.ok(&["tasks", "archive", &id]);
    assert_eq!(hub.task(&id), with(task, json!({"isArchived": true})));
    hub.ok(&["tasks", "prune", &id, "--yes"]);
    assert_has(hub.fails(&["tasks", "show", &id]), &["there is no task"]);
    assert_eq!(hub.sessions(&[]).len(), 1);
}

#[test]
fn the_queue_keeps_to_its_limit_and_a_session_to_one_turn() {
    let hub = Hub::new();
    let model = hub.cast(&[("a", "", json!([hub.held("first"), say("second")]))]);
    hub.also(json!({"tasks": {"maxConcurrent": 2}}));
    let first = hub.detach("a", &[]);
    let follower = hub.detach("a", &["--session", hub.task(&first)["sessionId"].as_str().unwrap()]);
    let [second, third, fourth] = [(); 3].map(|()| hub.detach("a", &[]));
    model.await_requests(2);
    let statuses = || [&first, &follower, &second, &third].map(|id| hub.task(id)["status"].clone());
    assert_eq!(statuses(), ["processing", "pending", "processing", "pending"]);
    assert_eq!(hub.json(&["tasks", "cancel", &fourth])["status"], "canceled");
    hub.also(json!({"tasks": {"maxConcurrent": 9}}));
    hub.task_when(&third, "processing");
    assert_eq!(statuses()[1], "pending");
    hub.release();
    assert_eq!(hub.task_when(&follower, "finished")["output"], "second");
    assert_eq!(hub.task(&fourth)["iterations"], 0);
}

#[test]
fn a_question_an_ask_and_a_form_each_wait_without_a_slot_or_the_clock() {
    let hub = Hub::of(&[("m", "good")]);
    let steps = json!([
        call("tasks__ask", json!({"question": "Which?"})),
        call("m__elicit", json!({"text": "Who?"})),
        call("m__echo", json!({})),
        say("done")
    ]);
    let model = hub.cast(&[("a", "", steps), ("quick", "", json!([say("quick")]))]);
    hub.also(json!({"tasks": {"maxConcurrent": 1}}));
    let id = hub.detach("a", &[]);
    let next = |kind: &str| eventually(kind, || hub.task(&id)["waiting"]["kind"] == kind);
    next("question");
    assert_eq!(hub.job(&["--agent", "quick"])["output"], "quick");
    assert_has(hub.fails(&["tasks", "approve", &id]), &["the answer to a question: Which?"]);
    hub.ok(&["tasks", "respond", &id, "The red one"]);
    next("ask");
    assert_has(hub.ok(&["tasks", "show", &id]), &["m__elicit", "khabot tasks approve"]);
    assert_has(hub.fails(&["tasks", "respond", &id, "yes"]), &["approval"]);
    assert!(hub.journal("m", "tools/call").is_empty());
    hub.ok(&["tasks", "approve", &id]);
    next("form");
    assert_has(hub.fails(&["tasks", "respond", &id, r#"{"name": 1}"#]), &["does not fit"]);
    hub.ok(&["tasks", "respond", &id, r#"{"name": "you"}"#]);
    next("ask");
    hub.ok(&["tasks", "deny", &id]);
    hub.task_when(&id, "finished");
    assert_has(model.results("a").join("|"), &["The red one|hello \"you\"|", "did not approve"]);
    assert_has(hub.fails(&["tasks", "approve", &id]), &["waits for nothing"]);
}

#[test]
fn waiting_outlasts_the_time_limit_and_then_expires() {
    let hub = Hub::new();
    let _model = hub.cast(&[(
        "a",
        "max_duration_seconds: 4",
        json!([call("tasks__ask", json!({"question": "Which?"}))]),
    )]);
    hub.also(json!({"tasks": {"maxWaitSeconds": 5}}));
    assert_has(
        hub.fails(&["tasks", "wait", &hub.detach("a", &[])]),
        &["nobody answered in 5 s: Which?"],
    );
}

#[test]
fn a_run_at_a_terminal_puts_questions_and_forms_to_its_user() {
    let hub = Hub::of(&[("m", "good")]);
    let model = hub.cast(&[(
        "a",
        "",
        json!([
            call("tasks__ask", json!({"question": "Which?"})),
            call("m__elicit", json!({"text": "Who?"})),
            say("done")
        ]),
    )]);
    let mut terminal = Terminal::start(&hub, &["run", "--agent", "a", "--allow", "m__*", "go"]);
    terminal
        .expect("Which?\r\n")
        .expect("> ")
        .press("red\r")
        .expect("name (string): ")
        .press("12\r");
    assert_eq!(terminal.exit_code(), Some(0));
    assert_eq!(model.results("a"), ["red", "hello \"12\""]);
}

#[test]
fn files_come_from_the_workspace_only() {
    let hub = Hub::new();
    let model = hub.cast(&[("a", "", json!([say("seen")]))]);
    hub.write("project/note.txt", "\u{feff}small text\r\n");
    hub.write("project/big.txt", "x".repeat(300_000));
    hub.link("project/link", &hub.write("outside.txt", "private"));
    hub.job(&["--agent", "a", "--file", "note.txt", "--file", "big.txt"]);
    assert_has(
        &model.texts("user")[0],
        &["note.txt\">\nsmall text\n</file>", "big.txt\">This is in the workspace"],
    );
    for (file, why) in [
        ("link", "outside the workspace"),
        ("../outside.txt", "outside the workspace"),
        ("gone", "No such file"),
        (".", "not a file"),
    ] {
        assert_has(hub.fails(&["run", "--agent", "a", "--file", file, "go"]), &[why]);
    }
}

#[test]
fn an_ephemeral_run_leaves_no_daemon_unless_one_was_there() {
    let hub = Hub::new();
    let model =
        hub.cast(&[("a", "", json!([say("done")])), ("slow", "", json!([hub.held("late")]))]);
    assert_eq!(hub.job(&["--agent", "a", "--ephemeral"])["output"], "done");
    assert_eq!(hub.status()["running"], false);
    let run = Process(
        hub.command(&["run", "--ephemeral", "--agent", "slow", "go"])
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    model.await_requests(2);
    hub.job(&["--agent", "a", "--ephemeral"]);
    let daemon = hub.status()["pid"].clone();
    assert!(is_alive(&daemon));
    signal(&run.pid(), Signal::KILL);
    eventually("the daemon left", || !is_alive(&daemon));
    assert_eq!(hub.tasks(&["--agent", "slow"])[0]["status"], "canceled");
    hub.job(&["--agent", "a", "--ephemeral"]);
    assert_eq!(hub.status()["running"], true);
}

#[test]
fn no_credential_reaches_a_tasks_file() {
    let hub = Hub::new();
    let _model = hub.model_with(
        json!([{"text": "it is sk-0123456789", "times": 2}]),
        json!({"apiKey": "${MY_API_KEY}"}),
    );
    for more in [&[][..], &["--detach"]] {
        let run = hub
            .command(&[&["run", "use sk-0123456789"], more].concat())
            .env("MY_API_KEY", "sk-0123456789")
            .output()
            .unwrap();
        assert!(run.status.success());
    }
    eventually("both ended", || hub.tasks(&["--status", "finished"]).len() == 2);
    assert_eq!(hub.files_holding("sk-0123456789"), "");
}
