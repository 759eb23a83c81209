//! The mock's tools.

use crate::features;
use crate::server::{Reply, Request, error};
use serde_json::{Value, json};
use std::time::Duration;

const TOOLS: [(&str, &str); 20] = [
    ("echo", "Returns `text`."),
    ("request", "Returns the frame that called it."),
    ("cwd", "Returns its working directory."),
    ("pid", "Returns its process id."),
    ("env", "Returns its environment."),
    ("roots", "Returns the client's roots."),
    ("remember", "Keeps `text` in memory."),
    ("recall", "Returns what it keeps in memory."),
    ("fail", "Returns a tool error."),
    ("progress", "Reports progress `count` times, `ms` apart."),
    ("wait", "Returns once the file `text` exists."),
    ("crash", "Prints `text` to stderr, and exits with status 3."),
    ("commit", "Appends a line to the file `text`, and exits without answering."),
    ("stick", "Never answers anything again."),
    ("raw", "Answers with `text` as the whole result."),
    ("blob", "Returns `count` bytes; the id comes last if `flag` is set."),
    ("garble", "Answers with invalid UTF-8."),
    ("add_tool", "Adds the tool `text`, and announces it."),
    ("forget_sessions", "Forgets its HTTP sessions."),
    ("pretty", "Answers on several lines."),
];

pub fn definitions() -> Vec<Value> {
    let properties = json!({
        "text": {"type": "string"},
        "count": {"type": "integer"},
        "ms": {"type": "integer"},
        "flag": {"type": "boolean"},
        "list": {"type": "array", "items": {"type": "string"}},
    });
    let schema = json!({"type": "object", "properties": properties});
    TOOLS.map(|(name, description)| json!({"name": name, "description": description, "inputSchema": schema})).into()
}

pub fn cwd() -> String {
    std::env::current_dir().unwrap_or_default().display().to_string()
}

pub fn say(text: impl ToString) -> Reply {
    Reply::Result(json!({"content": [{"type": "text", "text": text.to_string()}]}))
}

pub async fn until_exists(file: &str) {
    while !std::path::Path::new(file).exists() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub async fn call(request: &Request) -> Reply {
    let (server, id, arguments) = (&request.server, &request.id, &request.params["arguments"]);
    let text = arguments["text"].as_str().unwrap_or_default();
    let number = |name: &str| arguments[name].as_u64().unwrap_or_default();
    let write = |frame: Vec<u8>| {
        _ = request.out.send(frame);
        Reply::Nothing
    };
    match request.params["name"].as_str().unwrap_or_default() {
        name if server.options.tools.is_some() && name != "wait" => say(name),
        "echo" => say(text),
        "request" => say(&request.text),
        "cwd" => say(cwd()),
        "pid" => say(std::process::id()),
        "env" => say(Value::from_iter(std::env::vars())),
        "roots" if request.capabilities()["roots"].is_null() => say("none offered"),
        "roots" => match features::inputs(
            request,
            json!({"roots": {"method": "roots/list", "params": {}}}),
            "s",
        )
        .await
        {
            Ok(answers) => say(&answers["roots"]["roots"][0]["uri"]),
            Err(reply) => reply,
        },
        "remember" => say(std::mem::replace(&mut server.state().memory, text.into())),
        "recall" => say(&server.state().memory),
        "fail" => {
            Reply::Result(json!({"content": [{"type": "text", "text": text}], "isError": true}))
        }
        "progress" => {
            for step in 1..=number("count") {
                let token = &request.params["_meta"]["progressToken"];
                request.notify(
                    "notifications/progress",
                    json!({"progressToken": token, "progress": step}),
                );
                tokio::time::sleep(Duration::from_millis(number("ms"))).await;
            }
            say("done")
        }
        "wait" => {
            until_exists(text).await;
            server.record(&json!({"method": "released"}));
            say("released")
        }
        "crash" => {
            eprintln!("{text}");
            std::process::exit(3)
        }
        "commit" => {
            let before = std::fs::read_to_string(text).unwrap_or_default();
            _ = std::fs::write(text, before + "committed\n");
            std::process::exit(0)
        }
        "stick" => {
            server.get_stuck();
            Reply::Nothing
        }
        "raw" => write(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{text}}}"#).into()),
        "blob" => {
            let result = format!(
                r#""result":{{"content":[{{"type":"text","text":"{}"}}]}}"#,
                "x".repeat(number("count") as usize)
            );
            let envelope = format!(r#""jsonrpc":"2.0","id":{id}"#);
            let (first, last) =
                if arguments["flag"] == true { (result, envelope) } else { (envelope, result) };
            write(format!("{{{first},{last}}}").into())
        }
        "garble" => write(
            [format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"a":""#).as_bytes(), b"\xff\"}}"]
                .concat(),
        ),
        "add_tool" => {
            server.state().added_tools.push(text.into());
            server.announce("toolsListChanged", "notifications/tools/list_changed", json!({}));
            say("added")
        }
        "forget_sessions" => say(server.state().sessions.drain(..).count()),
        "pretty" => {
            let result = json!({"content": [{"type": "text", "text": "two\nlines"}]});
            write(format!("{:#}", json!({"jsonrpc": "2.0", "id": id, "result": result})).into())
        }
        "" => error(-32602, "no tool was named"),
        name => features::call(name, request).await.unwrap_or_else(|reply| reply),
    }
}
