"""Finds which of a program's functions run, in every process that a command starts.

Each function's first byte becomes a breakpoint, which is taken out at its first hit. A sampling
profiler would miss the functions that run once, and those are most of them. Linux on x86-64 only.
"""

import ctypes
import os
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

TRACE_ME, PEEK_USER, POKE_USER, CONTINUE, SET_OPTIONS = 0, 3, 6, 7, 0x4200
FOLLOW_FORKS_THREADS_AND_EXECS, EXEC_EVENT, ALL_CHILDREN = 0x1E, 4, 0x40000000
INSTRUCTION_POINTER, BREAKPOINT = 16 * 8, 0xCC

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


class Program:
    def __init__(self, path: Path) -> None:
        self.path = path
        table = subprocess.check_output(["nm", "--defined-only", "-S", path], text=True)
        rows = [row for line in table.splitlines() if len(row := line.split()) == 4]
        # Assembly keeps tables among its code, and they have no mangled names.
        self.names = defaultdict[int, list[str]](list)
        for start, _, kind, name in rows:
            if kind in "tT" and name.startswith(("_ZN", "_R")):
                self.names[int(start, 16)].append(name)
        self.first, self.size = min(self.names), max(self.names) + 1 - min(self.names)
        self.code = b""

    def base(self, pid: int) -> int:
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        return int(next(line for line in maps if line.endswith(str(self.path))).split("-")[0], 16)

    def arm(self, pid: int) -> None:
        start = self.base(pid) + self.first
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            self.code = os.pread(memory.fileno(), self.size, start)
            armed = bytearray(self.code)
            for address in self.names:
                armed[address - self.first] = BREAKPOINT
            os.pwrite(memory.fileno(), armed, start)

    def disarm(self, pid: int) -> list[str]:
        """Takes out the breakpoint that stopped the thread, and gives its function's names."""
        stopped_at = ptrace(PEEK_USER, pid, INSTRUCTION_POINTER, 0) - 1
        address = stopped_at - self.base(pid)
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), bytes([self.code[address - self.first]]), stopped_at)
        ptrace(POKE_USER, pid, INSTRUCTION_POINTER, stopped_at)
        return self.names[address]


def first_calls(path: Path, command: list[str]) -> Iterator[tuple[list[str], str]]:
    """Gives a process's arguments and a function's symbol, once for each such pair or more."""
    program = Program(path)
    root = subprocess.Popen(command, preexec_fn=lambda: ptrace(TRACE_ME, 0, 0, 0))
    os.waitpid(root.pid, 0)
    ptrace(SET_OPTIONS, root.pid, 0, FOLLOW_FORKS_THREADS_AND_EXECS)
    ptrace(CONTINUE, root.pid, 0, 0)
    while True:
        try:
            pid, status = os.waitpid(-1, ALL_CHILDREN)
        except ChildProcessError:
            return
        if not os.WIFSTOPPED(status):
            assert pid != root.pid or status == 0, f"{command} failed"
            continue
        cause, event = os.WSTOPSIG(status), status >> 16
        if event == EXEC_EVENT and os.path.samefile(f"/proc/{pid}/exe", path):
            program.arm(pid)
        elif cause == signal.SIGTRAP and not event:
            args = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            yield from ((args, name) for name in program.disarm(pid))
        ptrace(CONTINUE, pid, 0, 0 if cause in (signal.SIGTRAP, signal.SIGSTOP) else cause)
