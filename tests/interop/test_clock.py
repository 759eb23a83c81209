"""Schedules in a daemon whose clock is set from outside, by libfaketime."""

import json
import time
from datetime import datetime

import pytest

from clock import serve_by_clock, shift_clock
from harness import Hub, eventually

SPRING = ["13T12:00", "14T06:59:30", "14T07:00:05", "14T07:30:05", "15T06:30:05"]
AUTUMN = ["06T12:00", "07T05:30:05", "07T06:00:05", "07T06:30:05", "08T06:30:05"]


@pytest.mark.parametrize(
    ("month", "moments", "line", "expected"),
    [
        ("2027-03", SPRING, "30 2 * * *", ["14T07:00", "15T06:30"]),
        ("2027-11", AUTUMN, "30 1 * * *", ["07T05:30", "08T06:30"]),
    ],
    ids=["2:30 is skipped", "1:30 comes twice"],
)
def test_a_daily_time_runs_once_on_the_day_that_the_clocks_change(
    hub: Hub, month: str, moments: list[str], line: str, expected: list[str]
) -> None:
    schedule = {"agent": "a", "input": "Look.", "timezone": "America/New_York"}
    schedules = {"daily": schedule | {"cron": line}, "pulse": schedule | {"cron": "* * * * * *"}}
    hub.cast({}, {"a": ("", [{"text": "Done."}])}, schedules=schedules)

    def set_clock(moment: str) -> None:
        shift_clock(hub, datetime.fromisoformat(f"{month}-{moment}Z").timestamp() - time.time())

    def show(name: str) -> dict:
        return json.loads(hub.run("schedules", "show", name, "--json"))

    set_clock(moments[0])
    serve_by_clock(hub)
    for moment in moments:
        set_clock(moment)
        eventually(lambda now=f"{month}-{moment}": (show("pulse")["lastTick"] or "") >= now)
        eventually(lambda: show("daily")["lastResult"] != "running")

    ticks = [(tick["at"], tick["result"]) for tick in reversed(show("daily")["history"])]
    assert ticks == [(f"{month}-{moment}:00Z", "ok") for moment in expected]
