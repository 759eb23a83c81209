//! Tells when a folder's files change. It needs no thread: with a second one in the daemon, the
//! system and the allocator take locks on every call.

#[cfg(target_os = "linux")]
pub use linux::Watcher;

#[cfg(target_os = "linux")]
mod linux {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    use std::io;
    use std::path::Path;
    use tokio::io::AsyncReadExt;
    use tokio::net::unix::pipe::Receiver;

    pub struct Watcher(Receiver);

    impl Watcher {
        pub fn new() -> io::Result<Self> {
            let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
            Receiver::from_owned_fd_unchecked(events).map(Self)
        }

        /// Does nothing if the folder is watched already, or is not there.
        pub fn watch(&self, folder: &Path) {
            let changes = WatchFlags::CREATE
                | WatchFlags::DELETE
                | WatchFlags::MODIFY
                | WatchFlags::MOVE
                | WatchFlags::ATTRIB;
            _ = inotify::add_watch(&self.0, folder, changes);
        }

        /// Waits for a change, and forgets all until then.
        pub async fn changed(&mut self) {
            let mut events = [0; 4096];
            _ = self.0.read(&mut events).await;
            while self.0.try_read(&mut events).is_ok() {}
        }
    }
}

/// Elsewhere nothing is told, and whoever waits has to look.
#[cfg(not(target_os = "linux"))]
pub struct Watcher;

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self)
    }

    pub fn watch(&self, _: &std::path::Path) {}

    pub async fn changed(&mut self) {
        std::future::pending().await
    }
}
