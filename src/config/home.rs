//! Where khabot keeps things.

use super::digest;
use crate::platform::files;
use anyhow::{Context, Result};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const STARTER_SETTINGS: &str = include_str!("../../manifests/settings.jsonc");
/// A socket address holds 108 bytes on Linux and 104 on macOS.
const MAX_SOCKET_PATH: usize = 100;

#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    pub const VARIABLE: &str = "KHABOT_HOME";

    /// Finds the home, creating it on first use.
    pub fn open() -> Result<Self> {
        let path = match std::env::var_os(Self::VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => path.into(),
            None => Self::usual().context("cannot find your home\nhint: set KHABOT_HOME")?,
        };
        files::create_private_folder(&path)?;
        Ok(Self(path.canonicalize()?))
    }

    pub fn is_usual(&self) -> bool {
        Self::usual().and_then(|path| path.canonicalize().ok()).as_ref() == Some(&self.0)
    }

    fn usual() -> Option<PathBuf> {
        Some(std::env::home_dir()?.join(".khabot"))
    }

    /// Adds what a new home lacks.
    pub fn furnish(&self) -> Result<()> {
        files::create_private_folder(&self.scratch())?;
        files::create_private_folder(&self.0.join("logs/servers"))?;
        // It may be a link that leads nowhere yet, which must not keep the hub from starting.
        _ = files::create_private_folder(&self.tools());
        if self
            .settings()
            .symlink_metadata()
            .is_err_and(|error| error.kind() == ErrorKind::NotFound)
        {
            files::replace(&self.settings(), STARTER_SETTINGS.as_bytes())?;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn settings(&self) -> PathBuf {
        self.0.join("settings.json")
    }

    pub fn tools(&self) -> PathBuf {
        self.0.join("tools")
    }

    pub fn models(&self) -> PathBuf {
        self.0.join("models")
    }

    pub fn index(&self) -> PathBuf {
        self.0.join("index")
    }

    pub fn results(&self) -> PathBuf {
        self.0.join("results")
    }

    pub fn agents(&self) -> PathBuf {
        self.0.join("agents")
    }

    pub fn skills(&self) -> PathBuf {
        self.0.join("skills")
    }

    pub fn prompt(&self) -> PathBuf {
        self.0.join("prompt")
    }

    /// Has what `uninstall` needs.
    pub fn editors(&self) -> PathBuf {
        self.0.join("editors")
    }

    pub fn evals(&self) -> PathBuf {
        self.0.join("evals")
    }

    pub fn schedules(&self) -> PathBuf {
        self.0.join("schedules")
    }

    /// Has an empty file for each task that a new daemon must take up.
    pub fn unfinished_tasks(&self) -> PathBuf {
        self.0.join("tasks/unfinished")
    }

    pub fn blobs(&self) -> PathBuf {
        self.0.join("blobs")
    }

    /// What no sandbox may reach: the home, and where its socket may be.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        vec![self.0.clone(), spare_socket_folder()]
    }

    pub fn token(&self) -> PathBuf {
        self.0.join("token")
    }

    pub fn lock(&self) -> PathBuf {
        self.0.join("daemon.lock")
    }

    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    pub fn catalogs(&self) -> PathBuf {
        self.0.join("catalog")
    }

    pub fn trust(&self) -> PathBuf {
        self.0.join("trust.json")
    }

    pub fn secrets(&self) -> PathBuf {
        self.0.join("secrets.json")
    }

    pub fn tokens(&self) -> PathBuf {
        self.0.join("tokens.json")
    }

    pub fn approvals(&self) -> PathBuf {
        self.0.join("approved")
    }

    pub fn hub_log(&self) -> PathBuf {
        self.0.join("logs/khabot.log")
    }

    pub fn audit_log(&self) -> PathBuf {
        self.0.join("logs/audit.jsonl")
    }

    pub fn server_log(&self, server: &str) -> PathBuf {
        self.0.join(format!("logs/servers/{}.log", Self::file_name(server)))
    }

    /// For something that the user has named.
    pub fn file_name(name: &str) -> String {
        let encoded: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
        if encoded.len() > 200 { digest(name) } else { encoded }
    }

    pub fn socket(&self) -> Result<PathBuf> {
        let inside = self.0.join("daemon.sock");
        if inside.as_os_str().len() <= MAX_SOCKET_PATH {
            return Ok(inside);
        }
        let folder = spare_socket_folder();
        files::claim_private_folder(&folder)?;
        Ok(folder.join(digest(&self.0.to_string_lossy()) + ".sock"))
    }
}

/// Not under TMPDIR, on which an editor and a terminal may disagree.
fn spare_socket_folder() -> PathBuf {
    format!("/tmp/khabot-{}", files::user_id()).into()
}
