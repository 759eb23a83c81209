//! A fresh copy of a case's workspace, and what a run has changed in it.

use crate::models::tape::Entry;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

/// Of one changed file that a recording keeps.
const MAX_KEPT: u64 = 1 << 20;

/// Links stay links.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_dir() {
        fs::create_dir_all(to)?;
        return fs::read_dir(from)?.try_for_each(|entry| {
            entry.map(|entry| copy(&entry.path(), &to.join(entry.file_name())))?
        });
    }
    let copied = match kind.is_symlink() {
        true => fs::read_link(from).and_then(|target| std::os::unix::fs::symlink(target, to)),
        false if kind.is_file() => fs::copy(from, to).map(drop),
        false => Ok(()),
    };
    copied.with_context(|| format!("cannot copy {}", from.display()))
}

/// By their paths from `root`.
pub fn entries(root: &Path) -> BTreeMap<String, Entry> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_name() != ".git")
        {
            let (path, Ok(facts)) = (entry.path(), entry.metadata()) else { continue };
            let (is_folder, mode, size) = (
                facts.is_dir(),
                facts.permissions().mode() & 0o777,
                if facts.is_file() { facts.len() } else { 0 },
            );
            let text = (facts.is_file() && size <= MAX_KEPT)
                .then(|| fs::read_to_string(&path).ok())
                .flatten();
            found.extend(
                path.strip_prefix(root)
                    .ok()
                    .and_then(Path::to_str)
                    .map(|name| (name.into(), Entry { is_folder, mode, size, text })),
            );
            folders.extend(is_folder.then_some(path));
        }
    }
    found
}

/// None stands for what is gone.
pub fn changes(before: &BTreeMap<String, Entry>, root: &Path) -> BTreeMap<String, Option<Entry>> {
    let after = entries(root);
    let names =
        before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name));
    names.map(|name| (name.clone(), after.get(name).cloned())).collect()
}

/// A file whose text was not kept comes back empty.
pub fn redo(
    changes: &BTreeMap<String, Option<Entry>>,
    root: &Path,
    filled: impl Fn(&str) -> String,
) -> Result<()> {
    for (name, entry) in changes {
        let path = root.join(name);
        let is_inside = soft_canonicalize::soft_canonicalize(path.with_file_name(""))?
            .starts_with(root)
            && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(
            is_inside && !name.is_empty(),
            "the recording has `{name}`, which is outside the workspace"
        );
        _ = fs::remove_file(&path);
        match entry {
            None => _ = fs::remove_dir_all(&path),
            Some(Entry { is_folder, mode, text, .. }) => {
                if *is_folder {
                    fs::create_dir_all(&path)?
                } else {
                    fs::write(&path, filled(text.as_deref().unwrap_or_default()))?
                }
                fs::set_permissions(&path, fs::Permissions::from_mode(mode & 0o777))?;
            }
        }
    }
    Ok(())
}
