//! Keeps every path inside the workspace.

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder, WalkState};
use khabot_kit::{Ask, Call, Place};
use soft_canonicalize::soft_canonicalize;
use std::path::{Path, PathBuf};

pub struct Workspace {
    pub root: PathBuf,
    hidden: Vec<PathBuf>,
}

impl Workspace {
    pub fn new(root: PathBuf, hidden: &[PathBuf]) -> Self {
        // The scratch workspace is itself inside a hidden folder.
        let hidden = hidden.iter().filter(|folder| folder.starts_with(&root)).cloned().collect();
        Self { root, hidden }
    }

    /// The real path, from the root, of what `path` names or would name.
    pub fn resolve(&self, path: &str) -> Result<PathBuf> {
        ensure!(
            !Path::new(path).starts_with("~"),
            "`~` is not expanded; give a path in the workspace"
        );
        // The first pass leaves the links that follow a `missing/..`.
        let real = soft_canonicalize(soft_canonicalize(self.root.join(path))?)?;
        ensure!(
            !self.hidden.iter().any(|folder| real.starts_with(folder)),
            "it is in khabot's own home"
        );
        let relative = real.strip_prefix(&self.root).ok();
        let outside = || format!("it is outside the workspace, {}", self.root.display());
        Ok(relative.with_context(outside)?.into())
    }

    pub fn find(&self, path: &str) -> Result<Place> {
        Ok(Place::find(&self.root, &self.resolve(path)?)?)
    }

    /// Like `resolve`, for a file that is to change.
    pub fn resolve_writable(&self, path: &str, call: &Call) -> Result<PathBuf> {
        let relative = self.resolve(path)?;
        if khabot_sandbox::is_guarded(&self.root, &self.root.join(&relative)) {
            let path = relative.display().to_string();
            let reason = format!("git or an editor may run what {path} says.");
            call.require_approval(Ask { reason, subjects: vec![path] })?;
        }
        Ok(relative)
    }

    /// Visits the files under `path` in parallel, until `visit` says to stop. It follows no link,
    /// and skips what git ignores.
    pub fn walk<Visit: FnMut(&DirEntry) -> WalkState + Send>(
        &self,
        path: &str,
        pattern: Option<&str>,
        call: &Call,
        visitor: impl Fn() -> Visit,
    ) -> Result<()> {
        let start = self.root.join(self.resolve(path)?);
        start.metadata()?;
        let is_negated = pattern.is_some_and(|pattern| pattern.starts_with('!'));
        let pattern =
            pattern.map(|pattern| self.glob(&pattern[is_negated.into()..])).transpose()?;
        let is_wanted = |entry: &DirEntry| {
            let inside = entry.path().strip_prefix(&start).unwrap_or(entry.path());
            let names = [inside, self.relative(entry.path())];
            entry.file_type().is_some_and(|kind| !kind.is_dir())
                && pattern
                    .as_ref()
                    .is_none_or(|glob| names.iter().any(|name| glob.is_match(name)) != is_negated)
        };
        let hidden = self.hidden.clone();
        let mut walk = WalkBuilder::new(&start);
        let is_in_repository = self.root.ancestors().any(|folder| folder.join(".git").exists());
        walk.require_git(is_in_repository).parents(is_in_repository);
        walk.hidden(false).ignore(false).filter_entry(move |entry| {
            entry.file_name() != ".git" && !hidden.iter().any(|folder| folder == entry.path())
        });
        walk.build_parallel().run(|| {
            let (mut visit, is_wanted) = (visitor(), &is_wanted);
            Box::new(move |entry| match entry {
                _ if call.is_cancelled() => WalkState::Quit,
                Ok(entry) if is_wanted(&entry) => visit(&entry),
                _ => WalkState::Continue,
            })
        });
        Ok(())
    }

    /// As in `.gitignore`, a pattern with no slash matches at any depth.
    fn glob(&self, pattern: &str) -> Result<GlobMatcher> {
        let relative = self.relative(pattern.as_ref()).to_string_lossy();
        let pattern = match relative.strip_prefix("./").unwrap_or(&relative) {
            anchored if pattern.contains('/') => anchored.into(),
            name => format!("**/{name}"),
        };
        Ok(GlobBuilder::new(&pattern).literal_separator(true).build()?.compile_matcher())
    }

    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}
