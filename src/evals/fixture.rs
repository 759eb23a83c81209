//! A fresh copy of a case's workspace, and what a run has changed in it.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs;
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

/// The small text files, by their paths from `root`.
pub fn texts(root: &Path) -> BTreeMap<String, String> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_name() != ".git")
        {
            let (path, Ok(facts)) = (entry.path(), entry.metadata()) else { continue };
            let text = (facts.is_file() && facts.len() <= MAX_KEPT)
                .then(|| fs::read_to_string(&path).ok())
                .flatten();
            found.extend(
                path.strip_prefix(root).ok().and_then(Path::to_str).map(String::from).zip(text),
            );
            folders.extend(facts.is_dir().then_some(path));
        }
    }
    found
}

/// None stands for a file that is gone.
pub fn changes(before: &BTreeMap<String, String>, root: &Path) -> BTreeMap<String, Option<String>> {
    let gone =
        before.keys().filter(|name| !root.join(name).exists()).map(|name| (name.clone(), None));
    texts(root)
        .into_iter()
        .filter(|(name, text)| before.get(name) != Some(text))
        .map(|(name, text)| (name, Some(text)))
        .chain(gone)
        .collect()
}

pub fn redo(changes: &BTreeMap<String, Option<String>>, root: &Path) -> Result<()> {
    for (name, text) in changes {
        let path = soft_canonicalize::soft_canonicalize(root.join(name))?;
        let is_inside = path.starts_with(root)
            && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside, "the recording has `{name}`, which is outside the workspace");
        match text {
            Some(text) => path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, text))?,
            None => _ = fs::remove_file(path),
        }
    }
    Ok(())
}
