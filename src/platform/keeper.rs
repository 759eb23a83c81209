//! A server's whole process tree ends when the server does, or the daemon, however they end.
//!
//! No handler runs on SIGKILL, and a signal to a group misses whoever has left it. So each server
//! runs under a keeper: a small process that adopts the server's orphans and holds one end of a
//! socket, the lifeline. When the other end closes, for any reason, it ends all its descendants.

use super::pipe;
use super::process::{descendants, running_executable, set_name};
use anyhow::{Context, Result, bail};
use command_fds::{CommandFdExt, FdMapping};
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, ChildStdin, Command};

/// The keeper's `argv[0]` and process name. It lacks "khabot" so that `pkill -9 khabot` leaves
/// the keepers to clean up.
pub const NAME: &str = "mcp-keeper";
const LIFELINE_FD: i32 = 3;
/// Time to leave after stdin closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

/// Sent on the lifeline, where other users cannot read it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub executable: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub folder: PathBuf,
    pub sandbox: Option<khabot_sandbox::Sandbox>,
}

#[derive(Serialize, Deserialize)]
enum Report {
    Started(i32),
    NotStarted(String),
    Exited(String),
}

/// The daemon's hold on a process tree. Dropping it ends the tree.
pub struct Tree {
    pub pid: i32,
    keeper: Child,
    lifeline: Lines<BufReader<tokio::net::UnixStream>>,
}

pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: pipe::Reader,
    pub stderr: ChildStderr,
}

impl Tree {
    pub async fn start(program: &Program) -> Result<(Self, Pipes)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut keeper = Command::new(running_executable()?);
        keeper.arg0(NAME).env_clear().current_dir("/");
        keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mapping = FdMapping { parent_fd: theirs.into(), child_fd: LIFELINE_FD };
        keeper.as_std_mut().fd_mappings(vec![mapping])?;
        let mut keeper = { keeper }.spawn()?;
        let pipes = Pipes {
            stdin: keeper.stdin.take().context("stdin is piped")?,
            stdout: pipe::Reader::new(
                keeper.stdout.take().context("stdout is piped")?.into_owned_fd()?,
            )?,
            stderr: keeper.stderr.take().context("stderr is piped")?,
        };
        ours.set_nonblocking(true)?;
        let mut lifeline = tokio::net::UnixStream::from_std(ours)?;
        lifeline.write_all((serde_json::to_string(program)? + "\n").as_bytes()).await?;
        let mut tree = Self { pid: 0, keeper, lifeline: BufReader::new(lifeline).lines() };
        match tree.report().await {
            Some(Report::Started(pid)) => tree.pid = pid,
            Some(Report::NotStarted(reason)) => bail!(reason),
            _ => bail!("its keeper process ended"),
        }
        Ok((tree, pipes))
    }

    /// Waits for the server itself to exit, and says how: "status 1", "signal 9".
    pub async fn exited(&mut self) -> String {
        match self.report().await {
            Some(Report::Exited(how)) => how,
            _ => "its keeper process was killed".into(),
        }
    }

    /// Ends the tree, and waits until all of it is gone.
    pub async fn end(mut self) {
        drop(self.lifeline);
        let was_thorough = self.keeper.wait().await.is_ok_and(|status| status.success());
        if !was_thorough && let Some(group) = Pid::from_raw(self.pid) {
            _ = kill_process_group(group, Signal::KILL);
        }
    }

    async fn report(&mut self) -> Option<Report> {
        serde_json::from_str(&self.lifeline.next_line().await.ok()??).ok()
    }
}

enum Event {
    Released,
    Exited(WaitStatus),
    Childless,
}

/// The keeper process.
pub fn main() -> Result<()> {
    #[allow(unsafe_code)]
    // SAFETY: `Tree::start` put the lifeline there, and nothing else in this process knows of it.
    let inherited = unsafe { File::from_raw_fd(LIFELINE_FD) };
    // The copy is closed on exec, so the server does not get it.
    let mut lifeline = { inherited }.try_clone()?;
    let mut orders = io::BufReader::new(lifeline.try_clone()?);
    let mut report = |report| _ = writeln!(lifeline, "{}", serde_json::json!(report));

    let mut line = String::new();
    orders.read_line(&mut line)?;
    let server = match adopt(&serde_json::from_str(&line)?) {
        Ok(server) => server,
        Err(error) => {
            report(Report::NotStarted(format!("{error:#}")));
            return Ok(());
        }
    };
    report(Report::Started(server.as_raw_pid()));

    let (sender, events) = mpsc::channel();
    let released = sender.clone();
    std::thread::spawn(move || {
        _ = io::copy(&mut orders, &mut io::sink());
        _ = released.send(Event::Released);
    });
    std::thread::spawn(move || reap(server, &sender));

    let exit = match events.recv()? {
        Event::Released => events.recv_timeout(GRACE).ok(),
        event => Some(event),
    };
    if let Some(Event::Exited(status)) = exit {
        report(Report::Exited(match status.terminating_signal() {
            Some(signal) => format!("signal {signal}"),
            None => format!("status {}", status.exit_status().unwrap_or_default()),
        }));
    }
    end_family(server, &events);
    Ok(())
}

/// Starts the server on this process's stdio, then lets go of that.
fn adopt(program: &Program) -> Result<Pid> {
    // With no terminal, Ctrl-C spares the tree, and a password prompt fails instead of hanging.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    set_name(&std::ffi::CString::new(NAME)?);
    let mut command = match &program.sandbox {
        Some(sandbox) => sandbox.command(&program.executable)?,
        None => std::process::Command::new(&program.executable),
    };
    if program.executable == running_executable()? {
        command.arg0("khabot");
    }
    let server = command
        .args(&program.args)
        .envs(&program.env)
        .current_dir(&program.folder)
        .process_group(0)
        .spawn()
        .with_context(|| program.executable.display().to_string())?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    Ok(Pid::from_child(&server))
}

fn reap(server: Pid, events: &mpsc::Sender<Event>) {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == server => _ = events.send(Event::Exited(status)),
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => break,
        }
    }
    _ = events.send(Event::Childless);
}

fn end_family(group: Pid, events: &mpsc::Receiver<Event>) {
    let is_over_within = |time: Duration| {
        let deadline = Instant::now() + time;
        let next = || events.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        std::iter::from_fn(next).any(|event| matches!(event, Event::Childless))
    };
    let signal_all =
        |signal| descendants().into_iter().for_each(|pid| _ = kill_process(pid, signal));
    if cfg!(not(target_os = "linux")) {
        // Orphans go to launchd there, so the group is all that is known of the family.
        if kill_process_group(group, Signal::TERM).is_ok() {
            std::thread::sleep(GRACE);
            _ = kill_process_group(group, Signal::KILL);
        }
        return;
    }
    if is_over_within(Duration::from_millis(2)) {
        return;
    }
    signal_all(Signal::TERM);
    // Repeated, because a process can fork between being found and being killed. A process of
    // another user (under sudo) cannot be killed at all, so the rounds are counted.
    for wait in std::iter::once(GRACE).chain([Duration::from_millis(50); 40]) {
        if is_over_within(wait) {
            return;
        }
        signal_all(Signal::KILL);
    }
}
