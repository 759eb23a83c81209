//! The PATH of the user's login shell, which programs started from a desktop do not get.

use super::keeper::{Program, Tree};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, BufReader};

const DEADLINE: Duration = Duration::from_secs(3);
const MARKER: &str = "khabot-path=";

/// Folders that a desktop session has on its PATH before any profile has run.
const SYSTEM_FOLDERS: [&str; 9] = [
    "/bin",
    "/sbin",
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/games",
    "/usr/local/games",
    "/snap/bin",
];

pub fn is_bare(path: &str) -> bool {
    path.split(':').all(|folder| folder.is_empty() || SYSTEM_FOLDERS.contains(&folder))
}

/// Asks the shell, under a keeper because profiles hang and leave processes behind.
pub async fn login_path(env: BTreeMap<String, String>) -> Option<String> {
    let program = Program {
        sandbox: None,
        executable: env.get("SHELL").map_or("/bin/sh", String::as_str).into(),
        // Interactive too, because version managers install themselves in `.bashrc` or `.zshrc`.
        // Profiles print things, hence the marker. The inner `sh` suits every kind of shell.
        args: ["-i", "-l", "-c", &format!("/bin/sh -c 'echo; echo \"{MARKER}$PATH\"'")]
            .map(String::from)
            .into(),
        folder: env.get("HOME").map_or("/", String::as_str).into(),
        env,
    };
    let (tree, pipes) = Tree::start(&program).await.ok()?;
    drop(pipes.stdin);
    let find = async {
        let mut lines = BufReader::new(pipes.stdout).split(b'\n');
        loop {
            let line = lines.next_segment().await.ok()??;
            if let Some(path) = line.strip_prefix(MARKER.as_bytes()) {
                return String::from_utf8(path.into()).ok();
            }
        }
    };
    let path = tokio::time::timeout(DEADLINE, find).await.ok().flatten();
    tokio::spawn(tree.end());
    path
}
