//! Reaches the daemon, starting it if need be. Any number of clients may race to do so: the lock
//! picks one daemon, and the others leave.

use crate::api::socket::{Attach, Hello, Welcome, own_version};
use crate::config::{Environment, Home};
use crate::platform::{pipe, process};
use anyhow::{Context, Result, bail, ensure};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Long enough for a daemon that is leaving to end the most stubborn process tree.
const DEADLINE: Duration = Duration::from_secs(15);

/// Found once, early: after an upgrade the path leads to the new binary, but can no longer be read.
static EXECUTABLE: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());

pub struct Connection {
    pub socket: UnixStream,
    /// From the daemon and to it. If there are any, they take the socket's place.
    pub pipes: Option<[OwnedFd; 2]>,
}

pub fn or_start(home: &Home, mcp: Option<Attach>) -> Result<Connection> {
    LazyLock::force(&EXECUTABLE);
    let hello = Hello { version: own_version(), wants_pipes: mcp.is_some(), mcp };
    let began = Instant::now();
    let mut next_start = began;
    loop {
        if let Some(connection) = greet(home, &hello)? {
            return Ok(connection);
        }
        ensure!(
            began.elapsed() < DEADLINE,
            "the daemon does not come up\nhint: see {}",
            home.hub_log().display()
        );
        if Instant::now() < next_start {
            std::thread::sleep(Duration::from_millis(2));
        } else {
            start(home)?;
            next_start = Instant::now() + Duration::from_millis(100);
        }
    }
}

/// Opens the control API of a daemon that is already there, of whatever version.
pub fn if_running(home: &Home) -> Result<Option<Connection>> {
    greet(home, &Hello { version: semver::Version::new(0, 0, 0), mcp: None, wants_pipes: false })
}

/// None if no daemon is there to stay.
fn greet(home: &Home, hello: &Hello) -> Result<Option<Connection>> {
    let (path, hello) = (home.socket()?, serde_json::to_string(hello)? + "\n");
    let exchange = || {
        let mut socket = UnixStream::connect(&path)?;
        socket.write_all(hello.as_bytes())?;
        socket.set_read_timeout(Some(DEADLINE))?;
        // Nothing follows this line until the client speaks, so reading ahead loses nothing.
        let (mut welcome, mut piece, mut pipes) = (Vec::new(), [0; 1024], None);
        while !welcome.ends_with(b"\n")
            && let (size @ 1.., ends) = pipe::receive_with_ends(&socket, &mut piece)?
        {
            welcome.extend(&piece[..size]);
            pipes = pipes.or(ends);
        }
        socket.set_read_timeout(None)?;
        let welcome = serde_json::from_slice(&welcome).ok();
        std::io::Result::Ok(welcome.map(|welcome| (welcome, Connection { socket, pipes })))
    };
    let answer = exchange().or_else(|error| match error.kind() {
        ErrorKind::NotFound
        | ErrorKind::ConnectionRefused
        | ErrorKind::ConnectionReset
        | ErrorKind::BrokenPipe => Ok(None),
        ErrorKind::WouldBlock => {
            bail!("the daemon does not answer\nhint: see {}", home.hub_log().display())
        }
        _ => Err(error).with_context(|| format!("cannot connect to {}", path.display())),
    })?;
    match answer {
        Some((Welcome::Ready, connection)) => Ok(Some(connection)),
        Some((Welcome::Refused(reason), _)) => bail!(reason),
        _ => Ok(None),
    }
}

/// Returns once the new daemon is ready, or has found that another holds the lock.
fn start(home: &Home) -> Result<()> {
    let mut command =
        Command::new(EXECUTABLE.as_ref().context("cannot find khabot's own program")?);
    command.args(["serve", "--on-demand"]).current_dir("/");
    // It will serve other clients too, so it gets nobody's keys.
    command
        .env_clear()
        .envs(Environment::of_this_process().safe())
        .env(Home::VARIABLE, home.path());
    command.envs(std::env::var("KHABOT_LOG").map(|level| ("KHABOT_LOG", level)));
    // The way to the keyring.
    command.envs(
        std::env::var("DBUS_SESSION_BUS_ADDRESS").map(|bus| ("DBUS_SESSION_BUS_ADDRESS", bus)),
    );
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    process::detach(&mut command);
    let mut starter = command.spawn().context("cannot start the daemon")?;
    let mut complaint = String::new();
    starter.stderr.take().context("stderr is piped")?.read_to_string(&mut complaint)?;
    starter.wait()?;
    ensure!(
        complaint.is_empty(),
        "the daemon cannot start: {}",
        complaint.trim().trim_start_matches("error: ")
    );
    Ok(())
}
