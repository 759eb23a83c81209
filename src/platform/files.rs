//! Files and folders that only their owner can read, and that are never seen half written.

use anyhow::{Context, Result, ensure};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

pub fn create_private_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create {}", path.display()))
}

/// For a folder in a place where any user could have made it first.
pub fn claim_private_folder(path: &Path) -> Result<()> {
    create_private_folder(path)?;
    let found = fs::symlink_metadata(path)?;
    ensure!(
        found.is_dir() && found.uid() == user_id() && found.mode() & 0o077 == 0,
        "{} is not a folder that only you can use\nhint: remove it",
        path.display()
    );
    Ok(())
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn open_for_appending(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

/// Replaces a file that can be made again, so it is not worth a wait for the disk.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    replace_with(path, |file| file.write_all(content))
}

/// Replaces a file that cannot be made again, and waits until it is on disk.
pub fn replace_durably(path: &Path, content: &[u8]) -> Result<()> {
    fill_durably(path, |file| file.write_all(content))
}

/// The same for content that is too large to hold.
pub fn fill_durably(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    replace_with(path, |file| fill(file).and_then(|()| file.sync_all()))?;
    Ok(path.parent().map_or(Ok(()), sync_folder)?)
}

/// Whether it is the half-written replacement of some file.
pub fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"))
}

/// Removes a temporary file or folder that a killed process left behind.
pub fn remove_if_abandoned(path: &Path) {
    let age = || path.metadata().ok()?.modified().ok()?.elapsed().ok();
    if is_temporary(path) && age().is_some_and(|age| age.as_secs() > 3600) {
        _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
}

/// Waits until the names in a folder are on disk.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Moves a file or a folder, even through a link to another disk.
pub fn transfer(from: &Path, to: &Path) -> Result<()> {
    let moved = match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            let status = std::process::Command::new("mv").arg("--").args([from, to]).status()?;
            status.success().then_some(()).ok_or(error)
        }
        moved => moved,
    };
    moved.with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

/// A symbolic link stays a link, and the file keeps its mode.
fn replace_with(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = target.parent().context("a file has a folder")?;
    create_private_folder(folder)?;
    let write = || {
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = fs::metadata(&target) {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        fill(temporary.as_file_mut())?;
        io::Result::Ok(temporary.persist(&target)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
