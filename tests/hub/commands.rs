//! The command line.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};

#[test]
fn a_new_user_adds_lists_calls_and_removes() {
    let hub = Hub::new();
    std::os::unix::fs::symlink(mock_path(), hub.folder("project") + "/server").unwrap();
    let journal = hub.file("m.journal");
    let added = hub.ok(&[
        "add",
        "m",
        "--json",
        "-e",
        "A=b=c",
        "--",
        "./server",
        "good",
        "--journal",
        &journal,
    ]);
    assert!(added.parse::<Value>().unwrap()["tools"].as_u64() > Some(10));
    assert_eq!(
        hub.journal("m", "start")[0]["cwd"],
        hub.file("project"),
        "it is discovered where it was added"
    );
    assert_has(hub.ok(&["tools"]), &["m__echo", "Returns `text`."]);
    let listed: Value = hub.ok(&["tools", "m", "--json"]).parse().unwrap();
    assert_eq!(
        ["name", "server", "tool"].map(|key| listed["tools"][0][key].clone()),
        ["m__echo", "m", "echo"]
    );
    assert_has(hub.ok(&["call", "m__env", "--workspace", &hub.folder("other")]), &[r#""A":"b=c""#]);

    assert_has(hub.fails(&["add", "m", "--", "x"]), &["already a server called `m`"]);
    assert_has(hub.fails(&["remove", "mm"]), &["no server called `mm`"]);
    hub.ok(&["remove", "m"]);
    assert!(!hub.ok(&["tools"]).contains("m__"));
}

#[test]
fn a_damaged_trust_file_is_kept_and_stops_neither_add_nor_remove() {
    let hub = Hub::new();
    hub.write(hub.home.join("trust.json"), "{");
    hub.ok(&["add", "m", "--", mock_path().to_str().unwrap(), "good"]);
    hub.ok(&["remove", "m"]);
    assert_eq!(hub.read("trust.json"), "{");
}

#[test]
fn add_takes_a_url_and_explains_what_it_cannot_use() {
    let hub = Hub::new();
    let (_mock, url) = hub.remote("m", "good");
    hub.ok(&["add", "m", &url, "-H", "X-Key: a:b"]);
    assert_eq!(hub.journal("m", "POST")[0]["headers"]["x-key"], "a:b");
    assert_has(hub.fails(&["add", "n", "npx"]), &["khabot add n -- npx"]);
    assert_has(hub.fails(&["add", "n", "ftp://127.0.0.1/"]), &["was not added", "http://"]);
    assert_has(
        hub.fails(&["add", "n", "--", "npx -y thing"]),
        &["put its arguments in `args`", "saved all the same"],
    );
}

#[test]
fn call_types_its_arguments_by_the_schema() {
    let hub = Hub::of(&[("m", "good")]);
    let sent = |args: &[&str]| {
        let frame: Value = hub.ok(&[&["call", "m__request"], args].concat()).parse().unwrap();
        frame["params"]["arguments"].clone()
    };
    assert_eq!(
        sent(&["text=007", "count=3", "flag=true", "list=1", "list=b"]),
        json!({"text": "007", "count": 3, "flag": true, "list": ["1", "b"]})
    );
    assert_eq!(
        sent(&["text=true", "list=[\"a\"]", "other=$(x) y"]),
        json!({"text": "true", "list": ["a"], "other": "$(x) y"})
    );
    assert_eq!(sent(&["{\n\"count\": 1}", "text=a=b"]), json!({"count": 1, "text": "a=b"}));
    assert_has(hub.fails(&["call", "m__echo", "text=a", "text=b"]), &["`text` is given twice"]);
    assert_has(hub.fails(&["call", "m__echo", "{oops"]), &["not valid JSON"]);
    assert_has(hub.fails(&["call", "m__echo", "oops"]), &["key=value"]);

    let mut piped = Process::start(&mut hub.command(&["call", "m__echo", "-"]));
    write!(piped.0.stdin.take().unwrap(), r#"{{"text": "piped"}}"#).unwrap();
    assert_eq!(piped.first_line(), "piped");
}

#[test]
fn call_prints_data_on_stdout_and_fails_on_a_tool_error() {
    let hub = Hub::of(&[("m", "good")]);
    assert_eq!(hub.ok(&["call", "m__echo", "text=hi"]), "hi\n");
    let raw = r#"{"content":[{"type":"image","mimeType":"image/png","data":"AA=="}],"n":1.10}"#;
    assert_eq!(hub.ok(&["call", "m__raw", &format!("text={raw}"), "--json"]).trim(), raw);
    assert_has(hub.ok(&["call", "m__raw", &format!("text={raw}")]), &["[image image/png"]);
    assert_eq!(hub.fails(&["call", "m__fail", "text=no\x1b[2J"]), "error: no\u{fffd}[2J\n");
    assert_has(hub.fails(&["call", "echo"]), &["did you mean `m__echo`"]);
}

#[test]
fn an_interrupted_call_is_cancelled() {
    let hub = Hub::of(&[("m", "good")]);
    let call =
        Process::start(&mut hub.command(&["call", "m__wait", &hub.until_released().to_string()]));
    hub.await_journal("m", "tools/call", 1);
    drop(call);
    hub.await_journal("m", "aborted", 1);
}

#[test]
fn restart_replaces_the_process_and_skips_the_backoff() {
    let hub = Hub::of(&[("m", "good"), ("broken", "crash-loop")]);
    let mut editor = hub.editor();
    let first = editor.pid("m");
    hub.ok(&["restart", "m"]);
    assert!(!is_alive(&first));
    assert_ne!(editor.pid("m"), first);

    eventually("it backs off", || {
        editor.fails("broken__echo", json!({})).contains("khabot restart broken")
    });
    assert_has(hub.fails(&["restart"]), &["Restarted `m`", "cannot open the database"]);
    hub.release();
    hub.ok(&["restart", "broken"]);
    editor.assert_echoes("broken");
    assert_has(hub.fails(&["restart", "borken"]), &["did you mean `broken`"]);
}

#[test]
fn status_and_stop_start_no_daemon() {
    let hub = Hub::new();
    assert_eq!(hub.run(&["status"]).status.code(), Some(3));
    assert_eq!(hub.ok(&["stop", "--json"]).parse::<Value>().unwrap(), json!({"stopped": false}));
    assert!(!hub.home.join("daemon.lock").exists());
}

#[test]
fn logs_follow_a_server_and_stay_bounded() {
    let hub = Hub::of(&[("m", "good")]);
    assert_has(hub.fails(&["logs", "../../token"]), &["no server called"]);
    let mut editor = hub.editor();
    editor.assert_echoes("m");
    let mut follower = Process::start(&mut hub.command(&["logs", "m", "-f", "--json"]));
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_has(
        lines.next().unwrap().parse::<Value>().unwrap()["text"].as_str().unwrap(),
        &["started as process"],
    );
    let flood = format!("{}\n", "x".repeat(999)).repeat(9000) + "last words";
    assert_has(editor.fails("m__crash", json!({"text": flood})), &["last words"]);
    assert!(lines.any(|line| line.contains("last words")));
    assert!(
        hub.read("logs/servers/m.log").len() + hub.read("logs/servers/m.log.1").len() < 5 << 20
    );
}

#[test]
fn restart_reads_the_environment_file_anew_for_attached_editors_too() {
    let hub = Hub::with("good", json!({"envFile": ".env"}));
    let file = hub.folder("project") + "/.env";
    std::fs::write(&file, "V=first").unwrap();
    assert_has(
        String::from_utf8(hub.run(&["tools"]).stderr).unwrap(),
        &["scratch", "khabot trust"],
    );
    let mut editor = hub.editor();
    assert_has(editor.get("m__env"), &["first"]);
    std::fs::write(&file, "V=second").unwrap();
    hub.ok(&["restart", "m"]);
    assert_has(editor.get("m__env"), &["second"]);
}
