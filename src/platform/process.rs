//! Starting khabot's own processes, and finding a process's descendants.

use rustix::process::Pid;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// This very program, even if an upgrade has replaced its file.
pub fn running_executable() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// What `ps` calls this process, which would be "exe" if it was started as [`running_executable`].
pub fn set_name(_name: &std::ffi::CStr) {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(_name);
}

/// Makes the command nobody's descendant, so that an editor that ends its shim's whole tree does
/// not take the daemon away from other editors.
#[allow(unsafe_code)]
pub fn detach(command: &mut Command) {
    let leave_the_family = || {
        rustix::process::setsid()?;
        // Whoever waits for the end of a pipe that the starter inherited would wait for ever.
        for descriptor in 3..1024 {
            // SAFETY: this sets a flag, and fails harmlessly on a descriptor that is not open.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        // SAFETY: the process has one thread here, and the parent exits without running any code.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            _ => unsafe { libc::_exit(0) },
        }
    };
    // SAFETY: setsid, fcntl, fork and _exit may all be called between fork and exec.
    unsafe { command.pre_exec(leave_the_family) };
}

/// Every descendant of this process, or none where the system does not tell.
pub(super) fn descendants() -> Vec<Pid> {
    let parent_of = |pid: i32| {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name in parentheses may hold anything; the state and the parent follow it.
        let fields = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
        fields.split_whitespace().nth(1)?.parse::<i32>().ok()
    };
    let parents: Vec<(i32, i32)> = (std::fs::read_dir("/proc").into_iter().flatten().flatten())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter_map(|pid| Some((pid, parent_of(pid)?)))
        .collect();
    let mut family = vec![rustix::process::getpid().as_raw_pid()];
    let mut visited = 0;
    while let Some(&elder) = family.get(visited) {
        family.extend(parents.iter().filter(|(_, parent)| *parent == elder).map(|(pid, _)| *pid));
        visited += 1;
    }
    family.into_iter().skip(1).filter_map(Pid::from_raw).collect()
}

/// Each server takes several descriptors and each client one, and the usual soft limit is 1,024
/// (256 on macOS).
pub fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < WANTED) {
        let current = Some(limit.maximum.map_or(WANTED, |maximum| maximum.min(WANTED)));
        _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

/// The resident bytes of a process and its descendants. Only Linux tells.
pub fn tree_memory(pid: i32) -> u64 {
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let pages = read(format!("/proc/{pid}/statm").into())
        .split(' ')
        .nth(1)
        .and_then(|pages| pages.parse().ok())
        .unwrap_or(0);
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children = String::from_iter(threads.map(|thread| read(thread.path().join("children"))));
    pages * rustix::param::page_size() as u64
        + children
            .split_whitespace()
            .filter_map(|child| child.parse().ok())
            .map(tree_memory)
            .sum::<u64>()
}
