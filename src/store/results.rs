//! Large results, kept for `read_result`. The oldest make room for new ones.

use super::document::{self, Document};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::cmp::Reverse;
use std::path::Path;

const MAX_FILES: usize = 500;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub struct StoredResult {
    pub text: String,
    pub structured: Option<Box<RawValue>>,
}

impl Document for StoredResult {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = false;
}

pub fn load(folder: &Path, name: &str) -> Result<Option<StoredResult>> {
    document::load(&folder.join(name).with_extension("json"))
}

pub fn save(folder: &Path, name: &str, result: &StoredResult) -> Result<()> {
    // Otherwise a later save's file would pass for one from before the clock was set back.
    static SAVING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let (_alone, path) = (SAVING.lock(), folder.join(name).with_extension("json"));
    document::save(&path, result)?;
    let now = path.metadata()?.modified()?;
    let found = std::fs::read_dir(folder)?.flatten();
    let mut files: Vec<_> =
        found.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    // What is dated later is from before the clock was set back.
    files.sort_by_key(|(file, _)| Reverse(file.modified().ok().map(|time| (time <= now, time))));
    let mut size = 0;
    for (place, (file, path)) in files.into_iter().enumerate() {
        size += file.len();
        if place >= MAX_FILES || (place > 0 && size > MAX_BYTES) {
            _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saves_side_by_side_push_out_only_older_ones() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        for number in 0..MAX_FILES {
            let old = std::fs::File::create(folder.join(format!("old{number}"))).unwrap();
            old.set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        let result = StoredResult { text: String::new(), structured: None };
        let names = Vec::from_iter((0..200).map(|number| number.to_string()));
        std::thread::scope(|scope| {
            for some in names.chunks(25) {
                scope.spawn(|| some.iter().for_each(|name| save(folder, name, &result).unwrap()));
            }
        });
        assert!(names.iter().all(|name| load(folder, name).unwrap().is_some()));
    }
}
