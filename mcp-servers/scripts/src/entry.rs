//! Which files in a folder are scripts, and when they change. It opens none of them.

use crate::Problem;
use khabot_kit::folder::{children, find, is_installed_packages};
use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const MANIFEST: &str = "tool.json";
const MAIN_FILES: [&str; 5] = ["index.js", "index.mjs", "index.cjs", "main.py", "run.sh"];
/// How many of a folder's files are looked at for changes, the nearest first.
const MAX_WATCHED: usize = 500;
/// What lies beside scripts, and editors' leavings.
const NOT_SCRIPTS: [&str; 24] = [
    "bak", "cfg", "csv", "db", "ini", "jpg", "json", "jsonl", "lock", "log", "md", "orig", "pdf",
    "png", "pyc", "rst", "sqlite", "swp", "tmp", "toml", "txt", "xml", "yaml", "yml",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub path: PathBuf,
    /// Changes when the script is saved.
    pub revision: u64,
}

#[derive(Clone, Default, PartialEq)]
pub struct Listing {
    pub entries: Vec<Entry>,
    pub problems: Vec<Problem>,
}

impl Listing {
    pub fn of(folder: &Path) -> Self {
        let paths = children(folder);
        // Any script may import the helpers, whose names start with `_`.
        let helpers = paths.iter().filter(|path| file_name(path).starts_with('_'));
        let shared = stamp(
            helpers.filter(|path| !is_installed_packages(path)).flat_map(|path| sources(path)),
        );
        let (mut entries, mut problems) = (BTreeMap::<String, Entry>::new(), Vec::new());
        for path in paths.into_iter().filter(|path| is_candidate(path)) {
            let mut entry = Entry::at(path);
            entry.revision ^= shared;
            match entries.get(&entry.name) {
                None => _ = entries.insert(entry.name.clone(), entry),
                Some(first) => {
                    let what = format!("`{}` has the same name", file_name(&first.path));
                    problems.push(Problem::new(what, "rename one of them").in_file(&entry.path));
                }
            }
        }
        Self { entries: entries.into_values().collect(), problems }
    }
}

impl Entry {
    pub fn at(path: PathBuf) -> Self {
        let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
        let name = name.unwrap_or_default().to_string_lossy().into();
        Self { name, revision: stamp(sources(&path)), path }
    }
}

pub fn main_file(folder: &Path) -> Option<PathBuf> {
    MAIN_FILES.iter().find_map(|name| find(folder, name))
}

pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_candidate(path: &Path) -> bool {
    let name = file_name(path);
    !(name.is_empty()
        || name.starts_with(['_', '#'])
        || name.ends_with('~')
        || name.contains(char::is_control)
        || ["LICENSE", "README", "Makefile"].iter().any(|other| name.eq_ignore_ascii_case(other))
        || is_installed_packages(path)
        || NOT_SCRIPTS.contains(&&*extension(path)))
}

/// Empty for a name that is not UTF-8.
fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Data files are left out, as a script that writes one must not restart itself.
fn sources(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    let (mut sources, mut waiting) = (Vec::new(), VecDeque::from(children(path)));
    for _ in 0..MAX_WATCHED {
        let Some(next) = waiting.pop_front() else { break };
        if crate::run::interpreter_for(&next).is_some()
            || file_name(&next).eq_ignore_ascii_case(MANIFEST)
        {
            sources.push(next);
        } else if next.extension().is_none() && !is_installed_packages(&next) {
            waiting.extend(children(&next));
        }
    }
    sources
}

fn stamp(files: impl IntoIterator<Item = PathBuf>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for file in files {
        let found = file.metadata().ok();
        let facts = found.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        (file, facts).hash(&mut hasher);
    }
    hasher.finish()
}
