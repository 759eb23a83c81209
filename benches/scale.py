"""Times each operation at a usual size and at ten times that, and marks what outgrows its job."""

import argparse
import resource
import signal

import scale_calls
import scale_clients
import scale_servers
import scale_sessions
import scale_store
from scale_hub import Scenario, new_hub
from scale_table import HEAD, lines

# Each has its usual size, and what that counts.
SCENARIOS: dict[str, tuple[Scenario, int, str]] = {
    "servers": (scale_servers.servers, 20, "servers of 50 tools"),
    "setup": (scale_servers.setup, 20, "servers in an editor's file"),
    "scripts": (scale_servers.scripts, 50, "scripts"),
    "payloads": (scale_calls.payloads, 100, "KB in a call"),
    "batches": (scale_calls.batches, 100, "calls at once"),
    "editors": (scale_clients.editors, 100, "clients on stdio"),
    "http": (scale_clients.http_sessions, 100, "clients on HTTP"),
    "session": (scale_sessions.long_session, 500, "messages in a session"),
    "streaming": (scale_sessions.streaming, 2000, "deltas in a reply"),
    "store": (scale_store.store, 100, "sessions and tasks"),
    "agents": (scale_store.agents, 20, "agents, schedules and eval cases"),
}
LONGEST_SECONDS = 600


def give_up(*_: object) -> None:
    raise TimeoutError(f"a scenario has taken {LONGEST_SECONDS} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--times", type=int, default=1, help="multiply the usual sizes")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SCENARIOS):
        parser.error(f"there is no scenario {unknown.pop()}; there are {', '.join(SCENARIOS)}")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    signal.signal(signal.SIGALRM, give_up)
    print(HEAD)
    for name in options.names or SCENARIOS:
        scenario, usual, unit = SCENARIOS[name]
        sizes, figures = [usual * options.times, usual * options.times * 10], []
        for size in sizes:
            signal.alarm(LONGEST_SECONDS)
            with new_hub() as hub:
                scenario(hub, size)
                figures.append(hub.figures)
        print(f"| **{name}: {unit}** | {sizes[0]:,} | {sizes[1]:,} | |")
        print(*lines(*figures), sep="\n", flush=True)


main()
