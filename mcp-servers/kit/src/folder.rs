//! Looking into folders that people fill.

use std::path::{Path, PathBuf};

/// What a folder holds that is not hidden, in the order of the names.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let found = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let shown = found.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths = Vec::from_iter(shown.map(|entry| entry.path()));
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}

/// The file called `name` in a folder, in any letter case.
pub fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    let is_it = |path: &PathBuf| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
    Some(folder.join(name))
        .filter(|path| path.exists())
        .or_else(|| children(folder).into_iter().find(is_it))
}

/// A folder that a package manager or Python fills.
pub fn is_installed_packages(path: &Path) -> bool {
    [".venv", "venv", "node_modules", "__pycache__"].iter().any(|name| path.ends_with(name))
}
