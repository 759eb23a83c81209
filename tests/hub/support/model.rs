//! A scripted model, and agents that use it.

use super::{Hub, Process, Value, json, mock_path};
use std::fs;
use std::io::Write;
use std::process::{Command, Output, Stdio};

/// Each is set up under the name of its format.
pub const PROVIDERS: [&str; 5] =
    ["anthropic", "openai-chat", "openai-responses", "gemini", "ollama"];

pub fn say(text: &str) -> Value {
    json!({"text": text})
}

pub fn call(tool: &str, arguments: Value) -> Value {
    calls(json!([[tool, arguments]]))
}

pub fn calls(calls: Value) -> Value {
    json!({"calls": calls})
}

pub struct Model {
    pub url: String,
    journal: String,
    _process: Process,
}

impl Model {
    pub fn requests(&self) -> Vec<Value> {
        let lines = fs::read_to_string(&self.journal).unwrap_or_default();
        lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The bodies of its requests, none of which it may have refused.
    #[track_caller]
    pub fn bodies(&self) -> Vec<Value> {
        let requests = self.requests();
        requests.iter().for_each(|request| assert_eq!(request["refusal"], Value::Null));
        requests.iter().map(|request| request["body"].clone()).collect()
    }

    /// In the last request, in the chat format.
    #[track_caller]
    pub fn texts(&self, role: &str) -> Vec<String> {
        let body = self.bodies().pop().unwrap();
        let messages =
            body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
        messages.map(|message| message["content"].as_str().unwrap().into()).collect()
    }

    /// The same for the names of the tools.
    #[track_caller]
    pub fn tools(&self) -> Vec<String> {
        let body = self.bodies().pop().unwrap();
        body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap().into())
            .collect()
    }
}

impl Hub {
    /// Starts a model with a script, or with just its steps, and makes it the hub's.
    pub fn model(&self, script: Value) -> Model {
        self.model_with(script, json!({}))
    }

    pub fn model_with(&self, script: Value, settings: Value) -> Model {
        let script = if script.is_array() { json!({"steps": script}) } else { script };
        let (file, journal) =
            (self.write("script.json", script.to_string()), self.write("model.journal", ""));
        let mut process = Process::start(Command::new(mock_path()).args([
            "model",
            "--script",
            &file,
            "--journal",
            &journal,
        ]));
        let url = process.first_line();
        let provider = |api: &str| {
            super::with(json!({"api": api, "baseUrl": url, "apiKey": "dummy"}), settings.clone())
        };
        if self.read("settings.json").is_empty() {
            self.settings("{}");
        }
        self.also(json!({"providers": Value::from_iter(PROVIDERS.map(|api| (api, provider(api)))), "model": "openai-chat/m"}));
        Model { url, journal, _process: process }
    }

    pub fn agent(&self, name: &str, front_matter: &str) -> String {
        self.write(
            self.home.join(format!("agents/{name}.md")),
            format!("---\n{front_matter}\n---\nDo as told.\n"),
        )
    }

    /// Runs the default agent. Gives its `--json` report, with the exit code and stderr added.
    #[track_caller]
    pub fn job(&self, more: &[&str]) -> Value {
        let output = self.run(&[&["run", "--json", "--input", "the job"], more].concat());
        let stderr = String::from_utf8(output.stderr).unwrap();
        let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{stderr}"));
        super::with(report, json!({"code": output.status.code(), "stderr": stderr}))
    }

    pub fn piped(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        let mut child = self
            .command(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        _ = child.stdin.take().unwrap().write_all(input.as_ref());
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    pub fn sessions(&self, filters: &[&str]) -> Vec<Value> {
        self.json(&[&["sessions"], filters].concat())["sessions"].as_array().unwrap().clone()
    }
}
