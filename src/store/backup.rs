//! The home as one `.tar.gz`, made while the hub runs.
//!
//! That needs no lock: a transcript only grows, and every other file is replaced whole.

use super::shelf::reading::{self, twin};
use crate::config::Home;
use crate::platform::files;
use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use std::fs::{self, File};
use std::io::ErrorKind::{FileTooLarge, NotFound, Other, QuotaExceeded, StorageFull};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

/// The archive's first entry, which holds its format.
const MARK: &str = "khabot-backup.json";
const FORMAT: u64 = 1;
/// What is made again by itself, or belongs to this very hub.
const LEFT_OUT: [&str; 7] = [
    super::identity::FILE,
    super::chronicle::FILE,
    "index",
    "catalog",
    "models",
    "daemon.lock",
    "daemon.sock",
];

/// Gives the number of files.
pub fn write(home: &Home, target: &Path) -> Result<usize> {
    let mut entries = children(home.path())?;
    entries.retain(|path| !LEFT_OUT.iter().any(|name| path.ends_with(name)));
    // A blob is stored before a line refers to it, so it is copied after.
    entries.sort_by_key(|path| *path == home.blobs());
    let mut count = 0;
    files::fill_durably(target, |file| {
        let mut archive =
            tar::Builder::new(GzEncoder::new(BufWriter::new(file), Compression::fast()));
        let (mark, mut header) =
            (serde_json::json!({"format": FORMAT}).to_string(), tar::Header::new_gnu());
        header.set_size(mark.len() as u64);
        header.set_mode(0o600);
        archive.append_data(&mut header, MARK, mark.as_bytes())?;
        for path in &entries {
            // Settings or a folder that link into the user's dotfiles are part of the home.
            count +=
                add(&mut archive, path, Path::new(path.file_name().unwrap_or_default()), true)?;
        }
        archive.into_inner()?.finish()?.flush()
    })?;
    Ok(count)
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !files::is_temporary(path));
    Ok(paths)
}

fn add(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    name: &Path,
    follows_link: bool,
) -> io::Result<usize> {
    let mut copy = || {
        let (found, mut header) = (
            if follows_link { path.metadata() } else { path.symlink_metadata() }?,
            tar::Header::new_gnu(),
        );
        header.set_metadata(&found);
        if found.is_dir() {
            archive.append_data(&mut header, name, io::empty())?;
            let inside = |child: &PathBuf| {
                add(archive, child, &name.join(child.file_name().unwrap_or_default()), false)
            };
            return children(path)?.iter().map(inside).sum();
        } else if found.is_symlink() {
            archive.append_link(&mut header, name, fs::read_link(path)?)?;
        } else if found.is_file() {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            header.set_size(size);
            // A file that shrinks meanwhile must not shift the entries after it.
            archive.append_data(&mut header, name, file.chain(io::repeat(b'\n')).take(size))?;
        }
        io::Result::Ok(1)
    };
    match copy() {
        Err(error) if error.kind() == NotFound => match twin(path).filter(|other| other.exists()) {
            Some(other) => add(
                archive,
                &other,
                &name.with_file_name(other.file_name().unwrap_or_default()),
                false,
            ),
            None => Ok(0),
        },
        // Those are the target's fault, and one from inside a folder has its name already.
        Err(error)
            if !matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge | Other) =>
        {
            Err(io::Error::other(format!("{}: {error}", path.display())))
        }
        copied => copied,
    }
}

/// A backup that has been read whole, beside the files that it is to join.
pub struct Staged {
    folder: PathBuf,
    home: PathBuf,
    /// By their paths in the home.
    pub new: Vec<PathBuf>,
    pub differing: Vec<PathBuf>,
}

impl Staged {
    pub fn unpack(home: &Home, source: &Path, folder: PathBuf) -> Result<Self> {
        let unpack = || {
            let mut archive =
                tar::Archive::new(GzDecoder::new(BufReader::new(File::open(source)?)));
            archive.unpack(&folder)?;
            // The checksum is at the very end.
            io::copy(&mut archive.into_inner(), &mut io::sink())
        };
        unpack().with_context(|| format!("cannot unpack the backup {}", source.display()))?;
        let mark = fs::read(folder.join(MARK))
            .ok()
            .and_then(|text| serde_json::from_slice::<serde_json::Value>(&text).ok());
        let format = mark.and_then(|mark| mark["format"].as_u64());
        let format =
            format.with_context(|| format!("{} is not a backup of khabot's", source.display()))?;
        ensure!(format <= FORMAT, "the backup has format {format}, from a newer khabot");
        fs::remove_file(folder.join(MARK))?;
        let mut staged =
            Self { folder, home: home.path().into(), new: Vec::new(), differing: Vec::new() };
        staged.compare(Path::new(""))?;
        Ok(staged)
    }

    fn compare(&mut self, folder: &Path) -> io::Result<()> {
        for saved in children(&self.folder.join(folder))? {
            let name = folder.join(saved.file_name().unwrap_or_default());
            let present = self.home.join(&name);
            if present.symlink_metadata().is_err()
                && twin(&present).is_none_or(|other| !other.exists())
            {
                self.new.push(name);
            } else if saved.symlink_metadata()?.is_dir() && present.is_dir() {
                self.compare(&name)?;
            } else if !holds(&present, &saved) && !name.starts_with("logs") {
                self.differing.push(name);
            }
        }
        Ok(())
    }

    /// What differs is moved to `aside` first, so nothing is lost.
    pub fn move_in(self, aside: &Path) -> Result<()> {
        for name in self.differing.iter().chain(&self.new) {
            let (saved, target) = (self.folder.join(name), self.home.join(name));
            for present in twin(&target)
                .into_iter()
                .chain([target.clone()])
                .filter(|path| path.symlink_metadata().is_ok())
            {
                let kept = aside.join(present.strip_prefix(&self.home)?);
                files::create_private_folder(kept.parent().unwrap_or(aside))?;
                files::transfer(&present, &kept)?;
            }
            files::transfer(&saved, &target)?;
        }
        // Copies that are not needed are much quicker to remove before they reach the disk.
        _ = fs::remove_dir_all(&self.folder);
        if !(self.differing.is_empty() && self.new.is_empty()) {
            rustix::fs::sync();
        }
        Ok(())
    }
}

/// Whether the file that is there has all that the saved one has. A session may have gone on.
fn holds(present: &Path, saved: &Path) -> bool {
    if let Ok(target) = fs::read_link(saved) {
        return fs::read_link(present).is_ok_and(|other| other == target);
    }
    if twin(present).is_none() {
        return present.is_file()
            && fs::read(present).ok().is_some_and(|bytes| fs::read(saved).ok() == Some(bytes));
    }
    let lines = |path: &Path| {
        let mut bytes = Vec::new();
        reading::open(path, 0).ok()?.read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    lines(present)
        .zip(lines(saved))
        .is_some_and(|(now, then)| now.starts_with(then.trim_ascii_end()))
}
