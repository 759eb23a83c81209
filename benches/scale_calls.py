"""Scenarios with large or many calls, on each transport and between the eras."""

import json
from functools import partial
from itertools import product
from typing import Any

from driver import Client, mock_server
from scale_hub import ECHO, Hub
from scale_table import FLAT, LINEAR

ERAS = ["legacy", "modern"]


class ModernClient(Client):
    def greet(self) -> None:
        """The era has no handshake."""

    def ask(self, method: str, **params: object) -> Any:
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        return super().ask(method, _meta=meta, **params)


def use_backends(hub: Hub) -> list[str]:
    servers: dict[str, object] = {}
    for era in ERAS:
        servers[f"{era}-stdio"] = ECHO | {"args": ["good", "--era", era]}
        url = hub.stack.enter_context(mock_server("good", "--era", era, "--http"))
        servers[f"{era}-http"] = {"url": url}
    hub.configure(mcpServers=servers)
    hub.start()
    return list(servers)


def payloads(hub: Hub, kilobytes: int) -> None:
    backends = use_backends(hub)
    clients = {"legacy": hub.editor(), "modern": hub.editor(kind=ModernClient)}
    records = [{"id": number, "text": "é" + "x" * 70} for number in range(kilobytes * 10)]
    text = json.dumps(records, indent=0, ensure_ascii=False)
    for (era, client), backend in product(clients.items(), backends):
        echo, name = partial(client.call, f"{backend}__echo"), f"A {era} client, {backend} server"
        hub.time(f"{name}, a few bytes", partial(echo, text="Hi."), "Hi.")
        hub.time(name, partial(echo, text=text), text, LINEAR)
    echo_call = {"name": "legacy-stdio__echo", "arguments": {"text": text}}
    hub.command("call legacy-stdio__echo -", text, LINEAR, stdin=json.dumps({"text": text}))
    hub.page("call", "xxx", LINEAR, tool=echo_call["name"], arguments=echo_call["arguments"])

    call = partial(clients["legacy"].ask, "tools/call")
    cut = partial(call, name="tool_call", arguments=echo_call)
    hub.time("`tool_call`, cut", cut, "Cut at", LINEAR)
    words = {"name": "legacy-stdio__echo", "arguments": {"text": "Hi.", "list": text.split()}}
    checked = partial(call, name="tool_call", arguments=words)
    hub.time("`tool_call`, a long list", checked, "Hi.", LINEAR)
    read = partial(clients["legacy"].call, "read_result", id=cut()["structuredContent"]["id"])
    hub.time("`read_result`, a page", partial(read, offset=50_000), "xxx", FLAT)
    hub.time("`read_result`, a pattern", partial(read, pattern=": 777,"), ": 777,", LINEAR)
    hub.time("`read_result`, a path", partial(read, path="$[777].id"), "777", LINEAR)
    code = f"(await tools.legacy_stdio__blob({{count: {kilobytes * 1000}}})).length"
    run = partial(clients["legacy"].call, "run_code", code=code)
    hub.time("`run_code`, a large result", run, str(kilobytes * 1000), LINEAR)


def burst(client: Client, tool: str, size: int) -> bool:
    for number in range(size):
        params = {"name": tool, "arguments": {"text": f"n{number}"}}
        client.send(id=f"n{number}", method="tools/call", params=params)
    answers = [json.loads(client.output.readline()) for _ in range(size)]
    return (
        len({it["id"] for it in answers if it["result"]["content"][0]["text"] == it["id"]}) == size
    )


def batches(hub: Hub, size: int) -> None:
    backends, editor = use_backends(hub), hub.editor()
    for backend in backends:
        editor.call(f"{backend}__echo")
        work = partial(burst, editor, f"{backend}__echo", size)
        hub.time(f"Calls to a {backend} server", work, "True", LINEAR)
    calls = f"Array.from({{length: {size}}}, () => tools.legacy_stdio__echo({{text: 'x'}}))"
    code = f"(await Promise.all({calls})).join('')"
    hub.time(
        "Calls from `run_code`", partial(editor.call, "run_code", code=code), "x" * size, LINEAR
    )
