#!/usr/bin/env python3
"""khabot with the one fault that $SABOTAGE names, which the soak must find."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import NamedTemporaryFile

from harness import KHABOT

SABOTAGE = os.environ["SABOTAGE"]
LITTER = Path(os.environ["KHABOT_HOME"]) / "litter"
VICTIM = 20
REPEAT = "again"


def pass_requests(shim: subprocess.Popen[bytes]) -> None:
    leaked = []
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if SABOTAGE == "repeat" and request.get("method") == "tools/call":
            line += json.dumps(request | {"id": f"{REPEAT}{request['id']}"}).encode() + b"\n"
        while SABOTAGE == "leak" and len(leaked) < len(os.listdir(LITTER)):
            leaked.append((b"x" * (4 << 20), os.dup(2)))
        shim.stdin.write(line)
        shim.stdin.flush()
    shim.stdin.close()


def pass_replies(shim: subprocess.Popen[bytes]) -> None:
    for line in shim.stdout:
        if json.loads(line).get("id") == VICTIM:
            crossed = {"id": VICTIM, "result": {"content": [{"type": "text", "text": "0"}]}}
            faulty = {
                "lose": b"",
                "double": line * 2,
                "cross": json.dumps(crossed).encode() + b"\n",
            }
            line = faulty.get(SABOTAGE, line)
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()


LITTER.mkdir(exist_ok=True)
match SABOTAGE, sys.argv[1]:
    case _, "mcp":
        process = subprocess.Popen([KHABOT, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        threading.Thread(target=pass_requests, args=[process], daemon=True).start()
        pass_replies(process)
        sys.exit()
    case "linger", "stop":
        subprocess.Popen(["sleep", "300"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    # The soak asks for the status once a round.
    case "leak", "status":
        for _ in range(5):
            with NamedTemporaryFile(dir=LITTER, delete=False) as file:
                file.truncate(1 << 20)
    case "overflow", "status":
        with (LITTER.parent / "logs/audit.jsonl.1").open("w") as file:
            file.truncate(40 << 20)
os.execv(KHABOT, [KHABOT, *sys.argv[1:]])
