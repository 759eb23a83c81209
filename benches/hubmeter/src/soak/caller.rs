//! One client, which keeps a call to each server in flight and judges what comes back.

use super::Soak;
use super::hub::{SERVERS, STEADY};
use crate::client::{Client, Refusal};
use crate::process::Spawned;
use crate::{Era, Result, excerpt};
use fastrand::Rng;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
const BLOB: usize = 100_000;

pub struct Caller {
    is_on_stdio: bool,
    era: Era,
    random: Rng,
    /// A shim lasts for the whole run, and so must outlive each daemon.
    shim: Option<(Spawned, Arc<Line>)>,
}

struct Line {
    client: Client,
    is_on_stdio: bool,
    /// How many daemons had been killed when the last call that succeeded began.
    kills_survived: AtomicU64,
}

/// Why a server's calls on a line have come to an end.
#[derive(PartialEq)]
enum End {
    RoundIsOver,
    SessionIsGone,
}

impl Caller {
    pub fn new(number: u16, random: Rng) -> Self {
        let era = if number % 4 < 2 { Era::Legacy } else { Era::Modern };
        Self { is_on_stdio: number.is_multiple_of(2), era, random, shim: None }
    }

    pub fn shim(&self) -> Option<u32> {
        self.shim.as_ref().map(|(shim, _)| shim.pid)
    }

    /// Calls until the round's faults are over and each server has answered since.
    pub async fn work(mut self, soak: Arc<Soak>) -> Result<Self> {
        loop {
            let line = timeout(soak.patience, self.connect(&soak)).await;
            let line = line.map_err(|_| "a reply is lost: no handshake succeeds")?;
            let lanes = (0..SERVERS.len())
                .map(|server| line.clone().keep_calling(soak.clone(), server, self.random.fork()));
            let (mut lanes, mut is_over) = (JoinSet::from_iter(lanes), true);
            while let Some(end) = lanes.join_next().await {
                is_over &= end?? == End::RoundIsOver;
            }
            if is_over {
                return Ok(self);
            }
        }
    }

    /// A handshake can meet a dead daemon, so it is tried again.
    async fn connect(&mut self, soak: &Soak) -> Arc<Line> {
        loop {
            match self.open(soak).await {
                Ok(line) => return line,
                Err(_) => sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }

    async fn open(&mut self, soak: &Soak) -> Result<Arc<Line>> {
        if let Some((_, line)) = &self.shim {
            return Ok(line.clone());
        }
        let (is_on_stdio, kills_survived) =
            (self.is_on_stdio, soak.tally.counts().daemons_killed.into());
        let mut shim =
            is_on_stdio.then(|| Spawned::of(&mut soak.hub.khabot("mcp"), true)).transpose()?;
        let client = match &mut shim {
            Some(shim) => Client::stdio(shim)?,
            None => Client::http(soak.hub.endpoint()?, false).await?,
        };
        let client = client.open(self.era).await?;
        let line = Arc::new(Line { client, is_on_stdio, kills_survived });
        self.shim = shim.map(|shim| (shim, line.clone()));
        Ok(line)
    }

    /// Closes a shim's stdin, as an editor does. Dropping what this gives would kill it.
    pub fn leave(self) -> Option<Spawned> {
        self.shim.map(|(shim, _)| shim)
    }
}

impl Line {
    async fn keep_calling(
        self: Arc<Self>,
        soak: Arc<Soak>,
        server: usize,
        mut random: Rng,
    ) -> Result<End> {
        let (name, mut last_fault) = (SERVERS[server].0, Instant::now());
        loop {
            let (kills, is_last) = {
                let counts = soak.tally.counts();
                (counts.daemons_killed, counts.are_faults_over)
            };
            let kills_survived = self.kills_survived.load(Relaxed);
            let outcome = self.call(&soak, server, &mut random).await?;
            let Err(error) = outcome else {
                self.kills_survived.fetch_max(kills, Relaxed);
                match is_last {
                    true => return Ok(End::RoundIsOver),
                    false => continue,
                }
            };
            let has_daemon_died = soak.tally.counts().daemons_killed > kills_survived;
            let is_session_gone = has_daemon_died && !self.is_on_stdio;
            if !error.is::<Refusal>() && !is_session_gone {
                return Err(format!("a reply is lost: {error}").into());
            } else if server == STEADY && !has_daemon_died {
                return Err(format!("a call failed for no fault of its server: {error}").into());
            } else if !is_last {
                last_fault = Instant::now();
            } else if last_fault.elapsed() > soak.patience {
                return Err(format!("{name} does not recover: {error}").into());
            }
            soak.tally.note_error(&error.to_string().replace(name, "SERVER"));
            if is_session_gone {
                return Ok(End::SessionIsGone);
            }
            sleep(PAUSE_AFTER_ERROR).await;
        }
    }

    /// The outer error is a failure of the soak, and the inner one of this call.
    async fn call(&self, soak: &Soak, server: usize, random: &mut Rng) -> Result<Result<()>> {
        let number = soak.tally.begin_call();
        let is_flood = soak.tally.counts().flood.take_if(|wanted| *wanted == server).is_some();
        let tool = match random.u8(..) {
            _ if is_flood => "flood",
            0 => "blob",
            1..8 => "sleep",
            _ => "echo",
        };
        let (name, text) = (format!("{}__{tool}", SERVERS[server].0), number.to_string());
        let params = json!({"name": name, "arguments": {"text": text, "bytes": BLOB, "ms": 5}});
        let params = params.to_string();
        let request = self.client.request("tools/call", Some(&name), &params);
        let reply = timeout(soak.patience, request).await;
        let reply = match reply.map_err(|_| format!("a reply is lost: none came to {params}"))? {
            Ok(reply) => reply.result,
            Err(error) => return Ok(Err(error)),
        };
        let result: Value = serde_json::from_str(&reply)?;
        let answer = result["content"][0]["text"].as_str().unwrap_or_default();
        if result["isError"] == true {
            return Ok(Err(Refusal(answer.into()).into()));
        }
        let length = if tool == "blob" { BLOB } else { text.len() };
        if answer.len() != length || answer.split_whitespace().next_back() != Some(&text) {
            let reply = excerpt(reply.as_bytes());
            return Err(format!("a reply is crossed: {params} got {reply}").into());
        }
        soak.tally.note_verified(number, server);
        Ok(Ok(()))
    }
}
