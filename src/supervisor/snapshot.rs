//! Every file of a workspace's scripts, agents and skills, to show to the user and to hold their trust to.
//!
//! It is the folder as a whole that is trusted, since one script can import another.

use super::approvals::diff;
use crate::config::digest_bytes;
use crate::store::Files;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_FILES: usize = 5000;
const MAX_BYTES: u64 = 64 << 20;
/// A larger file is known by its digest.
const MAX_TEXT: usize = 256 << 10;

/// Tells that a file has changed, without reading it.
#[derive(Clone, Default, PartialEq, Hash)]
pub struct Stamps(Vec<(PathBuf, u64, [i64; 3])>);

impl Stamps {
    pub fn of(folders: Vec<PathBuf>) -> Self {
        let (mut files, mut waiting, mut room) = (Vec::new(), folders.clone(), MAX_FILES + 1);
        while let Some(next) = waiting.pop() {
            for path in fs::read_dir(next)
                .into_iter()
                .flatten()
                .flatten()
                .take(room)
                .map(|entry| entry.path())
            {
                room -= 1;
                // A script can read a hidden file. Nothing reads one of an agent or a skill.
                let is_unread =
                    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
                        && !folders
                            .iter()
                            .any(|folder| folder.ends_with("tools") && path.starts_with(folder));
                match path.metadata() {
                    _ if is_unread => {}
                    Ok(found) if found.is_file() => {
                        files.push((
                            path,
                            found.len(),
                            [found.ino() as i64, found.ctime(), found.ctime_nsec()],
                        ));
                    }
                    _ if khabot_kit::folder::is_installed_packages(&path) => {}
                    _ => waiting.push(path),
                }
            }
        }
        // Folders count too, as links can make them endless.
        files.extend((room == 0).then(|| (PathBuf::new(), MAX_BYTES + 1, [0; 3])));
        files.sort();
        Self(files)
    }

    /// Less their memories, which change as they work.
    pub fn of_agents(folders: Vec<PathBuf>) -> Self {
        let mut stamps = Self::of(folders);
        stamps.0.retain(|(path, ..)| !path.ends_with("MEMORY.md"));
        stamps
    }

    /// Changes when any of the files does.
    pub fn revision(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// By their paths from `root`.
    pub fn read(&self, root: &Path) -> Result<Files, String> {
        if self.0.iter().map(|(_, size, _)| size).sum::<u64>() > MAX_BYTES {
            let limit = format!("{MAX_FILES} files or {} MiB", MAX_BYTES >> 20);
            return Err(format!(
                "{}/.khabot holds more than {limit}, so it cannot be trusted",
                root.display()
            ));
        }
        let read = |(path, ..): &(PathBuf, _, _)| {
            let bytes = fs::read(path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            let text =
                str::from_utf8(&bytes).ok().filter(|text| text.len() <= MAX_TEXT).map(String::from);
            let text = text.unwrap_or_else(|| {
                format!("[{} bytes, digest {}]\n", bytes.len(), digest_bytes(&bytes))
            });
            Ok((path.strip_prefix(root).unwrap_or(path).to_string_lossy().into(), text))
        };
        self.0.iter().map(read).collect()
    }
}

/// The diff of each file that differs, under its name.
pub fn changes(before: &Files, now: &Files) -> String {
    let names = now.keys().chain(before.keys().filter(|name| !now.contains_key(*name)));
    let text = |files: &Files, name| files.get(name).cloned().unwrap_or_default();
    let changed = names.filter(|name| before.get(*name) != now.get(*name));
    changed
        .map(|name| format!("{name}:\n{}", diff(&text(before, name), &text(now, name))))
        .collect()
}
