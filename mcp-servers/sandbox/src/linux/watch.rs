//! The helper's half that stays outside the sandbox.
//!
//! A mount can protect only a file that exists. So a guarded file that the command creates is moved
//! aside from here, and the command fails.

use super::{BETWEEN_LOOKS, exit_code};
use crate::guarded::entries;
use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

/// Under the second that whoever sent SIGTERM waits before SIGKILL.
const GRACE: Duration = Duration::from_millis(500);

pub struct Watch {
    /// Each guarded path, and whether it was there at the last look.
    guarded: Vec<(PathBuf, bool)>,
    /// As it was after each of the last two looks, the older first.
    activity: [Option<Vec<u8>>; 2],
    has_intervened: bool,
}

impl Watch {
    pub fn new(guarded: &[PathBuf]) -> Self {
        let guarded = guarded.iter().map(|path| (path.clone(), path.symlink_metadata().is_ok()));
        Self { guarded: guarded.collect(), activity: [None, None], has_intervened: false }
    }

    /// Returns once every process of the sandbox is gone.
    pub fn run(mut self, first: Pid) -> Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let (mut child, mut terminate) =
                (signal(SignalKind::child())?, signal(SignalKind::terminate())?);
            let mut kill_at = None;
            loop {
                if let Some((_, status)) = waitpid(Some(first), WaitOptions::NOHANG)? {
                    self.look(first);
                    return Ok(exit_code(status).max(self.has_intervened.into()).into());
                }
                tokio::select! {
                    _ = child.recv() => {}
                    _ = terminate.recv() => {
                        _ = kill_process_group(first, Signal::TERM);
                        kill_at.get_or_insert(Instant::now() + GRACE);
                    }
                    () = sleep(BETWEEN_LOOKS) => self.look(first),
                }
                if self.has_intervened || kill_at.is_some_and(|at| at <= Instant::now()) {
                    _ = kill_process(first, Signal::KILL);
                }
            }
        })
    }

    fn look(&mut self, first: Pid) {
        let present: Vec<_> =
            self.guarded.iter().map(|(path, _)| path.symlink_metadata().is_ok()).collect();
        let now = activity(first).filter(|times| !times.is_empty() && !times.starts_with(b"0 0 0"));
        // If nothing in the sandbox has run, the user made the file.
        let was_idle = now.is_some() && now == self.activity[0];
        self.activity = [self.activity[1].take(), now];
        for ((path, was_there), is_there) in self.guarded.iter_mut().zip(present) {
            if is_there && !*was_there && !was_idle {
                withhold(path);
                self.has_intervened = true;
            } else {
                *was_there = is_there;
            }
        }
    }
}

/// How much each thread below the first process has run, where the kernel tells.
fn activity(first: Pid) -> Option<Vec<u8>> {
    let first = first.as_raw_pid().to_string();
    let (mut waiting, mut times) = (vec![first.clone()], Vec::new());
    while let Some(process) = waiting.pop() {
        for thread in entries(format!("/proc/{process}/task").as_ref()) {
            let children = std::fs::read_to_string(thread.join("children")).ok()?;
            waiting.extend(children.split_whitespace().map(String::from));
            if process != first {
                times.extend(std::fs::read(thread.join("schedstat")).ok()?);
            }
        }
    }
    Some(times)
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
