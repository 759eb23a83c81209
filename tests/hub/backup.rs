//! `khabot backup` and `khabot restore`.

use crate::sessions::plant;
use crate::support::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

#[test]
fn a_backup_made_in_mid_turn_brings_everything_back_elsewhere() {
    let hub = Hub::of(&[("m", "good")]);
    let model =
        hub.model(json!([say("seen"), call("m__wait", hub.until_released()), say("went on")]));
    hub.agent("scout", "description: Looks");
    let script = hub.script("hello", "#!/bin/sh\n# Greets.\n# @readonly\necho hello");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    hub.write("dotfiles/a/SKILL.md", "---\ndescription: A\n---\nSteps");
    hub.link("hôme dir/skills", &hub.file("dotfiles"));
    hub.feed(&["secret", "set", "key"], "value");
    plant(&hub, "old", "default", "finished", 1);
    hub.ok(&["sessions", "archive", "old"]);
    let id =
        hub.job(&["--image", &hub.write("a.png", PNG)])["sessionId"].as_str().unwrap().to_owned();
    let _running = Process(
        hub.command(&["run", "-qc", "--allow", "m__*", "more"])
            .stdin(Stdio::null())
            .spawn()
            .unwrap(),
    );
    hub.await_journal("m", "tools/call", 1);
    let file = hub.ok(&["backup"]).trim().to_owned();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let other = Hub::new();
    other.ok(&["restore", &file]);
    for name in [
        "settings.json",
        "token",
        "secrets.json",
        "agents/scout.md",
        "skills/a/SKILL.md",
        &format!("sessions/{id}.jsonl"),
    ] {
        assert!(other.read(name) == hub.read(name) && !other.read(name).is_empty(), "{name}");
    }
    assert_eq!((other.ok(&["call", "hello"]), other.sessions(&[]).len()), ("hello\n".into(), 2));
    assert_eq!(other.job(&["--session", &id])["output"], "went on");
    assert_has(model.bodies()[2].to_string(), &["iVBORw0KGgo", "outcome is unknown"]);
}

#[test]
fn restoring_over_a_home_loses_nothing_that_is_there() {
    let hub = Hub::new();
    let _model = hub.model(json!([say("went on")]));
    hub.agent("a", "description: then");
    ["gone", "grown", "packed"].iter().for_each(|id| _ = plant(&hub, id, "default", "finished", 1));
    let file = hub.file("saved.tar.gz");
    hub.ok(&["backup", &file]);
    assert_has(hub.fails(&["backup", &file]), &["Replace"]);
    hub.ok(&["sessions", "prune", "gone", "--yes"]);
    hub.ok(&["sessions", "archive", "packed"]);
    hub.job(&["--session", "grown"]);
    plant(&hub, "new", "default", "finished", 2);
    hub.agent("a", "description: now");
    assert_has(hub.fails(&["restore", &file]), &["These differ from the backup: agents/a.md."]);
    let aside = hub.json(&["restore", &file, "--yes"])["movedTo"].take();
    assert_has(
        hub.read("agents/a.md") + &hub.content(&format!("{}/agents/a.md", aside.as_str().unwrap())),
        &["then", "now"],
    );
    assert_eq!(hub.sessions(&[]).len(), 4);
    assert_has(hub.read("sessions/grown.jsonl"), &["went on"]);
}

#[test]
fn a_backup_that_is_cut_short_or_none_changes_nothing() {
    let (hub, other) = (Hub::new(), Hub::new());
    plant(&hub, "a", "default", "finished", 1);
    let whole = fs::read(hub.ok(&["backup"]).trim()).unwrap();
    for bytes in [&whole[..whole.len() - 4], &whole[..whole.len() / 2], b"text", b""] {
        assert_has(other.fails(&["restore", &other.write("bad.tar.gz", bytes)]), &["backup"]);
        assert_eq!(fs::read_dir(&other.home).unwrap().count(), 0);
    }
    assert_has(
        hub.fails(&["backup", hub.home.join("sessions").to_str().unwrap()]),
        &["cannot go inside"],
    );
}
