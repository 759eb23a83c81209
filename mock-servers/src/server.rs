//! The protocol, whatever the transport.

use crate::{Behaviour, Era, Options, catalog, conformance, features, tools};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

pub const MODERN: &str = "2026-07-28";
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

/// Takes whole frames.
pub type Out = mpsc::UnboundedSender<Vec<u8>>;

pub enum Reply {
    Result(Value),
    Error(Value),
    /// The handler has written whatever there is to write.
    Nothing,
}

pub fn error(code: i64, message: &str) -> Reply {
    Reply::Error(json!({"code": code, "message": message}))
}

pub struct Server {
    pub options: Options,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// Whether it has become modern or legacy.
    is_modern: Option<bool>,
    is_stuck: bool,
    /// What a legacy client declared.
    capabilities: Option<Value>,
    running: HashMap<String, AbortHandle>,
    questions: HashMap<String, oneshot::Sender<Value>>,
    listens: Vec<(Value, Value, Out)>,
    /// The legacy stream for messages that belong to no request.
    pub standing: Option<Out>,
    pub sessions: Vec<String>,
    pub added_tools: Vec<String>,
    pub memory: String,
    pub log_level: Option<String>,
    pub subscriptions: Vec<String>,
    pub task: Value,
    /// Scopes, by access token.
    pub access_tokens: HashMap<String, String>,
    /// Scopes, by authorization code or refresh token.
    pub grants: HashMap<String, String>,
}

pub struct Request {
    pub server: Arc<Server>,
    pub id: Value,
    pub params: Value,
    pub is_modern: bool,
    /// The frame as it arrived.
    pub text: String,
    pub out: Out,
}

impl Request {
    pub fn notify(&self, method: &str, params: Value) {
        send(&self.out, &json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn capabilities(&self) -> Value {
        match self.is_modern {
            true => self.params["_meta"][CAPABILITIES_KEY].clone(),
            false => self.server.state().capabilities.clone().unwrap_or_default(),
        }
    }

    /// Sends the client a legacy request, and gives its whole response.
    pub async fn ask(&self, method: String, params: Value) -> Value {
        let (sender, answer) = oneshot::channel();
        let id = json!(format!("{method}-{}", self.id));
        self.server.state().questions.insert(id.to_string(), sender);
        send(&self.out, &json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        answer.await.unwrap_or_default()
    }
}

fn send(out: &Out, message: &Value) {
    _ = out.send(message.to_string().into());
}

impl Server {
    pub fn new(options: Options) -> Arc<Self> {
        let is_modern = (options.era != Era::Both).then_some(options.era == Era::Modern);
        let server = Self { options, state: Mutex::new(State { is_modern, ..State::default() }) };
        server.record(&json!({"method": "start", "pid": std::process::id(), "cwd": tools::cwd()}));
        Arc::new(server)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no handler panics")
    }

    pub fn record(&self, event: &Value) {
        if let Some(path) = &self.options.journal {
            let file = std::fs::File::options().create(true).append(true).open(path);
            _ = file.and_then(|mut file| file.write_all(format!("{event}\n").as_bytes()));
        }
    }

    pub fn is_mended(&self) -> bool {
        self.options.until.as_ref().is_some_and(|file| file.exists())
    }

    pub fn get_stuck(&self) {
        self.state().is_stuck = true;
    }

    /// Tells whoever listens for `flag`, in the way of the server's era.
    pub fn announce(&self, flag: &str, method: &str, mut params: Value) {
        let state = self.state();
        if let Some(out) = state.standing.as_ref().filter(|_| state.is_modern == Some(false)) {
            send(out, &json!({"jsonrpc": "2.0", "method": method, "params": params}));
        }
        for (id, filter, out) in &state.listens {
            let has_uri = filter[flag].as_array().is_some_and(|uris| uris.contains(&params["uri"]));
            if filter[flag] == true || has_uri {
                params["_meta"] = json!({SUBSCRIPTION_KEY: id});
                send(out, &json!({"jsonrpc": "2.0", "method": method, "params": params}));
            }
        }
    }

    /// Takes one frame. What belongs to it is written to `out`.
    pub fn receive(self: &Arc<Self>, text: String, out: Out) {
        // These are valid JSON that `Value` cannot hold.
        let tame = text.replace("1e400", "0").replace(r"\ud83d", "");
        let message: Value = serde_json::from_str(&tame).unwrap_or_default();
        self.record(&message);
        let (id, params) = (message["id"].clone(), message["params"].clone());
        match message["method"].as_str() {
            _ if self.state().is_stuck || self.options.behaviour == Behaviour::HangHandshake => {}
            None => {
                _ = self.state().questions.remove(&id.to_string()).map(|asker| asker.send(message))
            }
            Some("notifications/cancelled") => self.cancel(&params["requestId"]),
            Some(_) if id.is_null() => {}
            Some(method) => {
                let is_modern = !params["_meta"][VERSION_KEY].is_null();
                let (key, method) = (id.to_string(), method.to_owned());
                let request = Request { server: self.clone(), id, params, is_modern, text, out };
                let task =
                    tokio::spawn(
                        async move { request.server.clone().respond(&method, request).await },
                    );
                self.state().running.insert(key, task.abort_handle());
            }
        }
    }

    pub fn cancel(&self, id: &Value) {
        let mut state = self.state();
        state.listens.retain(|(listen, ..)| listen != id);
        if let Some(task) = state.running.remove(&id.to_string()) {
            task.abort();
            self.record(&json!({"method": "aborted", "id": id}));
        }
    }

    async fn respond(&self, method: &str, request: Request) {
        let reply = match self.check_era(method, &request) {
            Some(refusal) => refusal,
            None => self.answer(method, &request).await,
        };
        self.state().running.remove(&request.id.to_string());
        match reply {
            Reply::Result(mut result) => {
                if request.is_modern && result["resultType"].is_null() {
                    result["resultType"] = json!("complete");
                    let is_cacheable = method.ends_with("/list")
                        || method == "skills/get"
                        || ["server/discover", "resources/read"].contains(&method);
                    if is_cacheable && result["ttlMs"].is_null() {
                        (result["ttlMs"], result["cacheScope"]) = (json!(60_000), json!("public"));
                    }
                }
                send(&request.out, &json!({"jsonrpc": "2.0", "id": request.id, "result": result}));
            }
            Reply::Error(error) => {
                send(&request.out, &json!({"jsonrpc": "2.0", "id": request.id, "error": error}))
            }
            Reply::Nothing => {}
        }
    }

    fn check_era(&self, method: &str, request: &Request) -> Option<Reply> {
        let mut state = self.state();
        let is_greeted = state.capabilities.is_some();
        Some(match (*state.is_modern.get_or_insert(request.is_modern), request.is_modern) {
            (true, true) if request.params["_meta"][CAPABILITIES_KEY].is_object() => return None,
            (true, true) => error(-32602, "no client capabilities"),
            (true, false) => Reply::Error(json!({
                "code": -32022,
                "message": "Unsupported protocol version",
                "data": {"supported": [MODERN], "requested": request.params["protocolVersion"]},
            })),
            (false, true) => match self.options.behaviour {
                Behaviour::ExitOnDiscover => std::process::exit(1),
                Behaviour::ErrorOnDiscover => error(-1, "what?"),
                Behaviour::SilentOnDiscover | Behaviour::StuckOnDiscover => {
                    state.is_stuck = self.options.behaviour == Behaviour::StuckOnDiscover;
                    Reply::Nothing
                }
                _ => error(-32601, "Method not found"),
            },
            (false, false) if method == "initialize" && is_greeted && !self.options.http => {
                error(-32600, "already initialized")
            }
            (false, false) if method != "initialize" && !is_greeted => {
                error(-32600, "not initialized")
            }
            (false, false) => return None,
        })
    }

    async fn answer(&self, method: &str, request: &Request) -> Reply {
        let params = &request.params;
        let mut greeting = json!({
            "capabilities": catalog::capabilities(self.options.behaviour),
            "instructions": format!("Instructions of {}.", self.options.label),
        });
        match (method, request.is_modern) {
            ("initialize", false) => {
                self.state().capabilities = Some(params["capabilities"].clone());
                let wanted = params["protocolVersion"].as_str().unwrap_or_default();
                greeting["protocolVersion"] = json!(wanted.min(&self.options.revision));
                greeting["serverInfo"] = json!({"name": "khabot-mock", "version": "1"});
                Reply::Result(greeting)
            }
            ("server/discover", true) => {
                greeting["supportedVersions"] = json!([MODERN]);
                Reply::Result(greeting)
            }
            ("ping", false) => Reply::Result(json!({})),
            ("subscriptions/listen", true) => {
                let filter = params["notifications"].clone();
                let acknowledgement =
                    json!({"_meta": {SUBSCRIPTION_KEY: request.id}, "notifications": filter});
                request.notify("notifications/subscriptions/acknowledged", acknowledgement);
                self.state().listens.push((request.id.clone(), filter, request.out.clone()));
                std::future::pending().await
            }
            ("logging/setLevel" | "resources/subscribe" | "resources/unsubscribe", false) => {
                let (mut state, uri) = (self.state(), params["uri"].as_str().unwrap_or_default());
                state.log_level =
                    params["level"].as_str().map(String::from).or(state.log_level.take());
                state.subscriptions.retain(|other| other != uri);
                state.subscriptions.extend((method == "resources/subscribe").then(|| uri.into()));
                Reply::Result(json!({}))
            }
            _ if self.options.behaviour == Behaviour::Conformance => {
                conformance::answer(method, request).await.unwrap_or_else(|reply| reply)
            }
            _ if method.starts_with("tasks/") => {
                features::steer_task(method, request).await.unwrap_or_else(|reply| reply)
            }
            ("tools/call", _) => tools::call(request).await,
            _ => catalog::answer(method, request),
        }
    }
}
