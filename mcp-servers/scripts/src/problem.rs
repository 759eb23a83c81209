//! Why a script cannot be served: where, what, and the fix.

use std::fmt;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    file: Option<PathBuf>,
    line: Option<usize>,
    what: String,
    fix: String,
}

impl Problem {
    pub(crate) fn new(what: impl ToString, fix: impl ToString) -> Self {
        Self { file: None, line: None, what: what.to_string(), fix: fix.to_string() }
    }

    pub(crate) fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    pub(crate) fn at(self, text: &str, offset: usize) -> Self {
        self.on_line(text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1)
    }

    /// Names the file, unless it is named already.
    pub(crate) fn in_file(self, file: &Path) -> Self {
        Self { file: self.file.or(Some(file.into())), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(file) = &self.file {
            let line = self.line.map_or(String::new(), |line| format!(":{line}"));
            write!(formatter, "{}{line}: ", file.display())?;
        }
        write!(formatter, "{:.500}\nhint: {}", self.what, self.fix)
    }
}

impl std::error::Error for Problem {}
