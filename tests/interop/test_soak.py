"""A short seeded soak, and proof that its checks can fail."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import HERE, KHABOT, Hub, eventually, free_port, is_listening


def soak(program: object, args: str, **env: str) -> subprocess.CompletedProcess[str]:
    command = [Path(KHABOT).with_name("hubmeter"), "soak", "--khabot", program, *args.split()]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def test_a_hundred_clients_lose_nothing_under_every_fault() -> None:
    run = soak(KHABOT, "--seed 7411 --calls 100000 --rounds 8")
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout)
    assert report["calls"]["verified"] >= 100_000
    assert len(report["faults"]) == 7


@pytest.mark.parametrize(
    ("sabotage", "findings"),
    [
        ("lose", ["a reply is lost"]),
        ("double", ["a reply is doubled"]),
        ("cross", ["a reply is crossed"]),
        ("repeat", ["a server saw call"]),
        ("linger", ["a process is left", "sleep 300"]),
        ("leak", ["shims' memory grew", "shims' descriptors grew", "bytes in the home grew"]),
        ("overflow", ["disk use grows", "audit.jsonl.1"]),
    ],
)
def test_the_soak_finds(sabotage: str, findings: list[str]) -> None:
    args = "--clients 4 --calls 3000 --rounds 3 --timeout 20"
    run = soak(HERE / "saboteur.py", args, SABOTAGE=sabotage)
    assert run.returncode == 1
    assert all(finding in run.stderr for finding in findings), run.stderr


def test_a_daemon_that_began_with_broken_settings_moves_to_their_address(hub: Hub) -> None:
    (hub.home / "settings.json").write_text("{")
    hub.run("token", "list")
    daemon, port = hub.status()["pid"], free_port()
    hub.configure({}, daemon={"listen": f"127.0.0.1:{port}"})
    eventually(lambda: hub.status()["url"] == f"http://127.0.0.1:{port}/mcp")
    assert is_listening(port) and hub.status()["pid"] == daemon
