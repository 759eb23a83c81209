//! khabot in a home of its own, with hubmeter's backends as its servers.

use super::family;
use crate::http::Endpoint;
use crate::{Result, excerpt};
use serde_json::{Value, json};
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tempfile::TempDir;
use tokio::process::Command;

const TOKEN: &str = "0123456789abcdef0123456789abcdef0123456789abcdef";
/// No fault is aimed at this one, so only the daemon's death may fail its calls.
pub const STEADY: usize = 0;
/// Each server's name and era.
pub const SERVERS: [(&str, &str); 5] = [
    ("steady", "legacy"),
    ("legacy1", "legacy"),
    ("legacy2", "legacy"),
    ("modern1", "modern"),
    ("modern2", "modern"),
];

pub struct Hub {
    program: PathBuf,
    root: TempDir,
    address: SocketAddr,
    /// How often each server's definition has changed.
    editions: Mutex<[u32; SERVERS.len()]>,
}

impl Hub {
    pub fn new(program: &Path) -> Result<Self> {
        family::adopt_orphans()?;
        // A loopback address of its own, so that nothing takes the port while no daemon has it.
        let [_, high, middle, low] = std::process::id().to_be_bytes();
        let address = TcpListener::bind((Ipv4Addr::new(127, 128 | high, middle, low), 0))?;
        let hub = Self {
            program: program
                .canonicalize()
                .map_err(|error| format!("cannot find {}: {error}", program.display()))?,
            root: TempDir::new()?,
            address: address.local_addr()?,
            editions: Mutex::default(),
        };
        fs::create_dir(hub.home())?;
        fs::write(hub.home().join("token"), TOKEN)?;
        hub.save(&hub.settings()?)?;
        Ok(hub)
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    pub fn journal(&self, server: usize) -> PathBuf {
        self.root.path().join(SERVERS[server].0)
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        let mut endpoint = Endpoint::parse(&format!("http://{}/mcp", self.address))?;
        endpoint.add_header(&format!("Authorization: Bearer {TOKEN}"));
        Ok(endpoint)
    }

    pub fn settings(&self) -> Result<String> {
        let (meter, editions) = (std::env::current_exe()?, self.editions.lock().unwrap());
        let servers = SERVERS.iter().enumerate().map(|(server, (name, era))| {
            let definition = json!({
                "command": meter,
                "args": ["backend", "--era", era, "--journal", self.journal(server)],
                "env": {"EDITION": editions[server].to_string()},
                "startupSeconds": if server == STEADY { 60 } else { 5 },
                "timeoutSeconds": if server == STEADY { 300 } else { 1 },
            });
            (*name, definition)
        });
        let settings = json!({
            // HTTP clients never say goodbye, and their sessions must expire within the run.
            "daemon": {"listen": self.address, "sessionIdleSeconds": 10},
            "profiles": {"default": {"exposure": "direct"}},
            "mcpServers": Value::from_iter(servers),
        });
        Ok(settings.to_string())
    }

    /// In place, as many editors do, so the daemon may see the file empty.
    pub fn save(&self, settings: &str) -> Result<()> {
        Ok(fs::write(self.home().join("settings.json"), settings)?)
    }

    pub fn redefine(&self, server: usize) -> Result<()> {
        self.editions.lock().unwrap()[server] += 1;
        self.save(&self.settings()?)
    }

    pub fn khabot(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(subcommand).current_dir(self.root.path());
        command.env("KHABOT_HOME", self.home()).env("HOME", self.root.path());
        command
    }

    pub async fn command(&self, subcommand: &str) -> Result<Value> {
        let output = self.khabot(subcommand).arg("--json").output().await?;
        serde_json::from_slice(&output.stdout)
            .map_err(|_| format!("`{subcommand}` failed: {}", excerpt(&output.stderr)).into())
    }

    pub fn end_of_log(&self) -> String {
        let log = fs::read_to_string(self.home().join("logs/khabot.log")).unwrap_or_default();
        let lines = Vec::from_iter(log.lines());
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

/// A run that is interrupted leaves nothing either.
impl Drop for Hub {
    fn drop(&mut self) {
        family::end_all();
    }
}
