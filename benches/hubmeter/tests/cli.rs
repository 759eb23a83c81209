use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Output, Stdio};
use std::thread;

const BIN: &str = env!("CARGO_BIN_EXE_hubmeter");
const BRIEF: &str = "--seconds 0.2 --warmup 0 --timeout 2";

/// Runs hubmeter with space-separated arguments, where BIN stands for its own path.
fn run(args: &str) -> Output {
    let args = args.split(' ').map(|arg| if arg == "BIN" { BIN } else { arg });
    Command::new(BIN).args(args).output().unwrap()
}

fn report(args: &str) -> Value {
    let output = run(args);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
fn backend_answers_by_the_protocol() {
    let mut child = Command::new(BIN)
        .arg("backend")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let call = |name, arguments| ("tools/call", json!({"name": name, "arguments": arguments}));
    let requests = [
        ("initialize", json!({"protocolVersion": "2099-01-01"})),
        ("no/such", json!({})),
        call("sleep", json!({"ms": 300})),
        call("blob", json!({"bytes": 1000, "text": "\"end"})),
    ];
    for (id, (method, params)) in requests.iter().enumerate() {
        writeln!(
            stdin,
            "{}",
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        )
        .unwrap();
    }
    let lines = BufReader::new(stdout).lines().take(4);
    let replies: Vec<Value> =
        lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    assert_eq!(replies[0]["result"]["protocolVersion"], "2025-11-25");
    assert_eq!(replies[1]["error"]["code"], -32601);
    let blob = replies[2]["result"]["content"][0]["text"].as_str().unwrap();
    assert!(blob.len() == 1000 && blob.ends_with("\"end"));
    assert_eq!(replies[3]["id"], 2, "sleep must not hold up later calls");
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn load_over_stdio() {
    let report =
        report(&format!("load {BRIEF} --tool blob --bytes 100000 --concurrency 4 -- BIN backend"));
    assert_eq!(report["errors"], 0);
    assert!(report["calls"].as_u64() > Some(0) && report["rss_mib"].is_number());
}

#[test]
fn load_speaks_the_era_that_it_is_told_to() {
    let load = |era| format!("load {BRIEF} --tool echo --era {era} -- BIN backend --era modern");
    assert!(report(&load("modern"))["calls"].as_u64() > Some(0));
    assert!(String::from_utf8_lossy(&run(&load("legacy")).stderr).contains("Method not found"));
}

#[test]
fn load_rejects_replies_without_the_value() {
    let output = run(&format!("load {BRIEF} --tool pid -- BIN backend"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("lacks the value"));
}

#[test]
fn load_over_http_and_stale_replies_are_errors() {
    for (events, caching) in [(false, false), (true, false), (false, true)] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        thread::spawn(move || listener.incoming().for_each(|s| serve(s.unwrap(), events, caching)));
        let report = report(&format!("load {BRIEF} --tool echo --url {url}"));
        assert_eq!(report["errors"] != 0, caching, "{report}");
        assert_eq!(report["calls"] == 0, caching, "{report}");
    }
}

/// Echoes each request's params as its result or, when caching, the first call's params.
fn serve(stream: TcpStream, events: bool, caching: bool) {
    let (mut stream, mut first) = (BufReader::new(stream), None);
    loop {
        let head: Vec<_> =
            (&mut stream).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
        let Some(length) = head.iter().find_map(|l| l.strip_prefix("Content-Length: ")) else {
            return;
        };
        let mut body = vec![0; length.parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        let request: Value = serde_json::from_slice(&body).unwrap();
        assert!(request["method"] == "initialize" || head.contains(&"Mcp-Session-Id: s".into()));
        let mut result = request["params"].clone();
        if caching && request["method"] == "tools/call" {
            result = first.get_or_insert(result).clone();
        }
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string();
        let rest = if events {
            let (a, b) = reply.split_at(10);
            let chunks = ["id: 0\ndata:\n\n: comment\n\ndata: ", a, b, "\r\n\r\n", ""];
            let chunks = chunks.map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len())).concat();
            format!("Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}")
        } else {
            format!(
                "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{reply}",
                reply.len()
            )
        };
        let response = format!("HTTP/1.1 200 OK\r\nMcp-Session-Id: s\r\n{rest}");
        stream.get_mut().write_all(response.as_bytes()).unwrap();
    }
}

#[test]
fn ready_includes_startup_time() {
    let report = report("ready --expect-tools 50 -- BIN backend --tools 45 --startup-ms 100");
    assert_eq!(report["tools"], 50);
    assert!(report["ready_ms"].as_f64() >= Some(100.0));
}
