"""Times one-shot agent runs, khabot's and codex's, against an instant model and an echo tool."""

import argparse
import fcntl
import json
import os
import socket
import struct
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from driver import KHABOT, family, mib, model_server, model_settings, new_home, status

STEPS = 50
MOCK = f"{KHABOT}-mock"
ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / "target/peers"
CODEX_SETTINGS = (ROOT / "tests/interop/codex.toml").read_text().replace("MODEL", "unknown-model")
CODEX_SERVER = f"""[mcp_servers.m]
command = "{MOCK}"
args = ["good"]
enabled_tools = ["echo"]
required = true
default_tools_approval_mode = "approve"
"""


@dataclass
class Run:
    wall_ms: float
    cpu_ms: float
    peak_mib: float
    first_request_kb: float
    disk_mb: float


def own_peaks(pid: int) -> dict[int, float]:
    """Of the process and its descendants, less the echo server."""
    members = [each for each in family(pid) if os.readlink(f"/proc/{each}/exe") != MOCK]
    return {member: mib(member, "VmHWM") for member in members}


def cpu_ms(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6


def disk_mb(folder: Path) -> float:
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def watch(command: list[str], env: dict[str, str], folder: Path, samples: bool) -> Run:
    began, peaks, quiet = time.perf_counter(), dict[int, float](), subprocess.DEVNULL
    process = subprocess.Popen(
        command, env=env, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet
    )
    while not (ended := os.wait4(process.pid, os.WNOHANG if samples else 0))[0]:
        with suppress(OSError, IndexError):
            peaks |= own_peaks(process.pid)
        time.sleep(0.002)
    wall = (time.perf_counter() - began) * 1000
    assert ended[1] == 0, f"{command[0]} failed"
    return Run(wall, (ended[2].ru_utime + ended[2].ru_stime) * 1000, sum(peaks.values()), 0, 0)


def run(is_khabot: bool, steps: int, has_server: bool, is_first: bool = False) -> Run:
    """With no daemon running. Unless it `is_first`, the home has been used once before."""
    tool = "m__echo" if is_khabot else "mcp__m.echo"
    script = [{"calls": [[tool, {"text": "step {n}."}]], "times": steps}, {"text": "Done."}]
    with new_home() as (home, env), model_server(home.parent, list(script)) as (url, journal):
        project = home.parent / "project"
        project.mkdir()
        if is_khabot:
            servers = {"m": {"command": MOCK, "args": ["good"]}} if has_server else {}
            settings = {"mcpServers": servers, **model_settings(url)}
            (home / "settings.json").write_text(json.dumps(settings))
            command = [KHABOT, "run", "--allow", "m__echo", "Go."]
        else:
            text = CODEX_SETTINGS.replace("ADDRESS", url) + CODEX_SERVER * has_server
            (home / "config.toml").write_text(text)
            env |= {"CODEX_HOME": str(home), "DUMMY_KEY": "dummy"}
            program = next(PEERS.glob("codex/node_modules/@openai/*/vendor/*/bin/codex"))
            command = [str(program), "exec", "--skip-git-repo-check", "Go."]
        if not is_first:
            watch(command, env, project, samples=False)
            subprocess.run([KHABOT, "stop"], env=env, capture_output=True)
        figures = watch(command, env, project, samples=has_server)
        if is_khabot:
            daemon = status(env)["pid"]
            figures.cpu_ms += sum(map(cpu_ms, family(daemon)))
            figures.peak_mib += sum(own_peaks(daemon).values())
        requests = [json.loads(line) for line in journal.read_text().splitlines()]
        echoed = [item.get("output") for item in requests[-1]["body"]["input"]]
        assert all(f"step {step}." in str(echoed) for step in range(steps))
        figures.first_request_kb, figures.disk_mb = requests[0]["bytes"] / 1000, disk_mb(home)
        return figures


def measure(is_khabot: bool) -> dict[str, float]:
    busy, idle = run(is_khabot, STEPS, True), run(is_khabot, 0, True)
    first = run(is_khabot, STEPS, True, is_first=True)
    return {
        "CPU a step (ms)": (busy.cpu_ms - idle.cpu_ms) / STEPS,
        "Start to exit, no steps (ms)": run(is_khabot, 0, False).wall_ms,
        "The same in a new home (ms)": run(is_khabot, 0, False, is_first=True).wall_ms,
        "Peak memory (MiB)": busy.peak_mib,
        "The same in a new home (MiB)": first.peak_mib,
        "First request (KB)": busy.first_request_kb,
        "Written to a new home (MB)": first.disk_mb,
    }


def raise_loopback() -> None:
    """A new network namespace has it down."""
    set_flags, up = 0x8914, 0x1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "run it by benches/agents"
    raise_loopback()
    rounds = [(measure(False), measure(True)) for _ in range(args.rounds)]
    print(f"{'':34}{'codex':>10}{'khabot':>10}{'ratio':>8}")
    for name in rounds[0][0]:
        peer, own = (median(each[side][name] for each in rounds) for side in [0, 1])
        print(f"{name:34}{peer:10.2f}{own:10.2f}{own / peer:8.2f}")


main()
