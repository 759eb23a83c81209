//! Profiles, `ask` rules, and limits on a server's calls.

use crate::support::*;

#[test]
fn what_is_outside_the_profile_cannot_be_listed_called_read_or_completed() {
    let hub = Hub::of(&[("whole", "good"), ("part", "good"), ("none", "good")]);
    let profile = json!({"tools": ["whole__*", "part__echo"], "hide": ["whole__crash", "mock://whole/items/secret"]});
    hub.also(json!({"profiles": {"narrow": profile}}));
    let mut clients =
        vec![Client::stdio(&mut hub.command(&["mcp", "--profile", "narrow"]), Era::Legacy)];
    clients.push(Client::http(hub.http().at("/mcp/narrow"), Era::Legacy));
    clients.push(Client::http(hub.token(&["guest", "--profile", "narrow"]), Era::Modern));
    for mut client in clients.into_iter().map(|client| client.greeted(json!({}))) {
        let tools = client.tools();
        assert_eq!(
            Vec::from_iter(
                tools.iter().filter(|name| !name.starts_with("whole__") || *name == "whole__crash")
            ),
            ["part__echo"]
        );
        assert_eq!(client.list("prompts/list", "prompts", "name"), ["whole__greet"]);
        assert!(
            !client
                .list("resources/list", "resources", "uri")
                .iter()
                .any(|uri| uri.starts_with("mock://part"))
        );
        client.assert_echoes("part");
        client.result("resources/read", json!({"uri": "mock://whole/items/1"}));
        for name in ["part__pid", "whole__crash", "none__echo", "crash"] {
            assert_has(
                client.error("tools/call", json!({"name": name})).to_string(),
                &["no tool called"],
            );
        }
        client.error("prompts/get", json!({"name": "part__greet"}));
        let complete =
            |reference| json!({"ref": reference, "argument": {"name": "a", "value": ""}});
        client.error(
            "completion/complete",
            complete(json!({"type": "ref/prompt", "name": "part__greet"})),
        );
        for uri in [
            "khabot://part/mock://part/own",
            "mock://whole/items/secret",
            "mock://whole/items/x/../%73ecret",
            "mock://whole/items//secret",
            "mock://whole/items/x/..%2Fsecret",
            "mock://part/items/{id}",
        ] {
            for (method, params) in [
                ("resources/read", json!({"uri": uri})),
                ("completion/complete", complete(json!({"type": "ref/resource", "uri": uri}))),
            ] {
                let id = client.start(method, params);
                client.response(&id);
            }
        }
    }
    assert!(hub.journal("none", "start").is_empty());
    assert!(
        ["resources/read", "completion/complete", "prompts/get"]
            .iter()
            .all(|method| hub.journal("part", method).is_empty())
    );
    assert!(
        hub.journal("whole", "resources/read")
            .iter()
            .all(|read| !read.to_string().contains("ecret"))
    );
    assert_has(hub.ok(&["tools"]), &["none__echo"]);
    assert!(!hub.ok(&["tools", "--profile", "narrow"]).contains("none__echo"));
}

#[test]
fn a_profile_can_name_resources_and_takes_effect_on_save() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    assert!(editor.has_tool("m__echo"));
    hub.also(json!({"profiles": {"default": {"tools": [], "resources": ["mock://m/items/*"]}}}));
    editor.incoming("notifications/tools/list_changed");
    assert!(editor.tools().is_empty());
    editor.result("resources/read", json!({"uri": "mock://m/items/1"}));
    for uri in ["mock://m/own", "mock://m/items/../own", "mock://m/items/..%2Fown"] {
        editor.error("resources/read", json!({"uri": uri}));
    }
    hub.ok(&["stop"]);
    let starts = hub.journal("m", "start").len();
    editor.error("tools/call", json!({"name": "m__echo"}));
    assert_eq!(
        hub.journal("m", "start").len(),
        starts,
        "a call outside the profile starts nothing"
    );
}

#[test]
fn an_unknown_or_deleted_profile_reaches_nothing() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"profiles": {"work": {}}}));
    assert_has(hub.fails(&["mcp", "--profile", "wrok"]), &["did you mean `work`"]);
    assert_has(hub.fails(&["token", "create", "t", "--profile", "wrok"]), &["no profile"]);
    assert_eq!(crate::access::status_of(&hub.http().at("/mcp/wrok")), 404);
    let mut client = Client::http(hub.token(&["t", "--profile", "work"]), Era::Modern);
    client.assert_echoes("m");
    hub.also(json!({"profiles": {}}));
    hub.status();
    assert_has(
        client.error("tools/call", json!({"name": "m__echo"})).to_string(),
        &["no profile called `work`"],
    );
}

#[test]
fn an_ask_rule_needs_the_users_yes_in_every_pairing() {
    in_every_pairing_with(json!({"elicitation": {}}), "good", |hub, client| {
        hub.also(json!({"permissions": {"ask": ["m__e*"], "allow": ["*"]}}));
        hub.status();
        for refusal in [
            json!({"action": "decline"}),
            json!({"action": "accept"}),
            json!({"action": "accept", "content": {"approve": false}}),
        ] {
            let (questions, response) = client.converse("m__echo", json!({"text": "hi"}), refusal);
            assert_has(
                questions[0]["params"]["message"].as_str().unwrap(),
                &["m__echo", r#"{"text":"hi"}"#],
            );
            assert_has(text(&response["result"]), &["did not approve"]);
        }
        let yes = json!({"action": "accept", "content": {"approve": true, "name": "you"}});
        let forged = client
            .start("tools/call", json!({"name": "m__echo", "inputResponses": {"khabot-1": yes}}));
        match client.era {
            Era::Modern => assert_eq!(client.finish(&forged)["resultType"], "input_required"),
            Era::Legacy => _ = client.incoming("elicitation/create"),
        }
        assert!(hub.journal("m", "tools/call").is_empty());
        let (questions, response) = client.converse("m__elicit", json!({}), yes);
        assert_eq!((questions.len(), text(&response["result"])), (2, r#"hello "you""#.into()));
    });
}

#[test]
fn an_ask_that_nobody_can_answer_is_refused_and_deny_comes_first() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"permissions": {"ask": ["m__*"], "deny": ["m__pid"]}}));
    assert_has(
        hub.editor().fails("m__echo", json!({})),
        &["needs the user's approval", "does not support elicitation"],
    );
    assert_has(hub.fails(&["call", "m__echo"]), &["Run m__echo", "--yes"]);
    assert_eq!(hub.ok(&["call", "m__echo", "text=hi", "--yes"]), "hi\n");
    assert_has(hub.fails(&["call", "m__pid", "--yes"]), &["denies"]);
}

#[test]
fn calls_past_a_servers_concurrency_wait_and_can_be_cancelled() {
    let hub = Hub::with("good", json!({"maxConcurrent": 1}));
    let mut editor = hub.editor();
    let running = editor.start_call("m__wait", hub.until_released());
    hub.await_journal("m", "tools/call", 1);
    let (dropped, queued) = (
        editor.start_call("m__crash", json!({})),
        editor.start_call("m__echo", json!({"text": "hi"})),
    );
    editor.result("ping", json!({}));
    editor.cancel(&dropped);
    assert_eq!(hub.audit(1)[0]["tool"], "m__crash");
    assert_eq!(hub.journal("m", "tools/call").len(), 1);
    editor.cancel(&running);
    assert_eq!(text(&editor.finish(&queued)), "hi");
}

#[test]
fn calls_past_a_servers_rate_are_refused_with_the_wait() {
    let hub = Hub::with("good", json!({"maxPerMinute": 1}));
    let mut editor = hub.editor();
    editor.assert_echoes("m");
    assert_has(editor.fails("m__echo", json!({})), &["1 calls a minute", "try again in"]);
    assert_eq!(hub.audit(2)[1]["outcome"], "limited");
}
