"""Agents against model servers that were not written here: aimock, and a real model."""

import json
import os
import urllib.request

import pytest

from harness import HERE, Hub, eventually, free_port, is_listening

APIS = ["anthropic", "openai-chat", "openai-responses", "gemini", "ollama"]
STOCK = '''"""Tells how many of an item are in the warehouse."""
import argparse

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("item", help="The item's name")
print(len(parser.parse_args().item) * 1000 + 731, "in stock")
'''


def set_up(hub: Hub, api: str, url: str) -> None:
    hub.configure({}, model="it/m", providers={"it": {"api": api, "baseUrl": url, "retries": 1}})
    (hub.project / "stock.py").write_text(STOCK)
    hub.run("wrap", "stock.py", "--yes")
    (hub.home / "agents").mkdir(exist_ok=True)
    (hub.home / "agents/clerk.md").write_text("---\ntools: [stock]\nhide: [read_result]\n---\n")


def ask(hub: Hub, *more: str) -> dict:
    question = "How many bolts are in the warehouse?"
    return json.loads(hub.run("run", "-a", "clerk", "--allow", "stock", "--json", question, *more))


@pytest.mark.parametrize("api", APIS)
def test_each_format_works_against_aimock(hub: Hub, api: str) -> None:
    calls = [{"name": "stock", "arguments": {"item": item}} for item in ["bolts", "nut"]]
    busy = {"error": {"message": "slow down", "type": "rate_limit_error"}, "status": 429}
    fixtures = [
        {"match": {"hasToolResult": True}, "response": {"content": "There are 5731 bolts."}},
        {"match": {"userMessage": "bolts", "sequenceIndex": 0}, "response": busy},
        {"match": {"userMessage": "bolts"}, "response": {"toolCalls": calls, "reasoning": "Look."}},
    ]
    (hub.root / "fixtures.json").write_text(json.dumps({"fixtures": fixtures}))
    port, program = free_port(), HERE / "node_modules/.bin/llmock"
    options = ["-p", str(port), "-f", str(hub.root / "fixtures.json"), "-c", "3"]
    # Asked nicely, it would wait for the hub's idle connection to close.
    hub.callback(hub.start([str(program), *options]).kill)
    eventually(lambda: is_listening(port))
    set_up(hub, api, f"http://127.0.0.1:{port}")

    report = ask(hub)

    assert (report["output"], report["iterations"]) == ("There are 5731 bolts.", 2)
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/__aimock/journal") as answer:
        seen = [entry for entry in json.load(answer) if entry["method"] == "POST"]
    assert [entry["response"]["status"] for entry in seen] == [429, 200, 200]
    results = [m["content"] for m in seen[-1]["body"]["messages"] if m["role"] == "tool"]
    assert ["5731" in results[0], "3731" in results[1]] == [True, True]


@pytest.mark.skipif("KHABOT_TEST_MODEL" not in os.environ, reason="needs a llama.cpp server's URL")
@pytest.mark.parametrize("api", APIS[:3])
def test_a_real_model_calls_a_wrapped_script_and_answers_from_it(hub: Hub, api: str) -> None:
    set_up(hub, api, os.environ["KHABOT_TEST_MODEL"])

    report = ask(hub)

    shown = json.loads(hub.run("sessions", "show", report["sessionId"], "--json"))
    result = next(message for message in shown["messages"] if message["role"] == "tool")
    # No model could guess the number.
    assert result["text"].split()[0] in report["output"].replace(",", "")
    assert report["usage"]["cachedTokens"] > 0
