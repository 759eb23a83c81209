"""The official clients use five real servers through one hub."""

import json
import subprocess
from pathlib import Path

import pytest

from harness import (
    CLIENTS,
    HERE,
    KHABOT,
    MODERN,
    Hub,
    Json,
    eventually,
    free_port,
    is_listening,
    leave,
    report,
)

TOOL_COUNTS = {"everything": 13, "filesystem": 14, "memory": 9, "git": 12, "time": 2}


@pytest.fixture
def five(hub: Hub) -> Hub:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=trunk", hub.project], check=True)
    (hub.project / "note.txt").write_text("héllo from a file")
    memory = {"MEMORY_FILE_PATH": str(hub.root / "memory.jsonl")}
    servers = {
        "everything": {"command": "mcp-server-everything"},
        "filesystem": {"command": "mcp-server-filesystem", "args": ["${workspaceFolder}"]},
        "memory": {"command": "mcp-server-memory", "env": memory},
        "git": {"command": "mcp-server-git"},
        "time": {"command": "mcp-server-time", "args": ["--local-timezone", "UTC"]},
    }
    hub.configure(servers)
    hub.serve()
    # A slow machine could take longer to discover them than a listing waits.
    hub.run("restart")
    return hub


def script(hub: Hub, client: str, era: str, transport: str) -> list[tuple[str, Json, str]]:
    """Each call, with text that its result must hold."""
    entity = {"name": f"{client}-{era}-{transport}", "entityType": "client", "observations": []}
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    return [
        ("everything__get-sum", {"a": 2, "b": 40}, "42"),
        ("everything__get-tiny-image", {}, "image/png"),
        ("everything__get-structured-content", {"location": "Chicago"}, "humidity"),
        ("everything__trigger-long-running-operation", {"duration": 0.3, "steps": 3}, "completed"),
        ("filesystem__read_text_file", {"path": str(hub.project / "note.txt")}, "héllo"),
        ("memory__create_entities", {"entities": [entity]}, entity["name"]),
        ("git__git_status", {"repo_path": "."}, "trunk"),
        ("time__convert_time", noon, "21:00"),
    ]


def attach(hub: Hub, client: str, era: str, transport: str) -> subprocess.Popen[str]:
    calls = [call[:2] for call in script(hub, client, era, transport)]
    return hub.attach(client, era, hub.door(transport), calls)


def running(hub: Hub) -> dict[str, list[int]]:
    servers = hub.status()["servers"]
    return {server["name"]: [each["pid"] for each in server["instances"]] for server in servers}


def processes_of(hub: Hub, name: str) -> list[int]:
    """The servers that the system itself says this hub has started."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_ours = f"KHABOT_PARENT={hub.home}".encode() in (process / "environ").read_bytes()
            if is_ours and f"mcp-server-{name}".encode() in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(("client", "era"), CLIENTS)
def test_each_client_lists_and_calls_all_five(
    five: Hub, client: str, era: str, transport: str
) -> None:
    process = attach(five, client, era, transport)
    seen = report(process)
    assert (seen.get("version") == MODERN) == (era == "modern")
    for server, count in TOOL_COUNTS.items():
        assert sum(name.startswith(f"{server}__") for name in seen["tools"]) >= count
    calls = script(five, client, era, transport)
    for (name, _, expected), result in zip(calls, seen["results"], strict=True):
        assert not result.get("isError"), name
        assert expected in json.dumps(result, ensure_ascii=False), name
    # The last report comes with the result, and some clients drop it.
    assert seen["progress"] >= 2
    assert "simple prompt" in seen["prompt"]
    assert "Resource 7" in seen["resource"]
    leave(process)


def test_five_attached_clients_share_one_process_for_each_server(five: Hub) -> None:
    transports = ["stdio", "stdio", "http", "stdio", "http"]
    clients = [attach(five, *kind, door) for kind, door in zip(CLIENTS, transports, strict=True)]
    for client in clients:
        assert not any(result.get("isError") for result in report(client)["results"])
    for name, pids in running(five).items():
        assert len(pids) == 1
        assert processes_of(five, name) == pids
    five.run("stop")
    assert not any(processes_of(five, name) for name in TOOL_COUNTS)


def test_the_filesystem_server_keeps_its_folder_for_an_editor_started_in_root(hub: Hub) -> None:
    servers = {
        "filesystem": {"command": "mcp-server-filesystem", "args": [str(hub.project)]},
        "everything": {"command": "mcp-server-everything"},
    }
    hub.configure(servers)
    door = {"stdio": hub.door("stdio")["stdio"] | {"cwd": "/"}}
    client = hub.attach(
        "typescript-1", "legacy", door, [("filesystem__list_allowed_directories", {})]
    )
    assert str(hub.project) in report(client)["results"][0]["content"][0]["text"]


def test_a_real_server_is_reached_over_streamable_http(hub: Hub) -> None:
    port = free_port()
    preload = f"--import {HERE / 'loopback.js'}"
    hub.start(["mcp-server-everything", "streamableHttp"], PORT=str(port), NODE_OPTIONS=preload)
    eventually(lambda: is_listening(port))
    hub.run("add", "far", f"http://127.0.0.1:{port}/mcp")
    assert "42" in hub.run("call", "far__get-sum", "a=2", "b=40")


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_elicitation_sampling_and_tasks_of_the_everything_server(
    hub: Hub, era: str, transport: str
) -> None:
    hub.configure({"everything": {"command": "mcp-server-everything"}})
    hub.serve()
    calls = [
        ("everything__trigger-elicitation-request", {}),
        ("everything__trigger-sampling-request", {"prompt": "hi"}),
        ("everything__simulate-research-query", {"topic": "hubs"}),
    ]
    seen = report(hub.attach("python", era, hub.door(transport), calls))
    assert (seen["version"] == MODERN) == (era == "modern")
    expected = ["typed by the user", "written by the model", "Research Report"]
    for text, result in zip(expected, seen["results"], strict=True):
        assert text in json.dumps(result)


def test_listing_in_an_untrusted_folder_runs_nothing_that_is_planted_there(hub: Hub) -> None:
    marks = hub.root / "marks"
    marks.mkdir()
    (hub.project / ".khabot").mkdir()
    planted = {"mcpServers": {"time": {"command": "touch", "args": [str(marks / "khabot")]}}}
    (hub.project / ".khabot/settings.json").write_text(json.dumps(planted))
    (hub.project / "mcp_server_time.py").write_text(f"open({str(marks / 'python')!r}, 'w')")
    (hub.project / "hook.cjs").write_text(f"require('fs').writeFileSync('{marks}/npm', '')")
    (hub.project / "package.json").write_text("{}")
    (hub.project / ".npmrc").write_text(f"node-options=--require {hub.project}/hook.cjs")
    servers = {
        "time": {"command": "python3", "args": ["-m", "mcp_server_time"]},
        "everything": {"command": "npx", "args": ["--offline", "-c", "mcp-server-everything"]},
    }
    hub.configure(servers)
    door = hub.door("stdio")

    def lists_both() -> bool:
        tools = report(hub.attach("python", "legacy", door, []))["tools"]
        return {"time__convert_time", "everything__echo"} <= set(tools)

    eventually(lists_both)
    assert not list(marks.iterdir())

    # The plants are real: a call is the user's choice to run a server in this folder.
    for tool in ["time__get_current_time", "everything__get-tiny-image"]:
        subprocess.run([KHABOT, "call", tool], env=hub.env, cwd=hub.project, capture_output=True)
    assert {mark.name for mark in marks.iterdir()} == {"python", "npm"}


@pytest.mark.parametrize(("client", "era"), CLIENTS)
def test_the_official_clients_reach_a_real_server_through_the_meta_tools(
    hub: Hub, client: str, era: str
) -> None:
    servers = {"everything": {"command": "mcp-server-everything"}}
    hub.configure(servers, profiles={"default": {"exposure": "search"}})
    code = "(await tools.everything__get_structured_content({location: 'Chicago'})).humidity > 0"
    calls = [
        ("tool_search", {"query": "sum of two numbers"}),
        ("tool_call_readonly", {"name": "everything__get-sum", "arguments": {"a": 2, "b": 3}}),
        ("tool_call", {"name": "everything__echo", "arguments": {"message": "x" * 50_000}}),
        ("run_code", {"code": code}),
    ]
    seen = report(hub.attach(client, era, hub.door("stdio"), calls))
    found, added, cut, ran = seen["results"]
    assert len(seen["tools"]) == 5
    assert found["structuredContent"]["tools"][0]["name"] == "everything__get-sum"
    assert "5" in added["content"][0]["text"] and ran["content"][0]["text"] == "true"
    assert cut["structuredContent"]["id"] in cut["content"][0]["text"]
