"""Times start-up, listings and tails with many sessions and tasks stored."""

import argparse
import json
import random
import socket
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from driver import KHABOT, Rest, mib, milliseconds, model_server, model_settings, new_home, status

WORDS = Path(__file__).read_text().split()
TEXTS = [" ".join(random.Random(seed).choices(WORDS, k=4000)) for seed in range(50)]
# Nine in ten are short, so that 50,000 sessions take about 4 GB.
ENCODED = [json.dumps(text[: 20_000 if at % 10 == 0 else 2000]) for at, text in enumerate(TEXTS)]


def plant(folder: Path, number: int, messages: int) -> str:
    dice = random.Random(number)
    name = f"{dice.getrandbits(64):016x}"
    at = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)).isoformat()
    header = {"type": "session", "format": 1, "id": name, "agent": f"agent{number % 20}"}
    end = {"type": "status", "status": "failed" if dice.random() < 0.05 else "finished"}
    lines = [json.dumps({"at": at, **header, "principal": "owner"})]
    for index in range(messages):
        role = ["user", "assistant"][index % 2]
        start = json.dumps({"at": at, "type": "message", "number": index, "role": role})
        lines.append(f'{start[:-1]}, "text": {dice.choice(ENCODED)}}}')
    (folder / f"{name}.jsonl").write_text("\n".join([*lines, json.dumps({"at": at, **end}), ""]))
    return name


def plant_task(folder: Path, number: int) -> None:
    dice = random.Random(-number)
    name = f"{dice.getrandbits(64):016x}"
    at = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)).isoformat()
    header = {"format": 1, "id": name, "agent": f"agent{number % 20}", "principal": "owner"}
    job = {"input": dice.choice(TEXTS)[:1000], "isDetached": True}
    lines: list[dict[str, object]] = [
        {"type": "task", "header": header, "session": name, "job": job},
        {"type": "status", "status": "processing"},
        *({"type": "spent", "iterations": step, "usage": {}} for step in range(1, 11)),
        {"type": "outcome", "output": dice.choice(TEXTS)[:2000]},
        {"type": "status", "status": "failed" if dice.random() < 0.05 else "finished"},
    ]
    text = "".join(json.dumps({"at": at, **line}) + "\n" for line in lines)
    (folder / f"{name}.jsonl").write_text(text)


class Control:
    def __init__(self, home: Path) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(home / "daemon.sock"))
        self.stream = connection.makefile("rwb")
        self.exchange({"version": "0.0.0"})

    def exchange(self, message: object) -> Any:
        self.stream.write(json.dumps(message).encode() + b"\n")
        self.stream.flush()
        return json.loads(self.stream.readline())

    def page(self, subject: str, query: dict[str, str]) -> None:
        params = {"origin": {}, "subject": subject, "query": query}
        request = {"jsonrpc": "2.0", "id": 1, "method": "list", "params": params}
        assert len(self.exchange(request)["result"]["items"]) == 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=50_000)
    parser.add_argument("--tasks", type=int, default=40_000)
    options = parser.parse_args()
    count = options.sessions
    with new_home() as (home, env), model_server(home.parent, [{"text": "Hi."}]) as (url, _):

        def khabot(*args: str) -> None:
            quiet = subprocess.DEVNULL
            subprocess.run([KHABOT, *args], env=env, stdin=quiet, capture_output=True, check=True)

        def cold(*args: str) -> float:
            khabot("stop")
            return milliseconds(khabot, *args)

        def row(name: str, times: list[float]) -> None:
            print(f"{name:56}{median(times):10.1f}", flush=True)

        (home / "settings.json").write_text(json.dumps(model_settings(url)))
        row("Start to exit, empty store (ms)", [cold("run", "Hi.") for _ in range(15)])
        for number in range(count):
            plant(home / "sessions", number, 20)
        long = plant(home / "sessions", count, 500)
        for number in range(options.tasks):
            plant_task(home / "tasks", number)
        subprocess.run(["sync"], check=True)
        size = sum(path.stat().st_size for path in (home / "sessions").iterdir())
        row("Stored (MB)", [size / 1e6])
        row("Building the index of sessions (ms)", [cold("sessions")])
        row("Building the index of tasks (ms)", [cold("tasks")])
        row("Start to exit, full store (ms)", [cold("run", "Hi.") for _ in range(15)])
        for command in ["sessions", "tasks"]:
            row(f"A new daemon's first `khabot {command}` (ms)", [cold(command) for _ in range(5)])
        control = Control(home)
        queries = [{}, {"agent": "agent7", "status": "failed"}, {"until": "2026-01-09T00:00Z"}]
        for subject, query in product(["session", "task"], queries):
            times = [milliseconds(control.page, subject, query) for _ in range(50)]
            row(f"A page of {subject}s by {', '.join(query) or 'time'}, on the socket (ms)", times)
        rest = Rest(env)
        for path in ["/tasks?agent=agent7&status=failed", f"/sessions/{long}/messages?limit=20"]:
            times = [milliseconds(rest.ask, "GET", path) for _ in range(50)]
            row(f"GET {path.replace(long, 'LONG')} (ms)", times)
        commands = [
            ("status",),
            ("sessions",),
            ("tasks",),
            ("sessions", "show", long, "--last", "20"),
        ]
        for args in commands:
            name = " ".join(args).replace(long, "LONG")
            row(f"khabot {name} (ms)", [milliseconds(khabot, *args) for _ in range(30)])
        row("The daemon then (MiB)", [mib(status(env)["pid"], "VmRSS")])
        row("The index (MB)", [sum(f.stat().st_size for f in home.glob("index/*/*")) / 1e6])
        row("khabot backup (ms)", [milliseconds(khabot, "backup", str(home.parent / "backup"))])


main()
