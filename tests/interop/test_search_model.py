"""Search with the real model, fetched as a user would fetch it."""

import json
import os
import subprocess

import pytest

from harness import KHABOT, MOCK, Hub, eventually, free_port

TOOLS = {
    "forecast": "Tells the weather for a city.",
    "remove_file": "Deletes a file from the disk.",
    "send_message": "Posts a chat message to a channel.",
    "convert_currency": "Exchanges one money amount for another.",
}
# None shares a word with its tool.
QUERIES = {"will it rain tomorrow": "forecast", "dollars to euros": "convert_currency"}


def best(hub: Hub, query: str) -> str:
    found = json.loads(hub.run("search", query, "--server", "s", "--json"))
    return "a guess" if "note" in found else found["tools"][0]["tool"]


def test_the_model_finds_by_meaning_and_its_vectors_are_kept(hub: Hub) -> None:
    catalog = hub.root / "tools.json"
    catalog.write_text(json.dumps([{"name": n, "description": d} for n, d in TOOLS.items()]))
    server = {"command": MOCK, "args": ["good", "--tools", str(catalog)]}
    hub.configure({"s": server}, builtins={"embed": {"idleSeconds": 0.5}})
    assert [best(hub, query) for query in QUERIES] == ["a guess", "a guess"]

    hub.env = os.environ | hub.env
    hub.run("search", "--fetch-model")
    eventually(lambda: hub.status()["search"]["mode"] == "hybrid")
    eventually(lambda: {query: best(hub, query) for query in QUERIES} == QUERIES)
    eventually(lambda: all(server["name"] != "embed" for server in hub.status()["servers"]))

    hub.run("stop")
    starts = (hub.home / "logs/servers/embed.log").read_text().count("started")
    hub.run("tools")
    eventually(lambda: hub.status()["search"]["ready"])
    assert (hub.home / "logs/servers/embed.log").read_text().count("started") == starts
    eventually(lambda: {query: best(hub, query) for query in QUERIES} == QUERIES)

    # Evals measure closeness with the same model.
    hub.cast({}, {"a": ("", [{"text": "It will be rainy tomorrow."}])})
    for golden, code in [("Tomorrow it is going to rain.", 0), ("The build has failed.", 1)]:
        (hub.project / "case.yaml").write_text(
            f"agent: a\ninput: Go\nchecks: [similar_to: {golden}]"
        )
        done = subprocess.run([KHABOT, "eval", "case.yaml"], env=hub.env, cwd=hub.project)
        assert done.returncode == code


def test_a_failed_download_says_what_to_do(hub: Hub, capfd: pytest.CaptureFixture[str]) -> None:
    env = hub.env | {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    assert subprocess.run([KHABOT, "search", "--fetch-model"], env=env).returncode == 1
    assert "search works without it" in capfd.readouterr().err
