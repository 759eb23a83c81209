//! The hub's tests prove little unless the mock refuses what a strict server would.
//!
//! Having a test here also makes `cargo test` build the program that those tests run.

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

/// The error code of the answer to each request, or null.
fn error_codes(era: &str, requests: &[(&str, Value)]) -> Value {
    let mut mock = Command::new(env!("CARGO_BIN_EXE_khabot-mock"));
    let mut mock = mock
        .args(["good", "--era", era])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = mock.stdin.take().unwrap();
    let mut lines = BufReader::new(mock.stdout.take().unwrap()).lines();
    let codes = requests.iter().map(|(method, params)| {
        writeln!(
            stdin,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["error"]["code"]
            .clone()
    });
    let codes = codes.collect();
    drop(stdin);
    mock.wait().unwrap();
    codes
}

#[test]
fn each_era_refuses_the_others_requests() {
    let modern = json!({"_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }});
    let initialize = ("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}}));
    let requests =
        [("tools/list", modern), ("tools/list", json!({})), initialize.clone(), initialize];
    assert_eq!(error_codes("legacy", &requests), json!([-32601, -32600, null, -32600]));
    assert_eq!(error_codes("modern", &requests), json!([null, -32022, -32022, -32022]));
    assert_eq!(error_codes("both", &requests), json!([null, -32022, -32022, -32022]));
}
