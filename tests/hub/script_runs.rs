//! Scripts as servers: reloading, limits, cancellation, results, settings and trust.

use crate::support::*;
use std::fs;

#[test]
fn a_script_appears_changes_and_goes_under_an_attached_editor() {
    for (transport, era) in Client::KINDS {
        let hub = Hub::new();
        let mut editor = hub.client(transport, era);
        assert!(editor.tools().is_empty());
        editor.listen_for_tools();
        let path = hub.script("a.py", "def one() -> int:\n    'One.\\n@readonly'\n    return 1");
        editor.incoming("notifications/tools/list_changed");
        assert_eq!(editor.get("a__one"), "1");
        hub.script("a.py", "def one() -> int:\n    'Two.\\n@readonly'\n    return 2");
        eventually("it was reloaded", || {
            editor.call("a__one", json!({}))["content"] == json!([{"type": "text", "text": "2"}])
        });
        assert_eq!(editor.definition("a__one")["annotations"]["readOnlyHint"], true);
        fs::remove_file(path).unwrap();
        eventually("it was gone", || editor.tools().is_empty());
    }
}

const SLOW: [(&str, &str, &str); 2] = [
    ("slow.sh", "slow", "# Waits.\n# @timeout LIMIT\ntrap '' TERM; sleep 600 & echo $! >&2; wait"),
    (
        "slow.py",
        "slow__wait",
        "# @timeout LIMIT\nimport subprocess\ndef quick() -> int: return 1\n\
         def wait() -> None:\n    child = subprocess.Popen(['sleep', '600'])\n    print(child.pid)\n    child.wait()",
    ),
];

#[test]
fn stderr_is_progress_and_cancelling_ends_the_scripts_children() {
    for (file, tool, text) in SLOW {
        let hub = Hub::new();
        hub.script(file, text.replace("LIMIT", "600"));
        let mut editor = hub.editor();
        let call =
            editor.start("tools/call", json!({"name": tool, "_meta": {"progressToken": "t"}}));
        let progress = editor.incoming("notifications/progress");
        let child = progress["params"]["message"].as_str().unwrap().parse().unwrap();
        if tool == "slow__wait" {
            assert_eq!(editor.get("slow__quick"), "1", "a slow call holds up no other");
        }
        assert!(is_alive(&child));
        editor.cancel(&call);
        eventually("its child was ended", || !is_alive(&child));
    }
}

#[test]
fn time_and_output_are_limited() {
    for (file, tool, text) in SLOW {
        let hub = Hub::new();
        hub.script(file, text.replace("LIMIT", "0.3"));
        assert_has(hub.editor().fails(tool, json!({})), &["timed out after 0.3 s"]);
    }
    let hub = Hub::new();
    hub.script("flood.sh", "# Floods.\nyes");
    hub.script("big.py", "import os\ndef text() -> str: return 'x' * 20_000_000\ndef die() -> None: os._exit(3)\ndef fine() -> int: return 1");
    let mut editor = hub.editor();
    assert_has(editor.fails("flood", json!({})), &["limit of 8 MiB"]);
    assert_has(editor.fails("big__text", json!({})), &["limit of 8 MiB"]);
    assert_has(editor.fails("big__die", json!({})), &["exit status 3"]);
    assert_eq!(editor.get("big__fine"), "1");
}

#[test]
fn results_are_text_json_errors_images_or_files() {
    let hub = Hub::new();
    hub.write("project/dot.png", PNG);
    hub.script("run.sh.sh", "# Runs.\n# @param {string} code\neval \"$ARG_CODE\"");
    hub.script("f.py", "from pathlib import Path\ndef file(path: Path) -> Path: return path");
    let mut editor = hub.editor();
    let mut run = |code: &str| editor.call("run_sh", json!({"code": code}));
    assert_eq!(run("echo '[1]'")["structuredContent"], json!({"result": [1]}));
    let huge = run(r#"echo '{"n": 123456789012345678901234567890}'"#);
    assert!(
        text(&huge).contains("123456789012345678901234567890")
            && huge["structuredContent"].is_null()
    );
    let failed = run("echo found; echo why >&2; exit 3");
    assert_eq!(
        (&failed["isError"], text(&failed)),
        (&json!(true), "it failed with exit status 3\nwhy\nfound".into())
    );
    let image =
        json!({"type": "image", "data": "iVBORw0KGgoAAAANSUhEUg==", "mimeType": "image/png"});
    assert_eq!(run("cat dot.png")["content"], json!([image]));
    let files =
        run(r#"cp dot.png "$KHABOT_OUTPUT"; echo a,b > "$KHABOT_OUTPUT/x y.csv""#)["content"]
            .take();
    assert_eq!((&files[0], &files[1]["resource"]["uri"]), (&image, &json!("output:///x%20y.csv")));
    assert_eq!(text(&run("sleep 600 & echo left")), "left");
    assert_eq!(editor.call("f__file", json!({"path": "dot.png"}))["content"], json!([image]));

    let request = r#"{"jsonrpc":"2.0","id":"odd","method":"tools/call","params":{"name":"run_sh","arguments":{"code":"\ud83d"}}}"#;
    editor.send_bytes(request.as_bytes(), &Value::Null);
    assert_has(editor.response(&json!("odd")).to_string(), &["cannot be read"]);
}

#[test]
fn settings_give_scripts_variables_and_a_virtual_environment_is_used() {
    let hub = Hub::new();
    hub.settings(json!({"scripts": {"a": {"env": {"A": "${KEY}"}, "prefix": "p"}, "*": {"env": {"ALL": "1"}}}}));
    for name in ["a.sh", "b.sh"] {
        hub.script(name, "# Shows.\necho \"$ALL,$A,$KEY\"");
    }
    let folder = hub
        .script("where/main.py", "import sys\ndef prefix() -> str: return sys.prefix")
        .replace("main.py", ".venv");
    let made = std::process::Command::new("/usr/bin/python3")
        .args(["-m", "venv", "--without-pip", &folder])
        .status();
    assert!(made.unwrap().success());
    let mut editor =
        Client::stdio(hub.command(&["mcp"]).env("KEY", "k"), Era::Legacy).greeted(json!({}));
    assert_eq!((editor.get("p__a"), editor.get("b")), ("1,k,".into(), "1,,".into()));
    assert_eq!(editor.get("where__prefix"), folder);
    hub.script("needs.py", "# /// script\n# dependencies = []\n# ///\ndef f() -> int: ...");
    assert_has(hub.fails(&["call", "needs__f"]), &["needs uv"]);
}

#[test]
fn a_workspaces_scripts_wait_for_trust_and_again_after_any_change() {
    let hub = Hub::new();
    hub.script("a.sh", "# A.\necho home");
    hub.write("project/.khabot/tools/a.sh", "# A.\n. .khabot/tools/_lib/word.sh");
    hub.write("project/.khabot/tools/_lib/word.sh", "echo local\n");
    let mut editor = hub.editor();
    assert_eq!(editor.get("a"), "home");
    assert_has(hub.warnings(), &[".khabot/ is not trusted, so its scripts"]);
    assert_has(hub.ok(&["trust", "--yes"]), &["_lib/word.sh:", "+echo local"]);
    assert_eq!(editor.get("a"), "local");
    hub.write("project/.khabot/tools/_lib/word.sh", "echo other\n");
    assert_eq!(editor.get("a"), "home", "not even the next call runs it");
    assert_has(hub.ok(&["trust", "--yes"]), &["-echo local", "+echo other"]);
    assert_eq!(editor.get("a"), "other");
}

#[test]
fn trust_that_was_stored_with_no_scripts_still_holds() {
    let hub = Hub::of(&[]);
    let settings = json!({"mcpServers": {"m": hub.mock("m", "good")}}).to_string();
    hub.write("project/.khabot/settings.json", &settings);
    let data = json!({"addedIn": {}, "workspaces": {hub.file("project"): settings}});
    hub.write(hub.home.join("trust.json"), json!({"format": 1, "data": data}).to_string());
    hub.editor().assert_echoes("m");
}

#[test]
fn a_folder_of_scripts_is_served_with_no_hub() {
    for era in [Era::Legacy, Era::Modern] {
        let hub = Hub::new();
        hub.write("mine/a.sh", "# A.\necho a");
        hub.write("mine/broken.py", "def f(:");
        let mut client = Client::stdio(&mut hub.command(&["server", "scripts", "../mine"]), era)
            .greeted(json!({}));
        assert_eq!(client.get("a"), "a");
        client.listen_for_tools();
        hub.write("mine/b.py", "def f() -> int: return 7");
        client.incoming("notifications/tools/list_changed");
        assert_eq!(
            (client.tools(), client.get("b__f")),
            (vec!["a".into(), "b__f".into()], "7".into())
        );
        assert_eq!(hub.status()["running"], false);
        assert_has(hub.fails(&["server", "scripts", "../mine/broken.py"]), &["broken.py:1"]);
    }
}

#[test]
fn wrap_shows_a_draft_and_installs_it() {
    let hub = Hub::new();
    let script = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--n', type=int, default=4)\nprint(p.parse_args().n)";
    let path = hub.write("else where/count.py", script);
    let unconfirmed = hub.run(&["wrap", &path]);
    assert!(!unconfirmed.status.success() && !hub.home.join("tools/count").exists());
    let draft: Value = serde_json::from_slice(&unconfirmed.stdout).unwrap();
    assert_eq!(draft["command"], json!([path, "--n={n}"]));
    hub.ok(&["wrap", &path, "--yes"]);
    assert_eq!(
        (hub.ok(&["call", "count"]), hub.ok(&["call", "count", "n=-2"])),
        ("4\n".into(), "-2\n".into())
    );
    assert_has(hub.fails(&["wrap", &path, "--yes"]), &["already", "--name"]);
    assert_has(hub.fails(&["wrap", "--yes", "--", "sh", "-c", "yes"]), &["more than 1 MiB"]);

    hub.ok(&[
        "wrap",
        "--yes",
        &hub.write("else where/module.py", "def twice(n: int) -> int: return 2 * n"),
    ]);
    assert_eq!(hub.ok(&["call", "module__twice", "n=4"]), "8\n");

    hub.write("project/-n", "b\na\nb\n");
    hub.ok(&["wrap", "sort", "--yes"]);
    assert_eq!(hub.ok(&["call", "sort", "file=-n", "unique=true", "reverse=true"]), "b\na\n");
    assert_eq!(hub.ok(&["call", "sort", "stdin=x 2\ny 1", "key=2"]), "y 1\nx 2\n");
    assert_has(hub.fails(&["wrap", "git"]), &["subcommands"]);
    assert_has(hub.fails(&["wrap", "no-such-program"]), &["was not found"]);
}
