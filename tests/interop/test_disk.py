"""A home on a small disk of its own, which fills up or becomes read-only."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness import KHABOT, MOCK, Hub, Json, eventually

FULL, READ_ONLY = "No space left on device", "Read-only file system"
SERVERS = {"m": {"command": MOCK, "args": ["good"]}}
YEARLY = {"s": {"agent": "a", "input": "Look.", "cron": "0 0 1 1 *"}}
DONE = {"a": ("", [{"text": "Done."}])}


class SmallHub(Hub):
    """Its commands run in a mount namespace, whose files the test reaches through /proc."""

    def __init__(self, root: Path, disk: Path, holder: int) -> None:
        super().__init__(root)
        self.disk = disk
        self.enter = ["nsenter", "-U", "-m", "--preserve-credentials", f"-t{holder}"]
        self.enter += ["env", "--chdir", str(self.project)]
        self.env["KHABOT_HOME"] = str(disk / "home")
        self.home = Path(f"/proc/{holder}/root{disk}/home")

    def inside(self, *command: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.enter, *command], env=self.env, input="x", text=True, capture_output=True
        )

    def run(self, *args: str) -> str:
        done = self.inside(KHABOT, *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def fails(self, *args: str) -> str:
        done = self.inside(KHABOT, *args)
        assert done.returncode == 1, done
        return done.stderr

    def json(self, *args: str) -> Json:
        return json.loads(self.run(*args, "--json"))

    def log(self) -> str:
        return (self.home / "logs/khabot.log").read_text()

    def data(self) -> dict[Path, bytes]:
        """All but what the hub writes by itself."""
        own = {"logs", "index", "catalog"}
        files = [path for path in self.home.rglob("*") if path.is_file()]
        return {path: path.read_bytes() for path in files if not own & set(path.parts)}

    @contextmanager
    def broken(self, cause: str) -> Iterator[None]:
        home, ballast = self.disk / "home", self.home.parent / "ballast"
        if cause == READ_ONLY:
            self.inside("mount", "--bind", "-o", "ro", home, home).check_returncode()
            yield
            self.inside("umount", "--lazy", home).check_returncode()
            return
        with suppress(OSError):
            ballast.write_bytes(bytes(16 << 20))
        yield
        ballast.unlink()

    def start_held_task(self) -> str:
        """Its reply comes once the file `release` exists, and no line more fits its files."""
        reply = {"text": "Done.", "until": str(self.root / "release")}
        self.asked = self.cast({}, {"a": ("", [reply])})
        task = self.run("run", "--detach", "--agent", "a", "the job").strip()
        eventually(lambda: self.asked.exists() and self.asked.read_text())
        for path in self.home.glob("[st]*/*.jsonl"):
            text = path.read_bytes()
            path.write_bytes(text[:-1] + b" " * (-len(text) % os.sysconf("SC_PAGESIZE")) + b"\n")
        return task


@pytest.fixture
def hub(tmp_path: Path) -> Iterator[SmallHub]:
    disk = tmp_path / "disk"
    script = 'mkdir "$0" && mount -t tmpfs -o size=16m none "$0" && mkdir "$0/home" && echo && cat'
    command = ["unshare", "-rm", "sh", "-c", script, disk]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline(), "user namespaces are not available"
        with SmallHub(tmp_path, disk, holder.pid) as hub:
            yield hub


@pytest.mark.parametrize("cause", [FULL, READ_ONLY])
def test_a_change_that_cannot_be_stored_is_refused_whole(hub: SmallHub, cause: str) -> None:
    hub.cast(SERVERS, DONE, schedules=YEARLY)
    hub.run("token", "create", "old", "--profile", "default")
    hub.run("secret", "set", "old")
    hub.run("schedules", "start", "s")
    changes = [
        ["add", "n", "--", MOCK, "good"],
        ["remove", "m"],
        ["secret", "set", "new"],
        ["token", "create", "new", "--profile", "default"],
        ["token", "revoke", "old"],
        ["schedules", "stop", "s"],
        ["run", "--agent", "a", "the job"],
        ["run", "--detach", "--agent", "a", "the job"],
    ]
    before = hub.data()
    with hub.broken(cause):
        for change in changes:
            error = hub.fails(*change)
            assert cause in error and str(hub.disk) in error
        assert hub.call("m__echo", text="still").strip() == "still"
        assert hub.json("schedules", "show", "s")["isActive"]
        assert hub.data() == before
    for change in changes:
        hub.run(*change)


def test_calls_on_a_full_disk_are_audited_once_there_is_room(hub: SmallHub) -> None:
    hub.configure(SERVERS, audit={"arguments": True})
    texts = [str(number) * 1500 for number in range(8)]
    hub.call("m__echo", text=texts[0])
    audit = hub.home / "logs/audit.jsonl"
    eventually(audit.exists)
    with hub.broken(FULL):
        for text in texts[1:]:
            assert hub.call("m__echo", text=text).strip() == text
        eventually(lambda: FULL in str(hub.status()["problems"]))
    eventually(lambda: not hub.status()["problems"] and audit.read_text().count("\n") == 8)
    lines = audit.read_text().splitlines()
    assert [json.loads(line)["arguments"]["text"] for line in lines] == texts


@pytest.mark.parametrize("is_index_open", [False, True])
def test_a_full_disk_can_be_emptied_by_pruning(hub: SmallHub, is_index_open: bool) -> None:
    hub.cast({}, DONE)
    first, *others = [hub.json("run", "--agent", "a", "job")["sessionId"] for _ in range(3)]
    if is_index_open:
        hub.run("sessions")
    with hub.broken(FULL):
        assert len(hub.json("sessions")["sessions"]) == len(hub.json("tasks")["tasks"]) == 3
        assert FULL in hub.fails("sessions", "archive", first)
        assert "Done." in hub.run("sessions", "show", first[:6])
        hub.run("sessions", "prune", "--yes", *others)
        assert len(hub.json("sessions")["sessions"]) == 1
        hub.run("stop")
    assert [found["sessionId"] for found in hub.json("sessions")["sessions"]] == [first]


def test_a_detached_task_waits_for_room(hub: SmallHub) -> None:
    task = hub.start_held_task()
    with hub.broken(FULL):
        (hub.root / "release").touch()
        eventually(lambda: "waits for the disk" in hub.log())
        assert hub.json("tasks", "show", task)["status"] == "processing"
    assert hub.run("tasks", "wait", task).strip() == "Done."
    assert len(hub.asked.read_text().splitlines()) == 1
    hub.run("stop")
    report = hub.json("tasks", "show", task)
    assert report["status"] == "finished"
    assert "Done." in hub.run("sessions", "show", report["sessionId"])


def test_a_task_that_is_stopped_on_a_full_disk_goes_on_in_the_next_daemon(hub: SmallHub) -> None:
    task = hub.start_held_task()
    with hub.broken(FULL):
        hub.run("stop")
        hub.run("tasks")
        eventually(lambda: "waits for the disk" in hub.log())
    (hub.root / "release").touch()
    assert hub.run("tasks", "wait", task).strip() == "Done."


@pytest.mark.parametrize("is_room_made_first", [False, True])
def test_a_task_that_is_canceled_on_a_full_disk_stays_so(
    hub: SmallHub, is_room_made_first: bool
) -> None:
    task = hub.start_held_task()
    with hub.broken(FULL):
        hub.run("tasks", "cancel", task)
        assert hub.json("tasks", "show", task)["status"] == "canceled"
        if not is_room_made_first:
            hub.run("stop")
    hub.run("stop")
    status = hub.json("tasks", "show", task)["status"]
    assert status == ("canceled" if is_room_made_first else "failed")


def test_a_tick_that_fails_for_the_disk_is_stored_later(hub: SmallHub) -> None:
    hub.cast({}, DONE, schedules=YEARLY)
    hub.run("schedules", "start", "s")
    with hub.broken(FULL):
        assert FULL in hub.fails("schedules", "trigger", "s")
    eventually(lambda: FULL in (hub.home / "schedules/s.json").read_text())


@pytest.mark.parametrize("cause", [FULL, READ_ONLY])
def test_a_first_start_names_the_cause_and_spoils_nothing(hub: SmallHub, cause: str) -> None:
    with hub.broken(cause):
        error = hub.fails("tools")
        assert cause in error and str(hub.disk) in error
    hub.run("tools")
    assert "mcpServers" in (hub.home / "settings.json").read_text()


@pytest.mark.parametrize("cause", [FULL, READ_ONLY])
def test_a_backup_leaves_such_a_home_and_none_enters_it(hub: SmallHub, cause: str) -> None:
    hub.cast({}, DONE)
    hub.run("run", "--agent", "a", "job")
    hub.run("stop")
    before, backup = hub.data(), str(hub.root / "backup.tar.gz")
    with hub.broken(cause):
        hub.run("backup", backup)
        assert cause in hub.fails("restore", backup)
        if cause == FULL:
            error = hub.fails("backup", str(hub.disk))
            assert FULL in error and hub.env["KHABOT_HOME"] not in error
    assert hub.data() == before
    assert os.listdir(hub.home.parent) == ["home"]
    assert hub.json("restore", backup)["replaced"] == []
