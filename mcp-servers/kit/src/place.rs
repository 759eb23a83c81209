//! A file's place in an open folder. What is checked by path stays true when it is used, since
//! no link is followed from then on.

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, AtFlags, Mode, OFlags, accessat, mkdirat, openat, renameat, unlinkat};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

/// The largest file that is changed in memory.
pub const MAX_UPDATED: u64 = 64 << 20;

pub struct Place {
    folder: File,
    name: OsString,
}

impl Place {
    /// `relative` has no links and no `..`.
    pub fn find(root: &Path, relative: &Path) -> io::Result<Self> {
        Self::walk(root, relative, |_, _| Ok(()))
    }

    /// The same, making the folders on the way.
    pub fn prepare(root: &Path, relative: &Path) -> io::Result<Self> {
        Self::walk(root, relative, |folder, name| mkdirat(folder, name, Mode::from(0o777)))
    }

    fn walk(
        root: &Path,
        relative: &Path,
        before: impl Fn(&File, &OsStr) -> rustix::io::Result<()>,
    ) -> io::Result<Self> {
        let mut folder = File::open(root)?;
        for name in relative.parent().into_iter().flatten() {
            let made = before(&folder, name);
            folder = open(&folder, name, OFlags::DIRECTORY)
                .map_err(|error| made.err().filter(|_| error == Errno::NOENT).unwrap_or(error))?;
        }
        Ok(Self { folder, name: relative.file_name().unwrap_or(".".as_ref()).into() })
    }

    /// None if there is no such file.
    pub fn open(&self) -> Result<Option<File>> {
        // Without NONBLOCK, a named pipe would wait for a writer.
        let file = match open(&self.folder, &self.name, OFlags::NONBLOCK) {
            Err(Errno::NOENT) => return Ok(None),
            file => file?,
        };
        let found = file.metadata()?;
        ensure!(!found.is_dir(), "it is a folder");
        ensure!(found.is_file(), "it is not a regular file");
        Ok(Some(file))
    }

    pub fn open_folder(&self) -> io::Result<File> {
        Ok(open(&self.folder, &self.name, OFlags::DIRECTORY)?)
    }

    pub fn write(&self, content: &[u8]) -> Result<()> {
        self.folder.lock()?;
        self.replace(self.open()?, content)
    }

    /// No other `write` or `update`, in any process, comes between the reading and the writing.
    pub fn update<T>(
        &self,
        change: impl FnOnce(Option<Vec<u8>>) -> Result<(Vec<u8>, T)>,
    ) -> Result<T> {
        self.folder.lock()?;
        let old = self.open()?;
        let (content, outcome) = change(old.as_ref().map(read).transpose()?)?;
        self.replace(old, &content).map(|()| outcome)
    }

    /// At once, keeping the mode and the owner.
    fn replace(&self, old: Option<File>, content: &[u8]) -> Result<()> {
        let old = old.map(|file| file.metadata()).transpose()?;
        let may_write =
            || accessat(&self.folder, &self.name, Access::WRITE_OK, AtFlags::EACCESS).is_ok();
        ensure!(
            old.as_ref().is_none_or(|old| !old.permissions().readonly() && may_write()),
            "it is read-only"
        );
        // The lock makes one name enough, and a crash's leftover is cleared by the next write.
        let draft = ".khabot-draft";
        let remove_draft = || _ = unlinkat(&self.folder, draft, AtFlags::empty());
        let fill = || -> io::Result<()> {
            let how = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
            let mut file = File::from(openat(&self.folder, draft, how, Mode::from(0o666))?);
            if let Some(old) = &old {
                _ = fchown(&file, Some(old.uid()), Some(old.gid()));
                file.set_permissions(old.permissions())?;
            }
            file.write_all(content)?;
            file.sync_all()?;
            Ok(renameat(&self.folder, draft, &self.folder, &self.name)?)
        };
        remove_draft();
        fill().inspect_err(|_| remove_draft()).context("it is unchanged")
    }
}

fn open(folder: &File, name: &OsStr, flags: OFlags) -> rustix::io::Result<File> {
    let flags = flags | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat(folder, name, flags, Mode::empty()).map(File::from)
}

fn read(mut file: &File) -> Result<Vec<u8>> {
    ensure!(file.metadata()?.len() <= MAX_UPDATED, "it is over {} MiB", MAX_UPDATED >> 20);
    let mut content = Vec::new();
    file.read_to_end(&mut content)?;
    Ok(content)
}
