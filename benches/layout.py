"""Uses khabot in its everyday ways, and lists the functions that ran, for the linker."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from driver import KHABOT, Client, model_server, model_settings, new_home, status
from first_calls import first_calls

ORDER = Path(__file__).resolve().parents[1] / "link-order.txt"
METER = str(Path(KHABOT).with_name("hubmeter"))
HEADER = "# Written by benches/layout, and read by build.rs. A blank line ends a group.\n"


def run(command: list[str], env: dict[str, str], folder: Path) -> None:
    quiet = subprocess.DEVNULL
    subprocess.check_call(command, env=env, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet)


def servers() -> dict[str, object]:
    backend = [["backend", "--tools", "45", "--era", era] for era in ["legacy", "modern"]]
    return {"mcpServers": {f"b{at}": {"command": METER, "args": backend[at]} for at in [0, 1]}}


def relay() -> None:
    with new_home() as (home, env):
        (home / "settings.json").write_text(json.dumps(servers()))
        for exposure in ["auto", "direct"]:
            run([KHABOT, "stop"], env, home)
            editor = Client([KHABOT, "mcp", "--exposure", exposure], env, home.parent)
            editor.ask("tools/list")
            editor.call("tool_search", query="echo some text")
            editor.call("tool_call", name="b0__echo", arguments={"text": "Hi."})
            editor.close()
        run([KHABOT, "stop"], env, home)
        token = f"Authorization: Bearer {(home / 'token').read_text().strip()}"
        with subprocess.Popen([KHABOT, "serve"], env=env, stdout=subprocess.PIPE) as daemon:
            assert daemon.stdout and daemon.stdout.readline()
            http = ["--url", status(env)["url"], "--header", token]
            for era, tool in [("legacy", "b0__echo"), ("modern", "b1__echo")]:
                load = [METER, "load", "--seconds", "0.2", "--era", era, "--tool", tool]
                run([*load, *http], env, home.parent)
                run([*load, "--", KHABOT, "mcp"], env, home.parent)
            daemon.terminate()


def script() -> None:
    with new_home() as (home, env):
        (home / "tools/sums.py").write_text("def add(a: int, b: int) -> int:\n    return a + b\n")
        run([KHABOT, "call", "sums__add", "a=1", "b=2"], env, home.parent)


def agent() -> None:
    steps: list[object] = [{"calls": [["b0__echo", {"text": "Hi."}]]}, {"text": "Done."}]
    with new_home() as (home, env), model_server(home.parent, steps) as (url, _):
        (home / "settings.json").write_text(json.dumps(servers() | model_settings(url)))
        for _ in ["in a new home", "in a used one"]:
            run([KHABOT, "run", "--allow", "b0__echo", "Go."], env, home.parent)
            run([KHABOT, "stop"], env, home)


USES = {use.__name__: use for use in [relay, script, agent]}


def main() -> None:
    users = defaultdict[str, set[str]](set)
    for use in USES:
        for args, symbol in first_calls(Path(KHABOT), [sys.executable, __file__, use]):
            # The hashes differ from one build to the next.
            name = re.sub(r"17h[0-9a-f]{16}E.*", "17h", symbol)
            users[name].add({"mcp": "1", "": "2", "serve": f"3 {use}"}.get(args[1], f"4 {use}"))
    groups = defaultdict[tuple[str, ...], list[str]](list)
    for name, kinds in sorted(users.items()):
        groups[tuple(sorted(kinds))].append(name + "\n")
    ORDER.write_text(HEADER + "\n".join("".join(names) for _, names in sorted(groups.items())))


USES[sys.argv[1]]() if sys.argv[1:] else main()
