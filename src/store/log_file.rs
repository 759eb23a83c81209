//! An append-only log of bounded size: the file, and one older part beside it.

use crate::platform::files;
use parking_lot::Mutex;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

pub struct LogFile {
    path: PathBuf,
    part_size: u64,
    file: Mutex<Option<File>>,
}

impl LogFile {
    /// The file is opened by the first write.
    pub fn new(path: PathBuf, part_size: u64) -> Self {
        Self { path, part_size, file: Mutex::default() }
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

    /// Appends whole lines.
    pub fn append(&self, lines: &[u8]) -> io::Result<()> {
        let mut slot = self.file.lock();
        let mut file = match slot.take() {
            Some(file) => file,
            None => self.open()?,
        };
        let found = file.metadata()?;
        if found.nlink() == 0 || found.len() >= self.part_size {
            _ = std::fs::rename(&self.path, Self::older_part(&self.path));
            file = self.open()?;
        }
        // After a failure the file is opened anew, which ends the torn line.
        file.write_all(lines)?;
        *slot = Some(file);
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
