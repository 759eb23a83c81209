//! Agents as tools, for editors of both eras.

use crate::support::*;

const TASKS: &str = "io.modelcontextprotocol/tasks";

fn id_of(result: &Value) -> String {
    result["task_id"].as_str().unwrap().into()
}

#[test]
fn an_editor_calls_an_agent_in_its_workspace_and_goes_on_with_the_session() {
    let hub = Hub::new().with_built_ins();
    let model = hub.cast(&[(
        "a",
        "description: Reads notes",
        json!([call("fs__read_file", json!({"path": "note"})), say("one"), say("two")]),
    )]);
    hub.write("project/note", "from the project");
    let mut editor = hub.editor_with(&["--exposure", "search"]);
    assert_has(
        editor.list("tools/list", "tools", "name").join(" "),
        &["agents__a", "tasks__wait", "tasks__respond", "tasks__cancel"],
    );
    assert_eq!(editor.definition("agents__a")["description"], "Reads notes");
    assert!(!editor.has_tool("tasks__ask"));
    let (_, response) = editor.converse("agents__a", json!({"prompt": "read"}), Value::Null);
    let first = response["result"]["structuredContent"].clone();
    assert_eq!(serde_json::from_str::<Value>(&text(&response["result"])).unwrap(), first);
    assert_eq!(
        [&first["status"], &first["output"], &first["workspace"]],
        ["finished", "one", &hub.file("project")]
    );
    editor.expect(|message| message["params"]["message"] == "a calls fs__read_file");
    assert_has(&model.results("a")[0], &["from the project"]);
    let second =
        editor.data("agents__a", json!({"prompt": "again", "session_id": first["session_id"]}));
    assert_eq!([&second["output"], &second["session_id"]], [&json!("two"), &first["session_id"]]);
    assert_has(
        editor.fails("agents__a", json!({"prompt": "x", "session_id": "nope"})),
        &["there is no session"],
    );
    assert_has(editor.fails("agents__a", json!({"prompt": " "})), &["empty"]);
    hub.agent("b", "");
    eventually("the new agent was listed", || editor.has_tool("agents__b"));
}

#[test]
fn work_outlasts_the_wait_and_a_key_attaches_to_the_first_run() {
    for (transport, era) in Client::KINDS {
        let hub = Hub::new();
        let model = hub.cast(&[("a", "", json!([hub.held("done")]))]);
        let (mut client, order) =
            (hub.client(transport, era), json!({"prompt": "go", "wait_seconds": 0}));
        let keyed = with(order.clone(), json!({"request_key": "k"}));
        let [first, repeat, other, another] =
            [&keyed, &keyed, &order, &order].map(|order| client.data("agents__a", order.clone()));
        assert_has(first["next"].to_string(), &["tasks__wait"]);
        assert_eq!(id_of(&first), id_of(&repeat));
        assert_ne!(id_of(&other), id_of(&another));
        model.await_requests(3);
        assert_eq!(
            client.data("tasks__cancel", json!({"task_id": id_of(&other)}))["status"],
            "canceled"
        );
        hub.release();
        assert_eq!(client.data("tasks__wait", json!({"task_id": id_of(&first)}))["output"], "done");
        assert_eq!(client.data("agents__a", keyed)["output"], "done");
        assert_eq!(model.requests().len(), 3);
    }
}

#[test]
fn the_identical_call_of_a_caller_who_was_cut_off_attaches() {
    for (transport, era) in Client::KINDS {
        let hub = Hub::new();
        let model = hub.cast(&[("a", "", json!([hub.held("done")]))]);
        let mut client = hub.client(transport, era);
        let call = client.start_call("agents__a", json!({"prompt": "go"}));
        model.await_requests(1);
        if transport == Transport::Http {
            client.hang_up(&call)
        } else {
            client.cancel(&call)
        }
        let first = hub.await_task(&[]);
        let again = hub
            .client(transport, era)
            .data("agents__a", json!({"prompt": "go", "wait_seconds": 0}));
        assert_eq!(id_of(&again), first, "{transport:?} {era:?}");
        hub.release();
        hub.task_when(&first, "finished");
    }
}

#[test]
fn questions_and_asks_go_to_the_callers_user() {
    for (transport, era) in Client::KINDS {
        let (hub, _model) = asking_hub();
        let mut client = hub.ungreeted(transport, era).greeted(json!({"elicitation": {}}));
        let yes = json!({"action": "accept", "content": {"answer": "red", "approve": true}});
        let (questions, response) = client.converse("agents__a", json!({"prompt": "go"}), yes);
        assert_has(json!(questions).to_string(), &["Which?", "m__echo"]);
        assert_eq!(response["result"]["structuredContent"]["output"], "done");
        assert_eq!(hub.journal("m", "tools/call").len(), 1);
    }
}

#[test]
fn a_model_answers_questions_and_never_asks() {
    let (hub, _model) = asking_hub();
    let mut editor = hub.editor();
    let asked = editor.data("agents__a", json!({"prompt": "go"}));
    assert_eq!([&asked["status"], &asked["waiting"]["message"]], ["waiting", "Which?"]);
    let answer = json!({"task_id": id_of(&asked), "answer": "yes"});
    assert_has(
        editor.data("tasks__respond", answer.clone())["next"].to_string(),
        &["khabot tasks approve"],
    );
    assert_has(editor.fails("tasks__respond", answer), &["no text can give"]);
    assert!(hub.journal("m", "tools/call").is_empty());
    hub.ok(&["tasks", "approve", &id_of(&asked)]);
    assert_eq!(editor.data("tasks__wait", json!({"task_id": id_of(&asked)}))["output"], "done");
}

#[test]
fn a_modern_client_gets_a_task_that_outlives_the_daemon() {
    let (hub, _model) = asking_hub();
    let mut client = hub
        .ungreeted(Transport::Stdio, Era::Modern)
        .greeted(json!({"elicitation": {}, "extensions": {TASKS: {}}}));
    let task = client.call("agents__a", json!({"prompt": "go"}));
    assert_eq!([&task["resultType"], &task["status"]], ["task", "working"]);
    let (id, mut seen) = (json!({"taskId": task["taskId"]}), Value::Null);
    hub.task_when(task["taskId"].as_str().unwrap(), "waiting");
    hub.kill_daemon();
    let mut client =
        hub.ungreeted(Transport::Stdio, Era::Modern).greeted(client.capabilities.clone());
    eventually("it was completed", || {
        seen = client.result("tasks/get", id.clone());
        for key in seen["inputRequests"].as_object().into_iter().flat_map(|asked| asked.keys()) {
            let yes = json!({"action": "accept", "content": {"answer": "red", "approve": true}});
            client.result("tasks/update", with(id.clone(), json!({"inputResponses": {key: yes}})));
        }
        seen["status"] == "completed"
    });
    assert_eq!(seen["result"]["structuredContent"]["output"], "done");
    let other = json!({"taskId": client.call("agents__a", json!({"prompt": "go"}))["taskId"]});
    client.result("tasks/cancel", other.clone());
    assert_eq!(client.result("tasks/get", other)["status"], "cancelled");
}

#[test]
fn a_legacy_client_gets_a_task_if_it_asks_for_one() {
    let (hub, _model) = asking_hub();
    let mut client =
        hub.ungreeted(Transport::Stdio, Era::Legacy).greeted(json!({"elicitation": {}}));
    assert!(client.greeting["capabilities"]["tasks"]["requests"]["tools"]["call"].is_object());
    assert_eq!(client.definition("agents__a")["execution"]["taskSupport"], "optional");
    let created = client.result(
        "tools/call",
        json!({"name": "agents__a", "arguments": {"prompt": "go"}, "task": {}}),
    );
    let id = json!({"taskId": created["task"]["taskId"]});
    let waiting = client.start("tasks/result", id.clone());
    client.answer("elicitation/create", json!({"action": "accept", "content": {"answer": "red"}}));
    client.answer("elicitation/create", json!({"action": "decline"}));
    assert_eq!(client.finish(&waiting)["structuredContent"]["output"], "done");
    assert!(hub.journal("m", "tools/call").is_empty());
    assert_eq!(client.result("tasks/list", json!({}))["tasks"][0]["status"], "completed");
    assert_eq!(client.error("tasks/cancel", id)["code"], -32602);
}
