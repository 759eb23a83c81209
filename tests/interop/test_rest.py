"""schemathesis, against the hub's own OpenAPI document."""

import json
import os
import subprocess

from harness import Hub


def test_schemathesis_finds_no_fault(hub: Hub) -> None:
    schedule = {"agent": "default", "cron": "0 0 29 2 *", "input": "Look."}
    agents = {"default": ("", [{"text": "Done.", "times": 1000}])}
    hub.cast({}, agents, schedules={"rare": schedule})
    url = hub.serve().removesuffix("/mcp")
    task = json.loads(hub.run("run", "--json", "Go."))
    known = {
        "^/agents/": ("name", "default"),
        "^/schedules/": ("name", "rare"),
        "^/tasks/": ("id", task["taskId"]),
        "^/sessions/.*/messages": ("id", task["sessionId"]),
    }
    config = [
        f"[[operations]]\ninclude-path-regex = '{path}'\nparameters.'path.{name}' = '{value}'\n"
        for path, (name, value) in known.items()
    ]
    (hub.root / "schemathesis.toml").write_text("\n".join(config))
    token = (hub.home / "token").read_text().strip()

    command = ["schemathesis", "run", f"{url}/openapi.json", "--checks", "all", "--seed", "7411"]
    command += [
        "--max-examples",
        os.environ.get("EXAMPLES", "100"),
        "--header",
        f"Authorization: Bearer {token}",
    ]
    assert subprocess.run(command, cwd=hub.root, timeout=500).returncode == 0
    assert len(json.loads(hub.run("tasks", "--json"))["tasks"]) > 10
