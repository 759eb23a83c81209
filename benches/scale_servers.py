"""Scenarios with many servers: commands, dashboard pages, meta-tools, resources and reloads."""

import json
import random
from functools import partial
from pathlib import Path
from typing import Any

from driver import Client, mib
from scale_hub import MOCK, Hub
from scale_table import FLAT, LINEAR

WORDS = (Path(__file__).parents[1] / "README.md").read_text().split()
CHANGED = "notifications/tools/list_changed"


def tool(dice: random.Random, number: int) -> dict[str, object]:
    def prose(words: int) -> str:
        return " ".join(dice.choices(WORDS, k=words))

    properties = {name: {"type": "string", "description": prose(10)} for name in "abcd"}
    return {
        "name": f"tool{number}",
        "description": prose(30),
        "inputSchema": {"type": "object", "properties": properties},
        "annotations": {"readOnlyHint": True},
    }


def mock_servers(hub: Hub, size: int) -> dict[str, object]:
    """Each has 50 tools of its own, which answer with their names."""
    entries: dict[str, object] = {}
    for number in range(size):
        name, dice = f"s{number}", random.Random(number)
        path = hub.home.parent / f"{name}.json"
        path.write_text(json.dumps([tool(dice, each) for each in range(50)]))
        entries[name] = {"command": MOCK, "args": ["good", "--label", name, "--tools", str(path)]}
    return entries


def switch_one(hub: Hub) -> None:
    entry = hub.settings["mcpServers"]["s0"]
    entry["enabled"] = not entry.get("enabled", True)
    hub.configure()


def await_change(client: Client) -> str:
    while (method := json.loads(client.output.readline()).get("method")) != CHANGED:
        pass
    return str(method)


def servers(hub: Hub, size: int) -> None:
    hub.configure(mcpServers=mock_servers(hub, size))
    hub.use_model([{"text": "Hello."}])
    last = f"s{size - 1}"
    hub.command("restart", last, LINEAR, runs=1, remark=", with no catalog or daemon")
    hub.command("call s7__tool3", "tool3", before=hub.stop, remark=", with no daemon")
    commands(hub, last)
    pages(hub, last)
    editor = hub.editor()
    meta_tools(hub, editor)
    resources(hub, editor, last)
    hub.command("call s7__tool3", "tool3", remark=", beside an editor")
    hub.time("An editor attaches and lists", partial(attach, hub), "tool_search")
    reloads(hub)
    for number in range(size):
        editor.call(f"s{number}__tool0")
    hub.command("status", "running", LINEAR, remark=", all running")
    hub.page("memory", last, LINEAR)
    hub.idle()
    hub.note("The daemon (MiB)", mib(hub.pid, "VmRSS"), LINEAR)
    hub.command("doctor", last, LINEAR, runs=1)


def attach(hub: Hub) -> Any:
    editor = hub.editor()
    listing = editor.ask("tools/list")
    editor.close()
    return listing


def commands(hub: Hub, last: str) -> None:
    hub.command("call s7__tool3", "tool3")
    hub.command("status", last, LINEAR)
    hub.command("tools", f"{last}__tool49", LINEAR)
    hub.command("tools --json", f"{last}__tool49", LINEAR)
    hub.command("tools s7", "s7__tool49")
    hub.command("restart s7", "s7")
    hub.command("logs", "loaded settings")
    hub.command("logs --audit", "tool3")
    hub.command("approve", "No tool has changed", LINEAR)
    hub.command("trust --yes", "is trusted")
    hub.command("agents", "default")
    hub.command("prompt", "tool_search")
    hub.command("run Hi.", "Hello.")
    hub.route("POST /agents/default/chat", "Hello.", message="Hi.")
    hub.route("GET /metrics", last, LINEAR)
    hub.command("search s7__tool3", "s7__tool3", LINEAR, runs=1, remark=", the first")
    hub.command("search s7__tool3", "s7__tool3")
    hub.command("ui --no-browser", "sign-in")


def pages(hub: Hub, last: str) -> None:
    hub.page("status", last, LINEAR)
    hub.page("tools", f"{last}__tool49", LINEAR)
    hub.page("search", "s7__tool3", request={"query": "s7__tool3", "limit": 20})
    hub.page("call", "tool3", tool="s7__tool3")
    hub.page("log", "loaded settings")
    hub.page("changes", "[]", server="s7")
    hub.page("waiting", "[]")


def meta_tools(hub: Hub, editor: Client) -> None:
    rows: list[tuple[str, str, dict[str, object], str, int]] = [
        ("tool_search", "", {"query": "run a script as a tool"}, "inputSchema", LINEAR),
        ("tool_search", " with no query", {}, "s7", LINEAR),
        ("tool_search", " of one server", {"server": "s7"}, "s7__tool0", FLAT),
        ("tool_call", "", {"name": "s7__tool3"}, "tool3", FLAT),
        ("tool_call_readonly", "", {"name": "s7__tool3"}, "tool3", FLAT),
        ("tool_call", " with a wrong name", {"name": "s7__toool3"}, "s7__tool3", LINEAR),
        ("run_code", "", {"code": "return await tools.s7__tool3({})"}, "tool3", FLAT),
        ("s7__tool3", "", {}, "tool3", FLAT),
    ]
    for name, remark, arguments, expected, job in rows:
        work = partial(editor.ask, "tools/call", name=name, arguments=arguments)
        hub.time(f"`{name}`{remark}", work, expected, job)


def resources(hub: Hub, editor: Client, last: str) -> None:
    prompt = {"type": "ref/prompt", "name": "s7__greet"}
    template = {"type": "ref/resource", "uri": "mock://s7/items/{id}"}
    argument = {"name": "who", "value": ""}
    rows: list[tuple[str, str, dict[str, object], str, int]] = [
        ("resources/list", "", {}, f"mock://{last}/own", LINEAR),
        ("resources/templates/list", "", {}, f"mock://{last}/items", LINEAR),
        ("resources/read", "", {"uri": "mock://s7/own"}, "s7 has", FLAT),
        ("resources/read", " by template", {"uri": "mock://s7/items/1"}, "s7 has", FLAT),
        ("resources/read", " of instructions", {"uri": "khabot://s7/instructions"}, "of s7", FLAT),
        ("prompts/list", "", {}, f"{last}__greet", LINEAR),
        ("prompts/get", "", {"name": "s7__greet"}, "s7 greets", FLAT),
        ("completion/complete", "", {"ref": prompt, "argument": argument}, "s7", FLAT),
        ("completion/complete", " of a URI", {"ref": template, "argument": argument}, "s7", FLAT),
        ("tools/list", "", {}, "tool_search", FLAT),
    ]
    for method, remark, params, expected, job in rows:
        hub.time(f"`{method}`{remark}", partial(editor.ask, method, **params), expected, job)


def reloads(hub: Hub) -> None:
    watcher = hub.editor("--exposure", "direct")
    hub.time("`tools/list`, direct", partial(watcher.ask, "tools/list"), "s7__tool49", LINEAR)

    def save() -> str:
        switch_one(hub)
        return await_change(watcher)

    hub.time("Saving the settings, to an editor's notice", save, CHANGED, LINEAR)
    watcher.close()
    del hub.settings["mcpServers"]["s0"]["enabled"]
    hub.configure()
    add, remove = f"add extra -- {MOCK} good", "remove extra"
    hub.time("`khabot add` and `remove`", lambda: hub.run(add) + hub.run(remove), "tools", LINEAR)


def setup(hub: Hub, size: int) -> None:
    cursor = hub.home.parent / ".cursor/mcp.json"
    cursor.parent.mkdir()
    cursor.write_text(json.dumps({"mcpServers": mock_servers(hub, size)}, indent=2))
    hub.command("import --dry-run", f"s{size - 1}", LINEAR)
    hub.command("import --yes", f"s{size - 1}", LINEAR, runs=1)
    hub.command("init --yes --no-model", "cursor", LINEAR, runs=1)
    hub.command(
        "doctor", f"s{size - 1}", LINEAR, before=hub.stop, runs=1, remark=", with no daemon"
    )
    hub.run("uninstall --yes")
    hub.command("install cursor --replace --yes", "cursor", LINEAR, runs=1)
    hub.command("uninstall --yes", "cursor", LINEAR, runs=1)
    hub.command("schema", "mcpServers")
    hub.command("completions bash", "khabot")
    for number in range(size):
        hub.run(f"secret set name{number}", stdin="value")
        hub.run(f"token create name{number}")
    hub.command("secret set name7", "name7", LINEAR, stdin="value")
    hub.command("secret list", "name7", LINEAR)
    hub.command("token list", "name7", LINEAR)
    hub.command("token revoke name7", "name7", LINEAR, runs=1)
    hub.command("token create name7", "Keep it", LINEAR, runs=1)


def scripts(hub: Hub, size: int) -> None:
    text = '# Greets someone.\n# @param {string} name Who to greet\necho "Hello, $ARG_NAME"\n'
    for number in range(size):
        (hub.home / f"tools/greet{number}.sh").write_text(text)
    hub.command("tools", f"greet{size - 1}", LINEAR, runs=1, remark=", with no catalog or daemon")
    hub.command("call greet7 name=you", "Hello, you")
    hub.command("agents", "default")
    hub.idle()
    (hub.project / "plain.sh").write_text(text)
    hub.command("wrap plain.sh --yes", "plain", runs=1)
