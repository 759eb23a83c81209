//! The settings file over time: a bad edit leaves the last good settings in force.

use super::{Problem, Settings};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_SIZE: u64 = 8 << 20;
/// Stands for the text of a file that does not exist.
const ABSENT: &str = "{} // There is no such file.\n";

pub struct SettingsFile {
    path: PathBuf,
    last_read: Option<Result<String, Problem>>,
    /// None until the file has been good once.
    pub good: Option<Arc<Settings>>,
    pub problems: Vec<Problem>,
}

impl SettingsFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, last_read: None, good: None, problems: Vec::new() }
    }

    /// The text that was last read.
    pub fn text(&self) -> Option<&str> {
        self.last_read.as_ref()?.as_deref().ok()
    }

    /// What that text says by itself, with nothing kept from earlier versions.
    pub fn as_written(&self) -> Option<Settings> {
        Some(Settings::parse(self.text()?, &Settings::default()).ok()?.0)
    }

    /// Reads the file again, and says whether it had changed.
    pub fn reload(&mut self) -> bool {
        self.take(read(&self.path))
    }

    /// The same for a file that need not exist.
    pub fn reload_if_present(&mut self) -> bool {
        if !self.path.exists() {
            return self.take(Ok(ABSENT.into()));
        }
        // A file that has just appeared has no last good settings.
        if self.text() == Some(ABSENT) {
            self.good = None;
        }
        self.take(read(&self.path))
    }

    fn take(&mut self, text: Result<String, Problem>) -> bool {
        if self.last_read.as_ref() == Some(&text) {
            return false;
        }
        let previous = self.good.clone().unwrap_or_default();
        match text.clone().and_then(|text| Settings::parse(&text, &previous)) {
            Ok((settings, problems)) => {
                (self.good, self.problems) = (Some(settings.into()), problems)
            }
            Err(mut problem) => {
                if self.good.is_some() {
                    problem.message += "; the last good settings stay in force";
                }
                self.problems = vec![problem];
            }
        }
        self.last_read = Some(text);
        true
    }
}

pub(super) fn read(path: &Path) -> Result<String, Problem> {
    let problem = |message| Problem { place: None, message };
    // Opening a named pipe would block for ever.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(problem("it is not a regular file".into()));
    }
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path);
    file.and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .map_err(|error| problem(format!("cannot read the file: {error}")))?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(problem(format!("the file is larger than {} MiB", MAX_SIZE >> 20)));
    }
    String::from_utf8(bytes).map_err(|_| problem("the file is not UTF-8; save it as UTF-8".into()))
}
