//! Everything that depends on the operating system. Linux is tested; macOS takes the `cfg`
//! branches that are not Linux's.

pub mod files;
pub mod keeper;
pub mod pipe;
pub mod process;
pub mod shell;
pub mod watcher;
