//! `khabot mcp`: joins an editor's stdio to the daemon, and to the next daemon if that one dies.
//!
//! Two blocking threads copy whole lines, reading no more of each than its id and method.

mod ledger;

use super::connect::{self, Connection};
use super::{Place, output};
use crate::api::socket::Attach;
use crate::config::{Exposure, Home, Profile};
use crate::supervisor::{Origin, PARENT_VARIABLE};
use crate::wire::lines::{Line, LineCodec};
use crate::wire::{MAX_FRAME, Malformed, Message, RpcError};
use anyhow::{Result, ensure};
use bytes::BytesMut;
use ledger::Ledger;
use parking_lot::{Condvar, Mutex};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;
use tokio_util::codec::Decoder;

/// How long answers are still awaited after stdin closes, for `echo … | khabot mcp`. A first
/// listing may take five seconds.
const LAST_ANSWERS: Duration = Duration::from_secs(6);
const DAEMON_LOST: &str = "khabot's daemon stopped before it answered. The outcome is unknown, and \
    the call was not repeated. The next call starts the daemon again.";
const BUFFER: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The profile that bounds what the editor can reach.
    #[arg(long, default_value = Profile::DEFAULT)]
    profile: String,
    /// Which tools are listed [default: the profile's]
    #[arg(long)]
    exposure: Option<Exposure>,
    #[command(flatten)]
    place: Place,
}

struct Editor {
    ledger: Mutex<Ledger>,
    all_answered: Condvar,
    stdout: Mutex<File>,
}

struct Shim {
    home: Home,
    origin: Origin,
    profile: String,
    exposure: Option<Exposure>,
    editor: Arc<Editor>,
    is_first_attachment: bool,
    daemon: Option<Daemon>,
}

struct Daemon {
    socket: UnixStream,
    requests: File,
    copying_answers: JoinHandle<()>,
}

pub fn run(home: Home, args: &Args) -> Result<ExitCode> {
    ensure!(
        std::env::var_os(PARENT_VARIABLE).is_none_or(|parent| parent != home.path()),
        "khabot cannot be one of its own servers\nhint: remove its entry from {}",
        home.settings().display()
    );
    // Some editors hand over their own non-blocking descriptors.
    for descriptor in [rustix::stdio::stdin(), rustix::stdio::stdout()] {
        _ = rustix::io::ioctl_fionbio(descriptor, false);
    }
    let stdout = Mutex::new(io::stdout().as_fd().try_clone_to_owned()?.into());
    let editor =
        Arc::new(Editor { ledger: Mutex::default(), all_answered: Condvar::new(), stdout });
    let mut shim = Shim {
        home,
        origin: args.place.origin()?,
        profile: args.profile.clone(),
        exposure: args.exposure,
        editor,
        is_first_attachment: true,
        daemon: None,
    };
    shim.attach()?;

    let mut stdin = BufReader::with_capacity(BUFFER, io::stdin().lock());
    let (mut codec, mut pending) = (LineCodec::new(MAX_FRAME), BytesMut::new());
    while let chunk @ [_, ..] = stdin.fill_buf()? {
        pending.extend_from_slice(chunk);
        stdin.consume(stdin.buffer().len());
        while let Some(line) = codec.decode(&mut pending)? {
            shim.forward(line);
        }
    }
    if let Some(line) = codec.decode_eof(&mut pending)? {
        shim.forward(line);
    }
    let mut ledger = shim.editor.ledger.lock();
    shim.editor.all_answered.wait_while_for(
        &mut ledger,
        |ledger| ledger.awaits_answers(),
        LAST_ANSWERS,
    );
    let farewells =
        ledger.detach("stdin closed before the answer came, so the request was cancelled");
    drop(ledger);
    // An answer that is being written is finished first.
    if let Some(mut stdout) = shim.editor.stdout.try_lock_for(LAST_ANSWERS) {
        write(&mut stdout, farewells.as_bytes());
    }
    Ok(ExitCode::SUCCESS)
}

impl Shim {
    fn attach(&mut self) -> Result<()> {
        if let Some(Daemon { socket, requests, copying_answers }) = self.daemon.take() {
            drop(requests);
            _ = socket.shutdown(std::net::Shutdown::Write);
            _ = copying_answers.join();
        }
        let (used, replay) = self.editor.ledger.lock().reattach();
        let used = (!std::mem::take(&mut self.is_first_attachment)).then_some(used);
        let Connection { socket, pipes } = connect::or_start(
            &self.home,
            Some(Attach {
                origin: self.origin.clone(),
                profile: self.profile.clone(),
                exposure: self.exposure,
                used,
            }),
        )?;
        let [answers, mut requests] = match pipes {
            Some(pipes) => pipes.map(File::from),
            None => [socket.as_fd().try_clone_to_owned()?, socket.as_fd().try_clone_to_owned()?]
                .map(File::from),
        };
        self.editor.ledger.lock().is_attached = true;
        let editor = self.editor.clone();
        let copying_answers = std::thread::spawn(move || editor.copy_from(answers));
        // If this daemon is gone too, the next write finds that out.
        _ = requests.write_all(replay.as_bytes());
        self.daemon = Some(Daemon { socket, requests, copying_answers });
        Ok(())
    }

    fn forward(&mut self, line: Line) {
        let frame = match line {
            Line::Whole(frame) => frame,
            Line::Oversized { head, tail } => {
                return self.editor.send(&Malformed::oversized(&head, &tail).into_response());
            }
        };
        let sent = ledger::Sent::read(&frame);
        let line = [&frame[..], b"\n"].concat();
        let mut trouble = "it keeps stopping".into();
        for _ in 0..3 {
            let is_attached = self.editor.ledger.lock().open(&sent);
            if is_attached
                && let Some(daemon) = &mut self.daemon
                && daemon.requests.write_all(&line).is_ok()
            {
                return;
            }
            // Only a request is worth starting a daemon for: the user may have stopped it.
            if !self.editor.ledger.lock().take_back(&sent, is_attached) {
                return;
            }
            if let Err(error) = self.attach() {
                output::note(format_args!("error: {error:#}"));
                trouble = format!("{error:#}");
                break;
            }
        }
        let error = RpcError::internal(format!("khabot's daemon cannot be reached: {trouble}"));
        sent.ids.into_iter().for_each(|id| {
            self.editor.send(&Message::Response { id, outcome: Err(error.clone()) })
        });
    }
}

impl Editor {
    fn send(&self, message: &Message) {
        write(&mut self.stdout.lock(), (message.encode() + "\n").as_bytes());
    }

    /// Only whole lines are passed on, so a daemon that dies in mid-line corrupts nothing.
    fn copy_from(&self, answers: File) {
        let mut input = BufReader::with_capacity(BUFFER, answers);
        let mut lines = Vec::new();
        let mut whole = 0;
        while input.read_until(b'\n', &mut lines).is_ok_and(|size| size > 0)
            && lines.ends_with(b"\n")
        {
            let mut stdout = self.stdout.lock();
            if !self.ledger.lock().receive(&lines[whole..]) {
                lines.truncate(whole);
            }
            // Lines that arrived together leave together.
            if memchr::memchr(b'\n', input.buffer()).is_none() {
                write(&mut stdout, &lines);
                lines.clear();
                lines.shrink_to(2 << 20);
                self.all_answered.notify_all();
            }
            whole = lines.len();
        }
        let mut stdout = self.stdout.lock();
        let farewells = self.ledger.lock().detach(DAEMON_LOST);
        write(&mut stdout, farewells.as_bytes());
        self.all_answered.notify_all();
    }
}

fn write(stdout: &mut File, lines: &[u8]) {
    if stdout.write_all(lines).is_err() {
        // The editor is gone, and the other thread is blocked reading from it.
        std::process::exit(0);
    }
}
