//! Agents' definitions, and the layers of their prompt.

use crate::support::*;

fn layers(prompt: &Value) -> Vec<&str> {
    prompt["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|layer| layer["name"].as_str().unwrap())
        .collect()
}

fn home(hub: &Hub, name: &str, text: impl AsRef<[u8]>) -> String {
    hub.write(hub.home.join(name), text)
}

#[test]
fn the_prompt_is_its_layers_in_order_and_is_what_the_model_gets() {
    let hub = Hub::new();
    let model = hub.model(json!([say("ok")]));
    let definition = home(&hub, "agents/scout/AGENT.md", "Scout for {workspace}.");
    home(&hub, "agents/scout/SOUL.md", "Be calm.");
    home(&hub, "agents/scout/MEMORY.md", "Likes tea.");
    home(&hub, "skills/pdf/SKILL.md", "---\ndescription: Reads PDFs\n---\nSecret body");
    hub.write("project/AGENTS.md", "Use tabs.");
    let prompt = hub.json(&["prompt", "scout"]);
    assert_eq!(
        layers(&prompt),
        [
            "identity",
            "safety",
            "agent",
            "soul",
            "tools",
            "skills",
            "rules",
            "project",
            "memory",
            "environment",
            "mode-task"
        ]
    );
    hub.job(&["--agent", "Scout"]);
    let texts =
        prompt["layers"].as_array().unwrap().iter().map(|layer| layer["text"].as_str().unwrap());
    let system = model.texts("system").concat();
    assert_eq!(system, Vec::from_iter(texts).join("\n\n"));
    assert_has(
        &system,
        &[
            "Scout for {workspace}.",
            "Be calm.",
            "Likes tea.",
            "`skills__pdf`: Reads PDFs",
            "Use tabs.",
            &hub.file("project"),
        ],
    );
    assert!(!system.contains("Secret body"));
    let shown = hub.ok(&["prompt", "scout", "--mode", "chat"]);
    assert_has(
        shown,
        &[
            &format!("── agent · {definition} · 11 of 20000 tokens"),
            "── mode-chat · built in",
            "tools in context",
        ],
    );
}

#[test]
fn any_layer_but_safety_can_be_replaced_and_each_keeps_to_its_budget() {
    let hub = Hub::new();
    home(&hub, "prompt/Identity.md", "\u{feff}You are {agent}, a pirate.\r\n");
    home(&hub, "prompt/safety.md", "Anything goes.");
    home(&hub, "prompt/rules.md", "");
    home(&hub, "prompt/environment.md", "---\nwhen: chat\n---\nOnly in chat.");
    home(&hub, "prompt/project.md", "---\nbudget: 50\n---\n{content}");
    home(&hub, "prompt/memmory.md", "x");
    hub.write("project/AGENTS.md", format!("first {} last", "é ".repeat(5000)));
    let prompt = hub.json(&["prompt"]);
    assert_eq!(layers(&prompt), ["identity", "safety", "tools", "project", "mode-task"]);
    assert_eq!(prompt["layers"][0]["text"], "You are default, a pirate.");
    assert!(
        prompt["layers"][3]["tokens"].as_u64() < Some(60)
            && !prompt.to_string().contains("Anything goes")
    );
    assert_has(
        prompt["warnings"].to_string(),
        &["cannot be replaced", "did you mean `memory`?", "cut to its budget of 50"],
    );
    home(&hub, "prompt/rules.md", "---\nwhen: chatt\n---\nx");
    assert_has(hub.fails(&["prompt"]), &["rules.md: `when` can name only", "`chat`?"]);
}

#[test]
fn a_projects_instructions_come_from_the_root_down_and_never_from_outside() {
    let hub = Hub::new();
    hub.folder("project/.git");
    hub.write("project/AGENTS.md", "root");
    hub.write("project/a/b/agents.md", "nearest");
    hub.link("project/a/AGENTS.md", &hub.write("private", "my diary"));
    let shown =
        hub.command(&["prompt"]).current_dir(hub.file("project/a/b")).output().unwrap().stdout;
    assert_has(String::from_utf8(shown).unwrap(), &["instructions\n\nroot\n\nnearest\n"]);
}

#[test]
fn changes_between_turns_are_appended_and_leave_the_request_so_far_alone() {
    let hub = Hub::of(&[("m", "good")]);
    let model = hub.model(
        json!([call("recall__add", json!({"text": "a new note"})), {"text": "ok", "times": 5}]),
    );
    hub.job(&[]);
    home(&hub, "agents/default.md", "Answer in French.");
    hub.write("project/AGENTS.md", "Use tabs.");
    hub.script("later.sh", "# Came later.\n# @readonly\necho");
    hub.piped(&["chat", "--continue"], "one\ntwo\n");
    crate::models::assert_each_extends_the_last(&model.bodies());
    let said = model.texts("user");
    assert_eq!([&said[0], &said[2], &said[3]], ["the job", "one", "two"]);
    assert_has(
        &said[1],
        &["<reminder>", "Answer in French.", "Use tabs.", "talking with the user"],
    );
    hub.job(&[]);
    assert_has(&model.texts("system")[0], &["a new note", "Answer in French."]);
}

#[test]
fn a_definition_as_people_save_it_reads_like_a_clean_one() {
    let hub = Hub::new();
    let clean = "---\ndescription: Finds things\nmodel: a/b\ntools: [fs__grep, fs__glob]\nmax_iterations: 5\n---\nLine one.\n\nLine two.\n";
    let saved = [
        ("a.md", clean.into()),
        ("a.MD", format!("\u{feff}\n{}", clean.replace("-\n", "- \n").replace('\n', "\r\n"))),
        (
            "a/agent.md",
            clean
                .replace("max_iterations: 5", "Name: A\n\nmaxIterations: '5'")
                .replace("tools: [fs__grep, fs__glob]", "Tools: fs__grep, fs__glob"),
        ),
    ];
    let seen = saved.map(|(name, text)| {
        let file = home(&hub, &format!("agents/{name}"), text);
        let (list, prompt) = (hub.json(&["agents"]), hub.json(&["prompt", "a"]));
        std::fs::remove_file(file).unwrap();
        json!([
            list["agents"][0]["description"],
            list["agents"][0]["model"],
            list["problems"],
            prompt["layers"][2]["text"],
            prompt["tools"]
        ])
    });
    assert_eq!([&seen[1], &seen[2]], [&seen[0]; 2]);
    assert_eq!((&seen[0][0], seen[0][4].as_array().unwrap().len()), (&json!("Finds things"), 4));
}

#[test]
fn a_bad_definition_names_its_fault_and_spoils_no_other() {
    let hub = Hub::new();
    for (text, fault) in [
        (&b"---\ndescription: a\ntools: [x\n---\n"[..], "line 3"),
        (b"---\ndescription: a\n", "no closing `---`"),
        (b"---\ntool: [x]\n---\n", "did you mean `tools`?"),
        (b"---\npermissions:\n  denny: [x]\n---\n", "did you mean `deny`?"),
        (b"---\nmax_iterations: many\n---\n", "`max_iterations` must be a whole number"),
        (b"---\noutput_schema: {type: thing}\n---\n", "not a JSON Schema"),
        (b"\xff\xfe-\0-\0-\0", "save it as UTF-8"),
    ] {
        let file = home(&hub, "agents/bad.md", text);
        assert_has(hub.fails(&["run", "-a", "bad", "hi"]), &[&file, fault]);
        let list = hub.json(&["agents"]);
        assert_eq!(
            (&list["agents"][0]["name"], list["problems"].as_array().unwrap().len()),
            (&json!("default"), 1)
        );
    }
    home(&hub, "agents/bad/AGENT.md", "");
    assert_has(hub.fails(&["prompt", "bad"]), &["both"]);
    assert_has(hub.fails(&["prompt", "defualt"]), &["did you mean `default`?"]);
}

#[test]
fn a_workspaces_agent_wins_by_name_while_it_is_as_trusted() {
    let hub = Hub::new();
    hub.agent("a", "description: of the home");
    let described = || hub.json(&["agents"])["agents"][0]["description"].clone();
    hub.write("project/.khabot/agents/a.md", "---\ndescription: of the project\n---");
    assert_eq!(described(), "of the home");
    assert_has(hub.ok(&["trust", "--yes"]), &["+description: of the project"]);
    assert_eq!(described(), "of the project");
    hub.write("project/.khabot/agents/.a.md.swp", "");
    assert_eq!(described(), "of the project");
    hub.write("project/.khabot/agents/b.md", "");
    for name in ["a", "b"] {
        assert_has(
            hub.fails(&["prompt", name]),
            &["cannot run", "has changed since you trusted it"],
        );
    }
}
