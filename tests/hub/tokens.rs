//! Named tokens.

use crate::access::status_of;
use crate::support::*;

#[test]
fn a_token_works_until_it_expires_or_is_revoked_and_is_stored_as_a_hash() {
    let hub = Hub::of(&[("m", "good")]);
    let token = hub.ok(&["token", "create", "ci", "--expires", "30d"]);
    hub.ok(&["stop"]);
    let http = hub.http().header("authorization", &format!("Bearer {}", token.trim()));
    assert_eq!((status_of(&http), hub.files_holding(token.trim())), (200, String::new()));
    assert_has(hub.ok(&["token", "list"]), &["ci", "profile default", "until"]);
    assert_has(hub.fails(&["token", "create", "ci"]), &["already a token"]);
    assert_has(hub.fails(&["token", "create", "owner"]), &["your own"]);
    hub.ok(&["token", "revoke", "ci"]);
    assert_eq!(status_of(&http), 401);

    let brief = hub.token(&["brief", "--expires", "1s"]);
    eventually("it expired", || status_of(&brief) == 401);
}

#[test]
fn revoking_ends_calls_in_flight() {
    for era in [Era::Legacy, Era::Modern] {
        let hub = Hub::of(&[("m", "good")]);
        let mut client = Client::http(hub.token(&["t"]), era).greeted(json!({}));
        client.start_call("m__wait", hub.until_released());
        hub.await_journal("m", "tools/call", 1);
        hub.ok(&["token", "revoke", "t"]);
        assert_eq!(hub.audit(1).len(), 1);
        eventually("its instance ended", || !is_alive(&hub.journal("m", "start")[0]["pid"]));
    }
}

#[test]
fn a_token_reaches_only_mcp_its_profile_and_its_folder() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"profiles": {"narrow": {}}}));
    let (own, other) = (hub.folder("own"), hub.folder("other"));
    let http = hub.token(&["t", "--profile", "narrow", "--workspace", &own]);
    assert_eq!(
        ["/mcp/narrow", "/mcp/default", "/rpc"].map(|path| status_of(&http.at(path))),
        [200, 403, 403]
    );
    for era in [Era::Legacy, Era::Modern] {
        let mut client = Client::http(http.at(&format!("/mcp?workspace={other}")), era)
            .greeted(json!({"roots": {}}));
        assert_eq!(
            (client.get("m__cwd"), client.get("m__roots")),
            (own.clone(), "none offered".into())
        );
    }
    assert_eq!(hub.audit(1)[0]["principal"], "t");
}

#[test]
fn one_token_cannot_see_cancel_or_share_with_another() {
    let hub = Hub::with("good", json!({"scope": "shared"}));
    let (first, second) = (hub.token(&["first"]), hub.token(&["second"]));
    let mut client = Client::http(first, Era::Legacy).greeted(json!({}));
    client.says("m__remember", json!({"text": "mine"}));
    let call = client.start_call("m__wait", hub.until_released());
    let token = hub.ok(&["token", "create", "third"]);
    let intruder = client.connection().header("authorization", &format!("Bearer {}", token.trim()));
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call}});
    assert_eq!(
        ["POST", "GET", "DELETE"].map(|method| intruder.request(method, &cancel).status),
        [404; 3]
    );
    assert_eq!(Client::http(second, Era::Modern).get("m__recall"), "");
    hub.release();
    assert_eq!(text(&client.finish(&call)), "released");
}

#[test]
fn a_token_is_held_to_its_limits_and_others_are_not() {
    let hub = Hub::of(&[("m", "good")]);
    let mut client = Client::http(
        hub.token(&["t", "--max-concurrent", "1", "--max-per-minute", "1"]),
        Era::Modern,
    );
    let running = client.start_call("m__wait", hub.until_released());
    hub.await_journal("m", "tools/call", 1);
    assert_has(client.fails("m__echo", json!({})), &["token `t`", "1 calls at once"]);
    hub.editor().assert_echoes("m");
    hub.release();
    client.finish(&running);
    assert_has(client.fails("m__echo", json!({})), &["1 calls a minute"]);
}

#[test]
fn a_new_token_inherits_nothing_from_an_old_one_of_its_name() {
    let hub = Hub::of(&[("m", "good")]);
    Client::http(hub.token(&["t"]), Era::Modern).says("m__remember", json!({"text": "old"}));
    hub.ok(&["token", "revoke", "t"]);
    assert_eq!(Client::http(hub.token(&["t"]), Era::Modern).get("m__recall"), "");
}

#[test]
fn a_token_that_opens_too_many_sessions_loses_its_own() {
    let hub = Hub::new();
    hub.settings(json!({"daemon": {"maxSessions": 4}}));
    let owner = crate::http::open_session(&hub.http());
    let greedy = hub.token(&["t"]);
    (0..10).for_each(|_| assert_eq!(status_of(&greedy), 200));
    assert_eq!(owner.post(json!({"jsonrpc": "2.0", "id": 1, "method": "ping"})).status, 200);
}

#[test]
fn a_token_with_no_folder_gets_scratch_wherever_the_daemon_was_started() {
    let hub = Hub::of(&[("m", "good")]);
    let mut serve = hub.command(&["serve", "--listen", "127.0.0.1:0"]);
    let mut daemon = Process::start(
        serve.env("CLAUDE_PROJECT_DIR", hub.folder("project")).stderr(std::process::Stdio::null()),
    );
    daemon.first_line();
    assert!(Client::http(hub.token(&["t"]), Era::Modern).get("m__cwd").ends_with("/scratch"));
}
