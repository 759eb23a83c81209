"""The official clients hand work to an agent, which finds a real server's tool and delegates."""

import json
from pathlib import Path

import pytest

from harness import CLIENTS, Hub, leave, report

EVERYTHING = {"everything": {"command": "mcp-server-everything"}}
WRITER = {"writer": ("", [{"text": "Forty-two, in words."}])}


def results(journal: Path, agent: str) -> list[str]:
    bodies = [json.loads(line)["body"] for line in journal.read_text().splitlines()]
    messages = [body for body in bodies if body["model"] == agent][-1]["messages"]
    return [message["content"] for message in messages if message["role"] == "tool"]


@pytest.mark.parametrize("is_far", [False, True], ids=["one hub", "two hubs"])
def test_an_agent_searches_uses_a_tool_delegates_and_answers(hub: Hub, is_far: bool) -> None:
    servers, writer, host = dict(EVERYTHING), "agents__writer", hub
    if is_far:
        (hub.root / "far").mkdir()
        host, writer = hub.enter_context(Hub(hub.root / "far")), "far__agents__writer"
        host.cast({}, WRITER, profiles={"guest": {"tools": ["agents__writer"]}})
        url, token = host.serve(), host.run("token", "create", "near", "--profile", "guest")
        servers["far"] = {"url": url, "headers": {"Authorization": f"Bearer {token.strip()}"}}
    steps = [
        {"calls": [["tool_search", {"query": "sum of two numbers"}]]},
        {"calls": [["tool_call", {"name": "everything__get-sum", "arguments": {"a": 2, "b": 40}}]]},
        {"calls": [[writer, {"prompt": "Write 42 in words."}]]},
        {"text": "It is forty-two."},
    ]
    front = f"tools: [everything__*, {writer}]\npermissions: {{allow: [everything__*]}}"
    journal = hub.cast(servers, {"lead": (front, steps)} | ({} if is_far else WRITER))
    hub.serve()
    hub.run("restart")

    doors = [(*client, transport) for client in CLIENTS for transport in ["stdio", "http"]]
    for client, era, transport in doors:
        calls = [("agents__lead", {"prompt": "What is 2 and 40?"})]
        process = hub.attach(client, era, hub.door(transport), calls)
        seen = report(process)
        leave(process)
        answer = seen["results"][0]["structuredContent"]
        assert (answer["status"], answer["output"]) == ("finished", "It is forty-two.")
        assert (answer["workspace"], seen["progress"] > 0) == (str(hub.project), True)
        found, total, written = results(journal, "lead")
        assert json.loads(found)["tools"][0]["name"] == "everything__get-sum"
        assert "42" in total and json.loads(written)["output"] == "Forty-two, in words."
        [child] = json.loads(hub.run("tasks", "show", answer["task_id"], "--json"))["children"]
        linked = json.loads(host.run("tasks", "show", child, "--json"))
        assert linked["parentTaskId"] == answer["task_id"]
