//! REST, for the owner and for tokens.

use crate::support::*;

fn job(agent: &str) -> Value {
    json!({"agent": agent, "input": {"prompt": "the job"}})
}

#[track_caller]
fn create(http: &Http, body: Value) -> (String, String) {
    let (status, task) = http.rest("POST /tasks", body);
    assert_eq!(status, 202, "{task}");
    (task["taskId"].as_str().unwrap().into(), task["sessionId"].as_str().unwrap().into())
}

#[test]
fn a_chat_answers_in_one_piece_or_as_a_stream() {
    let hub = Hub::new();
    let _model = hub.cast(&[("a", "description: Talks", json!([say("one"), say("two")]))]);
    let http = hub.http();
    assert_eq!(http.read("/agents")["agents"][0], http.read("/agents/A"));
    let (status, first) = http.rest("POST /agents/a/chat", json!({"message": "hi"}));
    assert_eq!(
        (status, &first["response"], &first["agentName"]),
        (200, &json!("one"), &json!("a"))
    );
    let stream =
        http.at("/agents/a/chat").post(json!({"message": "more", "sessionId": first["sessionId"]}));
    let events =
        Vec::from_iter(stream.messages().map(|line| serde_json::from_str::<Value>(&line).unwrap()));
    assert_eq!(String::from_iter(events.iter().filter_map(|event| event["text"].as_str())), "two");
    assert_eq!(
        [&events.last().unwrap()["type"], &events.last().unwrap()["invocationMode"]],
        ["done", "chat"]
    );
    let session = format!("/sessions/{}", first["sessionId"].as_str().unwrap());
    assert_eq!(http.read(&session)["messageCount"], 4);
    assert_eq!(http.read(&format!("{session}/messages?limit=1"))["messages"][0]["text"], "two");
    let (status, failed) = http
        .rest("POST /agents/a/chat", json!({"message": "more", "sessionId": first["sessionId"]}));
    assert_eq!(status, 409);
    assert_has(failed.to_string(), &["the script has ended"]);
    assert_eq!([0, 1].map(|_| http.rest(&format!("DELETE {session}"), Value::Null).0), [200, 404]);
}

#[test]
fn a_task_takes_files_and_context_and_is_steered_and_listed() {
    let (hub, model) = asking_hub();
    hub.write("project/note", "in the file");
    let (http, input) =
        (hub.http(), json!({"prompt": "the job", "files": ["note"], "context": {"ticket": 7}}));
    let (id, session) =
        create(&http, json!({"agent": "a", "input": input, "workspace": hub.file("project")}));
    let events = http.at(&format!("/tasks/{id}/events")).request("GET", "");
    hub.task_when(&id, "waiting");
    assert_has(&model.texts("user")[0], &["the job", "\"ticket\": 7", "in the file"]);
    assert_eq!(http.rest(&format!("DELETE /sessions/{session}"), Value::Null).0, 409);
    let respond = |body| http.rest(&format!("POST /tasks/{id}/respond"), body).0;
    assert_eq!(
        [
            json!({}),
            json!({"approve": true}),
            json!({"answer": "x", "id": "old"}),
            json!({"answer": "red"})
        ]
        .map(respond),
        [400, 409, 409, 200]
    );
    hub.task_when(&id, "waiting");
    assert_eq!([json!({"answer": "yes"}), json!({"approve": true})].map(respond), [409, 200]);
    assert_has(
        String::from_iter(events.messages()),
        &[r#""status":"waiting""#, r#""type":"call""#, r#""type":"done""#, r#""output":"done""#],
    );

    let (other, _) = create(&http, job("a"));
    assert_eq!(
        http.rest(&format!("POST /tasks/{other}/cancel"), Value::Null).1["status"],
        "canceled"
    );
    let page = http.read("/tasks?limit=1&agent=a&since=2020-01-01");
    let rest = http.read(&format!("/tasks?cursor={}", page["nextCursor"].as_str().unwrap()));
    assert_eq!(
        [&page["tasks"][0]["taskId"], &rest["tasks"][0]["taskId"], &rest["nextCursor"]],
        [&json!(other), &json!(id), &Value::Null]
    );
    assert_eq!(http.read("/tasks?status=finished")["tasks"], rest["tasks"]);
    assert_eq!(http.read("/tasks?until=2020-01-01T00:00:00+02:00")["tasks"], json!([]));
}

#[test]
fn every_error_has_one_shape() {
    let hub = Hub::new();
    let (_model, http) = (hub.cast(&[("a", "", json!([]))]), hub.http());
    let cases = [
        (http.clone(), "GET /nothing", Value::Null, 404, "not_found"),
        (http.clone(), "GET /tasks/..%2Ftoken", Value::Null, 404, "not_found"),
        (http.clone(), "POST /tasks", job("b"), 404, "not_found"),
        (http.clone(), "PUT /tasks", Value::Null, 405, "method_not_allowed"),
        (http.clone(), "POST /tasks", json!({"input": {"prompt": 1}}), 400, "bad_request"),
        (
            http.clone(),
            "POST /agents/a/task",
            json!({"input": {"prompt": "x", "files": ["../token"]}}),
            403,
            "forbidden",
        ),
        (http.clone(), "GET /tasks?limit=0", Value::Null, 400, "bad_request"),
        (http.clone(), "GET /sessions?staus=failed", Value::Null, 400, "bad_request"),
        (
            http.header("content-type", "text/plain"),
            "POST /tasks",
            job("a"),
            415,
            "unsupported_media_type",
        ),
        (http.header("authorization", ""), "GET /tasks", Value::Null, 401, "unauthorized"),
        (http.header("origin", "http://example.com"), "GET /health", Value::Null, 403, "forbidden"),
    ];
    for (http, line, body, status, code) in cases {
        let answer = http.rest(line, body);
        assert_eq!(
            (answer.0, &answer.1["error"]["code"], answer.1["error"]["message"].is_string()),
            (status, &json!(code), true),
            "{line}"
        );
    }
    assert!(hub.tasks(&[]).is_empty());
}

#[test]
fn a_token_has_the_agents_that_it_names_and_only_its_own_tasks() {
    let hub = Hub::new();
    let steps = json!([call("tasks__ask", json!({"question": "Which?"}))]);
    let _model = hub.cast(&[("a", "", steps), ("b", "", json!([]))]);
    hub.also(json!({"profiles": {"one": {"tools": ["agents__a", "agents__*"]}}}));
    let [mine, theirs] = ["mine", "theirs"].map(|name| hub.token(&[name, "--profile", "one"]));
    let wildcard = hub.token(&["wildcard"]);
    let mcp = |http: &Http| {
        Client::http(http.clone(), Era::Modern)
            .greeted(json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}))
    };
    assert_eq!(wildcard.read("/agents")["agents"], json!([]));
    assert!(!mcp(&wildcard).list("tools/list", "tools", "name").join(" ").contains("agents__"));
    assert_eq!(mine.read("/agents")["agents"].as_array().unwrap().len(), 1);
    assert_eq!(
        [(&wildcard, "a"), (&mine, "b")]
            .map(|(http, agent)| http.rest("POST /tasks", job(agent)).0),
        [404; 2]
    );
    assert_eq!(
        mine.rest("POST /tasks", with(job("a"), json!({"workspace": hub.folder("project")}))).0,
        403
    );
    assert_eq!(
        ["GET /schedules", "GET /metrics", "POST /schedules/s/trigger"]
            .map(|line| mine.rest(line, Value::Null).0),
        [403; 3]
    );

    let keyed = with(job("a"), json!({"requestKey": "k"}));
    let (id, session) = create(&mine, keyed.clone());
    hub.task_when(&id, "waiting");
    let is_blind = |http: &Http| {
        for line in [
            "GET /tasks/T",
            "GET /tasks/T/events",
            "POST /tasks/T/cancel",
            "POST /tasks/T/respond",
            "GET /sessions/S",
            "GET /sessions/S/messages",
            "DELETE /sessions/S",
        ] {
            let line = line.replace("/T", &format!("/{id}")).replace("/S", &format!("/{session}"));
            assert_eq!(http.rest(&line, json!({"answer": "x"})).0, 404, "{line}");
        }
        assert_eq!(http.rest("POST /tasks", with(job("a"), json!({"sessionId": session}))).0, 404);
        assert_eq!(
            [&http.read("/tasks")["tasks"], &http.read("/sessions")["sessions"]],
            [&json!([]); 2]
        );
        for tool in ["tasks__wait", "tasks__respond", "tasks__cancel"] {
            assert_has(
                mcp(http).fails(tool, json!({"task_id": id, "answer": "x"})),
                &["there is no task"],
            );
        }
        assert_eq!(mcp(http).error("tasks/cancel", json!({"taskId": id}))["code"], -32602);
        assert_ne!(create(http, keyed.clone()).0, id);
    };
    is_blind(&theirs);
    assert_eq!(mine.read(&format!("/tasks/{id}"))["status"], "waiting");
    hub.ok(&["token", "revoke", "mine"]);
    hub.task_when(&id, "canceled");
    is_blind(&hub.token(&["mine", "--profile", "one"]));
}
