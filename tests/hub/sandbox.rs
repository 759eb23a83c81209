//! What the sandbox keeps out of reach, and what still works in it.

use crate::shell::bash;
use crate::support::*;
use std::net::TcpListener;
use std::process::Command;

fn git(folder: &str, line: &str) {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=a", "-c", "user.email=a@example.com"]).args(line.split(' '));
    assert!(git.current_dir(folder).output().unwrap().status.success(), "git {line}");
}

fn connect(family: &str, address: &str) -> String {
    format!(r#"python3 -c "import socket; socket.socket(socket.{family}).connect({address})""#)
}

#[test]
fn the_rest_of_the_machine_is_out_of_reach() {
    for home in ["home", "project/nested/home"] {
        let hub = Hub::at(home).with_built_ins();
        git(&hub.folder("project"), "init");
        git(&hub.folder("project/inner"), "init");
        for file in [
            "user/.ssh/id_rsa",
            "user/.cargo/credentials.toml",
            "user/.cargo/config.toml",
            "user/notes",
            "project/.vscode/tasks.json",
        ] {
            hub.write(file, "planted");
        }
        hub.link("project/.zed", "config");
        hub.write("project/config/settings.json", "planted");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (mut editor, home) = (hub.editor(), hub.home.display());
        let port =
            hub.status()["url"].as_str().unwrap().split([':', '/']).nth(4).unwrap().to_owned();
        let attempts = [
            "touch ../outside".into(),
            "touch ~/file".into(),
            "touch ~/.cargo/config.toml".into(),
            "touch .git/hooks/pre-commit".into(),
            "touch inner/.git/hooks/pre-commit".into(),
            "git config core.fsmonitor x".into(),
            "echo x > .vscode/tasks.json".into(),
            "echo x > config/settings.json".into(),
            "rm .zed".into(),
            "mv .git moved".into(),
            "ln .git/config hard".into(),
            "cat ~/.ssh/id_rsa".into(),
            "cat ~/.cargo/credentials.toml".into(),
            "cat ~/notes".into(),
            format!("cat '{home}/token'"),
            format!("mv '{home}/../../nested' moved"),
            format!("kill -0 {}", hub.status()["pid"]),
            connect("AF_UNIX", &format!("'{home}/daemon.sock'")),
            connect("AF_INET", &format!("('127.0.0.1', {port})")),
            connect(
                "AF_INET",
                &format!("('127.0.0.1', {})", listener.local_addr().unwrap().port()),
            ),
        ];
        // The last three fail for want of a way there, and not for a slip in the test.
        assert!(
            attempts[17..].iter().all(|attempt| Command::new("sh")
                .args(["-c", attempt])
                .status()
                .unwrap()
                .success())
        );
        for attempt in attempts {
            let result = editor.call("shell__bash", bash(&attempt));
            assert_eq!(result["isError"], true, "{attempt}: {result}");
        }
        let capabilities = "cat ~/.cargo/config.toml; grep CapEff /proc/self/status";
        assert_eq!(
            editor.says("shell__bash", bash(capabilities)),
            "plantedCapEff:\t0000000000000000\n"
        );
    }
}

#[test]
fn git_cargo_and_python_work() {
    let hub = Hub::new().with_built_ins();
    let main = hub.folder("main");
    for line in ["init", "commit --allow-empty -m first", "worktree add ../project"] {
        git(&main, line);
    }
    hub.write("project/Cargo.toml", "[package]\nname = 'hello'\nedition = '2021'");
    hub.write("project/src/main.rs", r#"fn main() { print!("built") }"#);
    hub.write("user/.gitconfig", "[user]\nname = a\nemail = a@example.com");
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    let mut command = hub.command(&["mcp"]);
    command.env("PATH", format!("{toolchain}:/usr/bin:/bin"));
    let mut editor = Client::stdio(&mut command, Era::Legacy).greeted(json!({}));
    let mut run = |line: &str| editor.says("shell__bash", bash(line));
    assert_has(run("git add -A && git commit -qm second && git status"), &["nothing to commit"]);
    assert_eq!(run("cargo build -q --offline && target/debug/hello"), "built");
    run("echo kept > /tmp/note");
    let own_server = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())";
    assert_eq!(
        run(&format!("python3 -c \"{own_server}\" && cat $TMPDIR/note > /dev/stdout")),
        "kept\n"
    );
    editor.fails("shell__bash", bash("touch ../main/.git/hooks/pre-commit"));
}

#[test]
fn a_guarded_file_that_a_command_creates_is_moved_aside() {
    let hub = Hub::new().with_built_ins();
    git(&hub.folder("project"), "init");
    let mut editor = hub.editor();
    for (line, path) in [
        ("mkdir .claude; echo x > .claude/settings.json", ".claude"),
        ("ln -s .mcp.json a; echo x > a; sleep 600", ".mcp.json"),
        ("echo /tmp > .git/commondir; kill -9 0", ".git/commondir"),
    ] {
        assert_has(editor.fails("shell__bash", bash(line)), &["may not create", path]);
        assert!(
            !hub.has(&format!("project/{path}")) && hub.has(&format!("project/{path}.withheld"))
        );
    }
}

#[test]
fn hooks_are_guarded_wherever_git_keeps_them_and_other_worktrees_survive() {
    let hub = Hub::new().with_built_ins();
    let (project, library) = (hub.folder("project"), hub.folder("library"));
    let add = format!("-c protocol.file.allow=always submodule add {library} a/b/c");
    for line in ["init", "commit --allow-empty -m first"] {
        [&project, &library].iter().for_each(|folder| git(folder, line));
    }
    for line in [
        &*add,
        "config core.hooksPath scripts",
        "config include.path ../included",
        "worktree add ../other",
    ] {
        git(&project, line);
    }
    for file in ["scripts/pre-commit", "included", "a/note"] {
        hub.write(format!("project/{file}"), "");
    }
    let mut editor = hub.editor();
    editor.says("shell__bash", bash("mv .gitmodules moved; git worktree prune; python3 -c 'import os; os.rename(\"a/note\", \"note\")'"));
    git(&hub.file("other"), "status");
    for file in
        ["scripts/pre-commit", "included", ".git/modules/a/b/c/hooks/pre-commit", "a/b/c/.git"]
    {
        assert_has(
            editor.fails("shell__bash", bash(&format!("echo x > {file}"))),
            &["`unsandboxed`"],
        );
        assert_has(
            editor.fails("fs__write_file", json!({"path": file, "content": ""})),
            &["approval"],
        );
    }
    hub.editor_in(&hub.file("project/a/b/c")).says("shell__bash", bash("git status"));
}

#[test]
fn the_users_own_changes_are_left_alone_and_guarded_in_turn() {
    let hub = Hub::new().with_built_ins();
    git(&hub.folder("project"), "init");
    let mut editor = hub.editor();
    let sealed = "until [ -e .idea -a ! -w .idea -a ! -w .git/config ]; do sleep 0.05; done";
    let job = format!("mkfifo go; read < go; {sealed}");
    editor.says("shell__bash", json!({"command": job, "background": true}));
    eventually("it began", || hub.has("project/go"));
    // Its idleness takes two looks to establish, and nothing announces it.
    editor.says("shell__poll_job", json!({"id": 1, "wait_seconds": 2}));
    hub.folder("project/.idea");
    git(&hub.file("project"), "config a.b c");
    editor.says("shell__poll_job", json!({"id": 1, "wait_seconds": 2}));
    hub.write("project/go", "\n");
    assert_eq!(
        editor.says("shell__poll_job", json!({"id": 1, "wait_seconds": 40})),
        "[exit status 0]"
    );
    assert!(hub.has("project/.idea"));
}

#[test]
fn settings_widen_it() {
    let hub = Hub::new().with_built_ins();
    hub.write("user/data/a", "read");
    let widened =
        json!({"read": ["~/data", hub.root], "write": [hub.folder("out")], "network": true});
    hub.also(json!({"sandbox": widened}));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut editor = hub.editor();
    editor.says("shell__bash", bash("cp ~/data/a ../out/"));
    assert_eq!(hub.content("out/a"), "read");
    editor.says(
        "shell__bash",
        bash(&connect(
            "AF_INET",
            &format!("('127.0.0.1', {})", listener.local_addr().unwrap().port()),
        )),
    );
    editor.fails("shell__bash", bash("touch ~/data/b"));
    editor.fails("shell__bash", bash(&format!("cat '{}/token'", hub.home.display())));
}

#[test]
fn scripts_and_other_servers_can_opt_in() {
    let hub = Hub::new();
    let planted = hub.write("user/notes", "planted");
    let peek = format!("cat {planted} || echo blocked");
    hub.script("open.sh", format!("# A.\n{peek}"));
    hub.script("tagged.sh", format!("# A.\n# @sandbox\n{peek}"));
    hub.script("forced.sh", format!("# A.\n{peek}"));
    hub.script("folder/tool.json", r#"{"description": "A.", "sandbox": true}"#);
    hub.script("folder/run.sh", &peek);
    hub.script(
        "module.py",
        format!("# @sandbox\nimport os\ndef sees() -> bool: return os.path.exists('{planted}')"),
    );
    hub.script("late/tool.json", r#"{"inputSchema": {}, "command": ["bash", "own.sh"]}"#);
    hub.script("late/own.sh", format!("{peek}\n# @sandbox"));
    let server = json!({"command": "sh", "args": ["-c", format!("({peek}) > seen; exec \"$0\" good"), mock_path()], "sandbox": {"read": [mock_path()]}});
    hub.settings(json!({"mcpServers": {"m": server}, "scripts": {"forced": {"sandbox": true}}}));
    let mut editor = hub.editor();
    let said =
        ["open", "tagged", "forced", "folder", "late", "module__sees"].map(|tool| editor.get(tool));
    assert_eq!(said, ["planted", "blocked", "blocked", "blocked", "blocked", "false"]);
    editor.assert_echoes("m");
    assert_eq!(hub.content("project/seen"), "blocked\n");

    hub.servers(json!({"m": {"command": mock_path(), "sandbx": true}}));
    assert_has(hub.warnings(), &["did you mean `sandbox`?", "last good settings"]);
}
