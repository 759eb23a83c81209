//! OAuth, against the mock's authorization server.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

fn guarded(era: &str) -> (Hub, Process) {
    let hub = Hub::new();
    let (mock, url) = hub.remote("m", &format!("good --oauth --era {era}"));
    hub.ok(&["add", "m", &url]);
    (hub, mock)
}

/// Runs `khabot login`, and lets `browser` deliver the address that the provider redirects to.
fn log_in_with(hub: &Hub, browser: impl FnOnce(&str, &mut Process)) -> bool {
    let mut login =
        Process::start(hub.command(&["login", "m", "--no-browser"]).stderr(Stdio::piped()));
    let mut lines = BufReader::new(login.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let page = lines.find(|line| line.trim().starts_with("http://")).unwrap();
    browser(&visit(page.trim()).headers["location"], &mut login);
    lines.for_each(|line| eprintln!("{line}"));
    login.0.wait().unwrap().success()
}

fn visit(url: &str) -> Response {
    Http::new(url, "").header("authorization", "").request("GET", "")
}

fn log_in(hub: &Hub) {
    assert!(log_in_with(hub, |callback, _| _ = visit(callback)));
}

#[test]
fn a_server_says_that_it_needs_a_login_and_works_after_one() {
    for era in ["legacy", "modern"] {
        let (hub, _mock) = guarded(era);
        let mut editor = hub.editor();
        assert!(editor.tools().is_empty());
        assert_has(editor.fails("m__echo", json!({})), &["needs a login", "khabot login m"]);
        assert_eq!(hub.server("m")["state"], "needs_login");
        log_in(&hub);
        editor.incoming("notifications/tools/list_changed");
        editor.assert_echoes("m");
        assert_eq!(hub.server("m")["state"], "running");
        assert_has(hub.journal("m", "authorization_code")[0]["resource"].to_string(), &["/mcp"]);

        hub.ok(&["stop"]);
        Client::http(hub.token(&["guest"]), Era::Modern).assert_echoes("m");
        assert_has(
            hub.journal("m", "POST").pop().unwrap()["headers"]["authorization"].to_string(),
            &["Bearer access-"],
        );
        assert_eq!(
            (hub.files_holding("access-"), hub.ok(&["secret", "list"])),
            ("./secrets.json".into(), String::new())
        );
        hub.ok(&["logout", "m"]);
        assert_has(editor.fails("m__echo", json!({})), &["needs a login"]);
    }
}

#[test]
fn ten_calls_with_an_expired_token_cause_one_refresh_which_is_saved() {
    let (hub, _mock) = guarded("modern");
    log_in(&hub);
    for round in 1..=2 {
        let mut editor = hub.editor();
        editor.get("m__expire_tokens");
        let calls: Vec<_> =
            (0..10).map(|_| editor.start_call("m__echo", json!({"text": "hi"}))).collect();
        calls.iter().for_each(|call| assert_eq!(text(&editor.finish(call)), "hi"));
        assert_eq!(hub.journal("m", "refresh_token").len(), round);
        signal(&hub.status()["pid"], rustix::process::Signal::KILL);
    }
}

#[test]
fn a_refresh_that_is_refused_asks_for_a_login() {
    let (hub, _mock) = guarded("legacy");
    hub.release();
    log_in(&hub);
    let mut editor = hub.editor();
    editor.get("m__expire_tokens");
    (0..3).for_each(|_| assert_has(editor.fails("m__echo", json!({})), &["khabot login m"]));
    assert_eq!(
        (hub.journal("m", "refresh_token").len(), &hub.server("m")["state"]),
        (1, &json!("needs_login"))
    );
}

#[test]
fn a_step_up_keeps_the_scopes_that_were_granted() {
    let (hub, _mock) = guarded("modern");
    log_in(&hub);
    let mut editor = hub.editor();
    assert_has(editor.fails("m__admin", json!({})), &["more permissions", "khabot login m"]);
    editor.assert_echoes("m");
    log_in(&hub);
    assert_eq!(editor.get("m__admin"), "called admin");
    assert_eq!(hub.journal("m", "authorize")[1]["query"]["scope"], "admin read");
}

#[test]
fn the_address_can_be_pasted_and_one_with_another_state_is_ignored() {
    let (hub, _mock) = guarded("modern");
    assert!(!log_in_with(&hub, |callback, _| _ =
        visit(&callback.replace("code=", "error=access_denied&x="))));
    assert!(log_in_with(&hub, |callback, login| {
        visit(&callback.replace("state=", "state=other"));
        writeln!(login.0.stdin.as_mut().unwrap(), "{callback}").unwrap();
    }));
    hub.editor().assert_echoes("m");
}

#[test]
fn a_token_that_the_server_quotes_is_redacted_and_goes_with_its_server() {
    let (hub, _mock) = guarded("modern");
    log_in(&hub);
    let sent = hub.journal("m", "POST").pop().unwrap()["headers"]["authorization"].take();
    assert_eq!(hub.editor().fails("m__fail", json!({"text": sent})), "Bearer [redacted]");
    hub.ok(&["remove", "m"]);
    assert_eq!(hub.files_holding("access-"), "");
}
