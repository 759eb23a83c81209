//! Who is calling, and from where. Every call carries this.

use crate::config::{Environment, Exposure, Home, Terms};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// What a client says about its surroundings when it attaches.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// Named outright, by `--workspace`.
    pub workspace: Option<PathBuf>,
    /// The working directory.
    pub folder: Option<PathBuf>,
    pub environment: Arc<Environment>,
}

#[derive(Clone)]
pub struct Caller {
    /// Whose credentials the call was made with.
    pub principal: Arc<str>,
    /// When its token was made. What an earlier token of that name did is not its own.
    pub since: Option<jiff::Timestamp>,
    /// One number for each attached client.
    pub client: u64,
    pub origin: Origin,
    /// None for the owner's own commands, which see everything.
    pub profile: Option<String>,
    /// Chosen by the client, over its profile's.
    pub exposure: Option<Exposure>,
    /// The limits of the token that the call came with.
    pub limiter: Option<Arc<super::Limiter>>,
    /// None if the caller is in no project, and gets the scratch folder.
    pub workspace: Option<PathBuf>,
    /// The folders that the client declared as its roots.
    pub roots: Vec<PathBuf>,
    pub agent: Option<Arc<Acting>>,
}

/// The agent that makes a caller's calls.
pub struct Acting {
    pub name: String,
    pub task: String,
    pub session: String,
    pub transcript: PathBuf,
    pub terms: Arc<Terms>,
    pub tap: Option<Arc<dyn super::Tap>>,
}

impl Caller {
    pub const OWNER: &str = "owner";

    pub fn new_number() -> u64 {
        static LAST: AtomicU64 = AtomicU64::new(0);
        LAST.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn owner(origin: Origin) -> Self {
        Self::new(Self::OWNER.into(), origin)
    }

    pub fn new(principal: Arc<str>, origin: Origin) -> Self {
        let client = Self::new_number();
        Self {
            principal,
            client,
            workspace: workspace(&origin, None),
            origin,
            profile: None,
            exposure: None,
            limiter: None,
            roots: Vec::new(),
            agent: None,
            since: None,
        }
    }

    pub fn tap(&self) -> Option<&(dyn super::Tap + 'static)> {
        self.agent.as_ref()?.tap.as_deref()
    }

    pub fn is_owner(&self) -> bool {
        &*self.principal == Self::OWNER
    }

    pub fn with_roots(&self, roots: Vec<PathBuf>) -> Self {
        let workspace = workspace(&self.origin, roots.first().map(PathBuf::as_path));
        Self { workspace, roots, ..self.clone() }
    }

    /// The same caller, outside any project.
    pub(super) fn in_scratch(&self) -> Self {
        Self { workspace: None, roots: Vec::new(), ..self.clone() }
    }

    pub fn folder(&self, home: &Home) -> PathBuf {
        self.workspace.clone().unwrap_or_else(|| home.scratch())
    }
}

fn workspace(origin: &Origin, first_root: Option<&Path>) -> Option<PathBuf> {
    let real = |path: &Path| {
        path.is_absolute().then(|| path.canonicalize().ok()).flatten().filter(|path| path.is_dir())
    };
    let user_home = origin.environment.get("HOME").and_then(|home| real(home.as_ref()));
    let is_project = |path: &Path| path.parent().is_some() && Some(path) != user_home.as_deref();
    let enclosing = || {
        let folder = real(origin.folder.as_ref()?)?;
        // A home that is itself a repository, for dotfiles, does not swallow the folders in it.
        let mut projects = folder.ancestors().take_while(|path| is_project(path));
        Some(projects.find(|path| path.join(".git").exists()).unwrap_or(&folder).into())
    };
    // A caller with no folder of its own has only borrowed the daemon's environment.
    let project =
        origin.folder.as_ref().and(origin.environment.get("CLAUDE_PROJECT_DIR")).map(Path::new);
    let named = [origin.workspace.as_deref(), first_root, project];
    named.into_iter().flatten().find_map(real).or_else(enclosing).filter(|path| is_project(path))
}
