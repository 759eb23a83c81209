//! Discovers a script's tools without starting a process.
//!
//! Reading a script runs nothing, so its server can shake hands inside the daemon, over a pipe in
//! memory. That is what lets hundreds of scripts load at once.

use super::connection::Connection;
use super::inbox::Inbox;
use super::server_log::ServerLog;
use super::{Backend, Catalog, OfferedRoots, Server, handshake};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

impl Server {
    /// The error completes the sentence "server X …".
    pub(super) async fn read_script(self: &Arc<Self>, path: PathBuf) -> Result<Catalog, String> {
        let reading = tokio::task::spawn_blocking(move || {
            khabot_scripts::Server::of_script(&path, Default::default())
        });
        let script = reading.await.map_err(|panic| format!("cannot be read: {panic}"))?;
        let script = script.map_err(|problem| format!("cannot be read: {problem}"))?;
        let log = Arc::new(ServerLog::without_secrets(self.log.clone()));
        let inbox = Arc::new(Inbox::new(self.clone(), log, OfferedRoots::None));
        let connection = Connection::in_memory(script, inbox.clone());
        let greeting = handshake::shake(&connection, &inbox, None).await?;
        Backend::new(connection, greeting, inbox).catalog(None, Duration::MAX).await
    }
}
