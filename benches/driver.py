"""What the benchmarks share: a hub in a new home, a client, and measuring."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# A folder of target/, or the full path of any other.
BUILD = os.environ.get("KHABOT_BUILD", "release")
KHABOT = str(Path(__file__).resolve().parents[1] / "target" / BUILD / "khabot")
GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


class Client:
    """The least that an editor does, so that little of the time is the client's."""

    def __init__(self, command: list[str], env: dict[str, str], folder: Path) -> None:
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        self.process = subprocess.Popen(
            command, env=env, cwd=folder, stdin=pipe, stdout=pipe, stderr=quiet
        )
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.last_id = 0
        self.greet()

    def greet(self) -> None:
        self.ask("initialize", **GREETING)
        self.send(method="notifications/initialized")

    def send(self, **message: object) -> None:
        self.input.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.input.flush()

    def ask(self, method: str, **params: object) -> Any:
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)
        while (answer := json.loads(self.output.readline())).get("id") != self.last_id:
            pass
        return answer["result"]

    def call(self, tool: str, **arguments: object) -> str:
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        return str(result["content"][0]["text"])

    def close(self) -> None:
        self.input.close()
        self.process.wait()


class Rest:
    """One connection to a daemon that is running."""

    def __init__(self, env: dict[str, str], url: str = "") -> None:
        token = (Path(env["KHABOT_HOME"]) / "token").read_text().strip()
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.connection = http.client.HTTPConnection((url or status(env)["url"]).split("/")[2])

    def open(self, method: str, path: str, /, **body: object) -> http.client.HTTPResponse:
        sent = json.dumps(body).encode() if body else None
        self.connection.request(method, path, sent, self.headers)
        answer = self.connection.getresponse()
        assert answer.status < 300, answer.read()
        return answer

    def ask(self, method: str, path: str, /, **body: object) -> Any:
        return json.load(self.open(method, path, **body))


@contextmanager
def new_home() -> Iterator[tuple[Path, dict[str, str]]]:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder) / "home"
        (home / "tools").mkdir(parents=True)
        # Both sides run this very interpreter.
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = {"KHABOT_HOME": str(home), "PATH": path, "HOME": folder}
        try:
            yield home, env
        finally:
            subprocess.run([KHABOT, "stop"], env=env, capture_output=True)


def milliseconds(work: Callable[..., object], *args: object, **named: object) -> float:
    began = time.perf_counter()
    work(*args, **named)
    return (time.perf_counter() - began) * 1000


def resident_mib(pid: int) -> float:
    """Of the process and its descendants."""
    return sum(mib(member, "VmRSS") for member in family(pid))


def status(env: dict[str, str]) -> Any:
    return json.loads(subprocess.check_output([KHABOT, "status", "--json"], env=env))


@contextmanager
def mock_server(*args: str) -> Iterator[str]:
    """Yields its URL."""
    command, pipe = [f"{KHABOT}-mock", *args], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as server:
        assert server.stdout
        yield server.stdout.readline().decode().strip()


@contextmanager
def model_server(folder: Path, steps: list[object]) -> Iterator[tuple[str, Path]]:
    """An instant model that gives each conversation these steps. Yields its URL and journal."""
    script, journal = folder / "script.json", folder / "journal"
    script.write_text(json.dumps({"perConversation": True, "steps": steps}))
    with mock_server("model", "--script", str(script), "--journal", str(journal)) as url:
        yield url, journal


def model_settings(url: str) -> dict[str, object]:
    return {"model": "it/m", "providers": {"it": {"api": "openai-responses", "baseUrl": url}}}


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for found in lists for child in found.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def mib(pid: int, figure: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{figure}:")[1].split()[0]) / 1024
