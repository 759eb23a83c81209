"""Times one task through each door, and weighs many at once, against an instant model."""

import argparse
import json
import subprocess
import time
from statistics import median

from driver import (
    KHABOT,
    Client,
    Rest,
    mib,
    milliseconds,
    model_server,
    model_settings,
    new_home,
    resident_mib,
    status,
)

STEPS = 10


def row(name: str, value: float) -> None:
    print(f"{name:56}{value:10.1f}", flush=True)


def one_at_a_time() -> None:
    steps: list[object] = [
        {"when": "function_call_output", "text": "Done."},
        {"when": "Delegate.", "calls": [["agents__child", {"prompt": "Hi."}]]},
        {"text": "Hi."},
    ]
    with new_home() as (home, env), model_server(home.parent, steps) as (url, _):
        (home / "settings.json").write_text(json.dumps(model_settings(url)))
        (home / "agents").mkdir()
        (home / "agents/child.md").write_text("Answer.")
        editor, rest = Client([KHABOT, "mcp"], env, home.parent), Rest(env)
        quiet, command = subprocess.DEVNULL, [KHABOT, "run", "--quiet", "Hi."]
        doors = {
            "An editor's call to an agent": lambda: editor.call("agents__default", prompt="Hi."),
            "The same, if it delegates": lambda: editor.call("agents__default", prompt="Delegate."),
            "POST /agents/NAME/chat": lambda: rest.ask("POST", "/agents/child/chat", message="Hi."),
            "POST /tasks, to its 202": lambda: rest.ask("POST", "/tasks", input={"prompt": "Hi."}),
            "khabot run": lambda: subprocess.check_call(
                command, env=env, stdin=quiet, stdout=quiet
            ),
        }
        for name, work in doors.items():
            row(f"{name} (ms)", median(milliseconds(work) for _ in range(100)))
        editor.close()


def all_at_once(count: int) -> None:
    """Each task reads files, and its last reply is held back until all have come that far."""
    with new_home() as (home, env):
        project, gate = home.parent / "project", home.parent / "gate"
        project.mkdir()
        for number in range(STEPS):
            (project / f"{number}.txt").write_text(f"Line of file {number}.\n" * 400)
        steps: list[object] = [
            {"times": STEPS, "calls": [["fs__read_file", {"path": "{n}.txt"}]]},
            {"text": "Done.", "until": str(gate)},
        ]
        with model_server(home.parent, steps) as (url, _):
            settings = model_settings(url) | {"tasks": {"maxConcurrent": count}}
            (home / "settings.json").write_text(json.dumps(settings))
            subprocess.run([KHABOT, "tasks"], env=env, capture_output=True, check=True)
            rest, began = Rest(env), time.perf_counter()
            for _number in range(count):
                rest.ask("POST", "/tasks", input={"prompt": "Read."}, workspace=str(project))

            def wait_for(state: str, iterations: int) -> None:
                path = f"/tasks?status={state}&limit={count}"
                while [t["iterations"] for t in rest.ask("GET", path)["tasks"]] != [
                    iterations
                ] * count:
                    time.sleep(0.1)

            wait_for("processing", STEPS)
            daemon = status(env)["pid"]
            others = resident_mib(daemon) - mib(daemon, "VmRSS")
            gate.touch()
            wait_for("finished", STEPS + 1)
            row(f"{count} tasks of {STEPS} calls, all at once (s)", time.perf_counter() - began)
            row("The daemon's peak (MiB)", mib(daemon, "VmHWM"))
            row("Its servers and their keepers (MiB)", others)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--at-once", type=int, default=200)
at_once = parser.parse_args().at_once
one_at_a_time()
all_at_once(at_once)
