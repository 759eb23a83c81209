//! A hub in a home of its own, and ways to talk to it.

mod client;
mod files;
mod http;
mod model;
mod tasks;
mod terminal;

pub use client::{Client, Era, Transport, text};
pub use files::{PNG, TRICKY};
pub use http::{Http, Response};
pub use model::{PROVIDERS, call, calls, say};
pub use serde_json::{Value, json};
pub use tasks::asking_hub;
pub use terminal::Terminal;

use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const KHABOT: &str = env!("CARGO_BIN_EXE_khabot");
const DIRECT: [&str; 3] = ["mcp", "--exposure", "direct"];
/// Only a test that is about to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(40);

pub fn mock_path() -> PathBuf {
    let path = Path::new(KHABOT).with_file_name("khabot-mock");
    assert!(path.exists(), "khabot-mock is not built; run `cargo test --workspace`");
    path
}

/// Waits for something that cannot announce itself, such as a file or another's process.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, parts: &[&str]) {
    let text = text.as_ref();
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in: {text}"));
}

/// A zombie that nobody has collected yet is not alive.
pub fn is_alive(pid: &Value) -> bool {
    let state =
        Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

pub fn signal(pid: &Value, signal: Signal) {
    kill_process(Pid::from_raw(pid.as_i64().unwrap() as i32).unwrap(), signal).unwrap();
}

/// Extends a JSON object.
pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

pub struct Hub {
    pub root: PathBuf,
    pub home: PathBuf,
    _folder: TempDir,
}

impl Hub {
    pub fn new() -> Self {
        Self::at("hôme dir")
    }

    pub fn at(home: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        Self { home: root.join(home), root, _folder: folder }
    }

    /// A hub whose servers are mocks, each given as its name and its arguments.
    pub fn of(mocks: &[(&str, &str)]) -> Self {
        let hub = Self::new();
        hub.servers(mocks.iter().map(|(name, args)| (*name, hub.mock(name, args))).collect());
        hub
    }

    /// A hub with the mock `m`, and more settings for it.
    pub fn with(args: &str, more: Value) -> Self {
        let hub = Self::new();
        hub.servers(json!({"m": with(hub.mock("m", args), more)}));
        hub
    }

    pub fn mock(&self, name: &str, args: &str) -> Value {
        json!({"command": mock_path(), "args": self.mock_args(name, args)})
    }

    /// A mock that lists these tools.
    pub fn serving(&self, name: &str, tools: Vec<Value>) -> Value {
        let file = self.write(format!("{name}.json"), json!(tools).to_string());
        self.mock(name, &format!("good --tools {file}"))
    }

    fn mock_args(&self, name: &str, args: &str) -> Vec<String> {
        let (journal, until) = (self.file(&format!("{name}.journal")), self.file("release"));
        args.split(' ')
            .chain(["--label", name, "--journal", &journal, "--until", &until])
            .map(String::from)
            .collect()
    }

    /// Starts a mock on HTTP, and gives its URL.
    pub fn remote(&self, name: &str, args: &str) -> (Process, String) {
        let mut mock = Process::start(
            Command::new(mock_path()).args(self.mock_args(name, args)).arg("--http"),
        );
        let url = mock.first_line();
        (mock, url)
    }

    pub fn servers(&self, servers: Value) {
        self.settings(json!({"mcpServers": servers}));
    }

    pub fn settings(&self, settings: impl ToString) {
        fs::create_dir_all(&self.home).unwrap();
        fs::write(self.home.join("settings.tmp"), settings.to_string()).unwrap();
        fs::rename(self.home.join("settings.tmp"), self.home.join("settings.json")).unwrap();
    }

    /// Adds top-level settings to those that there are.
    pub fn also(&self, more: Value) {
        self.settings(with(serde_json::from_str(&self.read("settings.json")).unwrap(), more));
    }

    /// A file in the home.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap_or_default()
    }

    pub fn file(&self, name: &str) -> String {
        self.root.join(name).display().to_string()
    }

    pub fn folder(&self, name: &str) -> String {
        fs::create_dir_all(self.file(name)).unwrap();
        self.file(name)
    }

    /// Makes the file that waiting mocks wait for.
    pub fn release(&self) {
        fs::write(self.file("release"), "").unwrap();
    }

    /// Arguments for the mock's `wait` tool.
    pub fn until_released(&self) -> Value {
        json!({"text": self.file("release")})
    }

    /// The entries for `method` in a mock's journal.
    pub fn journal(&self, mock: &str, method: &str) -> Vec<Value> {
        let lines = fs::read_to_string(self.file(&format!("{mock}.journal"))).unwrap_or_default();
        let entries = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.filter(|entry| entry["method"] == method).collect()
    }

    #[track_caller]
    pub fn await_journal(&self, mock: &str, method: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{mock} saw {count} of {method}"), || {
            self.journal(mock, method).len() >= count
        });
        self.journal(mock, method)
    }

    pub fn audit(&self, count: usize) -> Vec<Value> {
        eventually("the calls were audited", || {
            self.read("logs/audit.jsonl").matches('\n').count() >= count
        });
        self.read("logs/audit.jsonl")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// khabot, run in the folder `project` with an environment of the test's own.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(KHABOT);
        command.args(args).current_dir(self.folder("project")).env_clear();
        command.env("KHABOT_HOME", &self.home).env("HOME", self.folder("user"));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.folder("bin")));
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    /// Runs a command that must succeed, and gives its stdout.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command that must succeed, with `input` on its stdin.
    #[track_caller]
    pub fn feed(&self, args: &[&str], input: &str) {
        let mut process = Process::start(self.command(args).stderr(Stdio::null()));
        std::io::Write::write_all(&mut process.0.stdin.take().unwrap(), input.as_bytes()).unwrap();
        assert!(process.0.wait().unwrap().success());
    }

    /// HTTP with a new named token.
    pub fn token(&self, args: &[&str]) -> Http {
        let token = self.ok(&[&["token", "create"], args].concat());
        self.http().header("authorization", &format!("Bearer {}", token.trim()))
    }

    /// The files in the home that hold `text`.
    pub fn files_holding(&self, text: &str) -> String {
        let found = Command::new("grep")
            .args(["-rlF", text, "."])
            .current_dir(&self.home)
            .output()
            .unwrap();
        assert_ne!(found.status.code(), Some(2));
        String::from_utf8(found.stdout).unwrap().trim().into()
    }

    /// Runs a command that must fail, and gives its stderr.
    #[track_caller]
    pub fn fails(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(!output.status.success(), "{args:?} succeeded");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn status(&self) -> Value {
        serde_json::from_slice(&self.run(&["status", "--json"]).stdout).unwrap()
    }

    pub fn server(&self, name: &str) -> Value {
        let status = self.status();
        status["servers"]
            .as_array()
            .unwrap()
            .iter()
            .find(|server| server["name"] == name)
            .unwrap()
            .clone()
    }

    /// Runs the daemon in the foreground.
    pub fn serve(&self, args: &[&str]) -> Process {
        let mut daemon = Process::start(
            self.command(&["serve", "--listen", "127.0.0.1:0"]).args(args).stderr(Stdio::null()),
        );
        assert_has(daemon.first_line(), &["khabot is serving http://127.0.0.1:"]);
        daemon
    }

    /// A legacy client on stdio, as most editors are.
    pub fn editor(&self) -> Client {
        self.client(Transport::Stdio, Era::Legacy)
    }

    pub fn editor_in(&self, folder: &str) -> Client {
        Client::stdio(self.command(&DIRECT).current_dir(folder), Era::Legacy).greeted(json!({}))
    }

    /// Unlike the others, it has its profile's exposure unless `args` name one.
    pub fn editor_with(&self, args: &[&str]) -> Client {
        Client::stdio(&mut self.command(&[&["mcp"], args].concat()), Era::Legacy).greeted(json!({}))
    }

    pub fn client(&self, transport: Transport, era: Era) -> Client {
        self.ungreeted(transport, era).greeted(json!({}))
    }

    pub fn ungreeted(&self, transport: Transport, era: Era) -> Client {
        match transport {
            Transport::Stdio => Client::stdio(&mut self.command(&DIRECT), era),
            Transport::Http => Client::http(self.http(), era),
        }
    }

    /// Starts the daemon if need be.
    pub fn http(&self) -> Http {
        if self.status()["running"] == false {
            self.run(&["remove", "no server has this name"]);
        }
        Http::new(self.status()["url"].as_str().unwrap(), self.read("token").trim())
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.run(&["stop"]);
        if std::thread::panicking() {
            eprintln!("{}", self.read("logs/khabot.log"));
        }
    }
}

/// Runs `test` with a client of each era, on each transport, against a mock `m` of each era, on
/// each transport.
pub fn in_every_pairing(args: &str, test: impl Fn(&Hub, &mut Client)) {
    in_every_pairing_with(json!({}), args, test);
}

pub fn in_every_pairing_with(capabilities: Value, args: &str, test: impl Fn(&Hub, &mut Client)) {
    for backend in ["legacy", "modern"] {
        for is_remote in [false, true] {
            for (transport, era) in Client::KINDS {
                eprintln!(
                    "{era:?} client on {transport:?}, {backend} backend, remote: {is_remote}"
                );
                let (hub, args) = (Hub::new(), format!("{args} --era {backend}"));
                let remote = is_remote.then(|| hub.remote("m", &args));
                hub.servers(json!({"m": remote.as_ref().map_or(hub.mock("m", &args), |(_, url)| json!({"url": url}))}));
                test(&hub, &mut hub.ungreeted(transport, era).greeted(capabilities.clone()));
            }
        }
    }
}

/// A child that is killed when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    pub fn first_line(&mut self) -> String {
        BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }

    pub fn pid(&self) -> Value {
        json!(self.0.id())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
