//! Calls pass through unchanged, and one caller's trouble stays its own.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};

/// What a typed relay would alter or reject.
const AWKWARD: &str =
    r#"{"z":123456789012345678901234567890, "a":[1.10,1e400,-0],"lone":"\ud83d","é":"\u00e9"}"#;

#[test]
fn every_pairing_of_era_and_transport_works() {
    in_every_pairing("good", |_, client| {
        let listing = client.result("tools/list", json!({}));
        let result = client.call("m__echo", json!({"text": "hi"}));
        assert_eq!(text(&result), "hi");
        let read = client.result("resources/read", json!({"uri": "mock://common"}));
        if client.era == Era::Modern {
            assert_eq!(result["resultType"], "complete");
            for cacheable in [&listing, &read, &client.greeting] {
                assert!(
                    cacheable["resultType"] == "complete"
                        && cacheable["ttlMs"].is_u64()
                        && cacheable["cacheScope"].is_string()
                );
            }
        }
    });
}

#[test]
fn each_legacy_revision_is_agreed_to_and_an_unknown_one_gets_the_newest() {
    let hub = Hub::of(&[("m", "good")]);
    for (wanted, agreed) in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
        .map(|r| (r, r))
        .into_iter()
        .chain([("2031-01-01", "2025-11-25")])
    {
        let mut editor = hub.ungreeted(Transport::Stdio, Era::Legacy).greeted_as(wanted, json!({}));
        assert_eq!(editor.greeting["protocolVersion"], agreed);
        editor.assert_echoes("m");
    }
}

#[test]
fn a_client_may_probe_in_one_era_and_go_on_in_the_other() {
    let hub = Hub::of(&[("m", "good")]);
    let mut client = hub.client(Transport::Stdio, Era::Modern);
    client.era = Era::Legacy;
    assert_has(client.error("tools/list", json!({})).to_string(), &["-32602", "initialize"]);
    client.greeted(json!({})).assert_echoes("m");
}

#[test]
fn results_arrive_byte_for_byte() {
    let members = format!(
        r#""content":[{{"type":"hologram"}}] ,"structuredContent":{AWKWARD},"deep":{}{}"#,
        "[".repeat(5000),
        "]".repeat(5000)
    );
    in_every_pairing("good", |_, client| {
        client.assert_echoes("m");
        client.start_call("m__raw", json!({"text": format!("{{{members}}}").replace("1e400", "1E400").replace("ud83d", "uD83D")}));
        assert_has(
            client.next_line(),
            &[&members.replace("1e400", "1E400").replace("ud83d", "uD83D")],
        );
    });
}

#[test]
fn arguments_arrive_byte_for_byte_and_the_envelope_is_the_hubs() {
    for (backend, is_modern) in [("good", false), ("good --era modern", true)] {
        let hub = Hub::of(&[("m", backend)]);
        for (transport, era) in Client::KINDS {
            let mut client = hub.client(transport, era);
            let meta = json!({"traceparent": "00-1-2-01", "khabot/caller": "forged"});
            let call = client.message(
                "tools/call",
                json!({"name": "m__request", "arguments": "HERE", "later": 1, "_meta": meta}),
            );
            client.send_bytes(call.to_string().replace(r#""HERE""#, AWKWARD).as_bytes(), &call);
            let seen = text(&client.finish(&call["id"]));
            assert_has(&seen, &[AWKWARD, r#""name":"request""#, r#""later":1"#, "00-1-2-01"]);
            assert!(!seen.contains("forged") && !seen.contains("tester"));
            assert_eq!(seen.contains("protocolVersion"), is_modern);
        }
    }
}

#[test]
fn progress_reaches_its_own_caller_under_its_own_token() {
    in_every_pairing("good", |hub, client| {
        let params = |count| json!({"name": "m__progress", "arguments": {"count": count}, "_meta": {"progressToken": "same"}});
        let mut other = hub.editor();
        let (ours, theirs) =
            (client.start("tools/call", params(3)), other.start("tools/call", params(1)));
        for (client, call, count) in [(client, ours, 3), (&mut other, theirs, 1)] {
            client.finish(&call);
            let progress = client
                .unread
                .iter()
                .filter(|message| message["method"] == "notifications/progress");
            let expected =
                (1..=count).map(|step| json!({"progressToken": "same", "progress": step}));
            assert_eq!(
                progress.map(|message| message["params"].clone()).collect::<Vec<_>>(),
                expected.collect::<Vec<_>>()
            );
        }
    });
}

#[test]
fn cancelling_one_of_two_calls_cancels_that_one() {
    in_every_pairing("good", |hub, client| {
        let kept = client.start_call("m__wait", hub.until_released());
        hub.await_journal("m", "tools/call", 1);
        let cancelled = client.start_call("m__wait", json!({"text": hub.file("never")}));
        let calls = hub.await_journal("m", "tools/call", 2);
        client.cancel(&cancelled);
        assert_eq!(hub.await_journal("m", "aborted", 1)[0]["id"], calls[1]["id"]);
        hub.release();
        assert_eq!(text(&client.finish(&kept)), "released");
        assert!(client.unread.iter().all(|message| message["id"] != cancelled));
    });
}

#[test]
fn an_editor_that_leaves_cancels_its_calls_and_no_other_client_can() {
    let hub = Hub::of(&[("m", "good")]);
    let (mut leaver, mut other) = (hub.editor(), hub.editor());
    let call = leaver.start_call("m__wait", hub.until_released());
    hub.await_journal("m", "tools/call", 1);
    other.cancel(&call);
    other.assert_echoes("m");
    assert!(hub.journal("m", "aborted").is_empty());
    drop(leaver);
    hub.await_journal("m", "aborted", 1);
}

#[test]
fn a_slow_call_does_not_hold_up_a_quick_one() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    let slow = editor.start_call("m__wait", hub.until_released());
    editor.assert_echoes("m");
    hub.release();
    editor.finish(&slow);
}

#[test]
fn concurrent_clients_never_get_each_others_answers() {
    let hub = Hub::with("good", json!({"scope": "shared"}));
    let clients = Client::KINDS.map(|(transport, era)| hub.client(transport, era));
    std::thread::scope(|scope| {
        for (number, mut client) in clients.into_iter().enumerate() {
            scope.spawn(move || {
                let said = |index| format!("{number}-{index}");
                let calls: Vec<_> = (0..100)
                    .map(|index| client.start_call("m__echo", json!({"text": said(index)})))
                    .collect();
                calls
                    .iter()
                    .enumerate()
                    .for_each(|(index, call)| assert_eq!(text(&client.finish(call)), said(index)));
            });
        }
    });
}

#[test]
fn a_large_result_arrives_and_one_past_the_limit_fails_alone() {
    for is_remote in [false, true] {
        let hub = Hub::of(&[("m", "good")]);
        let remote = is_remote.then(|| hub.remote("m", "good"));
        remote.iter().for_each(|(_, url)| hub.servers(json!({"m": {"url": url}})));
        let mut editor = hub.editor();
        let (pid, bystander) =
            (editor.pid("m"), editor.start_call("m__wait", hub.until_released()));
        assert_eq!(editor.says("m__blob", json!({"count": 20 << 20})).len(), 20 << 20);
        for is_id_last in [false, true] {
            assert_has(
                editor.fails("m__blob", json!({"count": 65 << 20, "flag": is_id_last})),
                &["limit of 64 MiB"],
            );
        }
        hub.release();
        assert_eq!(text(&editor.finish(&bystander)), "released");
        assert_eq!(editor.pid("m"), pid);
    }
}

#[test]
fn a_reply_that_is_not_valid_fails_its_call_alone() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    let pid = editor.pid("m");
    assert_has(editor.fails("m__garble", json!({})), &["invalid JSON", "utf-8"]);
    assert_has(editor.fails("m__raw", json!({"text": "{\"a\":NaN}"})), &["invalid JSON"]);
    assert_has(editor.fails("m__raw", json!({"text": "null"})), &["not an object"]);
    assert_eq!(editor.pid("m"), pid);
}

#[test]
fn a_client_that_stops_reading_holds_up_nobody_and_its_backlog_is_bounded() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor();
    editor.assert_echoes("m");
    let mut deaf = Process::start(&mut hub.command(&["mcp"]));
    let mut author = hub.ungreeted(Transport::Stdio, Era::Modern);
    let params = json!({"name": "m__blob", "arguments": {"count": 4 << 20}});
    let calls: String =
        (0..60).map(|_| format!("{}\n", author.message("tools/call", params.clone()))).collect();
    deaf.0.stdin.as_mut().unwrap().write_all(calls.as_bytes()).unwrap();
    hub.audit(61);
    editor.assert_echoes("m");

    let answers =
        BufReader::new(deaf.0.stdout.take().unwrap()).lines().take(60).map(Result::unwrap);
    let (whole, dropped): (Vec<_>, Vec<_>) = answers.partition(|answer| answer.len() > 4 << 20);
    assert!((30..40).contains(&whole.len()), "{} results were held", whole.len());
    dropped.iter().for_each(|answer| assert_has(answer, &["the call ran", "128 MiB unread"]));
}
