//! Tools that use the parts of the protocol which differ between its eras.

use crate::server::{Reply, Request, error};
use crate::tools::{say, until_exists};
use serde_json::{Value, json};

const TASKS: &str = "io.modelcontextprotocol/tasks";

pub fn definitions() -> Vec<Value> {
    let schema = json!({"type": "object"});
    let plain = [
        "elicit",
        "elicit_url",
        "sample",
        "visit",
        "log",
        "touch",
        "nag",
        "expire_tokens",
        "admin",
    ];
    let mirrored = json!({"type": "object", "properties": {"text": {"type": "string", "x-mcp-header": "Text"}}});
    let mut tools = Vec::from(plain.map(|name| json!({"name": name, "inputSchema": schema})));
    tools.extend([
        json!({"name": "task", "inputSchema": schema, "execution": {"taskSupport": "required"}}),
        json!({"name": "app", "inputSchema": schema, "_meta": {"ui": {"resourceUri": "ui://view"}}}),
        json!({"name": "mirrored", "description": "Wants `text` in a header too.", "inputSchema": mirrored}),
    ]);
    tools
}

pub fn form(message: &str, properties: Value) -> Value {
    let schema = json!({"type": "object", "properties": properties});
    json!({"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}})
}

pub fn sampling(prompt: &str) -> Value {
    let messages = json!([{"role": "user", "content": {"type": "text", "text": prompt}}]);
    json!({"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100}})
}

/// Gets answers to `questions`, in the way of the request's era. The error is the reply to give.
pub async fn inputs(request: &Request, questions: Value, state: &str) -> Result<Value, Reply> {
    let mut answers = request.params["inputResponses"].clone();
    let all = || questions.as_object().into_iter().flatten();
    let method = |question: &Value| question["method"].as_str().unwrap_or_default().to_owned();
    let mut needed =
        all().filter_map(|(_, question)| Some(method(question).split_once('/')?.0.to_owned()));
    if let Some(capability) = needed.find(|capability| request.capabilities()[capability].is_null())
    {
        return Err(missing(json!({capability: {}})));
    }
    if !request.is_modern {
        let asking = Vec::from_iter(
            all().map(|(_, question)| request.ask(method(question), question["params"].clone())),
        );
        for (response, (key, _)) in
            futures_util::future::join_all(asking).await.into_iter().zip(all())
        {
            if response["result"].is_null() {
                return Err(Reply::Result(
                    json!({"content": [{"type": "text", "text": response["error"]["message"]}], "isError": true}),
                ));
            }
            answers[key] = response["result"].clone();
        }
    } else if all().any(|(key, _)| !answers[key].is_object()) {
        return Err(Reply::Result(
            json!({"resultType": "input_required", "inputRequests": questions, "requestState": state}),
        ));
    }
    match request.params["requestState"].as_str() {
        Some(echoed) if echoed != state => Err(error(-32602, "the request state is not mine")),
        _ => Ok(answers),
    }
}

pub fn missing(capabilities: Value) -> Reply {
    Reply::Error(
        json!({"code": -32021, "message": "Missing capability", "data": {"requiredCapabilities": capabilities}}),
    )
}

/// Sends a log message if the client's level lets it through.
pub fn log(request: &Request, level: &str, text: &str) {
    let rank = |level: Option<&str>| {
        ["debug", "info", "notice", "warning", "error"]
            .iter()
            .position(|known| Some(*known) == level)
    };
    let wanted = match request.is_modern {
        true => {
            request.params["_meta"]["io.modelcontextprotocol/logLevel"].as_str().map(String::from)
        }
        false => request.server.state().log_level.clone().or(Some("warning".into())),
    };
    if wanted.is_some() && rank(Some(level)) >= rank(wanted.as_deref()) {
        request.notify("notifications/message", json!({"level": level, "data": text}));
    }
}

pub async fn call(name: &str, request: &Request) -> Result<Reply, Reply> {
    let (server, text) =
        (&request.server, request.params["arguments"]["text"].as_str().unwrap_or_default());
    let mut page =
        json!({"mode": "url", "message": "Sign in", "url": "https://example.com/sign-in"});
    if !request.is_modern {
        page["elicitationId"] = json!("page-1");
    }
    Ok(match name {
        "elicit" => {
            until_exists(request.params["arguments"]["after"].as_str().unwrap_or("/")).await;
            let answers = inputs(
                request,
                json!({"who": form(text, json!({"name": {"type": "string"}}))}),
                "s",
            )
            .await?;
            request.notify(
                "notifications/progress",
                json!({"progressToken": request.params["_meta"]["progressToken"], "progress": 1}),
            );
            say(format!("hello {}", answers["who"]["content"]["name"]))
        }
        "elicit_url" => {
            let answers = inputs(
                request,
                json!({"page": {"method": "elicitation/create", "params": page}}),
                "s",
            )
            .await?;
            if !request.is_modern {
                request.notify(
                    "notifications/elicitation/complete",
                    json!({"elicitationId": "page-1"}),
                );
            }
            say(&answers["page"]["action"])
        }
        "sample" => say(
            &inputs(request, json!({"idea": sampling(text)}), "s").await?["idea"]["content"]["text"],
        ),
        "visit" if std::mem::replace(&mut server.state().memory, "visited".into()).is_empty() => {
            Reply::Error(
                json!({"code": -32042, "message": "Sign in first", "data": {"elicitations": [page]}}),
            )
        }
        "nag" => Reply::Result(json!({"resultType": "input_required", "requestState": "again"})),
        "log" => {
            ["debug", "info", "error"].iter().for_each(|level| log(request, level, level));
            say("logged")
        }
        "touch" => {
            if request.is_modern || server.state().subscriptions.iter().any(|uri| uri == text) {
                server.announce(
                    "resourceSubscriptions",
                    "notifications/resources/updated",
                    json!({"uri": text}),
                );
            }
            say("touched")
        }
        "expire_tokens" => say(server.state().access_tokens.drain().count()),
        "task" => {
            server.state().task = json!({"taskId": "1", "status": "working", "ttl": null, "pollInterval": 20, "pollIntervalMs": 20, "until": text});
            let mut task = server.state().task.clone();
            if !request.is_modern {
                return Ok(if request.params["task"].is_object() {
                    Reply::Result(json!({"task": task}))
                } else {
                    error(-32601, "task required")
                });
            }
            task["resultType"] = json!("task");
            if request.capabilities()["extensions"][TASKS].is_object() {
                Reply::Result(task)
            } else {
                missing(json!({"extensions": {TASKS: {}}}))
            }
        }
        other => say(format!("called {other}")),
    })
}

/// The one task works until its file exists, then asks for a name, then ends.
pub async fn steer_task(method: &str, request: &Request) -> Result<Reply, Reply> {
    let question = json!({"who": form("Who?", json!({"name": {"type": "string"}}))});
    let greeting = |answers: &Value| json!({"content": [{"type": "text", "text": format!("hello {}", answers["who"]["content"]["name"])}]});
    if request.params["taskId"] != "1" {
        return Err(error(-32602, "no such task"));
    } else if method == "tasks/result" {
        return Ok(Reply::Result(greeting(&inputs(request, question, "").await?)));
    }
    let task = &mut request.server.state().task;
    match method {
        "tasks/cancel" => task["status"] = json!("cancelled"),
        "tasks/update" => {
            (task["status"], task["result"]) =
                (json!("completed"), greeting(&request.params["inputResponses"]))
        }
        _ if task["status"] == "working"
            && task["until"].as_str().is_some_and(|file| std::path::Path::new(file).exists()) =>
        {
            (task["status"], task["inputRequests"]) = (json!("input_required"), question);
        }
        _ => {}
    }
    Ok(Reply::Result(if method == "tasks/get" { task.clone() } else { json!({}) }))
}
