//! A client's roots, the first of which is its workspace.

use super::Session;
use crate::wire::{Object, Outbox, Raw};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A client that declares roots and does not answer goes without them after this long.
const PATIENCE: Duration = Duration::from_secs(3);

impl Session {
    /// Asks on the stream of the request that needs the answer, as HTTP may have no other.
    pub(super) async fn learn_roots(&self, stream: Outbox) {
        let _asking = self.asking_roots.lock().await;
        if !self.state.lock().needs_roots {
            return;
        }
        let mut call = self.peer.call_on(&stream, "roots/list", |_| Object::default());
        let answer = tokio::time::timeout(PATIENCE, call.answer()).await;
        let mut state = self.state.lock();
        state.needs_roots = false;
        if let Ok(Ok(Ok(result))) = answer
            && let roots = folders(&result)
            && roots != state.caller.roots
        {
            state.caller = Arc::new(state.caller.with_roots(roots));
        }
    }
}

fn folders(result: &Raw) -> Vec<PathBuf> {
    let folder =
        |root: &Raw| url::Url::parse(&root.member("uri")?.string()?).ok()?.to_file_path().ok();
    let roots = result.member("roots").and_then(|roots| roots.items());
    roots.iter().flatten().filter_map(folder).collect()
}
