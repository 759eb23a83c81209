//! Agents with a script each, and their tasks.

use super::model::{Model, call, say};
use super::{Http, Hub, Value, eventually, json, signal};
use rustix::process::Signal;

impl Hub {
    /// Each agent is its name, its front matter and the steps of each of its conversations.
    pub fn cast(&self, agents: &[(&str, &str, Value)]) -> Model {
        let scripts = agents.iter().map(|(name, front_matter, steps)| {
            self.agent(name, &format!("model: openai-chat/{name}\n{front_matter}"));
            (*name, json!({"perConversation": true, "steps": steps}))
        });
        self.model(json!({"models": Value::from_iter(scripts)}))
    }

    /// A reply that comes once the hub is released.
    pub fn held(&self, text: &str) -> Value {
        json!({"text": text, "until": self.file("release")})
    }

    /// Gives the task's id.
    #[track_caller]
    pub fn detach(&self, agent: &str, more: &[&str]) -> String {
        self.ok(&[&["run", "--detach", "--agent", agent, "--input", "the job"], more].concat())
            .trim()
            .into()
    }

    #[track_caller]
    pub fn task(&self, id: &str) -> Value {
        self.json(&["tasks", "show", id])
    }

    #[track_caller]
    pub fn task_when(&self, id: &str, status: &str) -> Value {
        let mut task = Value::Null;
        eventually(&format!("task {id} was {status}"), || {
            task = self.task(id);
            assert!(task["status"] == status || task["status"] != "failed", "{task}");
            task["status"] == status
        });
        task
    }

    pub fn tasks(&self, filters: &[&str]) -> Vec<Value> {
        self.json(&[&["tasks"], filters].concat())["tasks"].as_array().unwrap().clone()
    }

    /// The id of the newest such task, once there is one.
    #[track_caller]
    pub fn await_task(&self, filters: &[&str]) -> String {
        eventually(&format!("there was a task with {filters:?}"), || {
            !self.tasks(filters).is_empty()
        });
        self.tasks(filters)[0]["taskId"].as_str().unwrap().into()
    }

    pub fn kill_daemon(&self) {
        let pid = self.status()["pid"].clone();
        signal(&pid, Signal::KILL);
        eventually("the daemon died", || !super::is_alive(&pid));
    }
}

impl Model {
    /// The results that an agent's last request held.
    pub fn results(&self, agent: &str) -> Vec<String> {
        let body = self.bodies().into_iter().rfind(|body| body["model"] == agent).unwrap();
        let results =
            body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
        results.map(|message| message["content"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    pub fn await_requests(&self, count: usize) {
        eventually(&format!("the model was asked {count} times"), || {
            self.requests().len() >= count
        });
    }
}

impl Http {
    /// A REST request that takes only JSON, as "GET /tasks".
    pub fn rest(&self, line: &str, body: Value) -> (u16, Value) {
        let (method, path) = line.split_once(' ').unwrap();
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = self.at(path).header("accept", "application/json").request(method, body);
        (response.status, response.json())
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> Value {
        let (status, body) = self.rest(&format!("GET {path}"), Value::Null);
        assert_eq!(status, 200, "{body}");
        body
    }
}

/// Its agent `a` asks a question, and then calls a tool that needs approval.
pub fn asking_hub() -> (Hub, Model) {
    let hub = Hub::of(&[("m", "good")]);
    let model = hub.cast(&[(
        "a",
        "",
        json!([
            call("tasks__ask", json!({"question": "Which?"})),
            call("m__echo", json!({})),
            say("done")
        ]),
    )]);
    (hub, model)
}
