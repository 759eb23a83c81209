//! An append-only log of bounded size: the file, and one older part beside it.
//!
//! Lines that the disk does not take wait in memory, up to a quarter of a part.

use crate::platform::files;
use parking_lot::Mutex;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

pub struct LogFile {
    path: PathBuf,
    part_size: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    file: Option<File>,
    backlog: Vec<u8>,
    /// Why the last write failed.
    error: Option<String>,
    lost_lines: usize,
}

impl LogFile {
    /// The file is opened by the first write.
    pub fn new(path: PathBuf, part_size: u64) -> Self {
        Self { path, part_size, state: Mutex::default() }
    }

    pub fn older_part(path: &Path) -> PathBuf {
        path.with_added_extension("1")
    }

    /// The whole lines among the last so many bytes. A log that is not there is empty.
    pub fn tail(path: &Path, size: u64) -> String {
        let read = || {
            let file = File::open(path)?;
            let length = file.metadata()?.len();
            let mut bytes = vec![0; length.min(size) as usize];
            file.read_exact_at(&mut bytes, length.saturating_sub(size))?;
            let start =
                memchr::memchr(b'\n', &bytes).filter(|_| length > size).map_or(0, |end| end + 1);
            io::Result::Ok(String::from_utf8_lossy(&bytes[start..]).into())
        };
        read().unwrap_or_default()
    }

    /// Appends whole lines, after any that wait.
    pub fn append(&self, lines: &[u8]) -> io::Result<()> {
        let State { file, backlog, error, lost_lines } = &mut *self.state.lock();
        let (mut waiting, mut fresh) = (&backlog[..], lines);
        let written = self.write(file, &mut waiting).and_then(|()| self.write(file, &mut fresh));
        backlog.drain(..backlog.len() - waiting.len());
        if (backlog.len() + fresh.len()) as u64 <= self.part_size / 4 {
            backlog.extend(fresh);
        } else {
            *lost_lines += memchr::memchr_iter(b'\n', fresh).count();
        }
        *error = written.as_ref().err().map(ToString::to_string);
        written.inspect(|()| backlog.shrink_to_fit())
    }

    pub fn is_behind(&self) -> bool {
        !self.state.lock().backlog.is_empty()
    }

    pub fn problems(&self) -> Vec<String> {
        let (State { error, lost_lines, .. }, path) = (&*self.state.lock(), self.path.display());
        let failing =
            error.as_ref().map(|error| format!("cannot write {path}, so its lines wait: {error}\nhint: make room on its disk, or make it writable"));
        let lost = (*lost_lines > 0)
            .then(|| format!("{path} lacks {lost_lines} lines that could not be written"));
        failing.into_iter().chain(lost).collect()
    }

    /// Leaves in `lines` those that are not in the file.
    fn write(&self, slot: &mut Option<File>, lines: &mut &[u8]) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let mut file = slot.take().map_or_else(|| self.open(), Ok)?;
        let mut found = file.metadata()?;
        if found.nlink() == 0 || found.len() >= self.part_size {
            _ = std::fs::rename(&self.path, Self::older_part(&self.path));
            file = self.open()?;
            found = file.metadata()?;
        }
        if let Err(error) = file.write_all(lines) {
            let taken = file.metadata()?.len().saturating_sub(found.len()) as usize;
            let whole = memchr::memrchr(b'\n', &lines[..taken.min(lines.len())]);
            let whole = whole.map_or(0, |end| end + 1);
            *lines = &lines[whole..];
            // If this fails too, opening the file anew ends the torn line.
            _ = file.set_len(found.len().min(file.metadata()?.len()) + whole as u64);
            return Err(error);
        }
        (*slot, *lines) = (Some(file), &[]);
        Ok(())
    }

    fn open(&self) -> io::Result<File> {
        let mut file = files::open_for_appending(&self.path)?;
        let mut last = [b'\n'];
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            File::open(&self.path)?.read_exact_at(&mut last, end)?;
        }
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        Ok(file)
    }
}

impl Write for &LogFile {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.append(lines).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
