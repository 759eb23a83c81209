//! An MCP client over stdio, Streamable HTTP or the older HTTP+SSE transport.

use crate::http::{Connection, Endpoint};
use crate::process::Spawned;
use crate::{Era, MODERN, Result, excerpt};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

const REVISION: &str = "2025-11-25";
/// How long an event stream may stay open after its reply before the connection is given up.
const LINGER: Duration = Duration::from_millis(100);

pub fn identity() -> Value {
    json!({"name": "hubmeter", "version": env!("CARGO_PKG_VERSION")})
}

/// What to measure.
#[derive(clap::Args)]
pub struct Target {
    /// Streamable HTTP endpoint on loopback. Without it, COMMAND is spoken to over stdio.
    #[arg(long, required_unless_present = "command")]
    url: Option<String>,
    /// Treat the URL as an HTTP+SSE endpoint (revision 2024-11-05).
    #[arg(long, requires = "url")]
    legacy_sse: bool,
    /// The era of the protocol to speak.
    #[arg(long, value_enum, default_value_t = Era::Legacy, conflicts_with = "legacy_sse")]
    era: Era,
    /// Extra request header, as "Name: value". May be repeated.
    #[arg(long, requires = "url")]
    header: Vec<String>,
    /// Seconds allowed for starting up, and for any one call.
    #[arg(long, default_value_t = 30)]
    timeout: u64,
    /// Command to start first and to end afterwards.
    #[arg(last = true)]
    command: Vec<String>,
}

impl Target {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout)
    }

    pub fn spawn(&self) -> Result<Option<Spawned>> {
        let start = || Spawned::start(&self.command, self.url.is_none());
        (!self.command.is_empty()).then(start).transpose()
    }

    /// Opens a session. A command that was just spawned is polled until it accepts one.
    pub async fn connect(&self, spawned: &mut Option<Spawned>) -> Result<Client> {
        let Some(url) = &self.url else {
            return Client::stdio(spawned.as_mut().ok_or("no command")?)?.open(self.era).await;
        };
        let mut endpoint = Endpoint::parse(url)?;
        self.header.iter().for_each(|line| endpoint.add_header(line));
        loop {
            let attempt = async {
                Client::http(endpoint.clone(), self.legacy_sse).await?.open(self.era).await
            };
            match (attempt.await, spawned.as_mut()) {
                (Err(error), Some(spawned)) => {
                    if let Some(status) = spawned.child.try_wait()? {
                        return Err(format!("the command ended ({status}): {error}").into());
                    }
                    sleep(Duration::from_millis(2)).await;
                }
                (outcome, _) => return outcome,
            }
        }
    }
}

/// A JSON-RPC result, unparsed, and the moment its last byte was read.
pub struct Reply {
    pub result: String,
    pub arrived: Instant,
}

/// An error that the server has sent, as opposed to a broken stream.
#[derive(Debug)]
pub struct Refusal(pub String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Refusal {}

/// The first response, to any client of this process, that no request was waiting for.
pub static STRAY: OnceLock<String> = OnceLock::new();

fn note_stray(response: &[u8]) {
    STRAY.get_or_init(|| excerpt(response));
}

/// The id and outcome of a message, if it is a response to one of this client's requests.
fn response(bytes: &[u8]) -> Option<(u64, Result<Reply>)> {
    #[derive(Deserialize)]
    struct Message<'a> {
        id: u64,
        #[serde(borrow)]
        result: Option<&'a RawValue>,
        #[serde(borrow)]
        error: Option<&'a RawValue>,
    }
    let arrived = Instant::now();
    let message: Message = serde_json::from_slice(bytes).ok()?;
    let outcome = match message.error {
        Some(error) => Err(Refusal(excerpt(error.get().as_bytes())).into()),
        None => Ok(Reply { result: message.result?.get().into(), arrived }),
    };
    Some((message.id, outcome))
}

type Waiters = HashMap<u64, oneshot::Sender<Result<Reply>>>;

/// Requests waiting on a stream that all replies share. `None` once that stream has closed.
#[derive(Clone)]
struct Pending(Arc<Mutex<Option<Waiters>>>);

impl Pending {
    fn new() -> Self {
        Self(Arc::new(Mutex::new(Some(Waiters::new()))))
    }

    fn wait(&self, id: u64) -> impl Future<Output = Result<Reply>> + use<> {
        let (sender, receiver) = oneshot::channel();
        if let Some(waiters) = &mut *self.0.lock().unwrap() {
            waiters.insert(id, sender);
        }
        async { receiver.await.map_err(|_| "the server closed its stream")? }
    }

    fn deliver(&self, bytes: &[u8]) {
        let Some((id, outcome)) = response(bytes) else { return };
        match self.0.lock().unwrap().as_mut().and_then(|waiters| waiters.remove(&id)) {
            Some(sender) => _ = sender.send(outcome),
            None => note_stray(bytes),
        }
    }

    fn close(&self) {
        *self.0.lock().unwrap() = None;
    }
}

enum Transport {
    Stdio(mpsc::UnboundedSender<String>, Pending),
    Streamable(Http),
    LegacySse(Http, Pending),
}

pub struct Client {
    transport: Transport,
    next_id: AtomicU64,
    /// The `_meta` member that each modern request carries.
    meta: Option<String>,
}

impl Client {
    pub fn stdio(spawned: &mut Spawned) -> Result<Self> {
        let mut stdin = spawned.child.stdin.take().ok_or("no stdin")?;
        let stdout = spawned.child.stdout.take().ok_or("no stdout")?;
        let (sender, mut receiver) = mpsc::unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(message) = receiver.recv().await {
                if stdin.write_all((message + "\n").as_bytes()).await.is_err() {
                    break;
                }
            }
        });
        let pending = Pending::new();
        let replies = pending.clone();
        tokio::spawn(async move {
            let (mut stdout, mut line) = (BufReader::with_capacity(1 << 16, stdout), Vec::new());
            while matches!(stdout.read_until(b'\n', &mut line).await, Ok(1..)) {
                replies.deliver(&line);
                line.clear();
            }
            replies.close();
        });
        Ok(Self::on(Transport::Stdio(sender, pending)))
    }

    pub async fn http(mut endpoint: Endpoint, legacy: bool) -> Result<Self> {
        let transport = if legacy {
            let mut stream = Connection::open(&endpoint).await?;
            stream.request("GET", &endpoint, "", "").await?;
            endpoint.path = String::from_utf8(stream.event().await?.ok_or("no endpoint event")?)?;
            let pending = Pending::new();
            let replies = pending.clone();
            tokio::spawn(async move {
                while let Ok(Some(data)) = stream.event().await {
                    replies.deliver(&data);
                }
                replies.close();
            });
            Transport::LegacySse(Http::new(endpoint), pending)
        } else {
            Transport::Streamable(Http::new(endpoint))
        };
        Ok(Self::on(transport))
    }

    fn on(transport: Transport) -> Self {
        Self { transport, next_id: AtomicU64::new(1), meta: None }
    }

    pub async fn open(mut self, era: Era) -> Result<Self> {
        if era == Era::Legacy {
            return self.initialize().await;
        }
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": identity(),
        });
        self.meta = Some(format!(r#""_meta":{meta}"#));
        self.request("server/discover", None, "{}").await?;
        Ok(self)
    }

    async fn initialize(mut self) -> Result<Self> {
        let params = json!({
            "protocolVersion": REVISION,
            "capabilities": {},
            "clientInfo": identity(),
        });
        let reply = self.request("initialize", None, &params.to_string()).await?;
        if let Transport::Streamable(http) = &mut self.transport {
            let result: Value = serde_json::from_str(&reply.result)?;
            let revision = result["protocolVersion"].as_str().unwrap_or(REVISION);
            http.endpoint.add_header(&format!("MCP-Protocol-Version: {revision}"));
            if let Some(session) = http.session.get() {
                http.endpoint.add_header(&format!("Mcp-Session-Id: {session}"));
            }
        }
        self.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into()).await?;
        Ok(self)
    }

    /// Sends a request, with `params` as JSON text. A JSON-RPC error comes back as `Err`.
    pub async fn request(&self, method: &str, tool: Option<&str>, params: &str) -> Result<Reply> {
        let (params, headers) = match &self.meta {
            None => (params.into(), String::new()),
            Some(meta) => {
                let comma = if params == "{}" { "" } else { "," };
                let name = tool.map(|tool| format!("Mcp-Name: {tool}\r\n")).unwrap_or_default();
                let headers =
                    format!("MCP-Protocol-Version: {MODERN}\r\nMcp-Method: {method}\r\n{name}");
                (Cow::from(format!("{{{meta}{comma}{}", &params[1..])), headers)
            }
        };
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let message =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        match &self.transport {
            Transport::Streamable(http) => http.call(id, &headers, &message).await,
            Transport::Stdio(_, pending) | Transport::LegacySse(_, pending) => {
                let reply = pending.wait(id);
                self.send(message).await?;
                reply.await
            }
        }
    }

    async fn send(&self, message: String) -> Result<()> {
        match &self.transport {
            Transport::Stdio(sender, _) => Ok(sender.send(message)?),
            Transport::Streamable(http) | Transport::LegacySse(http, _) => {
                let (connection, _) = http.post("", &message).await?;
                http.release(connection).await;
                Ok(())
            }
        }
    }
}

/// One session over a pool of keep-alive connections.
struct Http {
    endpoint: Endpoint,
    session: OnceLock<String>,
    idle: Mutex<Vec<(Connection, Instant)>>,
}

impl Http {
    fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, session: Default::default(), idle: Default::default() }
    }

    /// Posts a message. Returns the connection, and whether its body is an event stream.
    async fn post(&self, headers: &str, message: &str) -> Result<(Connection, bool)> {
        // A server may close a connection that sat idle, which is no fault of the next call.
        let idle = self.idle.lock().unwrap().pop();
        let mut connection = match idle {
            Some((connection, since)) if since.elapsed() < Duration::from_secs(1) => connection,
            _ => Connection::open(&self.endpoint).await?,
        };
        let head = connection.request("POST", &self.endpoint, headers, message).await?;
        if head.status >= 300 {
            let body = excerpt(&connection.rest().await?);
            self.release(connection).await;
            return Err(Refusal(format!("HTTP {}: {body}", head.status)).into());
        }
        if let Some(session) = head.session {
            let _ = self.session.set(session);
        }
        Ok((connection, head.events))
    }

    async fn call(&self, id: u64, headers: &str, message: &str) -> Result<Reply> {
        let (mut connection, events) = self.post(headers, message).await?;
        let (reply_id, outcome) = if events {
            loop {
                let data = connection.event().await?.ok_or("event stream ended without a reply")?;
                if let Some(found) = response(&data) {
                    break found;
                }
            }
        } else {
            let body = connection.rest().await?;
            response(&body).ok_or_else(|| format!("not a reply: {}", excerpt(&body)))?
        };
        self.release(connection).await;
        if reply_id == id { outcome } else { Err("reply to another request".into()) }
    }

    async fn release(&self, mut connection: Connection) {
        let Ok(Ok(rest)) = timeout(LINGER, connection.rest()).await else { return };
        let events =
            rest.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
        events.filter(|data| response(data).is_some()).for_each(note_stray);
        if connection.reusable() {
            self.idle.lock().unwrap().push((connection, Instant::now()));
        }
    }
}
