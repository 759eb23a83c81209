//! A client that shows every frame, in either era and on either transport.

use super::http::{Http, Response};
use super::{PATIENCE, Process, with};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    Legacy,
    Modern,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Stdio,
    Http,
}

enum Wire {
    Stdio(Process),
    Http { http: Http, inbox: Sender<String>, open: HashMap<String, TcpStream> },
}

pub struct Client {
    pub era: Era,
    pub capabilities: Value,
    /// The result of `initialize` or `server/discover`.
    pub greeting: Value,
    /// Messages that arrived while another was awaited.
    pub unread: Vec<Value>,
    wire: Wire,
    inbox: Receiver<String>,
    last_id: u64,
}

/// The first text of a tool's result.
#[track_caller]
pub fn text(result: &Value) -> String {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {result}")).into()
}

impl Client {
    pub const KINDS: [(Transport, Era); 4] = [
        (Transport::Stdio, Era::Legacy),
        (Transport::Stdio, Era::Modern),
        (Transport::Http, Era::Legacy),
        (Transport::Http, Era::Modern),
    ];

    pub fn stdio(command: &mut Command, era: Era) -> Self {
        let (mut shim, (sender, inbox)) = (Process::start(command), channel());
        let lines = BufReader::new(shim.0.stdout.take().unwrap()).lines();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self::new(Wire::Stdio(shim), inbox, era)
    }

    pub fn http(http: Http, era: Era) -> Self {
        let (sender, inbox) = channel();
        Self::new(Wire::Http { http, inbox: sender, open: HashMap::new() }, inbox, era)
    }

    fn new(wire: Wire, inbox: Receiver<String>, era: Era) -> Self {
        Self {
            era,
            capabilities: json!({}),
            greeting: Value::Null,
            unread: Vec::new(),
            wire,
            inbox,
            last_id: 0,
        }
    }

    pub fn greeted(self, capabilities: Value) -> Self {
        self.greeted_as("2025-11-25", capabilities)
    }

    pub fn greeted_as(mut self, revision: &str, capabilities: Value) -> Self {
        self.capabilities = capabilities;
        if self.era == Era::Modern {
            self.greeting = self.result("server/discover", json!({}));
            return self;
        }
        let params = json!({"protocolVersion": revision, "capabilities": self.capabilities, "clientInfo": {"name": "tester", "version": "1"}});
        if let Wire::Http { http, .. } = &mut self.wire {
            let response = http
                .post(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}));
            *http = http
                .header("mcp-session-id", &response.headers["mcp-session-id"])
                .header("mcp-protocol-version", revision);
            self.greeting = response.json()["result"].take();
            let stream = http.send("GET", b"");
            self.follow("GET".into(), stream);
        } else {
            self.greeting = self.result("initialize", params);
        }
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        self
    }

    fn follow(&mut self, key: String, stream: TcpStream) {
        let Wire::Http { inbox, open, .. } = &mut self.wire else { unreachable!() };
        open.insert(key, stream.try_clone().unwrap());
        let inbox = inbox.clone();
        std::thread::spawn(move || {
            Response::read(stream)?.messages().try_for_each(|line| inbox.send(line)).ok()
        });
    }

    pub fn send(&mut self, message: Value) {
        self.send_bytes(message.to_string().as_bytes(), &message);
    }

    /// `outline` is what the headers are made from.
    pub fn send_bytes(&mut self, frame: &[u8], outline: &Value) {
        let mut http = match &mut self.wire {
            Wire::Stdio(shim) => {
                return shim.0.stdin.as_mut().unwrap().write_all(&[frame, b"\n"].concat()).unwrap();
            }
            Wire::Http { http, .. } => http.clone(),
        };
        if self.era == Era::Modern {
            let name =
                ["name", "uri", "taskId"].iter().find_map(|key| outline["params"][key].as_str());
            http = (http.header("mcp-protocol-version", "2026-07-28"))
                .header("mcp-method", outline["method"].as_str().unwrap_or_default())
                .header("mcp-name", name.unwrap_or_default());
        }
        let key =
            if outline["method"].is_null() { String::new() } else { outline["id"].to_string() };
        self.follow(key, http.send("POST", frame));
    }

    pub fn message(&mut self, method: &str, mut params: Value) -> Value {
        self.last_id += 1;
        if self.era == Era::Modern {
            let envelope = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                "io.modelcontextprotocol/clientInfo": {"name": "tester", "version": "1"},
            });
            params["_meta"] = with(envelope, params.get("_meta").cloned().unwrap_or(json!({})));
        }
        json!({"jsonrpc": "2.0", "id": format!("c{}", self.last_id), "method": method, "params": params})
    }

    /// Sends a request, and gives its id.
    pub fn start(&mut self, method: &str, params: Value) -> Value {
        let message = self.message(method, params);
        self.send(message.clone());
        message["id"].clone()
    }

    pub fn start_call(&mut self, tool: &str, arguments: Value) -> Value {
        self.start("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn cancel(&mut self, id: &Value) {
        match (&self.wire, self.era) {
            (Wire::Http { .. }, Era::Modern) => self.hang_up(id),
            _ => self.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})),
        }
    }

    pub fn hang_up(&mut self, id: &Value) {
        let Wire::Http { open, .. } = &self.wire else { unreachable!() };
        open[&id.to_string()].shutdown(Shutdown::Both).unwrap();
    }

    #[track_caller]
    pub fn next_line(&mut self) -> String {
        self.inbox
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|error| panic!("{error}; unread: {:?}", self.unread))
    }

    #[track_caller]
    pub fn expect(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&is_it) {
                return self.unread.remove(index);
            }
            let message = serde_json::from_str(&self.next_line()).unwrap();
            self.unread.push(message);
        }
    }

    #[track_caller]
    pub fn incoming(&mut self, method: &str) -> Value {
        self.expect(|message| message["method"] == method)
    }

    #[track_caller]
    pub fn response(&mut self, id: &Value) -> Value {
        self.expect(|message| message["id"] == *id && message["method"].is_null())
    }

    /// Waits for the hub's request, and answers it.
    #[track_caller]
    pub fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.incoming(method);
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
        request["params"].clone()
    }

    #[track_caller]
    pub fn finish(&mut self, id: &Value) -> Value {
        let mut response = self.response(id);
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        let id = self.start(method, params);
        self.finish(&id)
    }

    #[track_caller]
    pub fn error(&mut self, method: &str, params: Value) -> Value {
        let id = self.start(method, params);
        let mut response = self.response(&id);
        assert!(response["result"].is_null(), "{response}");
        response["error"].take()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.result("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The text of a call that must succeed.
    #[track_caller]
    pub fn says(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert_ne!(result["isError"], true, "{result}");
        text(&result)
    }

    /// The text of a call that must be a tool error.
    #[track_caller]
    pub fn fails(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        text(&result)
    }

    /// What a tool says with no arguments.
    #[track_caller]
    pub fn get(&mut self, tool: &str) -> String {
        self.says(tool, json!({}))
    }

    #[track_caller]
    pub fn pid(&mut self, server: &str) -> Value {
        self.get(&format!("{server}__pid")).parse().unwrap()
    }

    #[track_caller]
    pub fn assert_echoes(&mut self, server: &str) {
        assert_eq!(self.says(&format!("{server}__echo"), json!({"text": "hi"})), "hi");
    }

    /// Calls a tool, giving `answer` to each question in the way of the client's era. Gives the
    /// questions, and the response.
    #[track_caller]
    pub fn converse(&mut self, tool: &str, arguments: Value, answer: Value) -> (Vec<Value>, Value) {
        let mut questions = Vec::new();
        let mut params =
            json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": 0}});
        let mut id = self.start("tools/call", params.clone());
        loop {
            let message = self.expect(|message| {
                message["id"] == id || (message["id"].is_number() && message["method"].is_string())
            });
            if message["method"].is_string() {
                self.send(json!({"jsonrpc": "2.0", "id": message["id"], "result": answer}));
                questions.push(message);
            } else if message["result"]["resultType"] == "input_required" {
                assert_eq!(self.era, Era::Modern);
                let asked = message["result"]["inputRequests"].as_object().unwrap();
                questions.extend(asked.values().cloned());
                params["inputResponses"] = asked.keys().map(|key| (key, answer.clone())).collect();
                params["requestState"] = message["result"]["requestState"].clone();
                params["_meta"]["progressToken"] = json!(questions.len());
                id = self.start("tools/call", params.clone());
            } else {
                return (questions, message);
            }
        }
    }

    /// One member of each item of a list.
    #[track_caller]
    pub fn list(&mut self, method: &str, field: &str, key: &str) -> Vec<String> {
        let result = self.result(method, json!({}));
        assert!(result["nextCursor"].is_null());
        result[field]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item[key].as_str().unwrap().into())
            .collect()
    }

    /// Less the meta-tools, which come last.
    #[track_caller]
    pub fn tools(&mut self) -> Vec<String> {
        let names = self.list("tools/list", "tools", "name");
        names.into_iter().take_while(|name| name != "tool_search").collect()
    }

    #[track_caller]
    pub fn has_tool(&mut self, name: &str) -> bool {
        self.tools().iter().any(|tool| tool == name)
    }

    /// Makes a modern client hear of changed tools, as a legacy one does anyway.
    pub fn listen_for_tools(&mut self) {
        if self.era == Era::Modern {
            self.start(
                "subscriptions/listen",
                json!({"notifications": {"toolsListChanged": true}}),
            );
            self.incoming("notifications/subscriptions/acknowledged");
        }
    }

    pub fn connection(&self) -> Http {
        let Wire::Http { http, .. } = &self.wire else { unreachable!() };
        http.clone()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Wire::Http { open, .. } = &self.wire {
            open.values().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        }
    }
}
