//! Decides what appears where in a sandbox's root.

use crate::Sandbox;
use crate::git;
use crate::guarded::entries;
use crate::manifest::MANIFEST;
use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    Hidden,
}

#[derive(Default)]
pub struct Layout {
    /// By real path, so a folder comes before what is in it. The deepest mount decides.
    pub mounts: BTreeMap<PathBuf, Access>,
    /// Other names for some of those, such as `/bin`.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Layout {
    pub fn new(sandbox: &Sandbox, program: &Path, guarded: &[PathBuf]) -> Self {
        let Sandbox { policy, workspace, .. } = sandbox;
        let known = |list: &[&str]| Vec::from_iter(list.iter().filter_map(|path| expand(path)));
        let mut wanted = Self::default();
        // A command could turn what is in the workspace into a link, for the next one to follow.
        let outside = |mut paths: Vec<PathBuf>| {
            paths.retain(|path| {
                path.strip_prefix(workspace).map_or(true, |rest| rest.starts_with(".."))
            });
            paths
        };
        wanted.add(Access::Read, outside(known(&MANIFEST.readable)));
        wanted.add(Access::Read, outside(toolchains(program)));
        wanted.add(Access::Hidden, known(&MANIFEST.credentials));
        wanted.add(Access::Read, outside(policy.read.clone()));
        wanted.add(Access::Write, outside(policy.write.clone()));
        wanted.add(
            Access::Write,
            git::outside_folder(workspace).into_iter().chain([workspace.clone()]),
        );
        wanted.add(Access::Hidden, policy.hidden.clone());

        let mut layout = Self { links: wanted.links, ..Self::default() };
        for (path, access) in wanted.mounts {
            match (layout.access(&path), access) {
                (Access::Write, Access::Hidden) => layout.protect(&path, access),
                // A folder on the PATH, say, must not make part of the workspace read-only.
                (Access::Write, _) => {}
                (around, _) if around == access => {}
                _ => _ = layout.mounts.insert(path, access),
            }
        }
        for path in guarded.iter().filter(|path| path.symlink_metadata().is_ok()) {
            if layout.access(path) == Access::Write {
                layout.protect(path, Access::Read);
            }
        }
        layout
    }

    /// Whether the command could create or replace it, but for a mount on the path itself.
    pub fn is_exposed(&self, path: &Path) -> bool {
        path.parent().is_some_and(|folder| self.access(folder) == Access::Write)
    }

    fn access(&self, path: &Path) -> Access {
        let nearest = path.ancestors().find_map(|folder| self.mounts.get(folder));
        nearest.copied().unwrap_or(Access::Hidden)
    }

    fn add(&mut self, access: Access, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            let Ok(real) = path.canonicalize() else { continue };
            if real.parent().is_none() {
                let is_shared =
                    |path: &PathBuf| !["/dev", "/proc"].map(Path::new).contains(&&**path);
                self.add(access, Vec::from_iter(entries(&real).filter(is_shared)));
                continue;
            }
            if real != path && access != Access::Hidden {
                self.links.push((path, real.clone()));
            }
            self.mounts.insert(real, access);
        }
    }

    /// The folders above it become mounts too, which cannot be renamed to make room for a copy.
    fn protect(&mut self, path: &Path, access: Access) {
        // No file can be renamed into a mount, so a nested repository is left free to move whole.
        let is_free = |above: &Path| access == Access::Read && above.join(".git").exists();
        let above = path
            .ancestors()
            .skip(1)
            .take_while(|above| !self.mounts.contains_key(*above) && !is_free(above));
        self.mounts.extend(Vec::from_iter(above.map(|above| (above.into(), Access::Write))));
        self.mounts.insert(path.into(), access);
    }
}

/// Fills in a leading `~` or `$NAME`.
fn expand(path: &str) -> Option<PathBuf> {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let Some(name) = first.strip_prefix('$').or((first == "~").then_some("HOME")) else {
        return Some(path.into());
    };
    Some(Path::new(&env::var_os(name)?).join(rest)).filter(|path| is_specific(path))
}

/// Whether it names less than all of the user's files.
fn is_specific(path: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let home = real(&env::home_dir().unwrap_or_else(|| "/".into()));
    path.is_absolute() && !home.starts_with(real(path))
}

/// The program and the folders on the PATH, with the libraries that are installed beside them.
fn toolchains(program: &Path) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let own_bin = program.parent().filter(|folder| folder.ends_with("bin")).map(PathBuf::from);
    let mut paths = vec![program.into()];
    for folder in env::split_paths(&path).chain(own_bin) {
        if let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin")) {
            let parts = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
            let beside = parts.iter().map(|part| prefix.join(part));
            paths.extend(beside.filter(|_| is_specific(prefix)));
        }
        paths.push(folder);
    }
    paths.retain(|path: &PathBuf| is_specific(path));
    paths
}
