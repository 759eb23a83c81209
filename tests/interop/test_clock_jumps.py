"""A clock that jumps by years, both ways."""

import json
from urllib.request import Request, urlopen

import pytest

from clock import serve_by_clock, shift_clock
from harness import KHABOT, MOCK, Hub, Json, eventually

DAY = 86_400
DECADE = 3650 * DAY
DONE = {"a": ("", [{"text": "Done."}])}
both_ways = pytest.mark.parametrize("jump", [DECADE, -DECADE], ids=["forward", "back"])


def ask(hub: Hub, *args: str) -> Json:
    return json.loads(hub.run(*args, "--json"))


@both_ways
def test_retention_deletes_only_what_is_truly_old(hub: Hub, jump: int) -> None:
    hub.cast({}, DONE, retention={"deleteAfterDays": 30, "archiveAfterDays": 1})
    log = hub.home / "logs/khabot.log"

    def sessions_at(shift: int) -> int:
        """Adds one, and counts them two days later. Its archiving ends a pass of retention."""
        hub.run("stop")
        shift_clock(hub, shift)
        serve_by_clock(hub)
        session = ask(hub, "run", "--agent", "a", "job")["sessionId"]
        hub.run("stop")
        shift_clock(hub, shift + 2 * DAY)
        serve_by_clock(hub)
        eventually(lambda: f"archived session {session}" in log.read_text())
        return len(ask(hub, "sessions")["sessions"])

    assert [sessions_at(shift) for shift in [0, jump, 4 * DAY, 12 * DAY]] == [1, 2, 3, 4]
    counts = [sessions_at(days * DAY) for days in [50, 60]]
    # What is dated ten years ahead is young.
    assert counts == [5, 3 if jump > 0 else 2]


@both_ways
def test_calls_and_tasks_in_flight_go_on(hub: Hub, jump: int) -> None:
    release, journal = hub.root / "release", hub.root / "m.journal"
    steps = [{"calls": [["tasks__ask", {"question": "Which?"}]]}, {"text": "Done."}]
    hub.cast(
        {"m": {"command": MOCK, "args": ["good", "--journal", str(journal)]}}, {"a": ("", steps)}
    )
    shift_clock(hub, 0)
    serve_by_clock(hub)
    call = hub.start([KHABOT, "call", "m__wait", f"text={release}"])
    task = hub.run("run", "--detach", "--agent", "a", "job").strip()
    eventually(lambda: journal.exists() and "tools/call" in journal.read_text())
    eventually(lambda: ask(hub, "tasks")["tasks"][0]["status"] == "waiting")
    shift_clock(hub, jump)
    assert hub.call("m__echo", text="still").strip() == "still"
    release.touch()
    hub.run("tasks", "respond", task, "That.")
    assert call.stdout.read().strip() == "released"
    assert hub.run("tasks", "wait", task).strip() == "Done."
    assert [found["status"] for found in ask(hub, "tasks")["tasks"]] == ["finished"]


@both_ways
def test_a_schedule_ticks_on_and_catches_up_at_most_once(hub: Hub, jump: int) -> None:
    schedule = {"agent": "a", "input": "Look."}
    hub.cast(
        {},
        DONE,
        schedules={
            "yearly": schedule | {"cron": "0 0 29 2 *"},
            "pulse": schedule | {"cron": "* * * * * *"},
        },
    )
    shift_clock(hub, 0)
    serve_by_clock(hub)
    for shift in [0, jump, 0]:
        shift_clock(hub, shift)
        goal = ask(hub, "schedules", "show", "pulse")["tickCount"] + 2
        eventually(lambda goal=goal: ask(hub, "schedules", "show", "pulse")["tickCount"] >= goal)
    assert ask(hub, "schedules", "show", "yearly")["tickCount"] == 1


def test_a_token_sees_what_it_starts_after_the_clock_has_gone_back(hub: Hub) -> None:
    hub.cast({}, DONE, profiles={"team": {"tools": ["agents__a"]}})
    shift_clock(hub, 0)
    base = serve_by_clock(hub).removesuffix("/mcp")
    token = hub.run("token", "create", "t", "--profile", "team").strip()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def rest(path: str, body: bytes | None = None) -> Json:
        with urlopen(Request(base + path, body, headers)) as response:
            return json.load(response)

    shift_clock(hub, -DAY)
    task = rest("/agents/a/task", b'{"input": {"prompt": "job"}}')["taskId"]
    eventually(lambda: rest(f"/tasks/{task}")["status"] == "finished")
    assert len(rest("/sessions")["sessions"]) == 1
