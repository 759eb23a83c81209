//! What sessions share or would be bloated by, such as prompts and images, in files named by hash.

use crate::config::{Home, digest_bytes};
use crate::platform::files;
use anyhow::Result;
use std::path::PathBuf;

pub struct Blobs(PathBuf);

impl Blobs {
    pub fn new(home: &Home) -> Self {
        Self(home.blobs())
    }

    pub fn name_of(content: &[u8]) -> String {
        digest_bytes(content)
    }

    pub fn put(&self, content: &[u8]) -> Result<()> {
        let path = self.0.join(Self::name_of(content));
        let is_there = path.metadata().is_ok_and(|file| file.len() == content.len() as u64);
        if is_there { Ok(()) } else { files::replace_durably(&path, content) }
    }

    /// None if it is missing or damaged.
    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        std::fs::read(self.path_of(name)?).ok().filter(|content| Self::name_of(content) == name)
    }

    pub fn remove(&self, name: &str) {
        self.path_of(name).map(std::fs::remove_file);
    }

    /// Names come from transcripts, which may have been copied from anywhere.
    fn path_of(&self, name: &str) -> Option<PathBuf> {
        name.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| self.0.join(name))
    }
}
