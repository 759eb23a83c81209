//! Agents that call agents, on one hub and across two.

use crate::support::*;

fn ask(agent: &str) -> Value {
    call(agent, json!({"prompt": "help"}))
}

fn tokens(task: &Value) -> u64 {
    task["usage"]["inputTokens"].as_u64().unwrap()
}

/// Makes `other` the server `far` of `hub`.
fn connect(hub: &Hub, other: &Hub) {
    other.ok(&["agents"]);
    let token = other.read("token");
    let entry = json!({"url": other.status()["url"], "headers": {"Authorization": format!("Bearer {}", token.trim())}});
    hub.also(json!({"mcpServers": {"far": entry}}));
}

#[test]
fn children_run_side_by_side_in_their_parents_slot_and_their_usage_is_summed() {
    let hub = Hub::new();
    let both = calls(
        json!([["agents__child", {"prompt": "same"}], ["agents__child", {"prompt": "same"}]]),
    );
    let model = hub.cast(&[
        ("parent", "tools: [agents__child]", json!([both, say("merged")])),
        ("child", "", json!([hub.held("part")])),
    ]);
    hub.also(json!({"tasks": {"maxConcurrent": 1}}));
    let id = hub.detach("parent", &[]);
    model.await_requests(3);
    hub.release();
    let (parent, children) = (hub.task_when(&id, "finished"), hub.tasks(&["--agent", "child"]));
    for child in &children {
        assert_eq!(
            [&child["parentTaskId"], &child["invocationMode"], &child["workspace"]],
            [&id, "called", &hub.file("project")]
        );
        assert_eq!(parent["children"][child["taskId"].as_str().unwrap()], child["usage"]);
    }
    assert_eq!(
        tokens(&parent),
        tokens(&hub.sessions(&["--agent", "parent"])[0]) + 2 * tokens(&children[0])
    );
    assert_has(&model.results("parent")[1], &[r#""output":"part""#]);
}

#[test]
fn cancelling_reaches_children_on_any_hub() {
    let (hub, far) = (Hub::new(), Hub::new());
    let model = far.cast(&[("leaf", "", json!([far.held("never")]))]);
    let _near = hub.cast(&[
        ("parent", "tools: [agents__child]", json!([ask("agents__child")])),
        ("child", "tools: [far__agents__leaf]", json!([ask("far__agents__leaf")])),
    ]);
    connect(&hub, &far);
    let id = hub.detach("parent", &[]);
    model.await_requests(1);
    hub.ok(&["tasks", "cancel", &id]);
    assert_eq!(hub.tasks(&["--status", "canceled"]).len(), 2);
    far.await_task(&["--status", "canceled"]);
}

#[test]
fn a_child_keeps_its_ancestors_rules_and_only_a_person_grants_its_ask() {
    for is_far in [false, true] {
        let (hub, other) = (Hub::new(), Hub::new());
        let (host, tool) =
            if is_far { (&other, "far__agents__child") } else { (&hub, "agents__child") };
        host.servers(json!({"m": host.mock("m", "good")}));
        let steps = json!([
            call("m__pid", json!({})),
            call("m__echo", json!({"text": "approved"})),
            say("did it")
        ]);
        let child = ("child", "permissions: {allow: [m__*]}", steps);
        let parent = (
            "parent",
            &*format!("tools: [{tool}]\npermissions: {{deny: [m__pid], ask: [m__echo]}}"),
            json!([ask(tool), say("done")]),
        );
        let models = if is_far {
            vec![other.cast(&[child]), hub.cast(&[parent])]
        } else {
            vec![hub.cast(&[child, parent])]
        };
        if is_far {
            connect(&hub, &other);
        }
        let unattended = hub.job(&["--agent", "parent"]);
        assert_has(unattended["refused"][0]["question"].to_string(), &["m__echo"]);
        assert!(tokens(&unattended) > tokens(&host.tasks(&["--agent", "child"])[0]));
        let id = hub.detach("parent", &[]);
        assert_eq!(hub.task_when(&id, "waiting")["waiting"]["kind"], "ask");
        assert!(host.journal("m", "tools/call").is_empty());
        hub.ok(&["tasks", "approve", &id]);
        hub.task_when(&id, "finished");
        assert_has(models[0].results("child").join("|"), &["den", "|approved"]);
        assert_eq!(host.journal("m", "tools/call").len(), 1);
    }
}

#[test]
fn a_child_has_what_is_left_of_its_parents_tokens() {
    let hub = Hub::new().with_built_ins();
    let endless = json!([{"times": 500, "calls": [["fs__list_dir", {"path": "{n}"}]]}]);
    let _model = hub.cast(&[
        (
            "parent",
            "tools: [agents__child]\nmax_tokens: 9000",
            json!([ask("agents__child"), say("done")]),
        ),
        ("child", "", endless),
    ]);
    assert_eq!(hub.job(&["--agent", "parent"])["cause"], "limit");
    assert_has(
        hub.tasks(&["--agent", "child"])[0]["error"].to_string(),
        &["tokens that its callers had left"],
    );
}

#[test]
fn children_that_run_side_by_side_share_what_is_left() {
    let hub = Hub::new();
    let one = json!(["agents__child", {"prompt": "help"}]);
    let code = json!({"code": "await tools.agents__child({prompt: 'code'})"});
    let steps = json!([calls(json!([one, one, one, one])), call("run_code", code), say("done")]);
    let _model = hub.cast(&[
        ("parent", "tools: [agents__child]\nmax_tokens: 1600000", steps),
        ("child", "", json!([say("part")])),
    ]);
    hub.job(&["--agent", "parent"]);
    let share = |child: &Value| {
        let file = hub.read(&format!("tasks/{}.jsonl", child["taskId"].as_str().unwrap()));
        let order: Value = file.lines().next().unwrap().parse().unwrap();
        order["lineage"]["tokens"].as_u64().unwrap().div_ceil(100_000)
    };
    assert_eq!(Vec::from_iter(hub.tasks(&["--agent", "child"]).iter().map(share)), [1, 4, 4, 4, 4]);
}

#[test]
fn cycles_and_depth_are_refused_across_hubs() {
    let (hub, far) = (Hub::new(), Hub::new());
    let near = hub.cast(&[
        ("a", "tools: [far__agents__b]", json!([ask("far__agents__b"), say("a")])),
        ("c", "", json!([say("c")])),
    ]);
    let steps = json!([ask("far__agents__a"), ask("far__agents__c"), say("b")]);
    let model = far.cast(&[("b", "tools: [far__agents__a, far__agents__c]", steps)]);
    hub.also(json!({"tasks": {"maxDepth": 2}}));
    connect(&hub, &far);
    connect(&far, &hub);
    assert_eq!(hub.job(&["--agent", "a"])["output"], "a");
    assert_has(
        model.results("b").join("|"),
        &["in a cycle: a → b → a", "depth limit of 2: a → b → c"],
    );
    assert_eq!(near.requests().len(), 2);
    assert!(!hub.ok(&["tools"]).contains("far__far__"));
}

#[test]
fn a_hub_that_lists_itself_is_told_so() {
    let hub = Hub::of(&[]);
    connect(&hub, &hub);
    assert_has(hub.fails(&["restart", "far"]), &["this very hub"]);
}

#[test]
fn an_agent_steers_only_its_own_children() {
    let hub = Hub::new();
    let _first = hub.cast(&[("other", "", json!([hub.held("never")]))]);
    let id = hub.detach("other", &[]);
    hub.task_when(&id, "processing");
    let model = hub.cast(&[(
        "a",
        "tools: [agents__other]",
        json!([call("tasks__cancel", json!({"task_id": id})), say("tried")]),
    )]);
    hub.job(&["--agent", "a"]);
    assert_has(&model.results("a")[0], &["there is no task"]);
}

#[test]
fn a_changed_remote_agent_still_inherits_and_is_still_hidden_from_a_wildcard() {
    let (hub, far) = (Hub::new(), Hub::new());
    let _far = far.cast(&[("b", "", json!([say("b")]))]);
    let _near =
        hub.cast(&[("a", "tools: [far__agents__b]", json!([ask("far__agents__b"), say("a")]))]);
    connect(&hub, &far);
    hub.ok(&["restart", "far"]);
    far.agent("b", "model: openai-chat/b\ndescription: Changed");
    far.ok(&["tools"]);
    hub.ok(&["restart", "far"]);
    assert_has(hub.warnings(), &["has changed"]);
    let parent = hub.job(&["--agent", "a", "--allow", "far__*"]);
    assert_eq!(far.tasks(&[])[0]["parentTaskId"], parent["taskId"]);
    let mut guest = Client::http(hub.token(&["guest"]), Era::Modern).greeted(json!({}));
    assert!(!guest.has_tool("far__agents__b"));
}

#[test]
fn a_parent_outlasts_its_childs_hub_and_an_answer_given_there() {
    let (hub, far) = (Hub::new(), Hub::new());
    let _far = far.cast(&[(
        "b",
        "",
        json!([call("tasks__ask", json!({"question": "Which?"})), say("b")]),
    )]);
    let near =
        hub.cast(&[("a", "tools: [far__agents__b]", json!([ask("far__agents__b"), say("a")]))]);
    let daemon = far.serve(&[]);
    connect(&hub, &far);
    let (id, address) = (hub.detach("a", &[]), far.http().address);
    hub.task_when(&id, "waiting");
    drop(daemon);
    hub.task_when(&id, "processing");
    far.also(json!({"daemon": {"listen": address}}));
    let child = far.await_task(&["--status", "waiting"]);
    hub.task_when(&id, "waiting");
    far.ok(&["tasks", "respond", &child, "red"]);
    hub.task_when(&id, "finished");
    assert_has(&near.results("a")[0], &[&child, r#""output":"b""#]);
}

#[test]
fn a_child_is_not_held_up_by_a_queued_task_of_its_session() {
    let hub = Hub::new();
    let child = ("child", "", json!([{"text": "part", "times": 3}]));
    let _first = hub.cast(std::slice::from_ref(&child));
    let session = hub.job(&["--agent", "child"])["sessionId"].as_str().unwrap().to_owned();
    let delegate = with(
        call("agents__child", json!({"prompt": "more", "session_id": session})),
        json!({"until": hub.file("release")}),
    );
    let _model =
        hub.cast(&[child, ("parent", "tools: [agents__child]", json!([delegate, say("done")]))]);
    hub.also(json!({"tasks": {"maxConcurrent": 1}}));
    let parent = hub.detach("parent", &[]);
    hub.task_when(&parent, "processing");
    hub.detach("child", &["--session", &session]);
    hub.release();
    hub.task_when(&parent, "finished");
}
