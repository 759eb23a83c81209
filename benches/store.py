"""Times start-up, listings and tails with many sessions stored."""

import argparse
import json
import random
import socket
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

from driver import KHABOT, mib, milliseconds, model_server, model_settings, new_home, status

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

    def page(self, **query: str) -> None:
        request = {"jsonrpc": "2.0", "id": 1, "method": "sessions", "params": {"query": query}}
        assert len(self.exchange(request)["result"]["sessions"]) == 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=50_000)
    count = parser.parse_args().sessions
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
        subprocess.run(["sync"], check=True)
        size = sum(path.stat().st_size for path in (home / "sessions").iterdir())
        row("Stored (MB)", [size / 1e6])
        row("Building the index (ms)", [cold("sessions")])
        row("Start to exit, full store (ms)", [cold("run", "Hi.") for _ in range(15)])
        row("A new daemon's first listing (ms)", [cold("sessions") for _ in range(5)])
        control = Control(home)
        for query in [{}, {"agent": "agent7", "status": "failed"}, {"until": "2026-01-09T00:00Z"}]:
            times = [milliseconds(control.page, **query) for _ in range(50)]
            row(f"A page by {', '.join(query) or 'time'}, on the socket (ms)", times)
        for args in [("status",), ("sessions",), ("sessions", "show", long, "--last", "20")]:
            name = " ".join(args).replace(long, "LONG")
            row(f"khabot {name} (ms)", [milliseconds(khabot, *args) for _ in range(30)])
        row("The daemon then (MiB)", [mib(status(env)["pid"], "VmRSS")])
        row("The index (MB)", [sum(f.stat().st_size for f in home.glob("index/*/*")) / 1e6])
        row("khabot backup (ms)", [milliseconds(khabot, "backup", str(home.parent / "backup"))])


main()
