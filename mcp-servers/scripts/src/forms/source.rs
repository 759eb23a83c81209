//! A script's text, and the language that it is in.

use crate::entry::extension;
use crate::problem::{Problem, Result};

use std::path::{Path, PathBuf};

const MAX_SIZE: u64 = 2 << 20;

pub struct Source {
    pub path: PathBuf,
    /// With no byte order mark, and LF for every line end.
    pub text: String,
    /// Whether the file is just as `text` has it.
    pub is_clean: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    JavaScript,
    Shell,
    Other,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let fix =
            "mend the file or its link, or remove it; if it is a program, run `khabot wrap` on it";
        let bytes =
            khabot_kit::file::bytes(path, MAX_SIZE).map_err(|why| Problem::new(why, fix))?;
        if khabot_kit::content::binary_type(&bytes).is_some() {
            let fix = "save it as UTF-8; if it is a program, run `khabot wrap` on it";
            return Err(Problem::new("it is not UTF-8 text", fix));
        }
        Ok(Self::new(path, &bytes))
    }

    pub fn new(path: &Path, bytes: &[u8]) -> Self {
        let original = String::from_utf8_lossy(bytes);
        let text = original.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Self { path: path.into(), is_clean: text.len() == original.len(), text }
    }

    /// The program and its arguments, from the shebang or else the extension.
    pub fn interpreter(&self) -> Vec<String> {
        let shebang =
            self.text.trim_start().lines().next().and_then(|line| line.strip_prefix("#!"));
        let mut words = shebang.and_then(shlex::split).unwrap_or_default();
        let is_env_alone = words.first().is_some_and(|first| first.ends_with("/env"))
            && !words.iter().any(|word| word.contains('=') && !word.starts_with('-'));
        if is_env_alone {
            words = words.into_iter().skip(1).skip_while(|word| word == "-S").collect();
        }
        if words.is_empty() {
            words.extend(crate::run::interpreter_for(&self.path).map(String::from));
        }
        words
    }

    /// Where it plainly reads its command line.
    pub fn use_of_positionals(&self) -> Option<usize> {
        let signs: &[&str] = match self.language() {
            Language::Shell => &["\"$1", "${1", "=$1", "/$1", "getopts "],
            Language::JavaScript => &["process.argv"],
            _ => &[],
        };
        let mut offset = 0;
        self.text.split_inclusive('\n').find_map(|line| {
            offset += line.len();
            // An indented line is usually a function's, which has arguments of its own.
            let is_top_level = !line.starts_with([' ', '\t', '#', '/'])
                && !line.contains("() {")
                && !line.contains("awk");
            (is_top_level && signs.iter().any(|sign| line.contains(sign)))
                .then_some(offset - line.len())
        })
    }

    /// Whether it could take an argument for an option.
    pub fn parses_options(&self) -> bool {
        let signs = [
            "argparse",
            "click",
            "typer",
            "getopt",
            "Getopt",
            "optparse",
            "OptionParser",
            "parseArgs",
            "yargs",
            "commander",
            "minimist",
            "docopt",
            "fire",
        ];
        signs.iter().any(|sign| self.text.contains(sign))
    }

    pub fn language(&self) -> Language {
        let words = self.interpreter();
        match words.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default() {
            name if name.starts_with("python") || name.starts_with("pypy") || name == "uv" => {
                Language::Python
            }
            "node" | "nodejs" if !extension(&self.path).ends_with("ts") => Language::JavaScript,
            "sh" | "bash" | "dash" | "zsh" | "ksh" => Language::Shell,
            _ => Language::Other,
        }
    }
}
