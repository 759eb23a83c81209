//! The first process of a sandbox: it shuts the doors, starts the command, and ends with it.

use super::layout::Layout;
use super::{BETWEEN_LOOKS, checked, exit_code, root};
use crate::{Policy, Sandbox};
use anyhow::{Context, Result};
use landlock::{RulesetAttr, Scope};
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::{CapabilitySet, CapabilitySets};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

pub fn run(
    sandbox: &Sandbox,
    layout: &Layout,
    guarded: Vec<PathBuf>,
    mut command: Command,
) -> Result<ExitCode> {
    confine(sandbox, layout, guarded).context("cannot set up the sandbox")?;
    command.env_remove(Policy::VARIABLE).env("TMPDIR", "/tmp").env_remove("TMP").env_remove("TEMP");
    let home = std::env::home_dir().unwrap_or_default();
    for (variable, usual) in [("XDG_CACHE_HOME", ".cache"), ("npm_config_cache", ".npm")] {
        if !sandbox.policy.write.iter().any(|path| path.starts_with(home.join(usual))) {
            command.env(variable, format!("/tmp/{usual}"));
        }
    }
    // Root is the only user here, so tar cannot give files to their owners.
    command.env("TAR_OPTIONS", "--no-same-owner");
    let child = command.spawn();
    let child = child.with_context(|| command.get_program().display().to_string())?;
    loop {
        match rustix::process::wait(WaitOptions::empty())? {
            Some((pid, status)) if pid == Pid::from_child(&child) => {
                return Ok(exit_code(status).into());
            }
            _orphan => {}
        }
    }
}

fn confine(sandbox: &Sandbox, layout: &Layout, guarded: Vec<PathBuf>) -> Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // No terminal to type into, and `kill 0` stays inside.
    rustix::process::setsid()?;
    let folder = std::env::current_dir()?;
    root::enter(layout, sandbox.temp.as_deref())?;
    std::env::set_current_dir(&folder).with_context(|| folder.display().to_string())?;
    if sandbox.policy.network {
        // Abstract sockets, such as a desktop's, come with the network. Linux 6.12 can bar them.
        landlock::Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?.restrict_self()?;
    } else {
        raise_loopback()?;
    }
    // A mount falls off a file that is replaced from outside, as git does with its config. This
    // thread keeps the right to mount, which the one that starts the command gives up below.
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(BETWEEN_LOOKS);
            guarded.iter().for_each(|path| _ = root::seal(path));
        }
    });
    rustix::thread::set_no_new_privs(true)?;
    // With no new privileges, not even root gets these back when it starts a program.
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets)?;
    Ok(rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?)
}

/// The sandbox's own loopback, for tests that start a server and call it.
#[allow(unsafe_code)]
fn raise_loopback() -> Result<()> {
    let socket = std::os::unix::net::UnixDatagram::unbound()?;
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ };
    let request = libc::ifreq { ifr_name: name, ifr_ifru: flags };
    // SAFETY: this request reads an `ifreq`.
    Ok(checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?)
}
