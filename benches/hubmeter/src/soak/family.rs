//! The processes that descend from this one. No other is ever signalled.

use crate::{Result, process};
use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};
use std::fs;

pub struct Member {
    pub pid: u32,
    pub group: u32,
    pub arguments: Vec<String>,
}

impl Member {
    pub fn signal(&self, signal: Signal) {
        Pid::from_raw(self.pid as i32).map(|pid| kill_process(pid, signal));
    }

    pub fn runs(&self, subcommand: &str) -> bool {
        self.arguments.get(1).is_some_and(|first| first == subcommand)
    }
}

/// Keeps a daemon that detaches itself, and whatever it leaves, in the family.
pub fn adopt_orphans() -> Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

pub fn living() -> Vec<Member> {
    let (mut members, mut unseen) = (Vec::new(), children(std::process::id()));
    while let Some(pid) = unseen.pop() {
        unseen.extend(children(pid));
        members.extend(member(pid));
    }
    members
}

fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    String::from_iter(lists).split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

fn member(pid: u32) -> Option<Member> {
    let group = process::stat(pid).filter(|fields| fields[0] != "Z")?[2].parse().ok()?;
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
    Some(Member { pid, group, arguments: line.split_terminator('\0').map(String::from).collect() })
}

pub fn check_count(members: &[Member], most: usize) -> Result<()> {
    if members.len() <= most {
        return Ok(());
    }
    let lines = members.iter().map(|one| format!("\n  {} {}", one.pid, one.arguments.join(" ")));
    Err(format!("a process is left, as at most {most} should run:{}", String::from_iter(lines))
        .into())
}

pub fn end_all() {
    while let members @ [_, ..] = &living()[..] {
        members.iter().for_each(|member| member.signal(Signal::KILL));
    }
}
