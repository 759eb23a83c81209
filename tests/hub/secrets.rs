//! Secrets are stored privately, reach their server, and go nowhere else.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;

#[test]
fn a_secret_reaches_its_server_and_a_new_value_takes_effect() {
    let hub = Hub::with("good", json!({"env": {"A": "${secret:git}", "B": "${FALLS_BACK}"}}));
    let mut editor = hub.editor();
    assert_has(editor.fails("m__env", json!({})), &["khabot secret set git"]);
    hub.feed(&["secret", "set", "git"], "\u{feff}first \"value\"\r\n");
    hub.feed(&["secret", "set", "FALLS_BACK"], "from the vault");
    let env: Value = editor.get("m__env").parse().unwrap();
    assert_eq!([&env["A"], &env["B"]], ["first \"value\"", "from the vault"]);
    let own = hub.command(&["call", "m__env"]).env("FALLS_BACK", "the caller's").output().unwrap();
    assert_has(String::from_utf8(own.stdout).unwrap(), &["the caller's"]);

    hub.feed(&["secret", "set", "git"], "second value");
    assert_has(editor.get("m__env"), &["second value"]);
    assert_eq!(
        hub.home.join("secrets.json").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let listed = hub.ok(&["secret", "list", "--json"]);
    assert!(listed.contains("git") && !listed.contains("value"));
    hub.ok(&["secret", "remove", "git"]);
    assert_has(editor.fails("m__env", json!({})), &["no secret called `git`"]);
    assert_has(hub.fails(&["secret", "remove", "git"]), &["no secret called"]);
}

#[test]
fn a_secret_is_redacted_from_errors_and_logs() {
    let env = json!({"ANYTHING": "${secret:s}", "DB": "Server=x;Password=hunter2222", "H": "Authorization: Bearer sk-header"});
    let hub = Hub::with("good", json!({"env": env}));
    hub.feed(&["secret", "set", "s"], "tr0ub\"dor");
    let mut editor = hub.editor();
    let leak = json!({"text": "tr0ub\"dor hunter2222 sk-header"});
    for tool in ["m__fail", "m__crash"] {
        assert_has(editor.fails(tool, leak.clone()), &["[redacted] [redacted] [redacted]"]);
    }
    hub.ok(&["stop"]);
    assert_eq!(hub.files_holding("tr0ub"), "./secrets.json");
}

#[test]
fn a_listing_from_the_catalog_resolves_no_secret_and_a_damaged_vault_is_left_alone() {
    let hub = Hub::with("good", json!({"env": {"A": "${secret:s}"}}));
    hub.feed(&["secret", "set", "s"], "value");
    hub.ok(&["tools"]);
    hub.ok(&["stop"]);
    let damaged = r#"{"format":1,"data":{"s":"tr0ubador"}}"#;
    std::fs::write(hub.home.join("secrets.json"), damaged).unwrap();
    assert!(hub.editor().has_tool("m__echo"));
    let errors = hub.fails(&["call", "m__echo"]) + &hub.fails(&["secret", "remove", "s"]);
    assert!(
        errors.matches("secrets.json is damaged").count() == 2 && !errors.contains("tr0ubador"),
        "{errors}"
    );
    assert_eq!(hub.read("secrets.json"), damaged);
}
