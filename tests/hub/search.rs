//! Exposures, `tool_search`, and schemas that providers reject.

use crate::support::*;

const META: [&str; 5] =
    ["tool_search", "tool_call", "tool_call_readonly", "read_result", "run_code"];

fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

fn many(count: usize) -> Vec<Value> {
    (0..count).map(|number| tool(&format!("tool_number_{number}"), "Does one thing.")).collect()
}

fn found(editor: &mut Client, arguments: Value) -> Vec<String> {
    let result = editor.call("tool_search", arguments);
    assert_eq!(serde_json::from_str::<Value>(&text(&result)).unwrap(), result["structuredContent"]);
    let tools = result["structuredContent"]["tools"].as_array().unwrap();
    tools.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

#[test]
fn each_exposure_lists_what_it_says() {
    let hub = Hub::new();
    let listed = |args: &[&str]| hub.editor_with(args).list("tools/list", "tools", "name");
    hub.servers(json!({"a": hub.serving("a", many(35))}));
    assert_eq!((listed(&[]).len(), &listed(&[])[35..]), (40, &META.map(String::from)[..]));
    assert_eq!(listed(&["--exposure", "search"]), META);
    hub.servers(json!({"a": hub.serving("b", many(36))}));
    assert_eq!(listed(&[]), META);
    assert_eq!(listed(&["--exposure", "direct"]).len(), 36);
    hub.also(json!({"profiles": {"p": {"alwaysList": ["a__*_7"], "hide": ["run_code"]}, "d": {"exposure": "direct"}}}));
    assert_eq!(listed(&["--profile", "p"]), [&["a__tool_number_7"], &META[..4]].concat());
    assert_eq!(listed(&["--profile", "d"]).len(), 36);
    assert_eq!(
        hub.editor_with(&[]).get("a__tool_number_9"),
        "tool_number_9",
        "an unlisted tool can be called"
    );

    let costs: Value = serde_json::from_str(&hub.ok(&["tools", "a", "--json"])).unwrap();
    let [all, listed, saved] = [
        &costs["servers"][0]["tokens"],
        &costs["exposure"]["tokens"],
        &costs["exposure"]["savedTokens"],
    ]
    .map(|count| count.as_i64().unwrap());
    assert!(all > 800 && listed > 0 && saved == all - listed, "{costs}");
    assert_has(hub.ok(&["tools"]), &["36 tools", "With `auto` exposure"]);
}

#[test]
fn the_directory_is_bounded_and_search_needs_no_backend() {
    let hub = Hub::new();
    hub.servers(json!({"big": hub.serving("big", many(3000)), "small": hub.serving("small", vec![tool("only", "Lonely.")])}));
    let listing = hub.editor_with(&[]).result("tools/list", json!({}));
    assert!(
        listing.to_string().len() < 6000
            && listing["tools"][0]["description"].as_str().unwrap().len() < 2000
    );
    assert_has(
        listing["tools"][0]["description"].as_str().unwrap(),
        &["\nbig: tool_number_0 ", " +2", "\nsmall: only"],
    );
    hub.ok(&["stop"]);
    let mut editor = hub.editor_with(&[]);
    assert_eq!(editor.result("tools/list", json!({})), listing);
    assert_eq!(found(&mut editor, json!({"query": "loneliness lonely"})), ["small__only"]);
    assert_has(hub.ok(&["search", "lonely"]), &["small__only", "Lonely."]);
    assert_eq!(hub.journal("small", "start").len(), 1);
    let search = &hub.status()["search"];
    assert_eq!((&search["mode"], &search["ready"]), (&json!("lexical"), &json!(true)));
}

#[test]
fn names_come_first_then_words_and_copies_count_once() {
    let hub = Hub::new();
    let tools = vec![
        tool("search", "Finds web pages."),
        tool("list_issues", "Lists the issues of a repository."),
        tool("createIssue", "Opens a ticket."),
        tool(
            "about_issues",
            "Explains how to create an issue, create issue labels, and list issues.",
        ),
        tool("weather", "查询天气预报"),
    ];
    hub.servers(
        (0..10)
            .map(|copy| (format!("s{copy}"), hub.serving(&format!("s{copy}"), tools.clone())))
            .collect(),
    );
    let mut editor = hub.editor_with(&[]);
    let mut first = |query: &str, count: usize| {
        found(&mut editor, json!({"query": query, "limit": count})).join(" ")
    };
    assert_eq!(first("create_issue", 1), "s0__createIssue");
    assert_eq!(first("s7__weather, listIssues", 2), "s7__weather s7__list_issues");
    assert_eq!(first("s3__search s4__search", 2), "s3__search s4__search");
    assert_eq!(first("search or list the repositories' issues", 1), "s0__list_issues");
    assert_eq!(first("s5 ticket", 1), "s5__createIssue");
    assert_eq!(first("明天的天气", 1), "s0__weather");
    assert_eq!(first("issues", 9).split(' ').count(), 3);
    assert_eq!(
        editor.data("tool_search", json!({"query": "ticket"}))["tools"][0]["also"][8],
        "s9__createIssue"
    );
    assert_eq!(found(&mut editor, json!({"query": "ticket", "server": "S2"})), ["s2__createIssue"]);

    let miss = editor.data("tool_search", json!({"query": "wether"}));
    assert_eq!(miss["tools"][0]["tool"], "weather");
    assert_has(miss["note"].as_str().unwrap(), &["nearest"]);
    assert_has(editor.get("tool_search"), &["s0 (5), s1 (5)"]);
    assert_has(
        editor.says("tool_search", json!({"server": "s1", "limit": 1})),
        &["other tools: s1__list_issues"],
    );
    assert_has(
        editor.fails("tool_search", json!({"query": "x", "server": "nope"})),
        &["no server called"],
    );
}

#[test]
fn a_client_that_never_lists_again_reaches_a_later_server() {
    let hub = Hub::of(&[]);
    let mut editor = hub.editor_with(&[]);
    assert_eq!(editor.list("tools/list", "tools", "name"), META);
    hub.servers(json!({"m": hub.mock("m", "good")}));
    eventually("it was found", || {
        found(&mut editor, json!({"query": "echo"})).first().is_some_and(|name| name == "m__echo")
    });
    assert_eq!(
        editor.says("tool_call", json!({"name": "m__echo", "arguments": {"text": "hi"}})),
        "hi"
    );
}

#[test]
fn a_users_tool_keeps_its_name() {
    let hub = Hub::new();
    hub.script("run_code.sh", "# Mine.\necho mine");
    let mut editor = hub.editor_with(&[]);
    assert_eq!(
        (editor.get("run_code"), editor.says("khabot-run_code", json!({"code": "1 + 1"}))),
        ("mine".into(), "2".into())
    );
}

#[test]
fn a_model_that_cannot_be_used_leaves_search_lexical_and_says_why() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"search": {"model": hub.folder("model")}}));
    assert_has(hub.ok(&["search", "echo"]), &["m__echo"]);
    assert_has(hub.ok(&["status"]), &["Search is lexical", "has no config.json"]);
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        hub.write(format!("model/{file}"), "{}");
    }
    eventually("it was given up on", || {
        hub.status()["search"]["error"].to_string().contains("cannot load the model")
    });
    assert_has(hub.ok(&["search", "echo"]), &["m__echo"]);
}

#[test]
fn schemas_are_repaired_for_models_and_the_original_decides() {
    let hub = Hub::new();
    let node = json!({"type": "object", "properties": {"tags": {"type": "array"}, "next": {"$ref": "#/$defs/node"}}});
    let schema = json!({
        "type": "object",
        "$defs": {"node": node},
        "anyOf": [
            {"properties": {"id": {"type": "integer"}}, "required": ["id"]},
            {"properties": {"tree": {"$ref": "#/$defs/node", "description": "Root"}}, "required": ["tree"]},
        ],
    });
    hub.servers(json!({"a": hub.serving("a", vec![json!({"name": "t", "inputSchema": schema})])}));
    let tree = json!({"type": "object", "description": "Root", "properties": {"tags": {"type": "array", "items": {}}, "next": {"type": "object"}}});
    let plain = json!({"type": "object", "description": "Give id, or tree.", "properties": {"id": {"type": "integer"}, "tree": tree}});
    let mut editor = hub.editor_with(&[]);
    assert_eq!(editor.definition("a__t")["inputSchema"], plain);
    assert_eq!(hub.editor().definition("a__t")["inputSchema"], schema);
    let mut gemini = Client::stdio(&mut hub.command(&["mcp", "--exposure", "direct"]), Era::Legacy);
    gemini.result(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "clientInfo": {"name": "gemini-cli-mcp-client"}}),
    );
    assert_eq!(gemini.definition("a__t")["inputSchema"], plain);
    let deep = (0..30).fold(json!({}), |next, _| json!({"next": next}));
    assert_eq!(editor.says("tool_call", json!({"name": "a__t", "arguments": {"tree": deep}})), "t");
    for arguments in [json!({}), json!({"tree": {"next": {"tags": 1}}})] {
        assert_has(
            editor.fails("tool_call", json!({"name": "a__t", "arguments": arguments})),
            &["not valid", "$defs"],
        );
    }
    assert_eq!(editor.says("tool_call", json!({"name": "a__t", "arguments": {"id": 1}})), "t");
}
