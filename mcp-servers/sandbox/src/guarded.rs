//! The files of a workspace that other programs would later run: git's config and hooks, and
//! editors' settings.

use crate::manifest::MANIFEST;
use std::fs;
use std::path::{Path, PathBuf};

/// How many folders are searched for repositories, which bounds the cost to each command.
const MAX_FOLDERS: usize = 1000;

/// Whether writing `file`, a real path in `workspace`, could change what another program runs.
pub fn is_guarded(workspace: &Path, file: &Path) -> bool {
    let mut parts = file.strip_prefix(workspace).into_iter().flat_map(Path::iter);
    let names = || MANIFEST.guarded.iter().chain(&[".git"]);
    parts.any(|part| names().any(|name| part.eq_ignore_ascii_case(name)))
        || guarded_paths(workspace).iter().any(|path| file.starts_with(path))
}

/// The guarded paths, whether or not they exist, and the targets of those that are links.
pub fn guarded_paths(workspace: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for project in projects(workspace) {
        paths.extend(MANIFEST.guarded.iter().map(|name| project.join(name)));
        let dot_git = project.join(".git");
        for folder in git_folders(&project) {
            paths.extend(MANIFEST.guarded_in_git.iter().map(|name| folder.join(name)));
            paths.extend(entries(&folder.join("hooks")).filter(|hook| hook.is_symlink()));
        }
        if dot_git.is_symlink() || !dot_git.is_dir() {
            paths.push(dot_git);
        }
    }
    let links = paths.iter().filter(|path| path.is_symlink() && !path.ends_with(".git"));
    let targets: Vec<_> = links.filter_map(|link| real_target(link)).collect();
    paths.extend(targets);
    paths
}

/// A link whose target is missing would come alive once that is made.
fn real_target(link: &Path) -> Option<PathBuf> {
    soft_canonicalize::soft_canonicalize(link).ok()
}

/// The git folder of the repository that `workspace` is a linked worktree of.
pub fn main_git_folder(workspace: &Path) -> Option<PathBuf> {
    let own = git_folder(workspace)?;
    // The link back shows that git made this, and not whoever packed the folder.
    let back = fs::read_to_string(own.join("gitdir")).ok()?;
    let is_linked = own.join(back.trim()).canonicalize().ok()? == workspace.join(".git");
    own.ancestors().nth(2).filter(|_| is_linked).map(Into::into)
}

/// The workspace, its submodules, and the repositories up to two folders down.
fn projects(workspace: &Path) -> Vec<PathBuf> {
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
    let modules = workspace.join(".gitmodules");
    let modules = modules.is_file().then(|| fs::read_to_string(modules).ok()).flatten();
    let submodules = modules.iter().flat_map(|text| text.lines()).filter_map(|line| {
        workspace.join(line.trim().strip_prefix("path = ")?).canonicalize().ok()
    });
    let nested = submodules.chain(children.iter().cloned()).chain(grandchildren).take(MAX_FOLDERS);
    let repositories =
        nested.filter(|folder| folder.starts_with(workspace) && folder.join(".git").exists());
    [workspace.into()].into_iter().chain(repositories).collect()
}

fn git_folder(project: &Path) -> Option<PathBuf> {
    let dot_git = project.join(".git");
    if !dot_git.is_file() {
        return dot_git.canonicalize().ok();
    }
    let pointer = fs::read_to_string(dot_git).ok()?;
    project.join(pointer.strip_prefix("gitdir:")?.trim()).canonicalize().ok()
}

/// A project's main git folder, and those of its worktrees.
fn git_folders(project: &Path) -> Vec<PathBuf> {
    let Some(main) = main_git_folder(project).or_else(|| git_folder(project)) else {
        return Vec::new();
    };
    entries(&main.join("worktrees")).chain([main]).collect()
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
