//! What the hub holds once a round is over, and whether that has levelled off.

use super::hub::SERVERS;
use super::{Soak, family};
use crate::{Result, process, round1};
use serde::Serialize;
use std::fs;
use std::path::Path;
use std::time::Duration;

const MIB: f64 = (1 << 20) as f64;
/// The daemon, and each server with its keeper.
const PROCESSES: usize = 1 + 2 * SERVERS.len();
/// For connections that are closing, and the audit log's last batch.
const SETTLE: Duration = Duration::from_millis(300);
/// A log rolls over after the write that takes it past its size.
const LAST_WRITE_MIB: f64 = 2.0;

/// Memory is what is private to a process and in RAM.
#[derive(Default, Serialize)]
pub struct Usage {
    daemon: u32,
    daemon_mib: f64,
    daemon_descriptors: usize,
    shims_mib: f64,
    shims_descriptors: usize,
    logs_mib: f64,
    other_files: usize,
    other_bytes: u64,
}

impl Usage {
    pub async fn at_rest(soak: &Soak, shims: &[u32]) -> Result<Self> {
        let settled = || {
            let (shims, others): (Vec<_>, Vec<_>) =
                family::living().into_iter().partition(|one| shims.contains(&one.group));
            family::check_count(&others, PROCESSES).map(|()| shims)
        };
        let shims = soak.eventually(settled).await?;
        let status = soak.hub.command("status").await?;
        let daemon = status["pid"].as_u64().ok_or("the daemon is gone")? as u32;
        tokio::time::sleep(SETTLE).await;
        let mib = |pid| process::status_mib(pid, "RssAnon:").unwrap_or_default();
        let descriptors = |pid| fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count);
        let mut usage = Self {
            daemon,
            daemon_mib: round1(mib(daemon)),
            daemon_descriptors: descriptors(daemon),
            shims_mib: round1(shims.iter().map(|shim| mib(shim.pid)).sum()),
            shims_descriptors: shims.iter().map(|shim| descriptors(shim.pid)).sum(),
            ..Self::default()
        };
        usage.add_files(&soak.hub.home())?;
        usage.logs_mib = round1(usage.logs_mib);
        Ok(usage)
    }

    fn add_files(&mut self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let Ok(file) = path.symlink_metadata() else { continue };
            let mib = file.len() as f64 / MIB;
            match log_part_mib(&path) {
                _ if file.is_dir() => self.add_files(&path)?,
                Some(most) if mib > most + LAST_WRITE_MIB => {
                    return Err(
                        format!("disk use grows: {} has {mib:.1} MiB", path.display()).into()
                    );
                }
                Some(_) => self.logs_mib += mib,
                None => {
                    self.other_files += 1;
                    self.other_bytes += file.len();
                }
            }
        }
        Ok(())
    }

    pub fn check_against(&self, middle: &Self) -> Result<()> {
        if self.daemon != middle.daemon {
            return Err("the daemon has died by itself".into());
        }
        type Figure = fn(&Usage) -> f64;
        // An allocator keeps some of what a burst took, so memory has more room.
        let limits: [(&str, Figure, f64, f64); 6] = [
            ("the daemon's memory", |usage| usage.daemon_mib, 1.05, 3.0),
            ("the shims' memory", |usage| usage.shims_mib, 1.05, 3.0),
            ("the daemon's descriptors", |usage| usage.daemon_descriptors as f64, 1.0, 4.0),
            ("the shims' descriptors", |usage| usage.shims_descriptors as f64, 1.0, 0.0),
            ("the files in the home", |usage| usage.other_files as f64, 1.0, 4.0),
            ("the bytes in the home", |usage| usage.other_bytes as f64, 1.0, 65536.0),
        ];
        let growths = limits.into_iter().filter_map(|(what, figure, factor, room)| {
            let (before, after) = (figure(middle), figure(self));
            (after > before * factor + room)
                .then(|| format!("{what} grew from {before} to {after}"))
        });
        match Vec::from_iter(growths).join("; ") {
            growths if growths.is_empty() => Ok(()),
            growths => Err(growths.into()),
        }
    }
}

/// The size at which a log rolls over to its one older part, as docs/settings.md gives it.
fn log_part_mib(path: &Path) -> Option<f64> {
    match path.file_name()?.to_str()?.trim_end_matches(".1") {
        "audit.jsonl" => Some(32.0),
        "khabot.log" => Some(8.0),
        name => SERVERS.iter().any(|(server, _)| name == format!("{server}.log")).then_some(2.0),
    }
}
