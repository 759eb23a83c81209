//! A file, while a turn or a task holds it. All of this waits for the disk.

use super::record::{Line, Record};
use super::{Hold, reading};
use crate::platform::files;
use anyhow::{Context, Result};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub struct Writer {
    hold: Hold,
    file: File,
    pub path: PathBuf,
    /// Its name is not yet sure to be on disk.
    is_new: bool,
}

impl Writer {
    pub(super) fn create(hold: Hold) -> Result<Self> {
        files::create_private_folder(&hold.shelf.folder)?;
        Self::open(hold, true)
    }

    /// Gives `take` each line, and says what was damaged.
    pub(super) fn resume(hold: Hold, take: impl FnMut(Line)) -> Result<(Self, Option<String>)> {
        let found = hold.shelf.path_of(&hold.id)?;
        let progress = reading::each_line(&found, 0, take)?;
        if reading::is_archived(&found) {
            let mut archive = reading::open(&found, 0)?.take(progress.offset);
            files::fill_durably(&hold.shelf.plain_path(&hold.id), |file| {
                std::io::copy(&mut archive, file).map(drop)
            })?;
            match progress.damaged.is_empty() {
                true => std::fs::remove_file(&found)?,
                false => std::fs::rename(&found, found.with_extension("gz.damaged"))?,
            }
        }
        let writer = Self::open(hold, false)?;
        writer
            .mend_end(progress.offset)
            .with_context(|| format!("cannot write {}", writer.path.display()))?;
        Ok((writer, progress.warning(&found)))
    }

    fn open(hold: Hold, is_new: bool) -> Result<Self> {
        let path = hold.shelf.plain_path(&hold.id);
        let file = files::open_for_appending(&path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { hold, file, path, is_new })
    }

    /// A torn last line was never acknowledged, and would spoil the file for `jq`.
    fn mend_end(&self, last_good: u64) -> std::io::Result<()> {
        let start = last_good.saturating_sub(1);
        let mut end = vec![0; (self.file.metadata()?.len() - start) as usize];
        File::open(&self.path)?.read_exact_at(&mut end, start)?;
        match memchr::memrchr(b'\n', &end) {
            Some(at) => self.file.set_len(start + at as u64 + 1),
            None if last_good == 0 => self.file.set_len(0),
            None => (&self.file).write_all(b"\n"),
        }
    }

    /// For what should never have been stored.
    pub fn rewrite(&mut self, change: impl Fn(&mut Record)) -> Result<()> {
        let mut lines = Vec::new();
        reading::each_line(&self.path, 0, |line| lines.push(line))?;
        lines.iter_mut().for_each(|line| change(&mut line.record));
        files::fill_durably(&self.path, |file| file.write_all(&encoded(&lines)?))?;
        self.file = files::open_for_appending(&self.path)?;
        self.hold.shelf.doubt_index();
        Ok(())
    }

    /// All of `lines` or none, and on disk when it returns if `is_durable`.
    pub fn append(&mut self, lines: &[Line], blobs: &[Vec<u8>], is_durable: bool) -> Result<()> {
        let (shelf, bytes) = (&self.hold.shelf, encoded(lines)?);
        let _not_swept = shelf.sweeping.read();
        blobs.iter().try_for_each(|blob| shelf.blobs.put(blob))?;
        let length = self.file.metadata()?.len();
        let mut write = || {
            self.file.write_all(&bytes)?;
            if is_durable {
                self.file.sync_data()?;
                if self.is_new {
                    files::sync_folder(&shelf.folder)?;
                    self.is_new = false;
                }
            }
            std::io::Result::Ok(())
        };
        let written = write().inspect_err(|_| _ = self.file.set_len(length));
        shelf.note_change(&self.hold.id);
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn encoded(lines: &[Line]) -> serde_json::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, line)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

impl Drop for Writer {
    /// A file in which nothing could be written is none.
    fn drop(&mut self) {
        if self.is_new && self.file.metadata().is_ok_and(|file| file.len() == 0) {
            _ = std::fs::remove_file(&self.path);
        }
    }
}
