"""A hub under measurement: its doors, and the clock around each operation."""

import json
import re
import resource
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from driver import KHABOT, Client, Rest, model_server, model_settings, new_home, status
from scale_table import FLAT, Figure

MOCK = f"{KHABOT}-mock"
ECHO = {"command": MOCK, "args": ["good"], "scope": "shared"}
ID = re.compile("[0-9a-f]{16}")
MOST_RUNS, SECONDS_A_ROW = 15, 0.25


class Hub:
    def __init__(self, home: Path, env: dict[str, str], stack: ExitStack) -> None:
        self.home, self.env, self.stack = home, env, stack
        self.project = home.parent / "project"
        self.project.mkdir()
        self.figures: dict[str, Figure] = {}
        self.settings: dict[str, Any] = {}
        self.pid = 0
        self.configure(daemon={"listen": "127.0.0.1:0"})

    def configure(self, **settings: object) -> None:
        self.settings |= settings
        draft = self.home.parent / "settings.json"
        draft.write_text(json.dumps(self.settings))
        draft.replace(self.home / "settings.json")

    def use_model(self, steps: list[object], **provider: object) -> None:
        url, journal = self.stack.enter_context(model_server(self.home.parent, steps))
        journal.unlink(missing_ok=True)
        journal.symlink_to("/dev/null")
        settings: Any = model_settings(url)
        settings["providers"]["it"] |= provider
        self.configure(**settings)

    def start(self) -> None:
        """Under the usual soft limit on descriptors."""
        self.stop()
        command = ["prlimit", "--nofile=1024:", KHABOT, "agents"]
        subprocess.run(command, env=self.env, cwd=self.project, capture_output=True, check=True)
        self.pid = status(self.env)["pid"]

    def stop(self) -> None:
        self.run("stop")
        self.pid = 0

    def run(self, line: str, stdin: str = "") -> str:
        command = [KHABOT, *shlex.split(line)]
        done = subprocess.run(
            command, env=self.env, cwd=self.project, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, f"khabot {line}: {done.stdout[-500:]}{done.stderr[-500:]}"
        return done.stdout + done.stderr

    def editor(self, *options: str, kind: type[Client] = Client) -> Client:
        client = kind([KHABOT, "mcp", *options], self.env, self.project)
        self.stack.callback(client.close)
        return client

    def cpu_ms(self) -> float:
        """Of the daemon with its past threads, and of the commands that have ended."""
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        # This is the id that clock_getcpuclockid(3) gives.
        daemon = time.clock_gettime(~self.pid << 3 | 2) if self.pid else 0
        return (daemon + commands.ru_utime + commands.ru_stime) * 1000

    def time(
        self,
        name: str,
        work: Callable[[], object],
        expected: str,
        job: int = FLAT,
        before: Callable[[], object] = lambda: None,
        runs: int = MOST_RUNS,
    ) -> None:
        """Notes the median. Each reply must hold `expected`."""
        walls, cpus = list[float](), list[float]()
        deadline = time.perf_counter() + SECONDS_A_ROW
        while len(walls) < runs and (len(walls) < 3 or time.perf_counter() < deadline):
            before()
            cpu, began = self.cpu_ms(), time.perf_counter()
            reply = work()
            walls.append((time.perf_counter() - began) * 1000)
            cpus.append(self.cpu_ms() - cpu)
            if not self.pid and (self.home / "daemon.sock").exists():
                self.pid = self.daemon()
                cpus[-1] = self.cpu_ms() - cpu
            assert expected in str(reply), f"{name}: no {expected[:80]!r} in {str(reply)[:500]}"
        self.figures[name] = Figure(median(cpus), job, median(walls))

    def daemon(self) -> int:
        """Found without making it work."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.home / "daemon.sock"))
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4)
        return int.from_bytes(credentials, sys.byteorder)

    def note(self, name: str, amount: float, job: int = FLAT) -> None:
        self.figures[name] = Figure(amount, job)

    def idle(self) -> None:
        self.time("A second of idling", lambda: time.sleep(1), "", runs=1)

    def command(self, line: str, expected: str, job: int = FLAT, **options: Any) -> None:
        name = f"`khabot {ID.sub('ID', line)}`{options.pop('remark', '')}"
        stdin = options.pop("stdin", "")
        self.time(name, lambda: self.run(line, stdin), expected, job, **options)

    def route(self, line: str, expected: str, job: int = FLAT, **body: object) -> None:
        rest, (method, path) = Rest(self.env), line.split()
        name = f"`{ID.sub('ID', line)}`"
        self.time(name, lambda: rest.open(method, path, **body).read().decode(), expected, job)

    def page(self, method: str, expected: str, job: int = FLAT, **params: object) -> None:
        """A control call, as the dashboard makes it."""
        browser = self.browser()
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        name = f"Dashboard: `{method}` {params.get('subject', '')}".strip()
        self.time(name, lambda: browser.ask("POST", "/rpc", **request)["result"], expected, job)

    def browser(self) -> Rest:
        code = json.loads(self.run("ui --json"))["url"].split("=")[1]
        rest = Rest(self.env)
        rest.headers["Authorization"] = f"Visit {code}"
        rest.headers["Authorization"] = f"Visit {rest.open('POST', '/ui/sign-in').read().decode()}"
        return rest


Scenario = Callable[[Hub, int], None]


@contextmanager
def new_hub() -> Iterator[Hub]:
    with new_home() as (home, env), ExitStack() as stack:
        # Secrets must not reach the user's keyring.
        env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={home.parent}/no-bus"
        yield Hub(home, env, stack)
