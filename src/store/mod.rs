//! Files that khabot itself writes under its home.

pub mod backup;
mod blobs;
pub mod chronicle;
pub mod document;
pub mod identity;
mod log_file;
pub mod results;
pub mod shelf;
mod tokens;
mod trust;
mod vault;

pub use blobs::Blobs;
pub use log_file::LogFile;
pub use tokens::{Token, Tokens};
pub use trust::{Files, Trust};
pub use vault::Vault;
