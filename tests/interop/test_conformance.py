"""The official conformance suite, with the hub as the server and as the client, in all pairings."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import HERE, MOCK, MODERN, Hub

LEGACY = "2025-11-25"
REQUIREMENTS = HERE / "node_modules/@modelcontextprotocol/conformance/requirements"

# What a modern client cannot get from a legacy backend. docs/protocol.md gives the reasons.
INAPPLICABLE = {
    "server-stateless": {
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
    },
    "input-required-result-basic-elicitation": {"sep-2322-elicitation-incomplete"},
    "input-required-result-ignore-extra-params": {"sep-2322-ignore-unexpected-params"},
}


def faults(side: str, revision: str, count: int, output: Path, *args: str) -> dict[str, set[str]]:
    """Runs the suite, and gives the checks that failed or warned in each required scenario."""
    requirements = (REQUIREMENTS / f"{revision}.yaml").read_text()
    section = re.search(rf"^{side}:\n((?:[ #].*\n|\n)+)", requirements, re.MULTILINE)[1]
    required = re.findall(r"^ +- (\S+)", section, re.MULTILINE)
    assert len(required) == count
    env = os.environ | {"NODE_OPTIONS": f"--import {HERE / 'loopback.js'}"}
    command = ["conformance", side, "--requirements", revision, "-o", str(output), *args]
    status = subprocess.run(command, env=env, timeout=600).returncode
    found = {}
    for scenario in required:
        [results] = output.glob(f"{'server-' if side == 'server' else ''}{scenario}-2*/checks.json")
        checks = json.loads(results.read_text())
        assert checks, scenario
        if bad := {check["id"] for check in checks if check["status"] in ("FAILURE", "WARNING")}:
            found[scenario] = bad
    assert found or status == 0
    return found


@pytest.mark.parametrize("backend", ["legacy", "modern"])
@pytest.mark.parametrize(("revision", "count"), [(LEGACY, 30), (MODERN, 37)])
def test_the_hub_as_a_server(hub: Hub, revision: str, count: int, backend: str) -> None:
    hub.configure(
        {"suite": {"command": MOCK, "args": ["conformance", "--era", backend], "prefix": ""}}
    )
    found = faults("server", revision, count, hub.root / "results", "--url", hub.serve("--no-auth"))
    assert found == (INAPPLICABLE if (revision, backend) == (MODERN, "legacy") else {})


@pytest.mark.parametrize("editor", ["legacy", "modern"])
@pytest.mark.parametrize(("revision", "count"), [(LEGACY, 18), (MODERN, 32)])
def test_the_hub_as_a_client(tmp_path: Path, revision: str, count: int, editor: str) -> None:
    command = f"{sys.executable} {HERE / 'conformance_editor.py'} {editor}"
    assert faults("client", revision, count, tmp_path, "--command", command) == {}
