//! There is one daemon, and editors do not notice it come and go.

use crate::support::*;
use rustix::process::Signal;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;

#[test]
fn a_killed_daemon_fails_calls_in_flight_and_the_shim_goes_on() {
    for era in [Era::Legacy, Era::Modern] {
        let hub = Hub::of(&[("m", "good")]);
        let mut editor = hub.client(Transport::Stdio, era);
        editor.assert_echoes("m");
        editor.listen_for_tools();
        let (call, first) =
            (editor.start_call("m__wait", hub.until_released()), hub.status()["pid"].clone());
        hub.await_journal("m", "tools/call", 2);
        signal(&first, Signal::KILL);
        assert_has(editor.response(&call)["error"].to_string(), &["outcome is unknown"]);

        assert_has(editor.call("m__recall", json!({})).to_string(), &["restarted"]);
        assert_ne!(hub.status()["pid"], first);
        editor.incoming("notifications/tools/list_changed");
        editor.says("m__add_tool", json!({"text": "fresh"}));
        editor.incoming("notifications/tools/list_changed");
        editor.unread.retain(|message| !message["method"].to_string().contains("list_changed"));
        assert_eq!(
            editor.unread,
            [] as [Value; 0],
            "the editor sees nothing of the repeated handshake"
        );
    }
}

#[test]
fn a_request_right_after_a_stop_starts_a_new_daemon() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    for _ in 0..5 {
        editor.assert_echoes("m");
        hub.ok(&["stop"]);
        assert_eq!(hub.status()["running"], false);
    }
}

fn assert_ten_shims_share_a_daemon(hub: &Hub) {
    hub.servers(json!({"m": hub.mock("m", "good")}));
    let shims: Vec<_> = (0..10).map(|_| hub.ungreeted(Transport::Stdio, Era::Legacy)).collect();
    let mut editors: Vec<_> = shims.into_iter().map(|shim| shim.greeted(json!({}))).collect();
    editors.iter_mut().for_each(|editor| editor.assert_echoes("m"));
    assert_eq!(hub.status()["clients"], 10);
    assert_eq!(hub.journal("m", "start").len(), 1);
    assert_eq!(hub.read("logs/khabot.log").matches("is serving").count(), 1);
}

#[test]
fn ten_shims_at_once_get_one_daemon_despite_a_stale_socket() {
    let hub = Hub::new();
    hub.servers(json!({}));
    drop(UnixListener::bind(hub.home.join("daemon.sock")).unwrap());
    assert_ten_shims_share_a_daemon(&hub);
}

#[test]
fn a_home_too_long_for_a_socket_address_works() {
    assert_ten_shims_share_a_daemon(&Hub::at(&"long/".repeat(40)));
}

#[test]
fn serve_makes_a_private_home_and_prints_what_an_editor_needs() {
    let hub = Hub::new();
    let mut daemon = Process::start(hub.command(&["serve"]).stderr(Stdio::null()));
    let mut lines = BufReader::new(daemon.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_has(lines.next().unwrap(), &[hub.status()["url"].as_str().unwrap()]);
    let snippet: String =
        lines.skip_while(|line| line != "{").take_while(|line| !line.is_empty()).collect();
    let entry = json!({"command": KHABOT, "args": ["mcp"], "env": {"KHABOT_HOME": hub.home}});
    assert_eq!(snippet.parse::<Value>().unwrap(), json!({"mcpServers": {"khabot": entry}}));
    let mode = |name| hub.home.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode("token"), mode("settings.json")], [0o700, 0o600, 0o600]);
    assert_eq!(hub.status()["problems"], json!([]));

    assert_has(hub.fails(&["serve"]), &["already running", &daemon.pid().to_string()]);
    hub.ok(&["stop"]);
    assert!(daemon.0.wait().unwrap().success());
}

#[test]
fn a_daemon_started_on_demand_leaves_when_its_clients_have() {
    let hub = Hub::new();
    hub.settings(json!({"daemon": {"idleSeconds": 0.5}}));
    let editor = hub.editor();
    let pid = hub.status()["pid"].clone();
    drop(editor);
    eventually("the daemon left", || !is_alive(&pid));
}

#[test]
fn a_daemon_whose_home_is_deleted_leaves() {
    let hub = Hub::new();
    let _editor = hub.editor();
    let pid = hub.status()["pid"].clone();
    std::fs::remove_dir_all(&hub.home).unwrap();
    eventually("the daemon left", || !is_alive(&pid));
}

#[test]
fn a_daemon_makes_way_for_a_newer_binary_once_its_calls_are_done() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    let (call, pid) =
        (editor.start_call("m__wait", hub.until_released()), hub.status()["pid"].clone());
    hub.await_journal("m", "tools/call", 1);
    let mut newer = UnixStream::connect(hub.home.join("daemon.sock")).unwrap();
    writeln!(newer, r#"{{"version":"999.0.0"}}"#).unwrap();
    assert_eq!(BufReader::new(&newer).lines().next().unwrap().unwrap(), r#""ready""#);
    hub.release();
    assert_eq!(text(&editor.finish(&call)), "released");
    eventually("the old daemon left", || !is_alive(&pid));
    editor.assert_echoes("m");
}

#[test]
fn only_a_daemon_started_by_hand_lends_its_environment_to_http() {
    let hub = Hub::with("good", json!({"env": {"GIVEN": "${KEY}"}}));
    let _starter = Client::stdio(hub.command(&["mcp"]).env("KEY", "starter's"), Era::Legacy)
        .greeted(json!({}));
    assert_has(
        hub.client(Transport::Http, Era::Modern).fails("m__env", json!({})),
        &["`KEY` is not set"],
    );
    hub.ok(&["stop"]);

    let mut daemon =
        Process::start(hub.command(&["serve"]).env("KEY", "lent").stderr(Stdio::null()));
    daemon.first_line();
    assert_has(hub.client(Transport::Http, Era::Modern).get("m__env"), &[r#""GIVEN":"lent""#]);
}

#[test]
fn requests_piped_into_the_shim_are_answered() {
    let hub = Hub::of(&[("m", "good")]);
    let call = hub
        .ungreeted(Transport::Stdio, Era::Modern)
        .message("tools/call", json!({"name": "m__cwd"}));
    let mut shim = Process::start(&mut hub.command(&["mcp"]));
    write!(shim.0.stdin.take().unwrap(), "{call}").unwrap();
    assert_has(shim.first_line(), &[&hub.file("project")]);
    assert!(shim.0.wait().unwrap().success());
}

#[test]
fn the_hub_refuses_to_be_its_own_server() {
    let hub = Hub::new();
    hub.servers(
        json!({"khabot": {"command": KHABOT, "args": ["mcp"], "env": {"KHABOT_HOME": hub.home}}}),
    );
    assert_has(hub.fails(&["call", "khabot__x"]), &["cannot be one of its own servers"]);
}

#[test]
fn the_daemon_keeps_none_of_its_starters_pipes() {
    let hub = Hub::of(&[("m", "good")]);
    let mut shell = std::process::Command::new("/bin/sh");
    let khabot = hub.command(&[]);
    shell.envs(khabot.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // This reads the pipe to its end, which comes only when nobody holds it.
    let output = shell
        .args(["-c", r#""$0" call m__echo text=hi 7>&1"#, KHABOT])
        .current_dir("/")
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"hi\n");
    assert_eq!(hub.status()["running"], true);
}

#[test]
fn the_shim_works_on_non_blocking_descriptors() {
    let hub = Hub::of(&[("m", "good")]);
    let (ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    let end = || std::os::fd::OwnedFd::from(theirs.try_clone().unwrap());
    let _shim = Process(hub.command(&["mcp"]).stdin(end()).stdout(end()).spawn().unwrap());
    drop(theirs);
    let params = json!({"name": "m__blob", "arguments": {"count": 4 << 20}});
    writeln!(
        &ours,
        "{}",
        hub.ungreeted(Transport::Stdio, Era::Modern).message("tools/call", params)
    )
    .unwrap();
    assert!(BufReader::new(ours).lines().next().unwrap().unwrap().len() > 4 << 20);
}
