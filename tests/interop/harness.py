"""A hub in a home of its own, and the official clients that attach to it."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
KHABOT = str(HERE.parents[1] / "target" / os.environ.get("KHABOT_BUILD", "release") / "khabot")
MOCK = f"{KHABOT}-mock"
MODERN = "2026-07-28"
CLIENTS = [
    ("python", "legacy"),
    ("python", "modern"),
    ("typescript-1", "legacy"),
    ("typescript-2", "legacy"),
    ("typescript-2", "modern"),
]

Json = dict[str, Any]


def eventually(is_so: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Hub(ExitStack):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self.root = root
        self.home = root / "home"
        self.project = root / "project"
        self.home.mkdir()
        self.project.mkdir()
        self.env = {"KHABOT_HOME": str(self.home), "PATH": os.environ["PATH"]}
        self.callback(self.run, "stop")

    def configure(self, servers: Json, **more: object) -> None:
        settings = {"mcpServers": servers, "profiles": {"default": {"exposure": "direct"}}, **more}
        (self.home / "settings.json").write_text(json.dumps(settings))

    def run(self, *args: str) -> str:
        command = [KHABOT, *args]
        return subprocess.check_output(
            command, env=self.env, cwd=self.project, text=True, stdin=subprocess.DEVNULL
        )

    def call(self, tool: str, **arguments: object) -> str:
        return self.run("call", tool, json.dumps(arguments))

    def tools(self, server: str) -> dict[str, Json]:
        listed = json.loads(self.run("tools", server, "--json"))
        assert listed["problems"] == []
        return {tool["name"]: tool for tool in listed["tools"]}

    def script(self, name: str, text: str) -> Path:
        path = self.home / "tools" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def status(self) -> Json:
        return json.loads(self.run("status", "--json"))

    def start(self, command: list[str], **env: str) -> subprocess.Popen[str]:
        """Starts a process that is ended with the hub."""
        process = subprocess.Popen(
            command,
            env=self.env | env,
            cwd=self.project,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.enter_context(process)
        self.callback(process.terminate)
        return process

    def cast(
        self, servers: Json, agents: dict[str, tuple[str, list[Json]]], **more: object
    ) -> Path:
        """Sets up agents by their front matter and their scripts. Gives the model's journal."""
        script, journal = self.root / "script.json", self.root / "model.journal"
        scripts = {
            name: {"perConversation": True, "steps": steps} for name, (_, steps) in agents.items()
        }
        script.write_text(json.dumps({"models": scripts}))
        model = self.start([MOCK, "model", "--script", str(script), "--journal", str(journal)])
        provider = {"api": "openai-chat", "baseUrl": model.stdout.readline().strip()}
        self.configure(servers, providers={"mock": provider}, **more)
        (self.home / "agents").mkdir(exist_ok=True)
        for name, (front, _) in agents.items():
            (self.home / f"agents/{name}.md").write_text(f"---\nmodel: mock/{name}\n{front}\n---\n")
        return journal

    def serve(self, *args: str, **env: str) -> str:
        """Starts the daemon, and gives its URL."""
        self.start([KHABOT, "serve", "--listen", "127.0.0.1:0", *args], **env).stdout.readline()
        return self.status()["url"]

    def door(self, transport: str) -> Json:
        if transport == "stdio":
            shim = {"command": KHABOT, "args": ["mcp"], "env": self.env, "cwd": str(self.project)}
            return {"stdio": shim}
        token = (self.home / "token").read_text().strip()
        url = f"{self.status()['url']}?workspace={self.project}"
        return {"url": url, "headers": {"Authorization": f"Bearer {token}"}}

    def attach(
        self, client: str, era: str, door: Json, calls: list[tuple[str, Json]]
    ) -> subprocess.Popen[str]:
        """After its calls, the client gets a prompt and a resource of the everything server."""
        plan = door | {
            "client": client,
            "era": era,
            "calls": calls,
            "prompt": "everything__simple-prompt",
            "resource": "demo://resource/dynamic/text/7",
        }
        env = {"NODE_EXTRA_CA_CERTS": door["certificate"]} if "certificate" in door else {}
        program = [sys.executable, "client.py"] if client == "python" else ["node", "client.js"]
        return self.start([program[0], str(HERE / program[1]), json.dumps(plan)], **env)


def report(client: subprocess.Popen[str]) -> Json:
    line = client.stdout.readline()
    assert line, "the client failed"
    return json.loads(line)


def leave(client: subprocess.Popen[str]) -> None:
    client.stdin.close()
    assert client.wait(60) == 0
