//! Just enough HTTP/1.1 for MCP: keep-alive, chunked bodies and server-sent events.

use crate::Result;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

#[derive(Clone)]
pub struct Endpoint {
    address: SocketAddr,
    host: String,
    pub path: String,
    headers: String,
}

impl Endpoint {
    /// Parses `http://HOST:PORT/PATH`, where the host must be a loopback address.
    pub fn parse(url: &str) -> Result<Self> {
        let rest = url.strip_prefix("http://").ok_or("the URL must start with http://")?;
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (name, port) = host.rsplit_once(':').ok_or("the URL must have a port")?;
        let ip = match name {
            "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
            _ => name.trim_matches(['[', ']']).parse().ok(),
        };
        let ip = ip.filter(IpAddr::is_loopback).ok_or("the URL's host must be loopback")?;
        Ok(Self {
            address: SocketAddr::new(ip, port.parse()?),
            host: host.into(),
            path: if path.is_empty() { "/" } else { path }.into(),
            headers: String::new(),
        })
    }

    /// Adds a `Name: value` line to every later request.
    pub fn add_header(&mut self, line: &str) {
        self.headers += line;
        self.headers += "\r\n";
    }
}

pub struct Head {
    pub status: u16,
    pub events: bool,
    pub session: Option<String>,
}

enum Body {
    Done,
    Length(u64),
    Chunked,
    UntilClose,
}

pub struct Connection {
    stream: BufReader<TcpStream>,
    body: Body,
    keep_alive: bool,
    /// Body bytes read and not yet handed out.
    buffer: Vec<u8>,
}

impl Connection {
    pub async fn open(endpoint: &Endpoint) -> Result<Self> {
        let stream = TcpStream::connect(endpoint.address).await?;
        stream.set_nodelay(true)?;
        let stream = BufReader::with_capacity(1 << 16, stream);
        Ok(Self { stream, body: Body::Done, keep_alive: true, buffer: Vec::new() })
    }

    /// Sends a request, with `extra` header lines, in one write, and reads the head of the response.
    pub async fn request(
        &mut self,
        method: &str,
        to: &Endpoint,
        extra: &str,
        body: &str,
    ) -> Result<Head> {
        let Endpoint { host, path, headers, .. } = to;
        let request = format!(
            "{method} {path} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\n{headers}{extra}\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        self.stream.write_all(request.as_bytes()).await?;

        let status = self.line().await?.split(' ').nth(1).ok_or("bad status line")?.parse()?;
        let mut head = Head { status, events: false, session: None };
        self.body = if status == 204 { Body::Done } else { Body::UntilClose };
        self.buffer.clear();
        while let Some((name, value)) = self.line().await?.split_once(':') {
            let value = value.trim();
            match name.to_ascii_lowercase().as_str() {
                "content-length" => self.body = Body::Length(value.parse()?),
                "transfer-encoding" => self.body = Body::Chunked,
                "content-type" => head.events = value.starts_with("text/event-stream"),
                "connection" => self.keep_alive = !value.eq_ignore_ascii_case("close"),
                "mcp-session-id" => head.session = Some(value.into()),
                _ => {}
            }
        }
        Ok(head)
    }

    /// The rest of the body.
    pub async fn rest(&mut self) -> Result<Vec<u8>> {
        while self.fill().await? {}
        Ok(std::mem::take(&mut self.buffer))
    }

    /// The data of the next server-sent event that has any, or `None` at the end of the body.
    pub async fn event(&mut self) -> Result<Option<Vec<u8>>> {
        let (mut data, mut scanned) = (Vec::new(), 0);
        loop {
            let Some(offset) = memchr::memchr(b'\n', &self.buffer[scanned..]) else {
                scanned = self.buffer.len();
                if self.fill().await? {
                    continue;
                }
                return Ok(None);
            };
            let end = scanned + offset;
            let line = self.buffer[..end].trim_ascii_end();
            let complete = line.is_empty() && !data.is_empty();
            if let Some(value) = line.strip_prefix(b"data:") {
                if !data.is_empty() {
                    data.push(b'\n');
                }
                data.extend_from_slice(value.trim_ascii_start());
            }
            self.buffer.drain(..=end);
            scanned = 0;
            if complete {
                return Ok(Some(data));
            }
        }
    }

    pub fn reusable(&self) -> bool {
        self.keep_alive && matches!(self.body, Body::Done)
    }

    /// Appends more of the body to the buffer. False once the body has ended.
    async fn fill(&mut self) -> Result<bool> {
        match self.body {
            Body::Done => return Ok(false),
            Body::Length(length) => {
                self.read(length).await?;
                self.body = Body::Done;
            }
            Body::Chunked => {
                let line = self.line().await?;
                let length = u64::from_str_radix(line.split(';').next().unwrap_or(""), 16)?;
                self.read(length).await?;
                while !self.line().await?.is_empty() {} // The chunk's line end, or trailers.
                if length == 0 {
                    self.body = Body::Done;
                }
            }
            Body::UntilClose => return Ok(self.stream.read_buf(&mut self.buffer).await? > 0),
        }
        Ok(true)
    }

    async fn read(&mut self, length: u64) -> Result<()> {
        self.buffer.try_reserve(length as usize)?;
        let read = (&mut self.stream).take(length).read_to_end(&mut self.buffer).await?;
        if read as u64 == length { Ok(()) } else { Err("connection closed mid-body".into()) }
    }

    async fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.stream.read_line(&mut line).await? == 0 {
            return Err("connection closed".into());
        }
        line.truncate(line.trim_end().len());
        Ok(line)
    }
}
