//! A fresh copy of a case's workspace, and what a run has changed in it.

use crate::models::tape::Entry;
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path};
use walkdir::WalkDir;

/// Of one changed file that a recording keeps.
const MAX_KEPT: u64 = 1 << 20;

/// Links stay links.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let (source, kind) = (entry.path(), entry.file_type());
        let target = to.join(source.strip_prefix(from)?);
        let copied = match () {
            () if kind.is_dir() => fs::create_dir_all(target),
            () if kind.is_symlink() => fs::read_link(source).and_then(|link| symlink(link, target)),
            () if kind.is_file() => fs::copy(source, target).map(drop),
            () => Ok(()),
        };
        copied.with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

/// By their paths from `root`.
pub fn entries(root: &Path) -> BTreeMap<String, Entry> {
    let walk = WalkDir::new(root).min_depth(1).into_iter();
    let found =
        walk.filter_entry(|entry| entry.file_name() != ".git").flatten().filter_map(|entry| {
            let (path, facts) = (entry.path(), entry.metadata().ok()?);
            let size = if facts.is_file() { facts.len() } else { 0 };
            let (text, base64) =
                match khabot_kit::file::bytes(path, MAX_KEPT).map(String::from_utf8) {
                    Ok(Ok(text)) if facts.is_file() => (Some(text), None),
                    Ok(Err(binary)) if facts.is_file() => {
                        (None, Some(BASE64_STANDARD.encode(binary.as_bytes())))
                    }
                    _ => (None, None),
                };
            let (is_folder, mode) = (facts.is_dir(), facts.permissions().mode() & 0o777);
            Some((
                path.strip_prefix(root).ok()?.to_str()?.into(),
                Entry { is_folder, mode, size, text, base64 },
            ))
        });
    found.collect()
}

/// None stands for what is gone.
pub fn changes(before: &BTreeMap<String, Entry>, root: &Path) -> BTreeMap<String, Option<Entry>> {
    let after = entries(root);
    let names =
        before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name));
    names.map(|name| (name.clone(), after.get(name).cloned())).collect()
}

/// Whether `redo` can bring back all of them.
pub fn are_whole(changes: &BTreeMap<String, Option<Entry>>) -> bool {
    let is_kept = |entry: &Entry| entry.size == 0 || entry.text.is_some() || entry.base64.is_some();
    changes.values().flatten().all(is_kept)
}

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
            Some(Entry { is_folder, mode, text, base64, .. }) => {
                if *is_folder {
                    fs::create_dir_all(&path)?
                } else if let Some(bytes) = base64 {
                    fs::write(&path, BASE64_STANDARD.decode(bytes)?)?
                } else {
                    fs::write(&path, filled(text.as_deref().unwrap_or_default()))?
                }
                fs::set_permissions(&path, fs::Permissions::from_mode(mode & 0o777))?;
            }
        }
    }
    Ok(())
}
