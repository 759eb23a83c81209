//! Where git keeps a project's repository, and what its config points to.

use crate::guarded::entries;
use std::fs;
use std::path::{Path, PathBuf};

/// Far more than a repository has, and an end to links that lead in a circle.
const MAX_MODULE_FOLDERS: usize = 5000;

pub fn own_folder(project: &Path) -> Option<PathBuf> {
    let dot_git = project.join(".git");
    let pointer = read(&dot_git);
    let target = pointer.as_ref().and_then(|text| text.strip_prefix("gitdir:"));
    target.map_or(dot_git, |target| project.join(target.trim())).canonicalize().ok()
}

/// The git folder elsewhere that a linked worktree or a submodule keeps its history in.
pub fn outside_folder(project: &Path) -> Option<PathBuf> {
    // The link back shows that git made this, and not whoever packed the folder.
    let own = own_folder(project).filter(|own| checkout(own).as_deref() == Some(project))?;
    own.ancestors().nth(if own.join("gitdir").exists() { 2 } else { 0 }).map(Into::into)
}

/// The files that a worktree's or a submodule's git folder belongs to.
pub fn checkout(folder: &Path) -> Option<PathBuf> {
    let of_worktree =
        read(&folder.join("gitdir")).and_then(|back| Some(Path::new(back.trim()).parent()?.into()));
    folder.join(of_worktree.or_else(|| settings(folder, "worktree").pop())?).canonicalize().ok()
}

/// `main`, and the git folders of its submodules at any depth.
pub fn with_modules(main: PathBuf) -> Vec<PathBuf> {
    let (mut waiting, mut folders) = (vec![main], Vec::new());
    for _ in 0..MAX_MODULE_FOLDERS {
        let Some(folder) = waiting.pop() else { break };
        let is_repository = folder.join("HEAD").exists() || folders.is_empty();
        waiting.extend(entries(&if is_repository {
            folder.join("modules")
        } else {
            folder.clone()
        }));
        folders.extend(is_repository.then_some(folder));
    }
    folders
}

/// The paths that a git folder's config gives for `key`, in any section.
pub fn settings(folder: &Path, key: &str) -> Vec<PathBuf> {
    let config = read(&folder.join("config")).unwrap_or_default();
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    let values = pairs.filter(|(name, _)| name.trim().eq_ignore_ascii_case(key));
    values.map(|(_, value)| value.trim().trim_matches('"').into()).collect()
}

fn read(file: &Path) -> Option<String> {
    let is_plain = file.metadata().is_ok_and(|found| found.is_file() && found.len() < 1 << 20);
    is_plain.then(|| fs::read_to_string(file).ok())?
}
