//! The helper. It forks: the child is the first process of the sandbox, so its end is the end of
//! all that the command started, and the parent stays outside to keep watch.

mod inside;
mod layout;
mod root;
mod watch;

use crate::Sandbox;
use crate::guarded::guarded_paths;
use anyhow::{Context, Result};
use layout::Layout;
use rustix::process::{Pid, WaitStatus, getegid, geteuid};
use rustix::thread::UnshareFlags;
use std::process::{Command, ExitCode};

/// How often guarded files are looked at.
const BETWEEN_LOOKS: std::time::Duration = std::time::Duration::from_millis(100);

pub fn helper_main() -> Result<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let (sandbox, program) = args.next().zip(args.next()).context("the helper has no command")?;
    let sandbox: Sandbox = serde_json::from_slice(sandbox.as_encoded_bytes())?;
    let mut guarded = guarded_paths(&sandbox.workspace);
    let layout = Layout::new(&sandbox, program.as_ref(), &guarded);
    guarded.retain(|path| layout.is_exposed(path));
    let watch = watch::Watch::new(&guarded);
    let mut command = Command::new(program);
    command.args(args);

    leave_namespaces(sandbox.policy.network).context(
        "the sandbox needs unprivileged user namespaces, which this system does not allow",
    )?;
    #[allow(unsafe_code)]
    // SAFETY: the helper has one thread, or it could not have left its user namespace.
    match unsafe { libc::fork() } {
        -1 => Err(std::io::Error::last_os_error().into()),
        0 => inside::run(&sandbox, &layout, guarded, command),
        first => watch.run(Pid::from_raw(first).context("a child has an id")?),
    }
}

fn leave_namespaces(has_network: bool) -> Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let mut kinds = UnshareFlags::NEWUSER | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    kinds.set(UnshareFlags::NEWNET, !has_network);
    unshare(kinds)?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    Ok(std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?)
}

#[allow(unsafe_code)]
fn unshare(namespaces: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: only `UnshareFlags::FILES` is unsound, and that is no namespace.
    unsafe { rustix::thread::unshare_unsafe(namespaces) }
}

/// As a shell would report it.
fn exit_code(status: WaitStatus) -> u8 {
    let code = status.terminating_signal().map(|signal| 128 + signal).or(status.exit_status());
    code.unwrap_or(1) as u8
}

/// For the few system calls that rustix lacks.
fn checked(returned: impl Into<i64>) -> std::io::Result<()> {
    if returned.into() < 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
