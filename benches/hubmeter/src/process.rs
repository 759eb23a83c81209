//! Spawning the hub, and reading what it costs from /proc.

use crate::{Result, round1};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Serialize;
use std::{fs, process::Stdio, time::Duration};
use tokio::process::{Child, Command};

/// A command in a process group of its own. Dropping this kills the group.
pub struct Spawned {
    pub child: Child,
    pub pid: u32,
}

impl Spawned {
    pub fn start(command: &[String], pipe_stdout: bool) -> Result<Self> {
        Self::of(Command::new(&command[0]).args(&command[1..]), pipe_stdout)
    }

    pub fn of(command: &mut Command, pipe_stdout: bool) -> Result<Self> {
        let child = command
            .stdin(Stdio::piped())
            .stdout(if pipe_stdout { Stdio::piped() } else { std::io::stderr().into() })
            .process_group(0)
            .spawn()
            .map_err(|error| {
                format!("cannot start {}: {error}", command.as_std().get_program().display())
            })?;
        let pid = child.id().ok_or("the command has no process id")?;
        Ok(Self { child, pid })
    }

    /// Asks the group to end, and gives its leader two seconds to do so.
    pub async fn stop(mut self) {
        self.signal(Signal::TERM);
        let _ = tokio::time::timeout(Duration::from_secs(2), self.child.wait()).await;
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = Pid::from_raw(self.pid as i32) {
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Spawned {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// The fields of `/proc/PID/stat` after the name: its state, its parent, its group and so on.
pub fn stat(pid: u32) -> Option<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit_once(')')?.1.split_whitespace().map(String::from).collect())
}

/// User plus system time of all of the process's threads, without its children.
pub fn cpu_micros(pid: u32) -> Option<f64> {
    let fields = stat(pid)?;
    let ticks = fields.get(11)?.parse::<f64>().ok()? + fields.get(12)?.parse::<f64>().ok()?;
    Some(ticks * 1e6 / rustix::param::clock_ticks_per_second() as f64)
}

#[derive(Serialize)]
pub struct Memory {
    pub rss_mib: Option<f64>,
    peak_rss_mib: Option<f64>,
}

pub fn status_mib(pid: u32, key: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(key))?;
    Some(value.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

pub fn memory(pid: Option<u32>) -> Memory {
    let mib = |key| Some(round1(status_mib(pid?, key)?));
    Memory { rss_mib: mib("VmRSS:"), peak_rss_mib: mib("VmHWM:") }
}
