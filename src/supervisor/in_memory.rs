//! Discovers khabot's own servers without starting a process.
//!
//! Listing their tools runs nothing, so they can shake hands inside the daemon, over a pipe in
//! memory. That is what lets hundreds of scripts load at once.

use super::connection::Connection;
use super::inbox::Inbox;
use super::server_log::ServerLog;
use super::{Backend, Catalog, OfferedRoots, Server, handshake};
use crate::config::Program;
use futures_util::FutureExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

impl Server {
    /// None for a server that has to run. The error completes the sentence "server X …".
    pub(super) async fn read_in_memory(self: &Arc<Self>) -> Option<Result<Catalog, String>> {
        Some(match self.settings().definition.program()?.clone() {
            Program::Script { path, .. } => {
                let open = move || khabot_scripts::Server::of_script(&path, Default::default());
                self.read(move || open().map_err(|problem| problem.to_string())).await
            }
            Program::Skills { folders, .. } => {
                self.read(move || Ok(khabot_skills::Server::open(&folders))).await
            }
            Program::BuiltIn { name, .. } => match &*name {
                "fs" => self.read(|| Ok(khabot_fs::server(PathBuf::new(), &[]))).await,
                "shell" => {
                    self.read(|| {
                        Ok(khabot_shell::server(PathBuf::new(), Default::default(), "".as_ref()))
                    })
                    .await
                }
                "web" => self.read(|| Ok(khabot_web::server(Vec::new()))).await,
                "recall" => self.read(|| Ok(khabot_recall::server(PathBuf::new()))).await,
                _ => return None,
            },
            Program::Named(_) | Program::Inside { .. } => return None,
        })
    }

    async fn read<S: rmcp::ServerHandler>(
        self: &Arc<Self>,
        open: impl FnOnce() -> Result<S, String> + Send + 'static,
    ) -> Result<Catalog, String> {
        let opened = tokio::task::spawn_blocking(open).await.map_err(|panic| panic.to_string());
        let server = opened.flatten().map_err(|why| format!("cannot be read: {why}"))?;
        let log = Arc::new(ServerLog::without_secrets(self.log.clone()));
        let inbox = Arc::new(Inbox::new(self.clone(), log, OfferedRoots::None));
        let connection = Connection::in_memory(
            |reader, writer| khabot_kit::serve(server, reader, writer).boxed(),
            inbox.clone(),
        );
        let greeting = handshake::shake(&connection, &inbox, None).await?;
        Backend::new(connection, greeting, inbox).catalog(None, Duration::MAX).await
    }
}
