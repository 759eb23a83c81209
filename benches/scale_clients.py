"""Scenarios with many clients attached to 20 servers."""

import json
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from pathlib import Path

from driver import GREETING, Rest, mib, status
from scale_hub import ECHO, Hub
from scale_servers import CHANGED, await_change, mock_servers, switch_one
from scale_table import LINEAR

# It returns once its client has been told of a change.
Listener = Callable[[], str]


def crowd(hub: Hub, size: int, attach: Callable[[], Listener]) -> None:
    hub.configure(mcpServers={"m": ECHO, **mock_servers(hub, 20)})
    hub.start()
    hub.run("tools")
    caller, listeners, numbers = hub.editor(), list[Listener](), count()
    caller.call("m__echo")
    descriptors = Path(f"/proc/{hub.pid}/fd")
    memory, opened = mib(hub.pid, "RssAnon"), len(list(descriptors.iterdir()))

    def attach_all() -> int:
        listeners.extend(attach() for _ in range(size))
        return len(listeners)

    def tell_all(change: Callable[[], object]) -> set[str]:
        change()
        return {listen() for listen in listeners}

    def add_tool() -> None:
        caller.call("m__add_tool", text=f"new{next(numbers)}")

    hub.time("All attach and list", attach_all, str(size), LINEAR, runs=1)
    hub.note("The daemon's memory for each (KiB)", (mib(hub.pid, "RssAnon") - memory) * 1024 / size)
    hub.note("Its descriptors for each", (len(list(descriptors.iterdir())) - opened) / size)
    hub.time("A call", partial(caller.call, "m__echo", text="Hi."), "Hi.")
    hub.command("call m__echo text=Hi.", "Hi.")
    hub.command("status", f"with {size + 1} clients")
    hub.idle()

    def save() -> None:
        switch_one(hub)

    for name, change in {"A server's new tool": add_tool, "Saving the settings": save}.items():
        hub.time(f"{name}, to the last notice", partial(tell_all, change), CHANGED, LINEAR, runs=3)
    hub.command("restart s7", "s7", runs=3)


def editors(hub: Hub, size: int) -> None:
    shims = list[int]()

    def attach() -> Listener:
        editor = hub.editor()
        assert "tool_search" in str(editor.ask("tools/list"))
        shims.append(editor.process.pid)
        return partial(await_change, editor)

    crowd(hub, size, attach)
    hub.note("A shim's own memory (KiB)", mib(shims[0], "RssAnon") * 1024)


def http_sessions(hub: Hub, size: int) -> None:
    url = cache(lambda: status(hub.env)["url"])

    def attach() -> Listener:
        rest = Rest(hub.env, url())
        hub.stack.callback(rest.connection.close)
        rest.headers["Accept"] = "application/json, text/event-stream"
        post = partial(rest.open, "POST", "/mcp", jsonrpc="2.0")
        greeting = post(id=1, method="initialize", params=GREETING)
        greeting.read()
        rest.headers["Mcp-Session-Id"] = greeting.headers["Mcp-Session-Id"]
        post(method="notifications/initialized").read()
        assert b"tool_search" in post(id=2, method="tools/list").read()
        stream = rest.open("GET", "/mcp")
        notices = (json.loads(line[5:]) for line in stream if line.startswith(b"data: {"))
        return lambda: next(it["method"] for it in notices if it["method"] == CHANGED)

    crowd(hub, size, attach)
