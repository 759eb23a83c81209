//! Schedules and their alerts. `tests/interop` runs them on a clock that it controls.

use crate::support::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

const RARELY: &str = "0 0 29 2 *";

impl Hub {
    #[track_caller]
    fn schedule_when(&self, name: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        let mut seen = Value::Null;
        eventually(&format!("schedule {name} got there"), || {
            seen = self.json(&["schedules", "show", name]);
            is_so(&seen)
        });
        seen
    }

    #[track_caller]
    fn trigger(&self, name: &str) -> String {
        self.ok(&["schedules", "trigger", name]).trim().into()
    }
}

/// Refuses its first request, and gives the body of the second.
fn flaky_webhook() -> (String, std::thread::JoinHandle<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    let answer = move |status| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head = Vec::from_iter(
            (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
        );
        let mut body = vec![
            0;
            head.iter()
                .find_map(|line| line.strip_prefix("content-length: "))
                .unwrap()
                .parse()
                .unwrap()
        ];
        stream.read_exact(&mut body).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
        serde_json::from_slice(&body).unwrap()
    };
    (url, std::thread::spawn(move || [503, 200].map(answer).into_iter().nth(1).unwrap()))
}

#[test]
fn a_schedule_ticks_until_it_is_stopped_and_remembers_that() {
    let hub = Hub::new();
    let _model = hub.cast(&[("a", "", json!([say("fine")]))]);
    hub.also(json!({"schedules": {"s": {"agent": "a", "cron": "* * * * * *", "input": "look", "workspace": hub.folder("elsewhere")}}}));
    hub.schedule_when("s", |seen| seen["history"][1]["result"] == "ok");
    assert_eq!(hub.json(&["agents"])["agents"][0]["scheduledBy"], json!(["s"]));
    assert_eq!(hub.http().rest("POST /schedules/s/stop", Value::Null).1["nextTick"], Value::Null);
    let before = hub.schedule_when("s", |seen| !seen.to_string().contains("running"));
    hub.ok(&["stop"]);
    assert_eq!(hub.http().read("/schedules")["schedules"], json!([before]));
    let task = hub.tasks(&[]).remove(0);
    assert_eq!(
        [&task["schedule"], &task["workspace"], &task["title"]],
        ["s", &hub.file("elsewhere"), "look"]
    );
    hub.ok(&["schedules", "start", "s"]);
    hub.schedule_when("s", |seen| seen["tickCount"] != before["tickCount"]);
    assert_has(hub.fails(&["schedules", "stop", "z"]), &["no schedule called `z`"]);
}

#[test]
fn a_tick_that_meets_the_last_one_skips_queues_or_replaces() {
    let hub = Hub::new();
    let _model = hub.cast(&[("a", "", json!([hub.held("done")]))]);
    let schedule =
        |rule| (rule, json!({"agent": "a", "cron": RARELY, "input": "look", "onConflict": rule}));
    hub.also(json!({"schedules": Value::from_iter(["skip", "queue", "replace"].map(schedule))}));
    let firsts = ["skip", "queue", "replace"].map(|name| hub.trigger(name));
    firsts.iter().for_each(|id| _ = hub.task_when(id, "processing"));
    assert_has(hub.fails(&["schedules", "trigger", "skip"]), &["skipped"]);
    let [queued, replacing] = ["queue", "replace"].map(|name| hub.trigger(name));
    hub.task_when(&replacing, "processing");
    assert_eq!(hub.task(&queued)["status"], "pending");
    hub.kill_daemon();
    hub.release();
    for (name, results) in
        [("skip", ["skipped", "ok"]), ("queue", ["ok", "ok"]), ("replace", ["ok", "canceled"])]
    {
        hub.schedule_when(name, |seen| [0, 1].map(|at| &seen["history"][at]["result"]) == results);
    }
    assert_eq!(hub.tasks(&[]).len(), 5);
}

#[test]
fn a_heartbeat_is_quiet_until_it_alerts_and_the_alert_is_tried_again() {
    let (hub, (url, webhook)) = (Hub::new(), flaky_webhook());
    let model = hub.cast(&[("a", "", json!([{"when": "is full", "text": "**HEARTBEAT_ALERT:** the disk <!all>"}, say("HEARTBEAT_OK")])), ("bare", "", json!([]))]);
    let schedule =
        |agent| json!({"agent": agent, "cron": RARELY, "input": "Be brief.", "heartbeat": true});
    hub.also(json!({
        "schedules": {"s": with(schedule("a"), json!({"alertChannel": "team"})), "bare": schedule("bare"), "bad": {"cron": "every day"}},
        "alertChannels": {"team": {"webhook": url}},
    }));
    hub.write(hub.home.join("agents/a/HEARTBEAT.md"), "\u{feff}Check the disk.\r\n");
    hub.trigger("s");
    assert_eq!(
        hub.schedule_when("s", |seen| seen["lastResult"] == "ok")["history"][0]["alert"],
        Value::Null
    );
    assert!(model.texts("user")[0].starts_with("Check the disk.\n\nBe brief."));
    hub.write(hub.home.join("agents/a/HEARTBEAT.md"), "The disk is full.");
    let id = hub.trigger("s");
    hub.schedule_when("s", |seen| seen["history"][0]["alert"]["state"] == "sent");
    let sent = webhook.join().unwrap();
    assert_eq!(
        [&sent["text"], &sent["message"], &sent["taskId"]],
        ["khabot schedule s: the disk &lt;!all&gt;", "the disk <!all>", &id]
    );
    let errors = hub.json(&["schedules"])["schedules"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| each["error"].to_string())
        .collect::<Vec<_>>();
    assert_has(errors.join("|"), &["is not a cron line", "has no HEARTBEAT.md", "|null"]);
    assert_has(hub.fails(&["schedules", "trigger", "bare"]), &["has no HEARTBEAT.md"]);
}

#[test]
fn a_refusal_and_a_failure_reach_a_command_or_a_tool_as_text() {
    let hub = Hub::of(&[("m", "good")]);
    let steps =
        json!([call("m__pid", json!({"text": "$(touch hit) sk-0123456789"})), say("did without")]);
    let _model = hub.cast(&[("a", "", steps), ("broken", "", json!([]))]);
    let schedule = |agent, more| {
        with(
            json!({"agent": agent, "cron": RARELY, "input": "look", "workspace": hub.folder("project")}),
            more,
        )
    };
    hub.also(json!({
        "schedules": {
            "refused": schedule("a", json!({"alertChannel": "command"})),
            "granted": schedule("a", json!({"alertChannel": "command", "allow": ["m__pid"]})),
            "failed": schedule("broken", json!({"alertChannel": "tool"})),
        },
        "alertChannels": {"command": {"command": "printf '%s\\n' \"{message}\" '<{message}>' {message} >> alerts"}, "tool": {"tool": "m__remember", "arguments": {"text": "! {message}"}}},
    }));
    let mut daemon = Process::start(
        hub.command(&["serve", "--listen", "127.0.0.1:0"])
            .stderr(std::process::Stdio::null())
            .env("MY_API_KEY", "sk-0123456789"),
    );
    daemon.first_line();
    for (name, result) in [("refused", "refused"), ("granted", "ok"), ("failed", "failed")] {
        hub.trigger(name);
        hub.schedule_when(name, |seen| {
            seen["lastResult"] == result && seen["history"][0]["alert"]["state"] != "pending"
        });
    }
    assert_eq!(hub.content("project/alerts").matches("khabot schedule refused: ").count(), 3);
    assert_has(
        hub.content("project/alerts"),
        &[
            "<khabot schedule refused: ",
            "$(touch hit) [redacted]",
            "add `m__pid` to the schedule's `allow`",
        ],
    );
    assert!(!hub.has("project/hit") && !hub.content("project/alerts").contains("granted"));
    assert_has(
        hub.journal("m", "tools/call")[1].to_string(),
        &["! khabot schedule failed: ", "the script has ended"],
    );
}

#[test]
fn a_schedules_retention_stands_over_the_homes() {
    let hub = Hub::new();
    let _model = hub.cast(&[("a", "", json!([say("fine")]))]);
    let schedule = json!({"agent": "a", "cron": RARELY, "input": "look"});
    let schedules = json!({"kept": with(schedule.clone(), json!({"retention": {"archiveAfterDays": 1}})), "usual": schedule});
    hub.also(json!({"schedules": schedules, "retention": {"deleteAfterDays": 1}}));
    let ids = [hub.trigger("kept"), hub.trigger("usual"), hub.detach("a", &[])];
    ids.iter().for_each(|id| _ = hub.task_when(id, "finished"));
    hub.ok(&["stop"]);
    let year = jiff::Timestamp::now().strftime("\"at\":\"%Y").to_string();
    for file in ["tasks", "sessions"]
        .iter()
        .flat_map(|folder| std::fs::read_dir(hub.home.join(folder)).unwrap())
    {
        let path = file.unwrap().path();
        std::fs::read_to_string(&path)
            .iter()
            .for_each(|text| std::fs::write(&path, text.replace(&year, "\"at\":\"2020")).unwrap());
    }
    eventually("they were retired", || {
        [hub.tasks(&[]), hub.sessions(&[])].iter().all(|left| {
            left.len() == 1 && left[0]["isArchived"] == true && left[0]["schedule"] == "kept"
        })
    });
}
