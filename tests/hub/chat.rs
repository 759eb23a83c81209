//! `khabot chat`, and asks at a terminal.

use crate::support::*;

const PROMPT: &str = "> ";
const CHOICE: &str = "or [N]o? ";

#[test]
fn a_chat_streams_is_edited_interrupted_and_resumed() {
    let hub = Hub::new();
    let stalled = json!({"text": "So far so good and so on", "fault": "stall"});
    let model = hub.model(json!([
        call("fs__list_dir", json!({})),
        say("Hello \u{1b}[31m"),
        stalled,
        say("Back"),
        say("Resumed")
    ]));
    let mut chat = Terminal::start(&hub, &["chat"]);
    chat.expect("default on openai-chat/m")
        .expect(PROMPT)
        .press("ello\u{1}h\r")
        .expect("→ fs__list_dir")
        .expect("Hello \u{fffd}[31m");
    chat.expect(PROMPT)
        .press("two \\\r")
        .expect("… ")
        .press("lines\r")
        .expect("So far so good")
        .press("\u{3}")
        .expect("Interrupted: the user stopped it.");
    chat.expect(PROMPT).press("dropped\u{3}").expect("Ctrl-D leaves.");
    hub.ok(&["stop"]);
    chat.expect(PROMPT)
        .press("\u{1b}[A\u{1b}[A\u{1b}[A\r")
        .expect("Back")
        .expect(PROMPT)
        .press("\u{4}")
        .expect("khabot chat --resume ");
    assert_eq!(chat.exit_code(), Some(0));

    let id = hub.sessions(&[])[0]["sessionId"].as_str().unwrap()[..6].to_owned();
    Terminal::start(&hub, &["chat", "--resume", &id])
        .expect("Back")
        .expect(PROMPT)
        .press("more\r")
        .expect("Resumed");
    assert_eq!(model.texts("user"), ["hello", "two \nlines", "hello", "more"]);
    assert_has(&model.texts("assistant")[2], &["So far so good", "[Interrupted.]"]);
}

#[test]
fn a_chat_asks_once_or_always() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"permissions": {"ask": ["m__pid", "m__echo(prod)"]}}));
    let echo = |text| call("m__echo", json!({"text": text}));
    let pid = call("m__pid", json!({}));
    let model = hub.model(json!([
        echo("1"),
        echo("2"),
        echo("3"),
        echo("4"),
        pid,
        say("first"),
        pid,
        echo("prod"),
        say("second"),
        echo("5"),
        pid,
        say("later")
    ]));
    let mut chat = Terminal::start(&hub, &["chat"]);
    chat.expect(PROMPT)
        .press("go\r")
        .expect(r#"Run m__echo with {"text":"1"}?"#)
        .expect(CHOICE)
        .press("\r");
    chat.expect(r#""2"}?"#)
        .expect(CHOICE)
        .press("y\r")
        .expect(r#""3"}?"#)
        .expect("saves `m__echo`")
        .expect(CHOICE)
        .press("a\r");
    chat.expect("[a]lways in this chat")
        .expect(CHOICE)
        .press("a\r")
        .expect("first")
        .expect(PROMPT)
        .press("again\r")
        .expect(r#""prod"}?"#)
        .expect(CHOICE)
        .press("n\r")
        .expect("second");
    assert_eq!(
        model.texts("tool")[..4],
        ["Error: `m__echo` was not run: the user did not approve it", "2", "3", "4"]
    );
    assert_eq!(
        serde_json::from_str::<Value>(&hub.read("settings.json")).unwrap()["permissions"],
        json!({"ask": ["m__pid", "m__echo(prod)"], "allow": ["m__echo"]})
    );
    let refused = hub.job(&[])["refused"].take();
    assert_eq!((&refused[0]["rules"], &refused[1]), (&json!(["m__pid"]), &Value::Null));
}

#[test]
fn run_asks_at_a_terminal_and_ctrl_c_there_runs_nothing() {
    let hub = Hub::of(&[("m", "good")]);
    let _model = hub.model(json!([
        call("m__echo", json!({"text": "{n}"})),
        call("m__echo", json!({"text": "{n}"}))
    ]));
    let mut run = Terminal::start(&hub, &["run", "go"]);
    run.expect(CHOICE).press("y\r").expect(r#""1"}?"#).expect(CHOICE).press("\u{3}");
    assert_eq!((run.exit_code(), hub.journal("m", "tools/call").len()), (Some(130), 1));
}

#[test]
fn a_piped_chat_keeps_its_own_instances_and_cannot_approve() {
    let hub = Hub::with("good", json!({"scope": "client"}));
    let (remember, recall) =
        (call("m__remember", json!({"text": "kept"})), call("m__recall", json!({})));
    let model = hub.model(json!([
        remember,
        say("one"),
        recall,
        call("m__pid", json!({})),
        say("two"),
        recall,
        say("three")
    ]));
    let output = hub.piped(&["chat", "--allow", "m__re*"], "first\n\nsecond\n/new\nthird\n");
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "one\ntwo\nthree\n");
    assert_has(model.bodies()[4].to_string(), &[r#""content":"kept""#, "nobody is here to ask"]);
    assert_eq!((model.texts("tool"), hub.sessions(&[]).len()), (vec!["[No output.]".into()], 2));
}
