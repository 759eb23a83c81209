//! Servers start when needed, recover, and leave nothing behind.

use crate::support::*;
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

/// Starts a stubborn server, does `end` to the hub, and waits for the whole tree to be gone.
fn assert_tree_ends(more: Value, end: impl FnOnce(&Hub, Client)) {
    let hub = Hub::with("stubborn", more);
    let mut editor = hub.editor();
    let server = editor.pid("m");
    let family: Vec<_> = hub
        .journal("m", "descendant")
        .iter()
        .map(|entry| entry["pid"].clone())
        .chain([server])
        .collect();
    assert!(family.len() == 3 && family.iter().all(is_alive));
    end(&hub, editor);
    eventually("the tree ended", || !family.iter().any(is_alive));
}

#[test]
fn stop_returns_only_when_the_whole_tree_is_gone() {
    assert_tree_ends(json!({}), |hub, _editor| {
        hub.ok(&["stop"]);
        assert!(!hub.journal("m", "descendant").iter().any(|entry| is_alive(&entry["pid"])));
    });
}

#[test]
fn the_tree_ends_when_the_daemon_gets_any_signal() {
    for fatal in [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP] {
        assert_tree_ends(json!({}), |hub, _editor| signal(&hub.status()["pid"], fatal));
    }
}

#[test]
fn the_tree_ends_when_the_server_crashes() {
    assert_tree_ends(json!({}), |_, mut editor| {
        assert_has(editor.fails("m__crash", json!({})), &["status 3"])
    });
}

#[test]
fn the_tree_ends_when_the_server_is_removed() {
    assert_tree_ends(json!({}), |hub, _editor| hub.servers(json!({})));
}

#[test]
fn the_tree_ends_when_the_server_is_idle() {
    assert_tree_ends(json!({"idleSeconds": 0.1}), |_, editor| drop(editor));
}

#[test]
fn a_hung_or_missing_server_holds_up_no_other() {
    let hub = Hub::new();
    let missing = json!({"command": "no-such-program"});
    hub.servers(json!({"hung": hub.mock("hung", "hang-handshake"), "missing": missing, "m": hub.mock("m", "good")}));
    let mut editor = hub.editor();
    let listing = editor.start("tools/list", json!({}));
    editor.assert_echoes("m");
    assert!(
        editor.unread.iter().all(|message| message["id"] != listing),
        "the call waited for the listing"
    );
    assert_has(editor.finish(&listing).to_string(), &["m__echo"]);
    assert_eq!(hub.server("hung")["state"], "starting");
    assert_eq!(hub.server("missing")["state"], "failed");
    assert_has(
        editor.fails("missing__anything", json!({})),
        &["`no-such-program` was not found", "looked in: "],
    );
}

#[test]
fn a_late_server_joins_by_notification() {
    let hub = Hub::of(&[("late", "slow-start"), ("m", "good")]);
    let mut editor = hub.editor();
    let tools = editor.tools();
    assert!(tools.contains(&"m__echo".into()) && !tools.contains(&"late__echo".into()));
    hub.release();
    editor.incoming("notifications/tools/list_changed");
    assert!(editor.has_tool("late__echo"));
}

#[test]
fn a_handshake_that_never_ends_fails_at_the_limit() {
    let hub = Hub::with("hang-handshake", json!({"startupSeconds": 0.3}));
    assert_has(
        hub.editor().fails("m__echo", json!({})),
        &["handshake within 0.3 s", "startupSeconds"],
    );
    let pid = &hub.journal("m", "start")[0]["pid"];
    eventually("it was ended", || !is_alive(pid));
}

#[test]
fn a_crash_fails_that_call_and_the_next_one_works() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    for _ in 0..6 {
        let error = editor.fails("m__crash", json!({"text": "out of cheese"}));
        assert_has(error, &["server `m` exited (status 3)", "stderr: out of cheese"]);
        let after = editor.call("m__echo", json!({"text": "hi"}));
        assert_eq!(text(&after), "hi");
        assert_has(after["content"][1]["text"].as_str().unwrap(), &["restarted", "state"]);
        assert!(
            editor.call("m__echo", json!({}))["content"][1].is_null(),
            "the caller is told once"
        );
    }
    assert_has(hub.ok(&["logs", "m"]), &["stderr: out of cheese", "exited (status 3)"]);
}

#[test]
fn a_server_killed_between_calls_is_replaced_unnoticed() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    let first = editor.pid("m");
    signal(&first, Signal::KILL);
    eventually("it died", || !is_alive(&first));
    assert_ne!(editor.pid("m"), first);
}

#[test]
fn a_crash_loop_backs_off_shows_and_recovers() {
    let hub = Hub::of(&[("m", "crash-loop")]);
    let mut editor = hub.editor();
    let first = editor.fails("m__echo", json!({}));
    assert_has(
        first,
        &["exited before its handshake (status 7)", "stderr: cannot open the database"],
    );
    eventually("it backs off", || editor.fails("m__echo", json!({})).contains("times in a row"));
    let starts = hub.journal("m", "start").len();
    (0..50).for_each(|_| _ = editor.fails("m__echo", json!({})));
    assert!(hub.journal("m", "start").len() < starts + 10);
    assert_eq!(hub.server("m")["state"], "failed");
    assert_has(hub.ok(&["status"]), &["cannot open the database"]);

    hub.release();
    eventually("it recovers", || editor.call("m__echo", json!({}))["isError"] != true);
    assert_eq!(
        (&hub.server("m")["state"], &hub.server("m")["error"]),
        (&json!("running"), &Value::Null)
    );
}

#[test]
fn a_mended_server_is_announced_to_an_editor_that_only_waits() {
    let hub = Hub::of(&[("m", "crash-loop")]);
    let mut editor = hub.editor();
    assert!(editor.tools().is_empty());
    hub.release();
    editor.incoming("notifications/tools/list_changed");
    assert!(editor.has_tool("m__echo"));
}

#[test]
fn a_write_whose_reply_is_lost_is_not_repeated() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    assert_has(
        editor.fails("m__commit", json!({"text": hub.file("ledger")})),
        &["outcome is unknown"],
    );
    editor.assert_echoes("m");
    assert_eq!(fs::read_to_string(hub.file("ledger")).unwrap(), "committed\n");
    assert_eq!(hub.audit(2)[0]["outcome"], "unknown");
}

#[test]
fn noise_on_stdout_is_logged_and_skipped() {
    let hub = Hub::of(&[("m", "noisy")]);
    let mut editor = hub.editor();
    (0..3).for_each(|_| editor.assert_echoes("m"));
    assert_has(
        hub.ok(&["logs", "m"]),
        &["stdout: Server ready!", r#"stdout: {"level":"info""#, "stdout: \u{fffd}"],
    );
}

#[test]
fn the_login_shells_path_is_found_and_passed_on() {
    let hub = Hub::new();
    let elsewhere = hub.folder("elsewhere");
    symlink(mock_path(), format!("{elsewhere}/npx")).unwrap();
    let profile = format!("echo Welcome; export PATH={elsewhere}:$PATH");
    fs::write(hub.folder("user") + "/.profile", profile).unwrap();
    hub.servers(json!({"m": {"command": "npx", "args": ["good"]}, "gone": {"command": "nowhere"}}));
    let mut desktop =
        Client::stdio(hub.command(&["mcp"]).env("PATH", "/usr/bin:/bin"), Era::Legacy)
            .greeted(json!({}));
    assert_has(desktop.get("m__env"), &[&format!(r#""PATH":"{elsewhere}:"#)]);
    assert_has(desktop.fails("gone__x", json!({})), &["looked in: ", &elsewhere, "/usr/bin"]);

    let path = format!("{elsewhere}:/opt/other:/bin");
    let mut terminal =
        Client::stdio(hub.command(&["mcp"]).env("PATH", path), Era::Legacy).greeted(json!({}));
    assert_eq!(terminal.pid("m"), desktop.pid("m"), "different PATHs share an instance");
}

#[test]
fn a_login_shell_that_hangs_is_given_up_and_ended() {
    let hub = Hub::of(&[("m", "good")]);
    let shell = hub.file("shell");
    fs::write(&shell, format!("#!/bin/sh\necho $$ > {shell}.pid\nexec sleep 120\n")).unwrap();
    fs::set_permissions(&shell, fs::Permissions::from_mode(0o755)).unwrap();
    let mut shim = hub.command(&["mcp"]);
    Client::stdio(shim.env("PATH", "/usr/bin:/bin").env("SHELL", &shell), Era::Legacy)
        .greeted(json!({}))
        .assert_echoes("m");
    let pid = fs::read_to_string(shell + ".pid").unwrap().parse().unwrap();
    eventually("the shell was ended", || !is_alive(&pid));
}

#[test]
fn an_old_server_is_greeted_its_own_way_and_not_probed_again() {
    for behaviour in [
        "exit-on-discover",
        "silent-on-discover",
        "error-on-discover",
        "good --revision 2024-11-05",
    ] {
        let hub = Hub::of(&[("m", behaviour)]);
        for _ in 0..2 {
            hub.editor().assert_echoes("m");
            hub.ok(&["stop"]);
        }
        assert_eq!(hub.journal("m", "server/discover").len(), 1, "{behaviour}");
    }
}

#[test]
fn a_server_that_the_probe_wedges_works_at_the_next_try() {
    let hub = Hub::with("stuck-on-discover", json!({"startupSeconds": 2}));
    let mut editor = hub.editor();
    editor.fails("m__echo", json!({}));
    editor.assert_echoes("m");
}

#[test]
fn a_slow_server_of_both_eras_connects_as_modern() {
    let hub = Hub::of(&[("m", "slow-start --era both")]);
    let mut editor = hub.editor();
    // The listing gives up waiting long after the probe has, so `initialize` is on its way too.
    assert!(editor.tools().is_empty());
    let call = editor.start_call("m__echo", json!({"text": "hi"}));
    hub.release();
    assert_eq!(text(&editor.finish(&call)), "hi");
    assert_eq!(hub.server("m")["instances"][0]["protocol"], "2026-07-28");
    assert!(!hub.journal("m", "initialize").is_empty());
}

#[test]
fn a_server_that_changes_era_is_followed() {
    let hub = Hub::new();
    hub.servers(json!({"m": {"command": mock_path(), "args": ["good", "--era", "${ERA}"]}}));
    for era in ["legacy", "modern", "legacy"] {
        assert!(
            hub.command(&["call", "m__echo"]).env("ERA", era).output().unwrap().status.success(),
            "{era}"
        );
    }
}

#[test]
fn nothing_starts_until_it_is_needed() {
    let hub = Hub::of(&[("a", "good"), ("b", "good")]);
    let mut editor = hub.editor();
    editor.result("ping", json!({}));
    hub.status();
    assert!(hub.journal("a", "start").is_empty());
    editor.assert_echoes("a");
    assert!(hub.journal("b", "start").is_empty(), "a call wakes only its own server");
}

#[test]
fn listings_and_status_never_wake_a_stopped_server() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    let tools = editor.tools();
    let discovered = &hub.journal("m", "start")[0];
    assert_eq!(
        discovered["cwd"],
        json!(hub.home.join("scratch")),
        "nothing runs in the project unasked"
    );
    eventually("the discovered server was stopped", || !is_alive(&discovered["pid"]));
    hub.ok(&["stop"]);

    let mut editor = hub.editor();
    assert_eq!(editor.tools(), tools);
    editor.result("resources/list", json!({}));
    editor.result("ping", json!({}));
    assert_eq!(hub.server("m")["state"], "stopped");
    assert_eq!(hub.journal("m", "start").len(), 1);
}

#[test]
fn a_call_times_out_unless_progress_extends_it() {
    let hub = Hub::with("good", json!({"timeoutSeconds": 1}));
    let mut editor = hub.editor();
    assert_eq!(editor.says("m__progress", json!({"count": 40, "ms": 40})), "done");
    assert!(
        editor.unread.iter().all(|message| message["method"] != "notifications/progress"),
        "it asked for none"
    );
    assert_has(
        editor.fails("m__wait", hub.until_released()),
        &["timed out", "unknown", "timeoutSeconds"],
    );
    hub.await_journal("m", "aborted", 1);
    editor.assert_echoes("m");
    assert_eq!(hub.journal("m", "start").len(), 1, "a server that responds is left running");
}

#[test]
fn a_stuck_server_is_replaced() {
    let hub = Hub::with("good", json!({"timeoutSeconds": 0.5}));
    let mut editor = hub.editor();
    editor.fails("m__stick", json!({}));
    let stuck = &hub.journal("m", "start")[0]["pid"];
    eventually("it was ended", || !is_alive(stuck));
    editor.assert_echoes("m");
}

#[test]
fn a_server_that_holds_a_lock_does_not_collide_with_its_predecessor() {
    let hub = Hub::new();
    let script = r#"mkdir "$1" || exit 9; "$0" good; sleep 0.3; rmdir "$1""#;
    hub.servers(
        json!({"m": {"command": "sh", "args": ["-c", script, mock_path(), hub.file("lock")]}}),
    );
    let mut editor = hub.editor();
    assert!(editor.has_tool("m__echo"));
    editor.assert_echoes("m");
}

#[test]
fn a_deleted_scratch_folder_is_made_again() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    std::fs::remove_dir(hub.home.join("scratch")).unwrap();
    assert!(editor.has_tool("m__echo"));
}

#[test]
fn a_server_that_closes_its_input_is_replaced_and_the_call_is_not_lost() {
    let hub = Hub::new();
    // `sed` passes on the handshake and one call, and leaves nobody to read the rest.
    let script = r#"[ -e "$1" ] && exec "$0" good; touch "$1"; exec 3<&0 <&-
        { sed -u '/tools.call/q' <&3; exec 3<&-; touch "$1.closed"; sleep 60; } | "$0" good 3<&- &
        exec 3<&-; wait"#;
    hub.servers(
        json!({"m": {"command": "sh", "args": ["-c", script, mock_path(), hub.file("ran")]}}),
    );
    let mut editor = hub.editor();
    let first = editor.pid("m");
    eventually("it closed its input", || fs::exists(hub.file("ran.closed")).unwrap());
    assert_ne!(editor.pid("m"), first);
}

#[test]
fn a_server_that_floods_requests_and_never_reads_is_ended() {
    let hub = Hub::new();
    let ping = json!({"jsonrpc": "2.0", "id": "x".repeat(100_000), "method": "ping"});
    hub.servers(json!({"m": {"command": "yes", "args": [ping.to_string()]}}));
    // Which limit it meets first depends on how far the flood has got when the handshake is sent.
    let error = hub.fails(&["call", "m__echo"]);
    assert!(
        error.contains("does not read the answers") || error.contains("not reading its input"),
        "{error}"
    );
    assert_eq!(hub.server("m")["instances"], json!([]));
}
