//! Each provider's format, and what goes wrong with models.

use crate::support::*;

fn each_provider(test: impl Fn(&Hub, &str, &[&str])) {
    for api in PROVIDERS {
        eprintln!("{api}");
        test(&Hub::of(&[("m", "good")]), api, &["--model", &format!("{api}/m"), "--allow", "m__*"]);
    }
}

/// Less Anthropic's marks, which move with the end and are no part of what is cached.
fn unmarked(value: &Value) -> Value {
    match value {
        Value::Array(items) if items.len() == 1 && items[0]["type"] == "text" => {
            items[0]["text"].clone()
        }
        Value::Array(items) => items.iter().map(unmarked).collect(),
        Value::Object(members) => members
            .iter()
            .filter(|(key, _)| *key != "cache_control")
            .map(|(key, value)| (key, unmarked(value)))
            .collect(),
        other => other.clone(),
    }
}

#[track_caller]
pub fn assert_each_extends_the_last(bodies: &[Value]) {
    for pair in bodies.windows(2) {
        let (mut before, mut after) = (unmarked(&pair[0]), unmarked(&pair[1]));
        let key = ["messages", "input", "contents"]
            .into_iter()
            .find(|key| before[key].is_array())
            .unwrap();
        let (old, new) = (before[key].take(), after[key].take());
        let (old, new) = (old.as_array().unwrap(), new.as_array().unwrap());
        assert_eq!((before, &old[..]), (after, &new[..old.len()]));
        assert!(new.len() > old.len());
    }
}

#[test]
fn parallel_calls_reasoning_and_usage_go_round_in_every_format() {
    each_provider(|hub, api, args| {
        let both = calls(json!([["m__echo", {"text": TRICKY}], ["m__fail", {"text": "no luck"}]]));
        let model = hub.model(json!([
            with(both, json!({"reasoning": "let me see", "text": "On it."})),
            say("All done: é"),
            say("Again")
        ]));
        let report = hub.job(args);
        assert_eq!(
            (&report["output"], &report["iterations"], &report["code"]),
            (&json!("All done: é"), &json!(2), &json!(0)),
            "{report}"
        );
        let input: u64 =
            model.requests().iter().map(|request| request["bytes"].as_u64().unwrap() / 4).sum();
        assert_eq!(
            report["usage"],
            json!({"inputTokens": input, "cachedTokens": 6, "outputTokens": 14})
        );

        hub.ok(&["stop"]);
        assert_eq!(hub.job(&[args, &["--continue"]].concat())["output"], "Again");
        let bodies = model.bodies();
        assert_each_extends_the_last(&bodies);
        let second = bodies[1].to_string();
        assert_eq!(second.matches("touch pwned").count(), 2);
        assert_has(
            &second,
            match api {
                "anthropic" => &[
                    r#""signature":"signed:let me see""#,
                    r#""content":"no luck","is_error":true,"cache_control""#,
                ],
                "openai-chat" => &[r#""reasoning_content":"let me see""#, "Error: no luck"],
                "openai-responses" => &[
                    r#""encrypted_content":"signed:let me see""#,
                    "prompt_cache_key",
                    r#""strict":false"#,
                ],
                "gemini" => &[r#""thoughtSignature":"signed:let me see""#],
                _ => &["Error: no luck"],
            },
        );
    });
}

#[test]
fn a_session_can_change_provider_at_every_turn() {
    let hub = Hub::of(&[("m", "good")]);
    let step = with(call("m__echo", json!({"text": "{n}"})), json!({"reasoning": "thought {n}"}));
    let model = hub.model(
        PROVIDERS.iter().chain(&["anthropic"]).flat_map(|_| [step.clone(), say("done")]).collect(),
    );
    for (turn, api) in PROVIDERS.iter().chain(&["anthropic"]).enumerate() {
        let args = ["--model", &format!("{api}/m"), "--allow", "m__echo", "--continue"];
        assert_eq!(hub.job(&args[..if turn == 0 { 4 } else { 5 }])["output"], "done");
    }
    let last = model.bodies().pop().unwrap().to_string();
    assert_eq!((last.matches("tool_use_id").count(), last.matches("signed:").count()), (6, 2));
}

#[test]
fn images_reach_the_model_from_the_user_and_from_tools() {
    each_provider(|hub, _, args| {
        let picture = hub.write("project/a.png", PNG);
        let model = hub.model(json!([
            call("fs__read_file", json!({"path": "a.png"})),
            say("a dot"),
            say("still")
        ]));
        assert_eq!(hub.job(&[args, &["--image", &picture]].concat())["output"], "a dot");
        hub.job(&[args, &["--continue"]].concat());
        let counts = Vec::from_iter(
            model.bodies().iter().map(|body| body.to_string().matches("iVBORw0KGgo").count()),
        );
        assert_eq!((counts, hub.files_holding("iVBORw0KGgo")), (vec![1, 2, 2], String::new()));
    });
}

#[test]
fn a_model_that_takes_no_images_is_told_so_and_goes_on() {
    let hub = Hub::new();
    hub.write("project/a.png", PNG);
    let model = hub.model(json!({"refuses": [["iVBOR", "this model does not support image input"]], "steps": [call("fs__read_file", json!({"path": "a.png"})), say("blind")]}));
    assert_eq!(hub.job(&[])["output"], "blind");
    assert_has(model.requests()[2]["body"].to_string(), &["An image that cannot be shown to you"]);
}

#[test]
fn reasoning_that_a_service_refuses_is_left_out() {
    for (api, refused, message) in [
        ("openai-chat", "reasoning_content", "property 'reasoning_content' is unsupported"),
        (
            "openai-responses",
            "encrypted_content",
            "Encrypted content is not supported with this model.",
        ),
        ("anthropic", "signed:thought 0", "Invalid `signature` in `thinking` block"),
    ] {
        let hub = Hub::new();
        let step = json!({"calls": [["fs__list_dir", {}], ["made.up name", {}]], "reasoning": "thought {n}", "times": 2});
        let model = hub.model(json!({"refuses": [[refused, message]], "steps": [step, say("ok")]}));
        assert_eq!(hub.job(&["-m", &format!("{api}/m")])["output"], "ok");
        let requests = model.requests();
        assert_eq!(
            (requests.len(), requests[3].to_string().contains("thought 1")),
            (4, api == "anthropic")
        );
    }
}

#[test]
fn passing_faults_are_retried_and_leave_nothing_behind() {
    each_provider(|hub, _, args| {
        let half = |fault| {
            with(
                call("m__commit", json!({"text": hub.file("effect")})),
                json!({"text": "half an answer", "fault": fault}),
            )
        };
        let busy = json!({"status": 429, "text": "slow down", "headers": {"retry-after": "0"}});
        let model = hub.model_with(
            json!([
                half("stall"),
                half("break"),
                call("m__echo", json!({})),
                half("error"),
                busy,
                say("whole")
            ]),
            json!({"stallSeconds": 1}),
        );
        let report = hub.job(args);
        assert_eq!(report["output"], "whole", "{report}");
        assert_has(
            report["stderr"].as_str().unwrap(),
            &["stalled", "answered 429: slow down; trying again in 0.0 s"],
        );
        let bodies = model.bodies();
        assert_eq!((&bodies[0], &bodies[3]), (&bodies[2], &bodies[5]));
        assert!(!hub.has("effect") && hub.files_holding("half an").is_empty());
    });
}

#[test]
fn retry_after_is_read_in_each_form_and_a_long_one_ends_the_turn() {
    let hub = Hub::new();
    let busy =
        |name: &str, value: &str| json!({"status": 503, "text": "busy", "headers": {name: value}});
    let model = hub.model(json!([
        busy("retry-after-ms", "200"),
        busy("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"),
        busy("retry-after", "1"),
        busy("retry-after", "7200")
    ]));
    let report = hub.job(&[]);
    assert_has(
        report["stderr"].as_str().unwrap(),
        &["in 0.2 s", "in 0.0 s", "in 1.0 s", "it asks for a wait of 7200 s"],
    );
    assert_eq!((&report["code"], model.bodies().len()), (&json!(1), 4));
}

#[test]
fn lasting_faults_are_told_at_once_and_retries_end() {
    let hub = Hub::new();
    let steps = json!([{"status": 404, "text": "no such model"}, {"status": 429, "text": "insufficient_quota"}, {"status": 500, "text": "down", "times": 9}]);
    let model = hub.model_with(steps, json!({"retries": 1}));
    for (said, requests) in
        [("answered 404: no such model", 1), ("insufficient_quota", 2), ("answered 500: down", 4)]
    {
        assert_has(hub.fails(&["run", "hi"]), &[said]);
        assert_eq!(model.bodies().len(), requests);
    }
    let url = { model }.url.clone();
    assert_has(hub.fails(&["run", "hi"]), &["cannot be reached", &url]);
}

#[test]
fn with_no_model_or_key_the_error_says_what_to_set() {
    let hub = Hub::new();
    for command in ["run", "chat"] {
        let fails = |more: &[&str]| hub.fails(&[&[command, "default"], more].concat());
        assert_has(
            fails(&[]),
            &["no model is set", r#""model": "PROVIDER/MODEL""#, "ANTHROPIC_API_KEY"],
        );
        assert_has(
            fails(&["-m", "openai/x"]),
            &["the variable `OPENAI_API_KEY` is not set", "run `khabot secret set OPENAI_API_KEY`"],
        );
        assert_has(fails(&["-m", "antropic/x"]), &["did you mean `anthropic`?"]);
        assert_has(fails(&["-m", "sonnet"]), &["must be written as PROVIDER/MODEL"]);
    }
    assert!(hub.sessions(&[]).is_empty());
}

#[test]
fn a_key_comes_from_the_caller_or_the_vault_and_is_stored_nowhere() {
    let (hub, key) = (Hub::new(), "sk-the-right-key");
    hub.write("project/.env", format!("KEY={key}\nGH=ghp_some_other_token"));
    let model = hub.model(json!({"key": key, "steps": [call("fs__read_file", json!({"path": ".env"})), {"text": format!("it is {key}"), "times": 2}]}));
    hub.settings("{}");
    let run = |key: &str| {
        let mut command = hub.command(&["run", "-m", "anthropic/m", "see the project"]);
        command
            .env("ANTHROPIC_BASE_URL", &model.url)
            .env("GH_TOKEN", "ghp_some_other_token")
            .env("KEYCLOAK_REALM", "the project");
        command.envs((!key.is_empty()).then_some(("ANTHROPIC_API_KEY", key))).output().unwrap()
    };
    assert_has(
        String::from_utf8(run("sk-the-wrong-key").stderr).unwrap(),
        &["provided: [redacted]", "check the key in ANTHROPIC_API_KEY"],
    );
    assert!(run(key).status.success() && !run("").status.success());
    assert_eq!([key, "sk-the-wrong", "ghp_some"].map(|text| hub.files_holding(text)), ["", "", ""]);
    assert_eq!(hub.sessions(&[])[0]["title"], "see the project");
    hub.feed(&["secret", "set", "ANTHROPIC_API_KEY"], key);
    assert!(run("").status.success());
}

#[test]
fn a_models_name_and_settings_reach_the_service_as_written() {
    let hub = Hub::new();
    let models = json!({"org/big-max": {}, "thinker": {"reasoning": "high", "maxOutputTokens": 900, "body": {"temperature": 0.5}}});
    let model = hub.model_with(
        json!([{"text": "ok", "times": 3}]),
        json!({"models": models, "headers": {"X-Team": "a"}}),
    );
    for name in ["openai-chat/org/big-max", "anthropic/org/big-max", "openai-chat/thinker"] {
        hub.job(&["-m", name]);
    }
    let bodies = model.bodies();
    for body in &bodies[..2] {
        assert_eq!(
            (&body["model"], body.get("reasoning_effort"), body.get("thinking")),
            (&json!("org/big-max"), None, None)
        );
    }
    assert_eq!(
        json!([bodies[2]["reasoning_effort"], bodies[2]["max_tokens"], bodies[2]["temperature"]]),
        json!(["high", 900, 0.5])
    );
    assert_eq!(model.requests()[0]["headers"]["x-team"], "a");
}

#[test]
fn schemas_and_names_that_providers_would_refuse_or_misread_are_mended() {
    each_provider(|hub, _, args| {
        let schema =
            json!({"anyOf": [{"type": "object", "properties": {"tags": {"type": "array"}}}]});
        hub.servers(json!({"m": with(hub.serving("m", vec![json!({"name": "web_search", "inputSchema": schema})]), json!({"prefix": ""}))}));
        hub.agent("default", "tools: [web_search]");
        let model = hub.model(json!([call("web_search_", json!({})), say("found")]));
        assert_eq!(hub.job(args)["output"], "found");
        assert_has(model.bodies()[0].to_string(), &[r#""name":"web_search_""#, "tags"]);
        assert_eq!(hub.audit(1)[0]["outcome"], "ok");
    });
}
