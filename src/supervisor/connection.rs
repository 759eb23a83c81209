//! A peer joined to a process's pipes or to a URL.

use super::inbox::Inbox;
use super::launch::Target;
use crate::config::Inside;
use crate::platform::keeper::{Pipes, Tree};
use crate::wire::remote::Remote;
use crate::wire::{Peer, lines};
use futures_util::future::BoxFuture;
use khabot_kit::{Reader, Writer};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

/// How long to wait for a dying process's last output, or for its exit once its output has ended.
const LAST_WORDS: Duration = Duration::from_millis(250);

const PIPE_SIZE: usize = 64 << 10;

type Serving = BoxFuture<'static, anyhow::Result<()>>;

/// Serves one of the servers that run inside the daemon, on a pair of pipes.
pub type Host = Arc<dyn Fn(&Inside, Reader, Writer) -> Serving + Send + Sync>;

/// Dropping it ends the process or the session.
pub struct Connection {
    pub peer: Arc<Peer>,
    pub pid: Option<i32>,
    pub remote: Option<Arc<Remote<Inbox>>>,
}

impl Connection {
    /// `tasks` empties once all that the connection started is gone.
    pub async fn open(
        target: &Target,
        inbox: Arc<Inbox>,
        tasks: &TaskTracker,
    ) -> anyhow::Result<Self> {
        let peer = inbox.peer.clone();
        match target {
            Target::Process(program) => {
                let (tree, pipes) = Tree::start(program).await?;
                let pid = Some(tree.pid);
                tasks.spawn(attend(tree, pipes, peer.clone(), inbox));
                Ok(Self { peer, pid, remote: None })
            }
            Target::Inside(server, host) => {
                Ok(Self::in_memory(|reader, writer| host(server, reader, writer), inbox))
            }
            Target::Remote(endpoint, _) => {
                let remote = Arc::new(Remote::new((**endpoint).clone(), peer.clone(), inbox)?);
                tasks.spawn(remote.clone().run());
                Ok(Self { peer, pid: None, remote: Some(remote) })
            }
        }
    }

    /// To a server that runs inside the daemon.
    pub fn in_memory(serve: impl FnOnce(Reader, Writer) -> Serving, inbox: Arc<Inbox>) -> Self {
        let (requests, answers) = (tokio::io::duplex(PIPE_SIZE), tokio::io::duplex(PIPE_SIZE));
        let peer = inbox.peer.clone();
        let serving = serve(Box::new(requests.1), Box::new(answers.1));
        let writing = lines::write(peer.outbox.clone(), requests.0);
        let (reading, own) = (lines::read_backend(answers.0, peer.clone(), inbox), peer.clone());
        tokio::spawn(serving);
        tokio::spawn(async move {
            tokio::select! {
                _ = writing => {}
                _ = reading => {}
                _ = own.closed() => {}
            }
            own.close("ended");
        });
        Self { peer, pid: None, remote: None }
    }

    pub fn agree_on(&self, legacy_version: &str) {
        if let Some(remote) = &self.remote {
            remote.agree_on(legacy_version);
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.close("was stopped");
    }
}

async fn attend(mut tree: Tree, pipes: Pipes, peer: Arc<Peer>, inbox: Arc<Inbox>) {
    let log = inbox.log.clone();
    let mut stderr = AbortOnDropHandle::new(tokio::spawn(log.clone().follow_stderr(pipes.stderr)));
    let mut writer =
        AbortOnDropHandle::new(tokio::spawn(lines::write(peer.outbox.clone(), pipes.stdin)));
    let reader = lines::read_backend(pipes.stdout, peer.clone(), inbox);
    let mut reader = AbortOnDropHandle::new(tokio::spawn(reader));
    let ending = tokio::select! {
        // Its children may hold the pipes open, so the exit counts, not the end of the output.
        how = tree.exited() => {
            _ = timeout(LAST_WORDS, &mut reader).await;
            Some(format!("exited ({how})"))
        }
        _ = &mut reader => Some(match timeout(LAST_WORDS, tree.exited()).await {
            Ok(how) => format!("exited ({how})"),
            Err(_) => "closed its output".into(),
        }),
        Ok(Err(_)) = &mut writer => Some(match timeout(LAST_WORDS, tree.exited()).await {
            Ok(how) => format!("exited ({how})"),
            Err(_) => "closed its input".into(),
        }),
        _ = peer.closed() => None,
    };
    if let Some(ending) = ending {
        _ = timeout(LAST_WORDS, &mut stderr).await;
        log.write("khabot", &ending);
        peer.close(&(ending + &log.tail()));
    }
    // The writer may be stuck on a full pipe, and stdin must close for the server to leave.
    drop(writer);
    tree.end().await;
}
