"""Real editors, set up by `khabot install`, call a script and an agent through the hub.

Each runs this file again in a network namespace that has only loopback.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from harness import HERE, MOCK, Hub

CODEX = (HERE / "codex.toml").read_text().replace("MODEL", "editor")
OPENCODE = """{
  // The mock model.
  "model": "it/editor", "small_model": "it/titles", "autoupdate": false, "share": "disabled",
  "provider": {"it": {
    "npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "ADDRESS/v1", "apiKey": "dummy"},
    "models": {"editor": {}, "titles": {}}
  }}
}
"""
# Its install script would only link this.
BINARY = min(HERE.glob("node_modules/opencode-*/bin/opencode"))
EDITORS = {
    "codex": (
        ".codex/config.toml",
        CODEX,
        "codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox Go",
        "mcp__khabot.{}",
    ),
    "opencode": (".config/opencode/opencode.json", OPENCODE, f"{BINARY} run Go", "khabot_{}"),
}
QUIET = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]


@pytest.mark.parametrize("editor", EDITORS)
def test_an_editor_calls_a_script_and_an_agent(editor: str, tmp_path: Path) -> None:
    command = ["unshare", "--net", "--map-root-user", sys.executable, __file__, editor, tmp_path]
    subprocess.run(command, check=True, timeout=240)


def use(hub: Hub, editor: str) -> None:
    name, settings, command, tool = EDITORS[editor]
    calls = [("hello", {"name": editor}), ("agents__poet", {"prompt": "A line."})]
    steps = [{"calls": [[tool.format(own), given]]} for own, given in calls] + [{"text": "Done."}]
    scripts = {"editor": {"steps": steps}, "titles": {"steps": [{"text": "Title", "times": 9}]}}
    script, journal = hub.root / "editor.json", hub.root / "editor.journal"
    script.write_text(json.dumps({"models": scripts}))
    model = hub.start([MOCK, "model", "--script", str(script), "--journal", str(journal)])
    file = hub.root / "user" / name
    file.parent.mkdir(parents=True)
    file.write_text(before := settings.replace("ADDRESS", model.stdout.readline().strip()))
    hub.env |= {"HOME": str(hub.root / "user"), "DUMMY_KEY": "dummy", "npm_config_offline": "true"}
    hub.env |= {f"OPENCODE_DISABLE_{feature}": "true" for feature in QUIET}
    hub.cast({}, {"poet": ("", [{"text": "Roses are red."}])})
    hub.script("hello.sh", (HERE.parents[1] / "manifests/starter/hello.sh").read_text())

    hub.run("install", editor)
    subprocess.run(
        command.split(), env=hub.env, cwd=hub.project, stdin=subprocess.DEVNULL, check=True
    )

    bodies = [json.loads(line)["body"] for line in journal.read_text().splitlines()]
    last = json.dumps([body for body in bodies if body["model"] == "editor"][-1])
    assert f"Hello, {editor}!" in last and "Roses are red." in last, last[-3000:]
    assert json.loads(hub.run("tasks", "--json"))["tasks"][0]["workspace"] == str(hub.project)
    hub.run("uninstall", editor)
    # An editor may add to its own file.
    assert "khabot" not in file.read_text().replace(str(hub.root), "")
    assert all(line in file.read_text() for line in before.splitlines())


if __name__ == "__main__":
    SIOCSIFFLAGS, UP = 0x8914, 1
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", UP))
    with Hub(Path(sys.argv[2])) as scratch:
        use(scratch, sys.argv[1])
