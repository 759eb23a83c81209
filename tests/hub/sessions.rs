//! The store of sessions: its queries, its tidying, and what it survives.

use crate::support::*;
use rustix::process::Signal;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

/// A session in format 1, as a release wrote it.
pub fn plant(hub: &Hub, id: &str, agent: &str, status: &str, day: u32) -> String {
    let at = format!("2025-01-{day:02}T12:00:00Z");
    let lines = [
        json!({"type": "session", "format": 1, "id": id, "agent": agent, "principal": "owner", "workspace": null}),
        json!({"type": "status", "status": "processing"}),
        json!({"type": "message", "number": 0, "role": "user", "text": format!("question of {id}")}),
        json!({"type": "message", "number": 1, "role": "assistant", "text": "", "calls": [{"id": "c", "name": "t", "arguments": {}}]}),
        json!({"type": "message", "number": 2, "role": "tool", "text": "```\n# not a heading", "callId": "c", "tool": "t"}),
        json!({"type": "message", "number": 3, "role": "assistant", "text": "the answer", "usage": {"inputTokens": 5, "outputTokens": 2}}),
        json!({"type": "status", "status": status}),
    ];
    hub.write(
        hub.home.join(format!("sessions/{id}.jsonl")),
        lines.map(|line| format!("{}\n", with(json!({"at": at}), line))).concat(),
    )
}

fn ids(hub: &Hub, filters: &[&str]) -> String {
    Vec::from_iter(hub.sessions(filters).iter().map(|found| found["sessionId"].as_str().unwrap()))
        .join(" ")
}

fn planted() -> Hub {
    let hub = Hub::new();
    for (day, (id, agent, status)) in (1..).zip([
        ("aa1", "default", "finished"),
        ("aa2", "b", "failed"),
        ("cc3", "default", "processing"),
        ("dd4", "b", "finished"),
    ]) {
        plant(&hub, id, agent, status, day);
    }
    hub
}

#[test]
fn sessions_are_found_by_agent_status_date_and_id() {
    let hub = planted();
    assert_eq!(ids(&hub, &[]), "dd4 cc3 aa2 aa1");
    assert_eq!(ids(&hub, &["list", "--agent", "B"]), "dd4 aa2");
    assert_eq!(ids(&hub, &["--status", "failed"]), "cc3 aa2");
    assert_eq!(ids(&hub, &["--status", "failed", "--agent", "default"]), "cc3");
    assert_eq!(ids(&hub, &["--since", "2025-01-02", "--until", "2025-01-04T12:00Z"]), "cc3 aa2");
    assert_eq!(
        (
            ids(&hub, &["--since", "7d"]),
            ids(&hub, &["--since", "2025-02-01", "--until", "2025-01-01"])
        ),
        Default::default()
    );
    let first = hub.json(&["sessions", "-n", "3"]);
    assert_eq!(ids(&hub, &["--cursor", first["nextCursor"].as_str().unwrap()]), "aa1");
    assert_has(hub.ok(&["sessions"]), &["dd4  2025-01-04 ", "4 messages  question of dd4"]);
    assert_has(
        hub.ok(&["sessions", "show", "cc"]),
        &["the daemon stopped", "## user\n\nquestion of cc3", "````\n```\n# not a heading\n````"],
    );
    assert_eq!(
        hub.json(&["sessions", "show", "aa1", "--last", "1"])["messages"][0]["text"],
        "the answer"
    );
    for (id, fault) in
        [("aa", "several sessions"), ("zz", "no session"), ("../settings", "no session"), ("", "")]
    {
        assert_has(hub.fails(&["sessions", "show", id]), &[fault]);
    }
    assert_has(hub.fails(&["sessions", "--cursor", "x"]), &["cursor"]);
    assert_has(
        hub.fails(&["run", "--session", "dd4", "--agent", "default", "hi"]),
        &["is with the agent `b`"],
    );
}

#[test]
fn an_archived_session_is_smaller_and_reads_and_resumes_as_before() {
    let hub = planted();
    let model = hub.model(json!([say("resumed")]));
    let (before, size) =
        (hub.ok(&["sessions", "export", "aa1"]), hub.read("sessions/aa1.jsonl").len());
    assert_eq!(
        hub.json(&["sessions", "archive", "--older-than", "30d", "--agent", "default"])["sessions"],
        json!(["cc3", "aa1"])
    );
    assert!(
        fs::metadata(hub.home.join("sessions/aa1.jsonl.gz")).unwrap().len() < size as u64
            && hub.read("sessions/aa1.jsonl").is_empty()
    );
    assert_eq!(
        (hub.ok(&["sessions", "export", "aa1"]), &hub.sessions(&[])[3]["isArchived"]),
        (before, &json!(true))
    );
    assert_eq!(
        hub.json(&["sessions", "show", "aa1", "--last", "2"])["messages"][0]["role"],
        "tool"
    );
    hub.job(&["--session", "aa1"]);
    assert_eq!(model.texts("user"), ["question of aa1", "the job"]);
    let found = &hub.sessions(&[])[3];
    assert_eq!((&found["messageCount"], &found["isArchived"]), (&json!(6), &json!(false)));
}

#[test]
fn pruning_asks_first_and_takes_only_the_blobs_that_no_session_needs() {
    let hub = planted();
    let _model = hub.model(json!([{"text": "ok", "times": 3}]));
    let (with_image, plain) = (hub.job(&["--image", &hub.write("a.png", PNG)]), hub.job(&[]));
    let blobs = || fs::read_dir(hub.home.join("blobs")).unwrap().count();
    assert_has(
        hub.fails(&["sessions", "prune", "--older-than", "30"]),
        &["Delete 4 sessions, last active before "],
    );
    assert_has(
        hub.fails(&["sessions", "prune", "--yes", "--older-than", "6m"]),
        &["6mo for months"],
    );
    assert_has(hub.fails(&["sessions", "prune", "--yes", "aa1", "--agent", "b"]), &["not both"]);
    assert_eq!(
        hub.ok(&["sessions", "prune", "--older-than", "6mo", "--agent", "b", "--dry-run"]),
        "dd4\naa2\n"
    );
    assert_has(hub.fails(&["sessions", "prune", "--yes"]), &["required"]);
    assert_has(hub.fails(&["sessions", "prune", "--yes", "aa1", "zz"]), &["no session"]);
    assert_eq!((hub.sessions(&[]).len(), blobs()), (6, 3));
    hub.ok(&["sessions", "prune", "--older-than", "30d", "--yes"]);
    let id = with_image["sessionId"].as_str().unwrap();
    hub.job(&["--session", plain["sessionId"].as_str().unwrap()]);
    hub.write(hub.home.join("sessions/copy.jsonl"), hub.read(&format!("sessions/{id}.jsonl")));
    hub.ok(&["sessions", "prune", id, "--yes"]);
    assert_eq!(blobs(), 3);
    hub.ok(&["sessions", "prune", "copy", "--yes"]);
    assert_eq!((json!(ids(&hub, &[])), blobs()), (plain["sessionId"].clone(), 2));
}

#[test]
fn retention_goes_by_the_last_activity_and_spares_a_running_turn() {
    let hub = planted();
    let model = hub.model(json!([say("ok"), {"text": "and so on and on", "fault": "stall"}]));
    hub.job(&["--session", "aa1"]);
    let _running = Process(
        hub.command(&["run", "--session", "cc3", "-q", "hi"]).stdin(Stdio::null()).spawn().unwrap(),
    );
    eventually("the turn ran", || model.requests().len() == 2);
    hub.also(json!({"retention": {"deleteAfterDays": 1e-9}}));
    assert_eq!(hub.sessions(&[]).len(), 4);
    hub.also(json!({"retention": {"deleteAfterDays": 30, "archiveAfterDays": 1e-9}}));
    eventually("the old ones went", || ids(&hub, &[]) == "cc3 aa1");
    eventually("the finished one was archived", || hub.sessions(&[])[1]["isArchived"] == true);
    assert_eq!(
        json!([hub.sessions(&[])[0]["status"], hub.sessions(&[])[0]["isArchived"]]),
        json!(["processing", false])
    );
}

#[test]
fn deleting_or_damaging_the_index_loses_nothing() {
    let hub = planted();
    hub.ok(&["sessions", "archive", "aa2"]);
    let (before, index) = (hub.sessions(&[]), hub.home.join("index/sessions-1"));
    let each_file = |change: &dyn Fn(&mut Vec<u8>)| {
        for path in fs::read_dir(&index)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file())
        {
            let mut bytes = fs::read(&path).unwrap();
            change(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
    };
    let harms: [&dyn Fn(); 6] = [
        &|| fs::remove_dir_all(hub.home.join("index")).unwrap(),
        &|| each_file(&|bytes| bytes.fill(0xff)),
        &|| each_file(&|bytes| bytes.truncate(bytes.len().min(300))),
        &|| {
            each_file(&|bytes| {
                bytes.iter_mut().skip(200).step_by(97).for_each(|byte| *byte ^= 0x55)
            })
        },
        &|| each_file(&Vec::clear),
        &|| fs::remove_dir_all(&index).and_then(|()| fs::write(&index, "a file")).unwrap(),
    ];
    for harm in harms {
        hub.ok(&["stop"]);
        harm();
        assert_eq!(hub.sessions(&[]), before);
    }
    assert_has(hub.read("logs/khabot.log"), &["the index of sessions is built again"]);
    fs::remove_dir_all(hub.home.join("index")).unwrap();
    fs::remove_file(hub.home.join("sessions/aa1.jsonl")).unwrap();
    plant(&hub, "ee5", "b", "finished", 5);
    assert_eq!(ids(&hub, &[]), "ee5 dd4 cc3 aa2");
}

#[test]
fn a_torn_or_damaged_line_is_told_and_the_rest_goes_on() {
    let hub = planted();
    let model = hub.model(json!([{"text": "ok", "times": 3}]));
    let (whole, file) = (hub.read("sessions/aa1.jsonl"), hub.home.join("sessions/aa1.jsonl"));
    for (text, is_told) in [
        (format!("{whole}{{\"at\":\"20"), true),
        (whole.trim_end().into(), false),
        (whole.replace(r#""role":"tool""#, "\0\0\0"), true),
    ] {
        fs::write(&file, &text).unwrap();
        assert_eq!(
            hub.job(&["--session", "aa1"])["stderr"].as_str().unwrap().contains("damaged or torn"),
            is_told
        );
        assert_eq!((model.texts("user").len(), model.texts("tool").len()), (2, 1));
        let unreadable = hub
            .read("sessions/aa1.jsonl")
            .lines()
            .filter(|line| serde_json::from_str::<Value>(line).is_err())
            .count();
        assert_eq!(unreadable, usize::from(text.contains('\0')));
    }
    fs::write(&file, whole.replace(r#""format":1"#, r#""format":2"#)).unwrap();
    assert_has(hub.fails(&["run", "--session", "aa1", "hi"]), &["from a newer khabot"]);
}

#[test]
fn a_full_disk_fails_the_turn_and_keeps_what_was_acknowledged() {
    let hub = Hub::of(&[("m", "good")]);
    let _model = hub.model(json!([
        say("first"),
        call("m__blob", json!({"count": 19_000})),
        say("afterwards")
    ]));
    let id = hub.job(&[])["sessionId"].as_str().unwrap().to_owned();
    hub.ok(&["stop"]);
    // A limit on the size of files fails a write part of the way, as a full disk does.
    let mut limited = std::process::Command::new("bash");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 16; exec \"$@\"",
        "-",
        KHABOT,
        "run",
        "--allow",
        "m__*",
        "--session",
    ]);

    limited
        .args([&id, "second"])
        .current_dir(hub.folder("project"))
        .envs(hub.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = limited.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(String::from_utf8(output.stderr).unwrap(), &["cannot write", "File too large"]);
    hub.ok(&["stop"]);
    let report = hub.job(&["--continue"]);
    assert!(
        report["output"] == "afterwards" && !report["stderr"].as_str().unwrap().contains("warning")
    );
    assert_has(hub.ok(&["sessions", "show", &id]), &["first", "second"]);
}

#[test]
fn killing_the_daemon_at_any_point_loses_nothing_acknowledged() {
    let hub = Hub::new();
    let step =
        json!({"calls": [["shell__bash", {"command": "echo mark-{n}. >> effects"}]], "times": 3});
    let model = hub.model((0..40).flat_map(|_| [step.clone(), say("answer-{n}.")]).collect());
    let session = hub.job(&[])["sessionId"].as_str().unwrap().to_owned();
    let (mut acknowledged, mut seed) = (Vec::new(), 7411_u64);
    for round in 0..16 {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        hub.sessions(&[]);
        let (daemon, input) = (hub.status()["pid"].take(), format!("input-{round}."));
        let mut command = hub.command(&["run", "--session", &session, &input]);
        let mut run = Process(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut progress = BufReader::new(run.0.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut shown = Vec::from_iter(progress.by_ref().take((seed >> 40) as usize % 8));
        std::thread::sleep(std::time::Duration::from_micros((seed >> 20) % 8000));
        signal(&daemon, Signal::KILL);
        shown.extend(progress);
        acknowledged.extend(shown.concat().contains(", session ").then_some(input));
        acknowledged.extend(
            std::io::read_to_string(run.0.stdout.take().unwrap())
                .unwrap()
                .lines()
                .map(String::from),
        );
    }
    assert_eq!(hub.job(&["--session", &session])["status"], "finished");
    let (transcript, effects) =
        (hub.ok(&["sessions", "export", &session]), hub.content("project/effects"));
    assert!(acknowledged.len() >= 8);
    assert_has(
        &transcript,
        &Vec::from_iter(acknowledged.iter().map(String::as_str).chain(effects.lines())),
    );
    assert_eq!(model.texts("tool").len(), transcript.matches(r#""role":"tool""#).count());
}

#[test]
fn an_archive_that_is_cut_short_gives_what_it_has() {
    let hub = planted();
    let model = hub.model(json!([{"text": "ok", "times": 2}]));
    hub.ok(&["sessions", "archive", "aa1"]);
    let archive = fs::read(hub.home.join("sessions/aa1.jsonl.gz")).unwrap();
    hub.write(hub.home.join("sessions/aa1.jsonl.gz"), &archive[..archive.len() - 4]);
    hub.ok(&["stop"]);
    assert_eq!(hub.sessions(&[])[3]["messageCount"], 4);
    assert_has(
        hub.job(&["--session", "aa1", "-m", "anthropic/m"])["stderr"].as_str().unwrap(),
        &["damaged or torn"],
    );
    hub.job(&["--session", "aa1"]);
    // It stays with the model that it was last given.
    assert_has(model.requests()[1].to_string(), &["/v1/messages", "the answer"]);
}
