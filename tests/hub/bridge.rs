//! Each feature that differs between the eras, for every kind of client and server.

use crate::support::*;

const TASKS: &str = "io.modelcontextprotocol/tasks";

fn able() -> Value {
    json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}})
}

fn named() -> Value {
    json!({"action": "accept", "content": {"name": "you"}})
}

fn able_client(hub: &Hub, era: Era) -> Client {
    hub.ungreeted(Transport::Stdio, era).greeted(able())
}

fn is_modern_backend(hub: &Hub) -> bool {
    hub.journal("m", "initialize").is_empty()
}

#[test]
fn questions_reach_the_client_and_its_answers_the_server() {
    in_every_pairing_with(able(), "good", |hub, client| {
        let (questions, response) = client.converse("m__elicit", json!({"text": "Who?"}), named());
        assert_eq!((questions.len(), &questions[0]["params"]["message"]), (1, &json!("Who?")));
        assert_eq!(text(&response["result"]), r#"hello "you""#);
        let token = usize::from(client.era == Era::Modern);
        assert_eq!(
            client.incoming("notifications/progress")["params"]["progressToken"],
            token,
            "progress follows the retry's token"
        );

        let (questions, response) =
            client.converse("m__sample", json!({}), json!({"content": {"text": "idea"}}));
        assert_eq!(questions[0]["method"], "sampling/createMessage");
        assert_has(text(&response["result"]), &["idea"]);

        let (questions, response) =
            client.converse("m__elicit_url", json!({}), json!({"action": "accept"}));
        assert_eq!(questions[0]["params"]["elicitationId"].is_string(), client.era == Era::Legacy);
        assert_has(text(&response["result"]), &["accept"]);
        if client.era == Era::Legacy && !is_modern_backend(hub) {
            assert_eq!(
                client.incoming("notifications/elicitation/complete")["params"]["elicitationId"],
                "page-1"
            );
        }
        assert!(
            hub.journal("m", "notifications/cancelled").is_empty(),
            "ending a round is no cancellation"
        );
    });
}

#[test]
fn a_question_that_the_client_cannot_answer_is_a_readable_error() {
    in_every_pairing("good", |hub, client| {
        let (questions, response) = client.converse("m__elicit", json!({}), named());
        assert!(questions.is_empty());
        if client.era == Era::Modern && is_modern_backend(hub) {
            assert_eq!(response["error"]["code"], -32021);
        } else {
            assert_has(text(&response["result"]), &["does not support", "elicitation"]);
        }
    });
}

#[test]
fn roots_reach_a_server_of_either_era() {
    in_every_pairing_with(json!({"roots": {}}), "good", |hub, client| {
        let mut settings: Value = hub.read("settings.json").parse().unwrap();
        settings["mcpServers"]["m"]["scope"] = json!("workspace");
        hub.settings(settings);
        hub.status();
        let root = format!("file://{}", hub.folder("root"));
        let (_, response) =
            client.converse("m__roots", json!({}), json!({"roots": [{"uri": root}]}));
        assert_has(text(&response["result"]), &[&root]);
    });
}

#[test]
fn a_page_that_a_legacy_server_needs_first_is_asked_of_a_modern_client() {
    for era in [Era::Legacy, Era::Modern] {
        let hub = Hub::of(&[("m", "good")]);
        let (questions, response) =
            able_client(&hub, era).converse("m__visit", json!({}), json!({"action": "accept"}));
        match era {
            Era::Legacy => assert_eq!(response["error"]["code"], -32042),
            Era::Modern => assert_eq!(
                (&questions[0]["params"]["mode"], text(&response["result"])),
                (&json!("url"), "called visit".into())
            ),
        }
    }
}

#[test]
fn a_parked_call_is_resumed_once_by_its_own_client_and_ends_with_it() {
    let hub = Hub::of(&[("m", "good")]);
    let mut client = able_client(&hub, Era::Modern);
    let asked = client.call("m__elicit", json!({}));
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let retry = |name, state: &Value| json!({"name": name, "requestState": state, "inputResponses": {key: named()}});
    let state = &asked["requestState"];
    assert_eq!(
        able_client(&hub, Era::Modern).error("tools/call", retry("m__elicit", state))["code"],
        -32602
    );
    assert_eq!(client.error("tools/call", retry("m__echo", state))["code"], -32602);

    let again = client.result("tools/call", json!({"name": "m__elicit", "requestState": state}));
    assert_eq!(
        again["inputRequests"], asked["inputRequests"],
        "a missing answer is asked for again"
    );
    assert_eq!(client.error("tools/call", retry("m__elicit", state))["code"], -32602);
    assert_has(
        text(&client.result("tools/call", retry("m__elicit", &again["requestState"]))),
        &["you"],
    );
    assert_eq!(hub.journal("m", "tools/call").len(), 1);

    client.call("m__elicit", json!({}));
    drop(client);
    hub.await_journal("m", "aborted", 1);
}

#[test]
fn a_question_goes_to_its_caller_or_is_refused_when_that_is_unclear() {
    for is_remote in [false, true] {
        let hub = Hub::of(&[("m", "good")]);
        let remote = is_remote.then(|| hub.remote("m", "good"));
        remote.iter().for_each(|(_, url)| hub.servers(json!({"m": {"url": url}})));
        let (mut asker, mut other) =
            (able_client(&hub, Era::Legacy), able_client(&hub, Era::Legacy));
        other.assert_echoes("m");
        let call = asker.start_call("m__elicit", json!({}));
        let question = asker.incoming("elicitation/create");
        other.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"content": {"name": "forged"}}}));
        other.assert_echoes("m");
        asker.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": named()}));
        assert_has(text(&asker.finish(&call)), &["you"]);

        other.start_call("m__wait", hub.until_released());
        hub.await_journal("m", "tools/call", 4);
        let (_, response) = asker.converse("m__elicit", json!({}), named());
        assert_has(text(&response["result"]), &[if is_remote { "you" } else { "`scope: client`" }]);
        assert!(other.unread.is_empty());
    }
}

#[test]
fn the_time_limit_stands_still_while_the_user_thinks() {
    let hub = Hub::new();
    let quick = |name| with(hub.mock(name, "good"), json!({"timeoutSeconds": 1}));
    hub.servers(json!({"m": quick("m"), "clock": quick("clock")}));
    let mut editor = able_client(&hub, Era::Legacy);
    let call = editor.start_call("m__elicit", json!({}));
    assert_has(editor.fails("clock__wait", hub.until_released()), &["timed out"]);
    editor.answer("elicitation/create", named());
    assert_has(text(&editor.finish(&call)), &["you"]);
}

#[test]
fn a_server_that_never_stops_asking_is_given_up() {
    let hub = Hub::of(&[("m", "good --era modern")]);
    assert_has(hub.editor().fails("m__nag", json!({})), &["16 rounds"]);
}

#[test]
fn logs_reach_the_caller_at_its_own_level() {
    in_every_pairing("good", |hub, client| {
        let mut levels = |wanted: Option<&str>| {
            let mut params = json!({"name": "m__log"});
            match (wanted, client.era) {
                (Some(level), Era::Legacy) => {
                    _ = client.result("logging/setLevel", json!({"level": level}))
                }
                (Some(level), Era::Modern) => {
                    params["_meta"] = json!({"io.modelcontextprotocol/logLevel": level})
                }
                (None, _) => {}
            }
            client.result("tools/call", params);
            Vec::from_iter(
                client
                    .unread
                    .drain(..)
                    .filter_map(|message| Some(message["params"]["level"].as_str()?.to_owned())),
            )
        };
        let unasked = levels(None);
        assert_eq!(levels(Some("debug")), ["debug", "info", "error"]);
        assert_eq!(levels(Some("warning")), ["error"]);
        assert_eq!(
            unasked.len(),
            usize::from(client.era == Era::Legacy && !is_modern_backend(hub))
        );
    });
}

/// Gives what ends the subscription.
fn subscribe(client: &mut Client, uri: &str) -> impl FnOnce(&mut Client) + use<> {
    let params = json!({"uri": uri});
    let listen = (client.era == Era::Modern).then(|| {
        client.start(
            "subscriptions/listen",
            json!({"notifications": {"resourceSubscriptions": [uri]}}),
        )
    });
    match listen {
        Some(_) => assert_eq!(
            client.incoming("notifications/subscriptions/acknowledged")["params"]["notifications"]
                ["resourceSubscriptions"][0],
            uri
        ),
        None => _ = client.result("resources/subscribe", params.clone()),
    }
    move |client| match listen {
        Some(listen) => client.cancel(&listen),
        None => _ = client.result("resources/unsubscribe", params),
    }
}

#[test]
fn subscribers_share_one_subscription_that_ends_with_the_last() {
    in_every_pairing("good", |hub, client| {
        let mut settings: Value = hub.read("settings.json").parse().unwrap();
        settings["mcpServers"]["m"]["scope"] = json!("shared");
        hub.settings(settings);
        let mut other = hub.editor();
        let (ours, theirs) =
            (subscribe(client, "mock://common"), subscribe(&mut other, "mock://common"));
        let listens = || {
            hub.journal("m", "subscriptions/listen")
                .iter()
                .filter(|listen| listen.to_string().contains("mock://"))
                .count()
        };
        assert_eq!(hub.journal("m", "resources/subscribe").len() + listens(), 1);
        if !hub.journal("m", "POST").is_empty() && !is_modern_backend(hub) {
            hub.await_journal("m", "GET", 1);
        }
        theirs(&mut other);
        other.says("m__touch", json!({"text": "mock://common"}));
        assert_eq!(
            client.incoming("notifications/resources/updated")["params"]["uri"],
            "mock://common"
        );
        ours(client);
        eventually("the hub unsubscribed", || {
            hub.journal("m", "resources/unsubscribe").len() + hub.journal("m", "aborted").len() > 0
        });
        assert!(
            other
                .unread
                .iter()
                .all(|message| message["method"] != "notifications/resources/updated")
        );
    });
}

#[test]
fn a_subscription_to_a_renamed_resource_survives_a_crash() {
    for backend in ["good", "good --era modern"] {
        let hub = Hub::of(&[("m", backend), ("twin", "good")]);
        let (mut editor, uri) = (hub.editor(), "khabot://m/mock://common");
        let _end = subscribe(&mut editor, uri);
        editor.fails("m__crash", json!({}));
        editor.incoming("notifications/resources/updated");
        editor.says("m__touch", json!({"text": "mock://common"}));
        assert_eq!(editor.incoming("notifications/resources/updated")["params"]["uri"], uri);
    }
}

#[test]
fn a_task_is_waited_for_on_behalf_of_a_client_that_has_none() {
    in_every_pairing_with(able(), "good", |hub, client| {
        hub.release();
        let (_, response) = client.converse("m__task", hub.until_released(), named());
        if client.era == Era::Modern && is_modern_backend(hub) {
            assert_eq!(response["error"]["code"], -32021);
        } else {
            assert_has(text(&response["result"]), &["hello", "you"]);
        }
        assert!(!client.result("tools/list", json!({})).to_string().contains("taskSupport"));
    });
}

#[test]
fn cancelling_the_call_cancels_its_task() {
    for backend in ["good", "good --era modern"] {
        let hub = Hub::of(&[("m", backend)]);
        let mut editor = hub.editor();
        let call = editor.start_call("m__task", hub.until_released());
        hub.await_journal("m", "tasks/get", 1);
        editor.cancel(&call);
        hub.await_journal("m", "tasks/cancel", 1);
    }
}

#[test]
fn a_client_with_tasks_gets_a_handle_that_no_other_token_can_use() {
    let hub = Hub::of(&[("m", "good --era modern")]);
    let capabilities = json!({"extensions": {TASKS: {}}});
    let connect = |http| Client::http(http, Era::Modern).greeted(capabilities.clone());
    let mut client = hub.ungreeted(Transport::Stdio, Era::Modern).greeted(capabilities.clone());
    let handle = client.call("m__task", hub.until_released());
    assert!(handle["resultType"] == "task" && handle["taskId"] != "1");
    let id = json!({"taskId": handle["taskId"]});
    drop(client);

    let (mut later, mut stranger) = (connect(hub.http()), connect(hub.token(&["stranger"])));
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        assert_eq!(stranger.error(method, id.clone())["code"], -32602);
    }
    assert_eq!(later.error("tasks/get", json!({"taskId": "1"}))["code"], -32602);
    hub.release();
    assert_eq!(later.result("tasks/get", id.clone())["status"], "input_required");
    later.result("tasks/update", with(id.clone(), json!({"inputResponses": {"who": named()}})));
    let done = later.result("tasks/get", id);
    assert_eq!(
        (&done["taskId"], text(&done["result"])),
        (&handle["taskId"], r#"hello "you""#.into())
    );
}

#[test]
fn results_are_made_readable_for_older_revisions() {
    let hub = Hub::of(&[("m", "good --era modern")]);
    let link = json!({"type": "resource_link", "uri": "a://b", "name": "b"});
    let result = json!({"content": [link, {"type": "audio", "data": "AA==", "mimeType": "audio/wav"}], "structuredContent": [1]});
    for (revision, types) in [
        ("2025-06-18", ["resource_link", "audio"]),
        ("2025-03-26", ["text", "audio"]),
        ("2024-11-05", ["text", "resource"]),
    ] {
        let seen = hub
            .ungreeted(Transport::Stdio, Era::Legacy)
            .greeted_as(revision, json!({}))
            .call("m__raw", json!({"text": result.to_string()}));
        assert_eq!([0, 1].map(|index| seen["content"][index]["type"].clone()), types);
        assert_eq!(seen["structuredContent"], json!({"result": [1]}));
    }
}

#[test]
fn cache_hints_pass_through_and_a_list_past_its_time_is_read_again() {
    let hub = Hub::of(&[("m", "unannounced --era modern")]);
    let mut client = hub.client(Transport::Stdio, Era::Modern);
    assert_eq!(client.result("resources/read", json!({"uri": "mock://common"}))["ttlMs"], 60_000);
    client.says("m__add_tool", json!({"text": "fresh"}));
    eventually("the list was read again", || client.has_tool("m__fresh"));
}

#[test]
fn apps_and_skills_survive_renaming() {
    let hub = Hub::of(&[("a", "good"), ("b", "good --era modern")]);
    let mut editor = hub.editor();
    let read = |editor: &mut Client, uri: &Value| {
        editor.result("resources/read", json!({"uri": uri}))["contents"][0]["text"]
            .take()
            .to_string()
    };
    let tools = editor.result("tools/list", json!({}))["tools"].take();
    let app = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "b__app").unwrap();
    let view = &app["_meta"]["ui"]["resourceUri"];
    assert_eq!(view, "ui://khabot.b/view");
    assert_has(read(&mut editor, view), &["b has", "ui://view"]);
    editor.get("b__app");
    assert_eq!(
        editor.get("pid"),
        editor.get("b__pid"),
        "an app calls its server's tools by their own names"
    );

    let skill = editor.result("skills/list", json!({}))["skills"][1].take();
    assert_eq!(skill["uri"], "skill://khabot.b/pdf/SKILL.md");
    assert_eq!(editor.result("skills/get", json!({"uri": skill["uri"]}))["skill"], skill);
    assert_eq!(skill["resources"][1]["uri"], "skill://khabot.b/pdf/b.txt");
    assert_has(read(&mut editor, &skill["resources"][1]["uri"]), &["b has", "skill://pdf/b.txt"]);
}

#[test]
fn sessionless_clients_with_one_token_do_not_get_each_others_questions() {
    let hub = Hub::of(&[("m", "good")]);
    let [mut asker, mut other] =
        [(); 2].map(|()| hub.ungreeted(Transport::Http, Era::Modern).greeted(able()));
    other.start_call("m__wait", hub.until_released());
    hub.await_journal("m", "tools/call", 1);
    assert_has(asker.fails("m__elicit", json!({})), &["`scope: client`"]);
}

#[test]
fn a_question_is_not_lost_with_the_parallel_call_that_it_was_given_to() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = able_client(&hub, Era::Legacy);
    editor.assert_echoes("m");
    let asking = editor.start_call("m__elicit", json!({"after": hub.file("go")}));
    let newer = editor.start_call("m__wait", hub.until_released());
    hub.await_journal("m", "tools/call", 3);
    hub.folder("go");
    let question = editor.incoming("elicitation/create");
    editor.unread.push(question);
    hub.release();
    hub.await_journal("m", "released", 1);
    editor.assert_echoes("m");
    editor.answer("elicitation/create", named());
    assert_has(text(&editor.finish(&asking)), &["you"]);
    assert_eq!(text(&editor.finish(&newer)), "released");
}

#[test]
fn a_question_is_refused_while_it_could_be_a_cancelled_calls() {
    let hub = Hub::of(&[("m", "good")]);
    let (mut first, mut second) = (hub.editor(), able_client(&hub, Era::Legacy));
    second.assert_echoes("m");
    let cancelled = first.start_call("m__wait", hub.until_released());
    hub.await_journal("m", "tools/call", 2);
    first.cancel(&cancelled);
    hub.await_journal("m", "aborted", 1);
    assert_has(second.fails("m__elicit", json!({})), &["`scope: client`"]);
}

#[test]
fn a_question_crosses_two_hubs() {
    let (inner, outer) = (Hub::of(&[("m", "good")]), Hub::new());
    let url = format!("http://{}/mcp", inner.http().address);
    outer.servers(json!({"far": {"url": url, "headers": {"Authorization": format!("Bearer {}", inner.read("token").trim())}}}));
    for era in [Era::Legacy, Era::Modern] {
        assert_has(
            text(
                &able_client(&outer, era).converse("far__m__elicit", json!({}), named()).1["result"],
            ),
            &["you"],
        );
    }
}

#[test]
fn a_question_that_is_left_unanswered_does_not_block_anothers() {
    let hub = Hub::of(&[("m", "good")]);
    let (mut dawdler, mut other) = (able_client(&hub, Era::Modern), able_client(&hub, Era::Legacy));
    assert_eq!(dawdler.call("m__elicit", json!({}))["resultType"], "input_required");
    assert_has(text(&other.converse("m__elicit", json!({}), named()).1["result"]), &["you"]);
}
