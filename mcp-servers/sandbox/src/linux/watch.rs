//! The helper's half that stays outside the sandbox.
//!
//! A mount can protect only a file that exists. So a guarded file that the command creates is moved
//! aside from here, and the command fails.

use super::exit_code;
use crate::guarded::entries;
use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// Under the second that whoever sent SIGTERM waits before SIGKILL.
const GRACE: Duration = Duration::from_millis(500);

/// Returns once every process of the sandbox is gone.
pub fn run(first: Pid, absent: Vec<PathBuf>) -> Result<ExitCode> {
    let mut watch = Watch { first, absent, activity: [None, None], has_intervened: false };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let (mut child, mut terminate) =
            (signal(SignalKind::child())?, signal(SignalKind::terminate())?);
        let mut kill_at = None;
        loop {
            if let Some((_, status)) = waitpid(Some(first), WaitOptions::NOHANG)? {
                watch.look();
                return Ok(exit_code(status).max(watch.has_intervened.into()).into());
            }
            tokio::select! {
                _ = child.recv() => {}
                _ = terminate.recv() => {
                    _ = kill_process_group(first, Signal::TERM);
                    kill_at.get_or_insert(Instant::now() + GRACE);
                }
                () = sleep(BETWEEN_LOOKS) => watch.look(),
            }
            if watch.has_intervened || kill_at.is_some_and(|at| at <= Instant::now()) {
                _ = kill_process(first, Signal::KILL);
            }
        }
    })
}

struct Watch {
    first: Pid,
    absent: Vec<PathBuf>,
    /// As it was after each of the last two looks, the older first.
    activity: [Option<Vec<u8>>; 2],
    has_intervened: bool,
}

impl Watch {
    fn look(&mut self) {
        let is_there = |path: &mut PathBuf| path.symlink_metadata().is_ok();
        let appeared: Vec<_> = self.absent.extract_if(.., is_there).collect();
        let now = activity(self.first);
        // If nothing in the sandbox has run, the user made the file.
        let was_idle = now.is_some() && now == self.activity[0];
        self.activity = [self.activity[1].take(), now];
        for path in appeared {
            if !was_idle {
                withhold(&path);
                self.has_intervened = true;
                self.absent.push(path);
            }
        }
    }
}

/// How much each thread in the sandbox has run, where the kernel tells.
fn activity(first: Pid) -> Option<Vec<u8>> {
    let is_process = |path: &PathBuf| !path.is_symlink();
    let processes = entries(format!("/proc/{}/root/proc", first.as_raw_pid()).as_ref());
    let threads = processes.filter(is_process).flat_map(|process| entries(&process.join("task")));
    let times = threads.map(|thread| std::fs::read(thread.join("schedstat")).ok());
    Some(times.collect::<Option<Vec<_>>>()?.concat())
        .filter(|times| !times.is_empty() && !times.starts_with(b"0 0 0"))
}

fn withhold(path: &Path) {
    let mut names = (1..).map(|number| match number {
        1 => path.with_added_extension("withheld"),
        _ => path.with_added_extension(format!("withheld-{number}")),
    });
    let aside = names.find(|name| name.symlink_metadata().is_err()).expect("the names never end");
    // The command may have locked the folder to keep the file there.
    if let Some(folder) = path.parent()
        && let Ok(found) = rustix::fs::stat(folder)
    {
        _ = rustix::fs::chmod(folder, rustix::fs::Mode::from(found.st_mode | 0o700));
    }
    let outcome = match std::fs::rename(path, &aside) {
        Ok(()) => format!("It was moved to {}", aside.display()),
        Err(error) => format!("Remove it: it could not be moved ({error})"),
    };
    let what = format!("may not create {}, which other programs would run", path.display());
    _ = writeln!(std::io::stderr(), "error: a sandboxed command {what}. {outcome}.");
}
