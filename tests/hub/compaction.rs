//! Making room in the window.

use crate::support::*;

fn summaries() -> Value {
    json!({"when": "Write the summary.", "text": "THE SUMMARY"})
}

/// A step whose result has `size` bytes.
fn big(size: usize, times: usize) -> Value {
    json!({"calls": [["tool_call", {"name": "m__blob", "arguments": {"count": size, "text": "step {n}."}}]], "times": times})
}

fn is_summary(request: &Value) -> bool {
    request["body"]["tools"].is_null()
}

#[test]
fn it_keeps_the_task_recent_steps_and_the_tools_in_use_in_every_format() {
    for api in PROVIDERS {
        let hub = Hub::of(&[("m", "good")]);
        let search = call("tool_search", json!({"query": "m__forget_sessions", "limit": 1}));
        let script = json!({"window": 9000, "steps": [summaries(), search, big(2000, 25), say("done"), say("later")]});
        // Ollama is asked what window it has.
        let model = hub.model_with(
            script,
            json!({"contextWindow": if api == "ollama" { 100_000 } else { 9000 }}),
        );
        hub.also(json!({"hooks": {"PreCompact": [{"command": "echo keep the numbers"}]}}));
        let args = ["--allow", "m__*", "-m", &format!("{api}/m")];
        assert_eq!(hub.job(&args)["output"], "done", "{api}");
        let bodies = model.bodies();
        let last = bodies.last().unwrap().to_string();
        assert_has(&last, &["the job", "THE SUMMARY", "step 25.", "Returns `count` bytes"]);
        assert!(!last.contains("step 1.") && !last.contains("Forgets its HTTP"), "{api}");
        let asked = bodies.iter().find(|body| body["tools"].is_null()).unwrap();
        assert_has(asked.to_string(), &["step 1.", "keep the numbers"]);

        hub.job(&[&args[..], &["--continue"]].concat());
        model
            .bodies()
            .split(|body| body["tools"].is_null())
            .for_each(crate::models::assert_each_extends_the_last);
    }
}

#[test]
fn an_overflow_is_met_once_and_then_foreseen() {
    for api in &PROVIDERS[..4] {
        let hub = Hub::of(&[("m", "good")]);
        let model =
            hub.model(json!({"window": 8000, "steps": [summaries(), big(3000, 20), say("done")]}));
        assert_eq!(
            hub.job(&["--allow", "m__*", "-m", &format!("{api}/m")])["output"],
            "done",
            "{api}"
        );
        assert_eq!(
            model.requests().iter().filter(|request| !request["refusal"].is_null()).count(),
            1
        );
    }
}

#[test]
fn a_step_larger_than_the_window_is_summarised_in_parts() {
    let hub = Hub::of(&[("m", "good")]);
    let step = Value::from_iter((0..6).map(|_| json!(["m__blob", {"count": 15_000}])));
    let model = hub.model_with(
        json!({"window": 8000, "steps": [summaries(), calls(step), say("done")]}),
        json!({"contextWindow": 8000}),
    );
    assert_eq!(hub.job(&["--allow", "m__*"])["output"], "done");
    let parts = Vec::from_iter(
        model.requests().into_iter().filter(is_summary).map(|request| request["body"].to_string()),
    );
    assert_eq!(parts.concat().matches(&"x".repeat(15_000)).count(), 6);
    assert!(parts.len() > 2 && parts[1].contains("THE SUMMARY") && model.texts("tool").is_empty());
}

#[test]
fn what_cannot_be_made_to_fit_ends_with_the_cause() {
    let hub = Hub::new();
    let model = hub.model(json!({"window": 500, "steps": [summaries()]}));
    assert_has(hub.fails(&["run", "hi"]), &["maximum context length is 500", "hint: shorten"]);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn the_disk_grows_with_new_content_alone() {
    let hub = Hub::of(&[("m", "good")]);
    let model = hub.model_with(
        json!([summaries(), big(4000, 100), say("done")]),
        json!({"contextWindow": 8000}),
    );
    let report = hub.job(&["--allow", "m__*"]);
    assert!(model.requests().iter().filter(|request| is_summary(request)).count() >= 20);
    let transcript = hub.read(&format!("sessions/{}.jsonl", report["sessionId"].as_str().unwrap()));
    assert_eq!(
        (transcript.matches("the job").count(), transcript.matches(&"x".repeat(4000)).count()),
        (1, 100)
    );
    assert!(transcript.len() < 100 * 5200, "{}", transcript.len());
    assert_eq!(std::fs::read_dir(hub.home.join("blobs")).unwrap().count(), 2);
}

#[test]
fn it_waits_while_it_would_free_little_or_cannot_be_done() {
    for (instructions, summary, asked) in
        [(21_000, summaries(), 0), (0, json!({"when": "Write the summary."}), 2)]
    {
        let hub = Hub::of(&[("m", "good")]);
        hub.write("project/AGENTS.md", "x".repeat(instructions));
        let steps = json!([summary, big(if instructions > 0 { 10 } else { 4000 }, 6), say("done")]);
        let model = hub.model_with(steps, json!({"contextWindow": 8000}));
        assert_eq!(hub.job(&["--allow", "m__*"])["output"], "done");
        assert_eq!(
            (
                model.texts("tool").len(),
                model.requests().iter().filter(|request| is_summary(request)).count()
            ),
            (6, asked)
        );
    }
}

#[test]
fn ollamas_window_holds_for_a_chat_with_no_calls() {
    let hub = Hub::new();
    let model = hub.model(
        json!({"window": 6000, "steps": [summaries(), {"text": "word ".repeat(800), "times": 8}]}),
    );
    assert!(hub.piped(&["chat", "-m", "ollama/m"], "more\n".repeat(8)).status.success());
    assert!(model.requests().iter().all(|request| request["bytes"].as_u64() < Some(24_000)));
}
