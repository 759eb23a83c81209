//! The files of a workspace that other programs would later run: git's config and hooks, and
//! editors' settings.

use crate::git;
use crate::manifest::MANIFEST;
use soft_canonicalize::soft_canonicalize;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// How many folders are searched for repositories, which bounds the cost to each command.
const MAX_FOLDERS: usize = 5000;

/// Whether writing `file`, a real path in `workspace`, could change what another program runs.
pub fn is_guarded(workspace: &Path, file: &Path) -> bool {
    let mut parts = file.strip_prefix(workspace).into_iter().flat_map(Path::iter);
    let names = || MANIFEST.guarded.iter().chain(&[".git"]);
    parts.any(|part| names().any(|name| part.eq_ignore_ascii_case(name)))
        || guarded_paths(workspace).iter().any(|path| file.starts_with(path))
}

/// The guarded paths, whether or not they exist, and the targets of those that are links.
pub fn guarded_paths(workspace: &Path) -> Vec<PathBuf> {
    let (mut paths, mut projects) = (Vec::new(), BTreeSet::new());
    for repository in repositories(workspace) {
        let main = git::outside_folder(&repository).or_else(|| git::own_folder(&repository));
        for folder in main.into_iter().flat_map(git::with_modules) {
            let project = git::checkout(&folder).unwrap_or(repository.clone());
            paths.extend(guarded_in_git(&folder, &project, workspace));
            projects.insert(project);
        }
        projects.insert(repository);
    }
    for project in projects {
        paths.extend(MANIFEST.guarded.iter().map(|name| project.join(name)));
        paths.extend(Some(project.join(".git")).filter(|it| it.is_symlink() || !it.is_dir()));
    }
    let links = paths.iter().filter(|path| path.is_symlink() && !path.ends_with(".git"));
    // A link whose target is missing would come alive once that is made.
    let targets: Vec<_> = links.filter_map(|link| soft_canonicalize(link).ok()).collect();
    paths.extend(targets);
    paths.retain(|path| !workspace.starts_with(path));
    paths
}

fn guarded_in_git(folder: &Path, project: &Path, workspace: &Path) -> Vec<PathBuf> {
    let names = |folder: &Path| {
        Vec::from_iter(MANIFEST.guarded_in_git.iter().map(|name| folder.join(name)))
    };
    let mut paths = names(folder);
    for worktree in entries(&folder.join("worktrees")) {
        // git would take one whose files it cannot see for abandoned, and prune it.
        let is_visible = git::checkout(&worktree).is_some_and(|files| files.starts_with(workspace));
        paths.extend(if is_visible { names(&worktree) } else { vec![worktree] });
    }
    let hooks = git::settings(folder, "hooksPath").into_iter().map(|path| project.join(path));
    let includes = git::settings(folder, "path").into_iter().map(|path| folder.join(path));
    paths.extend(hooks.chain(includes).filter_map(|path| soft_canonicalize(path).ok()));
    paths.extend(entries(&folder.join("hooks")).filter(|hook| hook.is_symlink()));
    paths
}

/// The workspace, and the repositories up to two folders down.
fn repositories(workspace: &Path) -> Vec<PathBuf> {
    let subfolders = |folder: &Path| {
        let found = fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !(name.starts_with('.') || name == "node_modules" || name == "target")
        });
        found.map(|entry| entry.path())
    };
    let children: Vec<_> = subfolders(workspace).take(MAX_FOLDERS).collect();
    let grandchildren = children.iter().flat_map(|child| subfolders(child));
    let nested = children.iter().cloned().chain(grandchildren).take(MAX_FOLDERS);
    [workspace.into()]
        .into_iter()
        .chain(nested.filter(|folder| folder.join(".git").exists()))
        .collect()
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
