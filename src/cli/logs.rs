//! `khabot logs`. It reads the files, so it works with no daemon.

use super::{Format, output};
use crate::config::{Home, Settings, did_you_mean};
use crate::store::LogFile;
use anyhow::{Result, ensure};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// Show what this server printed, in place of the hub's own log.
    server: Option<String>,
    /// Show the audit log: one line for each call.
    #[arg(long, conflicts_with = "server")]
    audit: bool,
    /// Keep showing new lines.
    #[arg(short, long)]
    follow: bool,
    /// How many of the last lines to show.
    #[arg(short = 'n', long, default_value_t = 200)]
    lines: usize,
    #[command(flatten)]
    format: Format,
}

pub fn run(home: &Home, args: &Args) -> Result<ExitCode> {
    let path = match &args.server {
        Some(server) => server_log(home, server)?,
        None if args.audit => home.audit_log(),
        None => home.hub_log(),
    };
    let mut tail = Tail { path: &path, file: None, partial: Vec::new() };
    let mut lines = tail.new_lines()?;
    if lines.len() < args.lines {
        let older = LogFile::older_part(&path);
        lines.splice(..0, Tail { path: &older, file: None, partial: Vec::new() }.new_lines()?);
    }
    lines.drain(..lines.len().saturating_sub(args.lines));
    loop {
        for line in lines {
            match line.split_once(' ').filter(|_| args.format.json && !args.audit) {
                Some((time, text)) if time.ends_with('Z') => {
                    output::line(serde_json::json!({"time": time, "text": text.trim()}))
                }
                _ if args.format.json && !args.audit => {
                    output::line(serde_json::json!({"text": line}))
                }
                _ => output::line(line),
            }?;
        }
        if !args.follow {
            return Ok(ExitCode::SUCCESS);
        }
        std::thread::sleep(Duration::from_millis(100));
        lines = tail.new_lines()?;
    }
}

fn server_log(home: &Home, server: &str) -> Result<PathBuf> {
    let settings = Settings::of(home);
    let (path, names) =
        (home.server_log(server), settings.servers.iter().map(|known| known.name.as_str()));
    let is_known = path.exists() || names.clone().any(|name| name == server);
    ensure!(is_known, "there is no server called `{server}`{}", did_you_mean(server, names));
    Ok(path)
}

/// Follows a log by name, across rotations.
struct Tail<'a> {
    path: &'a Path,
    file: Option<File>,
    partial: Vec<u8>,
}

impl Tail<'_> {
    fn new_lines(&mut self) -> Result<Vec<String>> {
        let named = File::open(self.path).ok();
        let inode = |file: &Option<File>| Some(file.as_ref()?.metadata().ok()?.ino());
        let rotated =
            (inode(&named) != inode(&self.file)).then(|| std::mem::replace(&mut self.file, named));
        for mut file in rotated.flatten().iter().chain(&self.file) {
            file.read_to_end(&mut self.partial)?;
        }
        let whole = memchr::memrchr(b'\n', &self.partial).map_or(0, |end| end + 1);
        let lines =
            String::from_utf8_lossy(&self.partial[..whole]).lines().map(String::from).collect();
        self.partial.drain(..whole);
        Ok(lines)
    }
}
