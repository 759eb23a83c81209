//! HTTP on a bare socket, so that a test can send anything and hang up at any time.

use serde_json::Value;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

#[derive(Clone)]
pub struct Http {
    pub address: String,
    pub path: String,
    headers: BTreeMap<String, String>,
}

pub struct Response {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    body: BufReader<TcpStream>,
}

impl Http {
    pub fn new(url: &str, token: &str) -> Self {
        let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
        Self { address: address.into(), path: format!("/{path}"), headers: BTreeMap::new() }
            .header("host", address)
            .header("authorization", &format!("Bearer {token}"))
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
    }

    /// An empty value removes the header.
    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.headers.insert(name.into(), value.into());
        changed.headers.retain(|_, value| !value.is_empty());
        changed
    }

    pub fn at(&self, path: &str) -> Self {
        Self { path: path.into(), ..self.clone() }
    }

    /// HTTP/1.0, so that a body simply ends with its connection.
    pub fn send(&self, method: &str, body: &[u8]) -> TcpStream {
        let mut headers = self.headers.clone();
        headers.entry("content-length".into()).or_insert(body.len().to_string());
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(super::PATIENCE)).unwrap();
        let head = format!("{method} {} HTTP/1.0\r\n{headers}\r\n", self.path);
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        stream
    }

    pub fn request(&self, method: &str, body: impl ToString) -> Response {
        Response::read(self.send(method, body.to_string().as_bytes())).unwrap()
    }

    pub fn post(&self, body: impl ToString) -> Response {
        self.request("POST", body)
    }
}

impl Response {
    pub fn read(stream: TcpStream) -> Option<Self> {
        let mut body = BufReader::new(stream);
        let mut head =
            (&mut body).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let status = head.next()?.split(' ').nth(1)?.parse().ok()?;
        let headers = head
            .filter_map(|line| line.split_once(": ").map(|(n, v)| (n.to_lowercase(), v.into())))
            .collect();
        Some(Self { status, headers, body })
    }

    pub fn text(self) -> String {
        std::io::read_to_string(self.body).unwrap()
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// Each message, whether the body is JSON or events.
    pub fn messages(self) -> impl Iterator<Item = String> {
        let lines = self.body.lines().map_while(Result::ok);
        lines
            .map(|line| line.trim_start_matches("data: ").to_owned())
            .filter(|line| line.starts_with(['{', '[']))
    }
}
