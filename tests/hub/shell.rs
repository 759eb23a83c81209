//! The built-in server `shell`.

use crate::support::*;

pub fn bash(command: &str) -> Value {
    json!({"command": command})
}

#[test]
fn output_keeps_its_order_and_its_ends() {
    let hub = Hub::new().with_built_ins();
    let mut editor = hub.editor();
    assert_eq!(
        editor.says("shell__bash", bash("pwd; echo a >&2; cat; echo b")),
        format!("{}\na\nb\n", hub.file("project"))
    );
    assert_eq!(editor.fails("shell__bash", bash("printf a; exit 3")), "a\n[exit status 3]");
    let long = editor.says("shell__bash", bash("seq 300000"));
    assert!(long.len() < 20_000 && long.starts_with("1\n2\n") && long.ends_with("\n300000\n"));
    let late = json!({"command": "trap '' TERM; sleep 600", "timeout_seconds": 0.2});
    assert_has(editor.fails("shell__bash", late), &["timed out after 0.2 s"]);
}

fn is_running(marker: &str) -> bool {
    std::process::Command::new("pgrep")
        .args(["-f", &format!("^{marker}")])
        .output()
        .unwrap()
        .status
        .success()
}

#[test]
fn background_jobs_are_polled_and_stopped_and_nothing_outlives_its_command() {
    let hub = Hub::new().with_built_ins();
    let (mut editor, marker) = (hub.editor(), hub.file("marker"));
    let detached = format!(
        "setsid bash -c 'exec -a {marker} sleep 600' & echo started; until [ -e go ]; do sleep 0.05; done; echo done"
    );
    let background = json!({"command": detached, "background": true});
    assert_has(editor.says("shell__bash", background.clone()), &["job 1"]);
    eventually("it began", || {
        editor.says("shell__poll_job", json!({"id": 1})) == "started\n[still running]"
    });
    eventually("its child began", || is_running(&marker));
    assert_has(editor.says("shell__stop_job", json!({"id": 1})), &["[exit status"]);
    assert!(!is_running(&marker));

    let call = editor.start_call("shell__bash", bash(&detached));
    eventually("its child began", || is_running(&marker));
    editor.cancel(&call);
    eventually("its child was ended", || !is_running(&marker));

    editor.says("shell__bash", background);
    hub.write("project/go", "");
    assert_eq!(
        editor.says("shell__poll_job", json!({"id": 2, "wait_seconds": 40})),
        "started\ndone\n[exit status 0]"
    );
    assert!(!is_running(&marker));
    assert_has(editor.fails("shell__poll_job", json!({"id": 9})), &["no job 9"]);
}

#[test]
fn leaving_the_sandbox_asks_unless_a_rule_names_the_command() {
    let hub = Hub::new().with_built_ins();
    hub.also(
        json!({"permissions": {"allow": ["*", "shell__bash", "shell__bash(touch ../allowed*)"]}}),
    );
    hub.write("project/.khabot/settings.json", r#"{"permissions": {"allow": ["shell__bash(*)"]}}"#);
    let outside = |command: &str| json!({"command": command, "unsandboxed": true});
    let mut editor = hub.editor();
    for command in [
        "touch ../a",
        "touch ../allowed; touch ../a",
        "touch ../allowed > ../a",
        "A=1 touch ../allowed",
        "touch ../allowed $(touch ../a)",
    ] {
        assert_has(
            editor.fails("shell__bash", outside(command)),
            &["outside the sandbox", "approval"],
        );
    }
    assert_has(
        hub.fails(&["call", "shell__bash", &outside("touch ../a").to_string()]),
        &["outside the sandbox", "--yes"],
    );
    assert!(!hub.has("a") && !hub.has("allowed"));
    editor.says("shell__bash", outside("touch ../allowed 2>&1 && touch ../allowed-too"));
    hub.ok(&["call", "shell__bash", &outside("touch ../b").to_string(), "--yes"]);
    let mut asking =
        hub.ungreeted(Transport::Stdio, Era::Legacy).greeted(json!({"elicitation": {}}));
    let (questions, _) = asking.converse(
        "shell__bash",
        outside("touch ../c"),
        json!({"action": "accept", "content": {"approve": true}}),
    );
    assert_has(questions[0].to_string(), &["touch ../c"]);
    assert!(hub.has("allowed") && hub.has("b") && hub.has("c"));
}

#[test]
fn rules_are_held_against_every_command_of_a_line() {
    let hub = Hub::new().with_built_ins();
    hub.also(json!({"permissions": {"deny": ["shell__bash(rm *)"], "ask": ["shell__bash(mv *)"]}}));
    hub.write("project/a", "");
    let mut editor = hub.editor();
    for line in
        ["ls; rm a", "echo $(/bin/rm 'a')", "echo a | xargs rm -f", "bash -c 'cd . && rm a'"]
    {
        assert_has(editor.fails("shell__bash", bash(line)), &["denies"]);
    }
    for line in ["true && mv a b", "x=rm; $x a", "echo rm a | sh"] {
        assert_has(editor.fails("shell__bash", bash(line)), &["approval"]);
    }
    assert_eq!(editor.says("shell__bash", bash("echo rm $HOME > /dev/null; ls")), "a\n");
}

#[test]
fn where_there_can_be_no_sandbox_every_command_asks() {
    let hub = Hub::new();
    // In a user namespace that may have no more of them, as on a system that forbids them.
    let forbid = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" server shell"#;
    let mut command = std::process::Command::new("unshare");
    command
        .args(["-Ur", "sh", "-c", forbid, KHABOT])
        .env("KHABOT_HOME", &hub.home)
        .current_dir(hub.folder("project"));
    let mut client = Client::stdio(&mut command, Era::Legacy).greeted(json!({}));
    assert_has(
        client.fails("bash", bash("touch a")),
        &["approval", "no sandbox", "user namespaces"],
    );
    assert!(!hub.has("project/a"));
}
