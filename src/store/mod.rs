//! Files that khabot itself writes under its home.

pub mod document;
mod log_file;
mod trust;

pub use log_file::LogFile;
pub use trust::Trust;
