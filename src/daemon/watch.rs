//! Reloads the settings and scripts when they are saved.

use crate::hub::Hub;
use crate::platform::watcher::Watcher;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// Editors save in several steps.
const SETTLE: Duration = Duration::from_millis(40);
/// Workspaces' files and scripts' folders are only polled. So is all, where the system sends no events.
const RECHECK: Duration = Duration::from_millis(500);

pub async fn reload_on_save(hub: &Hub) {
    let mut watcher =
        Watcher::new().inspect_err(|error| tracing::warn!("cannot watch the settings: {error}"));
    loop {
        if let Ok(watcher) = &watcher {
            // Folders, because saving often replaces the file; and its target's, if it is a link.
            let target = hub.home.settings().canonicalize().unwrap_or_default();
            target
                .parent()
                .into_iter()
                .chain([hub.home.path(), &hub.home.tools()])
                .for_each(|folder| watcher.watch(folder));
        }
        hub.reload();
        match &mut watcher {
            Ok(watcher) => _ = timeout(RECHECK, watcher.changed()).await,
            Err(_) => sleep(RECHECK).await,
        }
        sleep(SETTLE).await;
    }
}
