//! Many servers' tools, prompts and resources, offered as one server's.

use crate::support::*;
use std::collections::BTreeSet;

#[test]
fn every_page_is_read_and_one_is_served() {
    let hub = Hub::of(&[("a", "good"), ("b", "paged"), ("c", "endless-pages")]);
    let tools = hub.editor().tools();
    let of = |prefix| tools.iter().filter_map(|name| name.strip_prefix(prefix)).collect::<Vec<_>>();
    assert!(of("a__").len() > 10 && of("a__") == of("b__") && of("a__") == of("c__"));
}

#[test]
fn long_and_clashing_names_are_distinct_stable_and_callable() {
    let hub = Hub::new();
    let long = "a_server_with_a_name_that_goes_on_and_on_and_on";
    let server = hub.mock("m", "long-names");
    hub.servers(
        json!({format!("{long}1"): server, format!("{long}2"): server, "my server": server}),
    );
    let mut editor = hub.editor();
    let tools = editor.tools();
    assert_eq!(BTreeSet::from_iter(&tools).len(), tools.len());
    let is_valid = |name: &String| {
        name.len() <= 48 && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
    };
    assert!(tools.iter().all(is_valid), "{tools:?}");
    for copy in tools.chunks(tools.len() / 3) {
        let said: Vec<_> = copy[copy.len() - 5..].iter().map(|name| editor.get(name)).collect();
        assert!(said[0].ends_with("number_1") && said[1].ends_with("number_2"));
        assert_eq!(said[2..], ["called a.b", "called a/b", "called né"]);
    }
    hub.ok(&["stop"]);
    assert_eq!(hub.editor().tools(), tools);
}

#[test]
fn a_prefix_can_be_changed_or_dropped_and_is_never_doubled() {
    let hub = Hub::new();
    let prefixed = |name, prefix| with(hub.mock(name, "good"), json!({"prefix": prefix}));
    hub.servers(json!({"a": prefixed("a", ""), "b": prefixed("b", "short"), "recall": hub.mock("c", "good")}));
    let mut editor = hub.editor();
    assert_eq!(
        editor.says("echo", json!({"text": "hi"})),
        "hi",
        "it is callable before any listing"
    );
    editor.assert_echoes("short");
    let tools = editor.tools();
    assert!(!tools.contains(&"recall__recall".into()));
    assert!(
        !tools.contains(&"recall".into()),
        "two servers claim it, so neither gets it: {tools:?}"
    );
}

#[test]
fn broken_definitions_are_mended_or_withheld_and_the_rest_served() {
    let hub = Hub::of(&[("m", "bad-schemas")]);
    for era in [Era::Legacy, Era::Modern] {
        let listed = hub.client(Transport::Stdio, era).result("tools/list", json!({}));
        let find =
            |name| listed["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name);
        assert_eq!(
            find("m__no_input"),
            Some(&json!({"name": "m__no_input", "inputSchema": {"type": "object"}}))
        );
        let untyped = find("m__untyped_output").unwrap();
        assert_eq!(untyped["inputSchema"], json!({"properties": {}, "type": "object"}));
        assert_eq!(untyped["outputSchema"].is_object(), era == Era::Modern);
        assert!(find("m__string_input").is_none() && find("m__echo").is_some());
    }
    assert_has(hub.ok(&["logs", "m"]), &["withheld", "string_input"]);
}

#[test]
fn a_changed_list_is_relayed() {
    in_every_pairing("good", |hub, client| {
        client.assert_echoes("m");
        client.listen_for_tools();
        if !hub.journal("m", "POST").is_empty() {
            eventually("the hub listens", || {
                hub.journal("m", "GET").len() + hub.journal("m", "subscriptions/listen").len() > 0
            });
        }
        client.says("m__add_tool", json!({"text": "fresh"}));
        let notification = client.incoming("notifications/tools/list_changed");
        let tag = &notification["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"];
        assert_eq!(tag.is_string(), client.era == Era::Modern);
        assert!(client.has_tool("m__fresh"));
        assert_eq!(client.get("m__fresh"), "called fresh");
    });
}

#[test]
fn a_modern_client_hears_only_what_it_asked_for() {
    let hub = Hub::of(&[("m", "good")]);
    let mut client = hub.client(Transport::Stdio, Era::Modern);
    client.tools();
    let listen = client
        .start("subscriptions/listen", json!({"notifications": {"promptsListChanged": true}}));
    let acknowledged = client.incoming("notifications/subscriptions/acknowledged");
    let tag = json!({"io.modelcontextprotocol/subscriptionId": listen});
    assert_eq!(
        acknowledged["params"],
        json!({"_meta": tag, "notifications": {"promptsListChanged": true}})
    );
    hub.servers(json!({}));
    client.incoming("notifications/prompts/list_changed");
    assert!(client.tools().is_empty());
    assert_eq!(client.unread, [] as [Value; 0]);
}

#[test]
fn prompts_and_their_completions_reach_their_server() {
    let hub = Hub::of(&[("a", "good"), ("b", "good --era modern")]);
    for (transport, era) in Client::KINDS {
        let mut client = hub.client(transport, era);
        assert_eq!(client.list("prompts/list", "prompts", "name"), ["a__greet", "b__greet"]);
        let prompt =
            client.result("prompts/get", json!({"name": "b__greet", "arguments": {"who": "us"}}));
        assert_eq!(prompt["messages"][0]["content"]["text"], "b greets us");
        let mut complete = |reference| {
            let params = json!({"ref": reference, "argument": {"name": "who", "value": ""}});
            client.result("completion/complete", params)["completion"]["values"].take()
        };
        assert_eq!(
            complete(json!({"type": "ref/prompt", "name": "a__greet"})),
            json!(["a", "greet"])
        );
        assert_eq!(
            complete(json!({"type": "ref/resource", "uri": "mock://b/items/{id}"})),
            json!(["b", "mock://b/items/{id}"])
        );
        assert_has(
            client.error("prompts/get", json!({"name": "a__gret"})).to_string(),
            &["-32602", "did you mean `a__greet`"],
        );
    }
}

#[test]
fn a_uri_changes_only_when_two_servers_claim_it() {
    let hub = Hub::of(&[("a", "good"), ("b", "good")]);
    let mut editor = hub.editor();
    let uris = editor.list("resources/list", "resources", "uri");
    assert_eq!(
        uris[..4],
        ["khabot://a/mock://common", "mock://a/own", "khabot://b/mock://common", "mock://b/own"]
    );
    assert_eq!(
        editor.list("resources/templates/list", "resourceTemplates", "uriTemplate"),
        ["mock://a/items/{id}", "mock://b/items/{id}"]
    );
    let read = |editor: &mut Client, uri: &str| {
        let contents = editor.result("resources/read", json!({"uri": uri}))["contents"][0].take();
        assert_eq!(contents["uri"], uri);
        contents["text"].as_str().unwrap().replace('"', "")
    };
    assert_eq!(read(&mut editor, &uris[2]), "b has mock://common");
    assert_eq!(read(&mut editor, "mock://a/own"), "a has mock://a/own");
    assert_eq!(read(&mut editor, "mock://b/items/7"), "b has mock://b/items/7");
    assert_eq!(editor.error("resources/read", json!({"uri": "linked://x"}))["code"], -32002);
    for server in ["a", "b"] {
        editor.assert_echoes(server);
        for uri in ["linked://x", "mock://common"] {
            assert_eq!(
                read(&mut editor, uri),
                format!("{server} has {uri}"),
                "a link belongs to the server last called"
            );
        }
    }
}

#[test]
fn a_missing_resource_has_the_error_code_of_the_clients_era() {
    let hub = Hub::of(&[("m", "good")]);
    for (era, code) in [(Era::Legacy, -32002), (Era::Modern, -32602)] {
        assert_eq!(
            hub.client(Transport::Stdio, era)
                .error("resources/read", json!({"uri": "mock://m/items/missing"}))["code"],
            code
        );
    }
}

#[test]
fn servers_instructions_stay_within_reach() {
    let hub = Hub::of(&[("a", "good"), ("b", "good --era modern")]);
    let mut editor = hub.editor();
    assert_has(
        editor.greeting["instructions"].as_str().unwrap(),
        &["khabot://SERVER/instructions"],
    );
    let read = editor.result("resources/read", json!({"uri": "khabot://b/instructions"}));
    assert_eq!(read["contents"][0]["text"], "Instructions of b.");
    assert!(
        editor
            .list("resources/list", "resources", "uri")
            .contains(&"khabot://a/instructions".into())
    );
    let later = hub.client(Transport::Stdio, Era::Modern);
    assert_has(
        later.greeting["instructions"].as_str().unwrap(),
        &["# a\nInstructions of a.", "# b\nInstructions of b."],
    );
}

#[test]
fn a_damaged_saved_catalog_is_discovered_again() {
    let hub = Hub::of(&[("m", "good")]);
    let tools = hub.editor().tools();
    hub.ok(&["stop"]);
    let folder =
        std::fs::read_dir(hub.home.join("catalog")).unwrap().next().unwrap().unwrap().path();
    for file in std::fs::read_dir(folder).unwrap() {
        std::fs::write(file.unwrap().path(), r#"{"format":1,"da"#).unwrap();
    }
    assert_eq!(hub.editor().tools(), tools);
    assert_has(hub.ok(&["logs"]), &["is damaged"]);
}
