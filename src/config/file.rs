//! The settings file over time: a bad edit leaves the last good settings in force.

use super::{Home, Problem, Settings};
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

impl Settings {
    /// As the file is now, or the defaults if it is absent or bad.
    pub fn of(home: &Home) -> Arc<Self> {
        let mut file = SettingsFile::new(home.settings());
        file.reload();
        file.good.unwrap_or_default()
    }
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
    khabot_kit::file::text(path, MAX_SIZE)
        .map_err(|error| Problem { place: None, message: format!("cannot read the file: {error}") })
}
