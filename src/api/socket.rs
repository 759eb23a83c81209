//! The private Unix socket. A connection opens with one line each way, then carries JSON-RPC.
//!
//! A shim is handed two pipes to go on with. A socket wakes its reader whenever the other side
//! reads, which costs a sixth of a call's time.

use super::control::Control;
use crate::config::Exposure;
use crate::hub::{Attachment, Session};
use crate::platform::files::user_id;
use crate::platform::pipe;
use crate::supervisor::{Caller, Origin};
use crate::wire::lines::{self, Line};
use crate::wire::{Handler, Peer};
use futures_util::StreamExt;
use semver::Version;
use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe::Sender;
use tokio::net::{UnixListener, UnixStream};

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: Version,
    /// None opens the control API.
    pub mcp: Option<Attach>,
    #[serde(default)]
    pub wants_pipes: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Attach {
    pub origin: Origin,
    pub profile: String,
    pub exposure: Option<Exposure>,
    /// Set if the client was attached to an earlier daemon: the servers that it called there.
    pub used: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Welcome {
    Ready,
    /// This daemon is leaving, so that the client's newer binary can take its place.
    Leaving,
    Refused(String),
}

pub fn own_version() -> Version {
    crate::VERSION.parse().expect("cargo checks the version")
}

pub async fn serve(listener: UnixListener, control: Arc<Control>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = control.connections.spawn(attend(stream, control.clone())),
            Err(error) => super::pause_after(error).await,
        }
    }
}

async fn attend(stream: UnixStream, control: Arc<Control>) -> Option<()> {
    stream.peer_cred().ok().filter(|peer| peer.uid() == user_id())?;
    let (input, mut output) = stream.into_split();
    let mut input = lines::lines(input);
    let Line::Whole(line) = input.next().await?.ok()? else { return None };
    let hello: Hello = serde_json::from_slice(&line).ok()?;
    let is_leaving = hello.version > own_version() && control.yield_to_newer();
    // A command run right after a save must not beat the file watcher.
    control.hub.reload();
    // Settings that never loaded have no profiles, and that fault is told with each listing.
    let profile = hello.mcp.as_ref().filter(|_| control.hub.settings_fault().is_none());
    let welcome =
        match profile.map(|attach| control.hub.supervisor.settings().profile(&attach.profile)) {
            _ if is_leaving => Welcome::Leaving,
            Some(Err(reason)) => Welcome::Refused(reason),
            _ => Welcome::Ready,
        };
    let (is_ready, welcome) =
        (matches!(welcome, Welcome::Ready), format!("{}\n", serde_json::json!(welcome)));
    if is_ready
        && hello.wants_pipes
        && let Ok((requests, answers)) = hand_over_pipes(output.as_ref(), &welcome)
    {
        drop((input, output));
        attach(hello.mcp, lines::lines(requests), answers, &control).await;
    } else if output.write_all(welcome.as_bytes()).await.is_ok() && is_ready {
        attach(hello.mcp, input, output, &control).await;
    }
    Some(())
}

fn hand_over_pipes(socket: &UnixStream, welcome: &str) -> io::Result<(pipe::Reader, Sender)> {
    let ((requests, to_daemon), (from_daemon, answers)) = (io::pipe()?, io::pipe()?);
    let own = (pipe::Reader::new(requests)?, Sender::from_owned_fd(answers.into())?);
    pipe::send_with_ends(socket, welcome.as_bytes(), [from_daemon.as_fd(), to_daemon.as_fd()])?;
    Ok(own)
}

async fn attach(
    mcp: Option<Attach>,
    input: lines::Lines<impl AsyncRead + Unpin>,
    output: impl AsyncWrite + Unpin + Send + 'static,
    control: &Arc<Control>,
) {
    match mcp {
        Some(Attach { origin, profile, exposure, used }) => {
            let caller = Caller { profile: Some(profile), exposure, ..Caller::owner(origin) };
            let session = Session::new(control.hub.clone(), caller, Attachment::Shim);
            if let Some(used) = used {
                session.resume(used);
            }
            converse(input, output, &session.peer, &session).await;
        }
        None => {
            let peer = Arc::<Peer>::default();
            converse(input, output, &peer, &control.handler(Some(peer.clone()))).await;
        }
    }
}

async fn converse(
    input: lines::Lines<impl AsyncRead + Unpin>,
    output: impl AsyncWrite + Unpin + Send + 'static,
    peer: &Arc<Peer>,
    handler: &Arc<impl Handler>,
) {
    // A task of its own, so that it runs after the replies that are ready and writes them as one.
    tokio::spawn(lines::write(peer.outbox.clone(), output));
    lines::read_client(input, peer, handler).await;
    peer.close("has left");
}
