//! Who shares an instance, and what each instance is given.

use crate::support::*;

#[test]
fn editors_in_different_folders_each_get_their_own() {
    let hub = Hub::of(&[("m", "good")]);
    let (a, b) = (hub.folder("a"), hub.folder("b é"));
    hub.folder("a/.git");
    let mut editors = [&a, &b, &hub.folder("a/src/deep")].map(|folder| hub.editor_in(folder));
    assert_eq!(
        editors.each_mut().map(|editor| editor.get("m__cwd")),
        [&a, &b, &a].map(String::clone)
    );
    assert_eq!(editors[0].pid("m"), editors[2].pid("m"));
}

#[test]
fn the_workspace_is_the_flag_then_the_first_root_then_the_editors_variable() {
    let hub = Hub::of(&[("m", "good")]);
    let [flag, root, variable] = ["flag", "the root", "variable"].map(|name| hub.folder(name));
    let workspace = |args: &[&str], has_roots: bool| {
        let capabilities = if has_roots { json!({"roots": {}}) } else { json!({}) };
        let mut editor =
            Client::stdio(hub.command(args).env("CLAUDE_PROJECT_DIR", &variable), Era::Legacy)
                .greeted(capabilities);
        let call = editor.start_call("m__cwd", json!({}));
        if has_roots {
            editor.answer(
                "roots/list",
                json!({"roots": [{"uri": format!("file://{}", root.replace(' ', "%20"))}]}),
            );
        }
        text(&editor.finish(&call))
    };
    assert_eq!(workspace(&["mcp", "--workspace", &flag], true), flag);
    assert_eq!(workspace(&["mcp"], true), root);
    assert_eq!(workspace(&["mcp"], false), variable);
}

#[test]
fn an_editor_in_no_project_gets_scratch_is_told_so_and_offers_no_roots() {
    let hub = Hub::with("good", json!({"roots": true}));
    let scratch = hub.home.join("scratch").display().to_string();
    for folder in ["/", &hub.folder("user")] {
        let mut editor = hub.editor_in(folder);
        assert_has(editor.greeting["instructions"].as_str().unwrap(), &["scratch", &scratch]);
        assert_eq!(editor.get("m__cwd"), scratch);
        assert_eq!(editor.get("m__roots"), "none offered");
    }
    assert_has(hub.editor().get("m__roots"), &[&hub.file("project")]);
}

#[test]
fn roots_reach_a_server_only_from_the_editor_that_declared_them() {
    let hub = Hub::of(&[("m", "good")]);
    let mut rooted = hub
        .ungreeted(Transport::Stdio, Era::Legacy)
        .greeted(json!({"roots": {"listChanged": true}}));
    let declare = |editor: &mut Client, folder: &str| {
        let call = editor.start_call("m__cwd", json!({}));
        editor.answer("roots/list", json!({"roots": [{"uri": format!("file://{folder}")}]}));
        assert_eq!(text(&editor.finish(&call)), folder);
    };
    declare(&mut rooted, &hub.folder("project"));
    let mut plain = hub.editor();
    assert_eq!(
        plain.pid("m"),
        rooted.pid("m"),
        "they share once the server is seen to ignore roots"
    );
    assert_has(rooted.get("m__roots"), &[&hub.file("project")]);
    assert_eq!(plain.get("m__roots"), "none offered");

    rooted.send(json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}));
    declare(&mut rooted, &hub.folder("other"));
}

#[test]
fn a_shared_server_has_one_instance_and_one_handshake() {
    let hub = Hub::with("good", json!({"scope": "shared"}));
    let mut clients = vec![hub.editor_in(&hub.folder("a")), hub.editor_in(&hub.folder("b"))];
    clients.extend(Client::KINDS.map(|(transport, era)| hub.client(transport, era)));
    clients.iter_mut().for_each(|client| client.assert_echoes("m"));
    assert_eq!((hub.journal("m", "start").len(), hub.journal("m", "initialize").len()), (1, 1));
}

#[test]
fn client_scope_keeps_state_apart_and_ends_with_its_client() {
    let hub = Hub::with("good", json!({"scope": "client"}));
    let (mut first, mut second) = (hub.editor(), hub.editor());
    first.says("m__remember", json!({"text": "mine"}));
    first.says("m__add_tool", json!({"text": "private"}));
    assert_eq!((first.get("m__recall"), second.get("m__recall")), ("mine".into(), String::new()));
    assert!(
        first.has_tool("m__private")
            && !second.has_tool("m__private")
            && !hub.editor().has_tool("m__private")
    );
    let pid = first.pid("m");
    drop(first);
    eventually("its instance ended", || !is_alive(&pid));
    second.assert_echoes("m");
}

#[test]
fn well_known_servers_get_the_scope_that_they_need() {
    let hub = Hub::new();
    let npx = |package: &str| json!({"command": "npx", "args": ["-y", package]});
    hub.servers(json!({
        "memory": npx("@modelcontextprotocol/server-memory"),
        "browser": npx("@playwright/mcp@latest"),
        "other": npx("@modelcontextprotocol/server-memory-extra"),
        "remote": {"url": "http://127.0.0.1:1/mcp"},
    }));
    let _editor = hub.editor();
    let scopes =
        ["memory", "browser", "other", "remote"].map(|name| hub.server(name)["scope"].clone());
    assert_eq!(scopes, ["shared", "client", "workspace", "shared"]);
}

#[test]
fn state_outlasts_the_idle_limit_while_its_editor_is_attached() {
    let hub = Hub::with("good", json!({"idleSeconds": 0.1}));
    let mut editor = hub.editor();
    editor.says("m__remember", json!({"text": "kept"}));
    // An instance that is used later and by nobody attached shows when the limit has passed.
    let later = hub.ok(&["call", "m__pid", "--workspace", &hub.folder("other")]).parse().unwrap();
    eventually("the unattached instance stopped", || !is_alive(&later));
    assert_eq!(editor.get("m__recall"), "kept");
}

#[test]
fn a_server_gets_a_safe_environment_and_what_it_declares() {
    let env = json!({"GIVEN": "${KEY}", "PORT": 8080, "FALLBACK": "${UNSET:-x}", "HERE": "${workspaceFolder}"});
    let hub = Hub::with("good", json!({"env": env, "inheritEnv": ["AWS_*"], "envFile": "~/vars"}));
    std::fs::write(hub.folder("user") + "/vars", "\u{feff}# comment\r\nFROM_FILE='a b'\r\n")
        .unwrap();
    let seen = |key: &str| -> Value {
        let mut call = hub.command(&["call", "m__env"]);
        call.envs([("KEY", key), ("AWS_REGION", "north"), ("OTHER_SECRET", "s"), ("LANG", "C")]);
        serde_json::from_slice(&call.output().unwrap().stdout).unwrap()
    };
    let env = seen("one");
    let names = ["GIVEN", "PORT", "FALLBACK", "HERE", "AWS_REGION", "LANG", "FROM_FILE"];
    assert_eq!(
        names.map(|name| env[name].clone()),
        ["one", "8080", "x", &hub.file("project"), "north", "C", "a b"]
    );
    assert!(env["OTHER_SECRET"].is_null() && env["KEY"].is_null());
    assert_eq!(seen("two")["GIVEN"], "two", "a caller with another key does not share");
}

#[test]
fn an_instance_whose_list_differs_keeps_its_own_catalog() {
    let hub = Hub::of(&[("m", "folder-tools")]);
    let (a, b) = (hub.folder("a"), hub.folder("b"));
    let mut editor = hub.editor_in(&a);
    assert!(editor.has_tool("m__in_scratch"));
    editor.assert_echoes("m");
    editor.incoming("notifications/tools/list_changed");
    for _ in 0..2 {
        let own = |folder| hub.editor_in(folder).tools().pop().unwrap();
        assert_eq!([own(&a), own(&b)], ["m__in_a", "m__in_scratch"]);
        hub.ok(&["stop"]);
    }
}

#[test]
fn instances_are_capped_and_unused_ones_make_room() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"daemon": {"maxInstances": 2}}));
    let unused = hub.ok(&["call", "m__pid"]).parse().unwrap();
    let mut editors = ["a", "b", "c"].map(|name| hub.editor_in(&hub.folder(name)));
    editors[..2].iter_mut().for_each(|editor| editor.assert_echoes("m"));
    eventually("the unused instance made room", || !is_alive(&unused));
    assert_has(editors[2].fails("m__echo", json!({})), &["2 instances", "daemon.maxInstances"]);
}

fn rooted_editor(hub: &Hub, roots: &[&str]) -> Client {
    let mut editor = hub.ungreeted(Transport::Stdio, Era::Legacy).greeted(json!({"roots": {}}));
    declare_roots(&mut editor, roots);
    editor
}

fn declare_roots(editor: &mut Client, roots: &[&str]) {
    let listing = editor.start("prompts/list", json!({}));
    let roots = Value::from_iter(roots.iter().map(|root| json!({"uri": format!("file://{root}")})));
    editor.answer("roots/list", json!({"roots": roots}));
    editor.finish(&listing);
}

#[test]
fn an_editor_with_roots_gets_them_to_a_server_that_was_started_without() {
    let hub = Hub::new();
    hub.ok(&["add", "m", "--", mock_path().to_str().unwrap(), "good"]);
    assert_eq!(hub.ok(&["call", "m__roots"]), "none offered\n");
    let mut editor = rooted_editor(&hub, &[&hub.file("project")]);
    assert!(editor.has_tool("m__echo"));
    assert_has(editor.get("m__roots"), &[&hub.file("project")]);
}

#[test]
fn one_more_root_does_not_cost_a_client_its_state() {
    let hub = Hub::with("good", json!({"scope": "client"}));
    let mut editor = rooted_editor(&hub, &[&hub.folder("project")]);
    editor.says("m__remember", json!({"text": "kept"}));
    editor.send(json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}));
    declare_roots(&mut editor, &[&hub.folder("project"), &hub.folder("other")]);
    assert_eq!(editor.get("m__recall"), "kept");
}

#[test]
fn callers_that_resolve_to_one_instance_both_get_its_catalog() {
    let hub = Hub::with("good", json!({"scope": "shared", "env": {"A": "${V:-x}"}}));
    let mut first = hub.editor();
    first.assert_echoes("m");
    assert!(
        Client::stdio(hub.command(&["mcp"]).env("V", "x"), Era::Legacy)
            .greeted(json!({}))
            .has_tool("m__echo")
    );
}

#[test]
fn callers_that_differ_in_an_inherited_variable_do_not_share() {
    for inherited in [json!(["STAGE"]), json!(true)] {
        let hub = Hub::with("good", json!({"inheritEnv": inherited}));
        for (stage, level) in [("production", "1"), ("development", "1"), ("production", "2")] {
            let mut call = hub.command(&["call", "m__env"]);
            let output = call.env("STAGE", stage).env("SHLVL", level).output().unwrap();
            let variables = String::from_utf8(output.stdout).unwrap();
            assert_has(&variables, &[stage]);
            assert!(!variables.contains(r#""SHLVL":"2""#), "{variables}");
        }
    }
}

#[test]
fn an_env_file_can_be_a_pipe_and_has_a_limit() {
    let hub = &Hub::new();
    let (pipe, large) = (hub.file("pipe"), hub.file("large"));
    rustix::fs::mkfifoat(rustix::fs::CWD, &*pipe, 0o600.into()).unwrap();
    std::fs::write(&large, "A=b\n".repeat(300_000)).unwrap();
    let server = |file| with(hub.mock("m", "good"), json!({"envFile": file}));
    hub.servers(json!({"m": server(&pipe), "n": server(&pipe), "large": server(&large)}));
    std::thread::scope(|scope| {
        let calls = ["m__env", "n__env"].map(|tool| scope.spawn(move || hub.ok(&["call", tool])));
        let first_writer = std::fs::File::options().write(true).open(&pipe).unwrap();
        // The daemon has opened the pipe, and still answers.
        hub.ok(&["status"]);
        std::io::Write::write_all(&mut { first_writer }, b"STAGE=unlocked\n").unwrap();
        let serving = r#"trap '' PIPE; while :; do echo STAGE=unlocked >"$0"; sleep 0.05; done"#;
        let _manager =
            Process::start(std::process::Command::new("sh").args(["-c", serving, &pipe]));
        calls.into_iter().for_each(|call| assert_has(call.join().unwrap(), &["unlocked"]));
    });
    assert_has(hub.fails(&["call", "large__env"]), &["larger than 1 MiB"]);
}
