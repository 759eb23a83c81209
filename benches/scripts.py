"""Times a Python function behind khabot and behind fastmcp, a folder of 500 scripts, and grep."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from driver import KHABOT, Client, milliseconds, new_home, resident_mib, status

FUNCTION = 'def add(a: int, b: int) -> int:\n    """Adds."""\n    return a + b\n'
FASTMCP = f"""from fastmcp import FastMCP
server = FastMCP("sums")
@server.tool
{FUNCTION}
server.run(show_banner=False)
"""
FORMS = [
    ("{}.py", FUNCTION),
    ("{}.sh", "# Greets.\n# @param {string} name\necho $ARG_NAME\n"),
    ("{}.mjs", "/** Adds.\n * @param {number} a */\nexport const add = (a) => a + 1;\n"),
    ("{}/tool.json", '{"command": ["ls", "--", "{a}"], "inputSchema": {"properties": {"a": {}}}}'),
    ("{}.py", (Path(os.__file__).parent / "json/tool.py").read_text()),
]
PATTERNS = ["no_such_needle_anywhere", r"fn \w+_unchecked_mut\(", r"(?i)thread.?unsafe"]


def function(is_khabot: bool) -> list[float]:
    with new_home() as (home, env):
        (home / "tools/sums.py").write_text(FUNCTION)
        (home / "server.py").write_text(FASTMCP)
        command = [KHABOT, "mcp"] if is_khabot else [sys.executable, str(home / "server.py")]
        began = time.perf_counter()
        client = Client(command, env, home.parent)
        tool = client.ask("tools/list")["tools"][0]["name"]

        def add(number: int) -> None:
            assert client.call(tool, a=number, b=1) == str(number + 1)

        add(0)
        cold = (time.perf_counter() - began) * 1000
        warm = median([milliseconds(add, number) for number in range(2200)][200:])
        host = client.process.pid
        if is_khabot:
            host = status(env)["servers"][0]["instances"][0]["pid"]
        memory = resident_mib(host)
        client.close()
        return [cold, warm, memory]


def shelf() -> list[float]:
    with new_home() as (home, env):
        for number in range(500):
            name, text = FORMS[number % len(FORMS)]
            path = home / "tools" / name.format(f"script{number}")
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        times = []
        for _ in ["with no catalog", "with one"]:
            subprocess.run([KHABOT, "stop"], env=env, capture_output=True)
            began = time.perf_counter()
            client = Client([KHABOT, "mcp", "--exposure", "direct"], env, home.parent)
            assert len(client.ask("tools/list")["tools"]) == 500
            times.append((time.perf_counter() - began) * 1000)
        began = time.perf_counter()
        (home / "tools/new.py").write_text(FUNCTION)
        assert b"list_changed" in client.output.readline()
        assert len(client.ask("tools/list")["tools"]) == 501
        return [*times, (time.perf_counter() - began) * 1000]


def grep(tree: Path, rounds: int) -> None:
    with new_home() as (home, env):
        (home / "settings.json").write_text('{"profiles": {"default": {"builtins": true}}}')
        client = Client([KHABOT, "mcp", "--workspace", str(tree)], env, tree)
        for pattern in PATTERNS:
            command = ["rg", "--hidden", "--no-require-git", "--glob=!.git", "-n", pattern, "."]
            expected = subprocess.run(command, cwd=tree, capture_output=True).stdout.count(b"\n")
            found = client.call("fs__grep", pattern=pattern, limit=10_000)
            assert len(found.removeprefix("Nothing matches.").splitlines()) == expected
            pairs = [
                (
                    milliseconds(subprocess.run, command, cwd=tree, capture_output=True),
                    milliseconds(client.call, "fs__grep", pattern=pattern, limit=10_000),
                )
                for _ in range(rounds)
            ]
            row(f"grep {pattern}, {expected} lines (ms)", *map(median, zip(*pairs, strict=True)))


def row(name: str, peer: float, own: float) -> None:
    print(f"{name:52}{peer:10.3f}{own:10.3f}{own / peer:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tree", type=Path, help="a large folder to grep; needs rg on the PATH")
    args = parser.parse_args()
    print(f"{'':52}{'peer':>10}{'khabot':>10}{'ratio':>8}")
    rounds = [(function(False), function(True)) for _ in range(args.rounds)]
    for index, name in enumerate(["cold (ms)", "warm p50 (ms)", "memory (MiB)"]):
        row(name, *(median(each[side][index] for each in rounds) for side in [0, 1]))
    shelves = zip(*(shelf() for _ in range(args.rounds)), strict=True)
    for name, times in zip(["first list", "later list", "one more"], shelves, strict=True):
        print(f"{f'500 scripts, {name} (ms)':62}{median(times):10.3f}")
    if args.tree:
        grep(args.tree.resolve(), args.rounds)


main()
