//! Runs khabot and mcp-proxy back to back, several times, and prints the medians side by side.

use crate::{Result, process};
use serde_json::{Value, json};
use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use tempfile::TempDir;

const TOKEN: &str = "0123456789abcdef0123456789abcdef0123456789abcdef";

#[derive(clap::Args)]
pub struct Args {
    /// A release build of khabot.
    #[arg(long)]
    khabot: PathBuf,
    /// The `mcp-proxy` crate's program.
    #[arg(long)]
    proxy: PathBuf,
    /// How often to repeat each measurement.
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Seconds of load for each.
    #[arg(long, default_value = "3")]
    seconds: String,
    /// Only the rows whose title holds this.
    #[arg(long, default_value = "")]
    only: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Door {
    Http,
    Stdio,
}

#[derive(Clone, Copy)]
struct Row {
    title: &'static str,
    /// The member of hubmeter's report to show.
    figure: &'static str,
    /// hubmeter's arguments.
    job: &'static str,
    is_pinned: bool,
    /// The rest is for khabot alone: the peer is always measured over HTTP in the legacy era.
    door: Door,
    client_era: &'static str,
    backend_era: &'static str,
    target: &'static str,
}

const ECHO: Row = Row {
    title: "",
    figure: "cpu_us_per_call",
    job: "load --tool b0__echo",
    is_pinned: true,
    door: Door::Http,
    client_era: "legacy",
    backend_era: "legacy",
    target: "≤ 0.5",
};
const READY: Row = Row { job: "ready --expect-tools 1000", is_pinned: false, ..ECHO };

#[rustfmt::skip]
const ROWS: [Row; 12] = [
    Row { title: "HTTP, pinned, hub CPU a call (µs)", ..ECHO },
    Row { title: "The same, modern client and backend", client_era: "modern", backend_era: "modern", ..ECHO },
    Row { title: "The same, modern client, legacy backend", client_era: "modern", ..ECHO },
    Row { title: "HTTP, 32 at once (calls/s)", figure: "calls_per_s", job: "load --tool b0__echo --concurrency 32", is_pinned: false, target: "≥ 2.5", ..ECHO },
    Row { title: "HTTP, pinned, 1 MiB result, hub CPU (µs)", job: "load --tool b0__blob --bytes 1048576", ..ECHO },
    Row { title: "stdio, pinned, p50, shim included (µs)", figure: "p50_us", door: Door::Stdio, target: "≤ 0.75", ..ECHO },
    Row { title: "Spawn to 1,000 tools on 20 servers, stdio (ms)", figure: "ready_ms", door: Door::Stdio, target: "≤ 0.35", ..READY },
    Row { title: "Spawn to 1,000 tools, HTTP (ms)", figure: "ready_ms", target: "≤ 0.35", ..READY },
    Row { title: "Listing them again, stdio (ms)", figure: "relist_ms", door: Door::Stdio, target: "≤ 0.1", ..READY },
    Row { title: "Listing them again, HTTP (ms)", figure: "relist_ms", target: "≤ 0.1", ..READY },
    Row { title: "Memory then, HTTP (MiB)", figure: "rss_mib", ..READY },
    Row { title: "Memory then, daemon and shim (MiB)", figure: "rss_mib", door: Door::Stdio, ..READY },
];

pub fn run(args: &Args) -> Result<()> {
    println!("| | mcp-proxy | khabot | Ratio | Target |\n| --- | --- | --- | --- | --- |");
    for row in ROWS.iter().filter(|row| row.title.contains(&args.only)) {
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..args.rounds {
            theirs.push(Bench::new(args, row)?.proxy()?);
            ours.push(Bench::new(args, row)?.khabot()?);
        }
        let (theirs, ours) = (median(theirs)?, median(ours)?);
        println!(
            "| {} | {theirs:.1} | {ours:.1} | {:.2} | {} |",
            row.title,
            ours / theirs,
            row.target
        );
    }
    Ok(())
}

fn median(mut figures: Vec<f64>) -> Result<f64> {
    figures.sort_by(f64::total_cmp);
    Ok(*figures.get(figures.len() / 2).ok_or("no rounds")?)
}

struct Bench<'a> {
    args: &'a Args,
    row: &'a Row,
    home: TempDir,
    meter: PathBuf,
    port: u16,
}

impl<'a> Bench<'a> {
    fn new(args: &'a Args, row: &'a Row) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        Ok(Self { args, row, home: TempDir::new()?, meter: std::env::current_exe()?, port })
    }

    fn is_load(&self) -> bool {
        self.row.job.starts_with("load")
    }

    fn backends(&self) -> impl Iterator<Item = String> {
        (0..if self.is_load() { 2 } else { 20 }).map(|number| format!("b{number}"))
    }

    fn proxy(&self) -> Result<f64> {
        let (meter, port) = (json!(self.meter), self.port);
        let mut config = format!(
            "proxy = {{ name = 'p', separator = '__', listen = {{ host = '127.0.0.1', port = {port} }} }}\n\
             observability = {{ log_level = 'error' }}\n"
        );
        for name in self.backends() {
            config += &format!(
                "[[backends]]\nname = '{name}'\ntransport = 'stdio'\ncommand = {meter}\nargs = ['backend', '--tools', '45']\n"
            );
        }
        let path = self.home.path().join("proxy.toml");
        fs::write(&path, config)?;
        let mut meter = self.meter();
        meter.args(["--url", &format!("http://127.0.0.1:{port}/"), "--"]);
        self.figure(meter.arg(&self.args.proxy).arg("--config").arg(path))
    }

    /// Everything is at its default: the token is checked, and calls are audited.
    fn khabot(&self) -> Result<f64> {
        let backend = json!({"command": self.meter, "args": ["backend", "--tools", "45", "--era", self.row.backend_era]});
        let servers: Value = self.backends().map(|name| (name, backend.clone())).collect();
        fs::write(
            self.home.path().join("settings.json"),
            json!({"mcpServers": servers, "profiles": {"default": {"exposure": "direct"}}})
                .to_string(),
        )?;
        fs::write(self.home.path().join("token"), TOKEN)?;
        // Saves the catalog, and leaves no daemon.
        self.command("tools")?;
        self.command("stop")?;

        let mut meter = self.meter();
        meter.args(["--era", self.row.client_era]);
        if self.row.door == Door::Http {
            let address = format!("127.0.0.1:{}", self.port);
            meter.args(["--url", &format!("http://{address}/mcp")]);
            meter.args(["--header", &format!("Authorization: Bearer {TOKEN}"), "--"]);
            return self.figure(meter.arg(&self.args.khabot).args(["serve", "--listen", &address]));
        }
        let mut figure = self.figure(meter.arg("--").arg(&self.args.khabot).arg("mcp"));
        if self.row.figure == "rss_mib" {
            let daemon = self.command("status")?["pid"].as_u64().map(|pid| pid as u32);
            let daemon = process::memory(daemon).rss_mib.ok_or("the daemon is gone")?;
            figure = figure.map(|shim| shim + daemon);
        }
        self.command("stop")?;
        figure
    }

    fn command(&self, name: &str) -> Result<Value> {
        report(
            Command::new(&self.args.khabot)
                .args([name, "--json"])
                .env("KHABOT_HOME", self.home.path()),
        )
    }

    fn meter(&self) -> Command {
        let mut command =
            Command::new(if self.row.is_pinned { "taskset".as_ref() } else { &*self.meter });
        if self.row.is_pinned {
            command.args(["-c", "0"]).arg(&self.meter);
        }
        command.args(self.row.job.split(' ')).env("KHABOT_HOME", self.home.path());
        if self.is_load() {
            command.args(["--seconds", &self.args.seconds]);
        }
        command
    }

    fn figure(&self, meter: &mut Command) -> Result<f64> {
        Ok(report(meter)?[self.row.figure].as_f64().ok_or("the report lacks the figure")?)
    }
}

fn report(command: &mut Command) -> Result<Value> {
    let output = command.stdin(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(
            format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into()
        );
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}
