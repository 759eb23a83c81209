//! What has been called and what has come of it, to hold against what the servers saw.

use super::hub::{Hub, SERVERS};
use crate::Result;
use crate::client::STRAY;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

#[derive(Default)]
pub struct Tally(Mutex<Counts>);

#[derive(Default)]
pub struct Counts {
    /// By each call's number: whether it got the right answer.
    is_verified: Vec<bool>,
    verified: [u64; SERVERS.len()],
    /// Explicit errors, by how their text starts.
    errors: BTreeMap<String, u64>,
    pub daemons_killed: u64,
    /// The server whose next call is to be a flood.
    pub flood: Option<usize>,
    pub are_faults_over: bool,
}

impl Tally {
    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap()
    }

    pub fn begin_round(&self) {
        self.counts().are_faults_over = false;
    }

    pub fn begin_call(&self) -> usize {
        let calls = &mut self.counts().is_verified;
        calls.push(false);
        calls.len() - 1
    }

    pub fn note_verified(&self, number: usize, server: usize) {
        let mut counts = self.counts();
        counts.is_verified[number] = true;
        counts.verified[server] += 1;
    }

    pub fn note_error(&self, text: &str) {
        let kind = text.lines().next().unwrap_or_default().replace(char::is_numeric, "");
        *self.counts().errors.entry(format!("{kind:.90}")).or_default() += 1;
    }

    pub fn verified(&self) -> u64 {
        self.counts().verified.iter().sum()
    }

    pub fn check_replies(&self) -> Result<()> {
        STRAY.get().map_or(Ok(()), |reply| Err(format!("a reply is doubled: {reply}").into()))
    }

    pub fn check_journals(&self, hub: &Hub) -> Result<()> {
        let is_verified = &self.counts().is_verified;
        let mut is_seen = vec![false; is_verified.len()];
        for server in 0..SERVERS.len() {
            for line in std::fs::read_to_string(hub.journal(server))?.lines() {
                let seen = line.parse().ok().and_then(|number: usize| is_seen.get_mut(number));
                if std::mem::replace(seen.ok_or(format!("nobody made the call {line}"))?, true) {
                    return Err(format!("a server saw call {line} twice").into());
                }
            }
        }
        match (0..is_seen.len()).find(|number| is_verified[*number] && !is_seen[*number]) {
            Some(number) => Err(format!("call {number} has an answer that no server gave").into()),
            None => Ok(()),
        }
    }

    pub fn summary(&self) -> Value {
        let (verified, counts) = (self.verified(), self.counts());
        json!({
            "made": counts.is_verified.len(),
            "verified": verified,
            "by_server": Value::from_iter(SERVERS.map(|(name, _)| name).into_iter().zip(counts.verified)),
            "errors": counts.errors,
        })
    }
}
