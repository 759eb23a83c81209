//! Reloads the settings and scripts when they are saved.

use crate::hub::Hub;
use notify::{RecursiveMode, Watcher};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

/// Editors save in several steps.
const SETTLE: Duration = Duration::from_millis(40);
/// Workspaces' files and scripts' folders are only polled. So is all, where the system sends no events.
const RECHECK: Duration = Duration::from_millis(500);

pub async fn reload_on_save(hub: &Hub) {
    let touched = Arc::new(Notify::new());
    let signal = touched.clone();
    let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| !event.kind.is_access()) {
            signal.notify_one();
        }
    });
    let mut watcher =
        watcher.inspect_err(|error| tracing::warn!("cannot watch the settings: {error}")).ok();
    let mut watched = Vec::new();
    loop {
        // Folders, because saving often replaces the file; and its target's, if it is a link.
        let settings = hub.home.settings();
        for file in [settings.canonicalize().ok(), Some(settings), Some(hub.home.tools().join("*"))]
            .into_iter()
            .flatten()
        {
            if let Some((watcher, folder)) = watcher.as_mut().zip(file.parent())
                && !watched.contains(&file)
                && watcher.watch(folder, RecursiveMode::NonRecursive).is_ok()
            {
                watched.push(file);
            }
        }
        hub.reload();
        _ = timeout(RECHECK, touched.notified()).await;
        sleep(SETTLE).await;
    }
}
