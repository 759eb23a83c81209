//! Swaps the root folder for one that holds only the layout.

use super::layout::{Access, Layout};
use super::{checked, unshare};
use anyhow::{Context, Result};
use rustix::fs::CWD;
use rustix::mount::*;
use rustix::thread::UnshareFlags;
use std::collections::BTreeMap;
use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// Every mount is taken as a descriptor first and put in place last, with the old root gone. So no
/// link that an earlier command planted can lead outside.
pub fn enter(layout: &Layout, temp: Option<&Path>) -> Result<()> {
    unshare(UnshareFlags::NEWNS)?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let (mounts, mut empties) = detached_mounts(layout, temp)?;

    mount("tmpfs", "/tmp", "tmpfs", MountFlags::NOSUID, c"mode=755")?;
    std::env::set_current_dir("/tmp")?;
    rustix::process::pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;

    for (path, mount) in &mounts {
        attach(mount, path).with_context(|| format!("cannot mount {}", path.display()))?;
    }
    let device_links = DEVICE_LINKS.iter().map(|(link, target)| (link.into(), target.into()));
    for (link, target) in device_links.chain(layout.links.iter().cloned()) {
        // This fails where a mounted folder has the link already.
        _ = create_parent(&link).and_then(|()| symlink(target, &link));
    }
    empties.push(fs::File::open("/")?.into());
    empties.iter().try_for_each(|folder| restrict(folder, READ_ONLY, 0))
}

/// Also gives the empty folders, which are sealed once their mount points are made.
fn detached_mounts(
    layout: &Layout,
    temp: Option<&Path>,
) -> Result<(BTreeMap<PathBuf, OwnedFd>, Vec<OwnedFd>)> {
    let (mut mounts, mut empties) = (BTreeMap::<PathBuf, _>::new(), Vec::new());
    let mut empty = |mode| -> Result<OwnedFd> {
        let folder = fresh("tmpfs", &[("mode", mode)])?;
        empties.push(folder.try_clone()?);
        Ok(folder)
    };
    let scratch = || fresh("tmpfs", &[("mode", "1777")]);
    let processes = fresh("proc", &[]).context("cannot mount /proc")?;
    // Root's own id is enough to write to /proc/sys.
    restrict(&processes, READ_ONLY, 0)?;
    mounts.insert("/proc".into(), processes);
    mounts.insert("/dev/shm".into(), scratch()?);
    mounts.insert("/var/tmp".into(), scratch()?);
    mounts.insert("/dev/pts".into(), fresh("devpts", &[("ptmxmode", "666")])?);
    for device in DEVICES.map(Path::new).into_iter().filter(|device| device.exists()) {
        mounts.insert(device.into(), copy(device, READ_ONLY)?);
    }
    let own_temp = temp.map_or_else(scratch, |temp| copy(temp, MountAttrFlags::empty()))?;
    mounts.insert("/tmp".into(), own_temp);

    for (path, access) in &layout.mounts {
        // Or else a write beside a workspace in /tmp would seem to work, and be lost.
        let is_temp = |folder: &Path| ["/tmp", "/var/tmp"].map(Path::new).contains(&folder);
        let outermost = path.ancestors().skip(1).find(|above| above.parent().is_some_and(is_temp));
        if let Some(outermost) = outermost
            && outermost.ancestors().all(|folder| !layout.mounts.contains_key(folder))
            && !mounts.contains_key(outermost)
        {
            mounts.insert(outermost.into(), empty("755")?);
        }
        let mount = match access {
            Access::Read => copy(path, READ_ONLY),
            Access::Write => copy(path, MountAttrFlags::empty()),
            Access::Hidden if path.is_dir() => empty("111"),
            // A device on a mount that allows none cannot be opened.
            Access::Hidden => {
                copy("/dev/null".as_ref(), READ_ONLY | MountAttrFlags::MOUNT_ATTR_NODEV)
            }
        };
        mounts.insert(path.clone(), mount.with_context(|| path.display().to_string())?);
    }
    Ok((mounts, empties))
}

/// Makes a file or a folder read-only, unless it is already.
pub fn seal(path: &Path) -> Result<()> {
    if path.is_symlink()
        || rustix::fs::statvfs(path)?.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY)
    {
        return Ok(());
    }
    attach(&copy(path, READ_ONLY)?, path)
}

fn fresh(kind: &str, options: &[(&str, &str)]) -> Result<OwnedFd> {
    let system = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options.iter().try_for_each(|(key, value)| fsconfig_set_string(&system, *key, *value))?;
    fsconfig_create(&system)?;
    Ok(fsmount(&system, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

fn copy(path: &Path, restrictions: MountAttrFlags) -> Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = open_tree(CWD, path, how)?;
    restrict(&tree, restrictions | MountAttrFlags::MOUNT_ATTR_NOSUID, libc::AT_RECURSIVE)?;
    Ok(tree)
}

#[allow(unsafe_code)]
fn restrict(mount: impl AsFd, restrictions: MountAttrFlags, flags: i32) -> Result<()> {
    // `struct mount_attr`: set, clear, propagation, user namespace.
    let change: [u64; 4] = [restrictions.bits().into(), 0, 0, 0];
    let (mount, flags) = (mount.as_fd().as_raw_fd(), flags | libc::AT_EMPTY_PATH);
    // SAFETY: the kernel only reads the path and `change`, whose size it is given.
    let returned = unsafe {
        let (path, size) = (c"".as_ptr(), size_of_val(&change));
        libc::syscall(libc::SYS_mount_setattr, mount, path, flags, change.as_ptr(), size)
    };
    checked(returned).context("the sandbox needs Linux 5.12 or later")
}

fn attach(mount: &OwnedFd, path: &Path) -> Result<()> {
    if path.symlink_metadata().is_err() {
        create_parent(path)?;
        match rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(mount)?.st_mode).is_dir() {
            true => fs::create_dir(path)?,
            false => _ = fs::File::create_new(path)?,
        }
    }
    Ok(move_mount(mount, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn create_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
