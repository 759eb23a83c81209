//! Tasks that a daemon leaves, by stopping or by dying.

use crate::support::*;
use std::collections::BTreeSet;
use std::time::Duration;

#[test]
fn a_call_is_repeated_only_if_that_is_harmless() {
    let cases = [
        (json!({"readOnlyHint": true}), 2, "released"),
        (json!({"idempotentHint": true}), 2, "released"),
        (json!({}), 1, "outcome is unknown"),
    ];
    for ((annotations, runs, told), is_killed) in cases.into_iter().zip([true, false, true]) {
        let hub = Hub::new();
        hub.servers(json!({"m": hub.serving("m", vec![json!({"name": "wait", "inputSchema": {"type": "object"}, "annotations": annotations})])}));
        let steps = json!([
            calls(
                json!([["m__wait", hub.until_released()], ["fs__write_file", {"path": "later", "content": "ran"}]])
            ),
            say("done")
        ]);
        let model = hub.cast(&[("a", "", steps)]);
        let id = hub.detach("a", &["--allow", "m__*"]);
        hub.await_journal("m", "tools/call", 1);
        if is_killed {
            hub.kill_daemon()
        } else {
            _ = hub.ok(&["stop"])
        }
        hub.release();
        assert_eq!(hub.task_when(&id, "finished")["iterations"], 2);
        assert_eq!(
            (hub.journal("m", "tools/call").len(), &*hub.content("project/later")),
            (runs, "ran")
        );
        assert_has(&model.results("a")[0], &[told]);
        assert_eq!(model.texts("user").len(), 1);
    }
}

#[test]
fn an_ask_is_put_again_and_a_parent_finds_its_child() {
    let hub = Hub::of(&[("m", "good")]);
    let parent = json!([call("agents__child", json!({"prompt": "help"})), say("done")]);
    let model = hub.cast(&[
        ("parent", "tools: [agents__child]", parent),
        ("child", "", json!([call("m__echo", json!({"text": "ran"})), say("part")])),
    ]);
    let id = hub.detach("parent", &[]);
    for _ in 0..8 {
        hub.task_when(&id, "waiting");
        hub.ok(&["stop"]);
    }
    hub.task_when(&id, "waiting");
    hub.ok(&["tasks", "approve", &id]);
    hub.task_when(&id, "finished");
    assert_eq!((hub.tasks(&[]).len(), model.results("child")), (2, vec!["ran".into()]));
}

#[test]
fn the_time_that_a_task_ran_before_a_stop_counts() {
    let hub = Hub::new();
    let model = hub.cast(&[("a", "max_duration_seconds: 3600", json!([hub.held("never")]))]);
    let id = hub.detach("a", &[]);
    model.await_requests(1);
    hub.ok(&["stop"]);
    let file = format!("tasks/{id}.jsonl");
    let stored = hub.read(&file);
    let left = stored.rsplit_once(r#""msLeft":"#).unwrap().1.split_once('}').unwrap().0;
    assert!(left.parse::<u64>().unwrap() < 3_600_000);
    let all_used = stored.replace(&format!(r#""msLeft":{left}"#), r#""msLeft":1"#);
    std::fs::write(hub.home.join(file), all_used).unwrap();
    assert_has(hub.task_when(&id, "failed")["error"].to_string(), &["time limit"]);
}

#[test]
fn a_task_that_keeps_dying_is_given_up() {
    let hub = Hub::new();
    let model = hub.cast(&[("a", "", json!([hub.held("never")]))]);
    let id = hub.detach("a", &[]);
    for round in 1..=6 {
        hub.task_when(&id, "processing");
        model.await_requests(round);
        hub.kill_daemon();
    }
    assert_has(hub.task_when(&id, "failed")["error"].to_string(), &["died 6 times"]);
}

#[test]
fn a_task_that_lacks_its_key_names_it_and_takes_it_from_a_caller_or_the_vault() {
    let hub = Hub::new();
    let _model = hub.model_with(
        json!({"key": "sk-0123456789", "perConversation": true, "steps": [say("done")]}),
        json!({"apiKey": "${MY_KEY}"}),
    );
    let lent = hub.detach("default", &[]);
    assert_has(hub.task_when(&lent, "waiting")["waiting"].to_string(), &["setup", "MY_KEY"]);
    let waited =
        hub.command(&["tasks", "wait", &lent]).env("MY_KEY", "sk-0123456789").output().unwrap();
    assert_eq!(waited.stdout, b"done\n");
    let stored = hub.detach("default", &[]);
    hub.task_when(&stored, "waiting");
    hub.feed(&["secret", "set", "MY_KEY"], "sk-0123456789");
    hub.task_when(&stored, "finished");
}

#[test]
fn after_a_hundred_kills_every_task_has_ended_and_no_effect_is_doubled() {
    let hub = Hub::of(&[("m", "good")]);
    let step = |label: &str| json!({"times": 3, "calls": [["m__remember", {"text": format!("{label} {{n}}")}]]});
    let names =
        Vec::from_iter((0..100).flat_map(|round| [format!("p{round}"), format!("c{round}")]));
    let fronts =
        Vec::from_iter((0..100).map(|round| format!("tools: [m__remember, agents__c{round}]")));
    let cast = names.chunks(2).zip(&fronts).flat_map(|(pair, front)| {
        let delegate = call(&format!("agents__{}", pair[1]), json!({"prompt": "help"}));
        [
            (&*pair[0], &**front, json!([step(&pair[0]), delegate, say("done")])),
            (&*pair[1], "tools: [m__remember]", json!([step(&pair[1]), say("part")])),
        ]
    });
    let _model = hub.cast(&Vec::from_iter(cast));
    hub.also(json!({"permissions": {"allow": ["m__*"]}}));
    let (mut seed, mut accepted) = (7411_u64, Vec::new());
    for round in 0..100 {
        let daemon = hub.serve(&[]);
        let (status, task) = hub.http().rest(
            "POST /tasks",
            json!({"agent": format!("p{round}"), "input": {"prompt": "count"}}),
        );
        assert_eq!(status, 202, "{task}");
        accepted.push(task["taskId"].as_str().unwrap().to_owned());
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        std::thread::sleep(Duration::from_millis((seed >> 33) % 400));
        drop(daemon);
    }
    for id in &accepted {
        let task =
            serde_json::from_slice::<Value>(&hub.run(&["tasks", "wait", id, "--json"]).stdout)
                .unwrap();
        assert!(
            task["output"] == "done" || task["error"].to_string().contains("died 6 times"),
            "{task}"
        );
    }
    let all = hub.tasks(&["--limit", "1000"]);
    assert_eq!(
        BTreeSet::from_iter(all.iter().map(|task| task["agent"].to_string())).len(),
        all.len()
    );
    assert!(
        all.iter().all(|task| ["finished", "failed", "canceled"]
            .iter()
            .any(|end| task["status"] == *end))
    );
    let effects = Vec::from_iter(
        hub.journal("m", "tools/call")
            .iter()
            .map(|call| call["params"]["arguments"]["text"].to_string()),
    );
    assert_eq!(BTreeSet::from_iter(&effects).len(), effects.len());
    let finished = all.iter().filter(|task| task["status"] == "finished").count();
    eprintln!("{} tasks, {finished} finished, {} effects", all.len(), effects.len());
    assert!(finished > 0 && effects.iter().any(|effect| effect.starts_with("\"c")));
}

#[test]
fn a_call_that_was_stored_without_its_secret_is_not_run_so() {
    let hub = Hub::new();
    let write = call("fs__write_file", json!({"path": ".env", "content": "KEY=sk-0123456789"}));
    let model =
        hub.cast(&[("a", "permissions: {ask: [fs__write_file]}", json!([write, say("done")]))]);
    let started = hub
        .command(&["run", "--detach", "--agent", "a", "go"])
        .env("MY_API_KEY", "sk-0123456789")
        .output()
        .unwrap();
    let id = String::from_utf8(started.stdout).unwrap();
    hub.task_when(id.trim(), "waiting");
    hub.ok(&["stop"]);
    hub.task_when(id.trim(), "finished");
    assert_has(&model.results("a")[0], &["It was not run"]);
}

#[test]
fn a_task_outlasts_broken_settings_and_is_not_taken_for_an_editors() {
    let hub = Hub::new();
    let _model = hub.cast(&[("a", "", json!([hub.held("done")]))]);
    let (id, settings) = (hub.detach("a", &[]), hub.read("settings.json"));
    hub.ok(&["stop"]);
    hub.settings("{,");
    assert_has(hub.task_when(&id, "waiting")["waiting"].to_string(), &["settings.json"]);
    assert_has(hub.fails(&["schedules"]), &["settings.json"]);
    hub.settings(settings);
    hub.task_when(&id, "processing");
    assert_ne!(
        hub.editor().data("agents__a", json!({"prompt": "the job", "wait_seconds": 0}))["task_id"],
        id
    );
    hub.release();
    hub.task_when(&id, "finished");
}
