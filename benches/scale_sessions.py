"""Scenarios with one long session, and one long reply."""

import json
from functools import partial

from driver import Rest
from scale_hub import ECHO, Hub
from scale_table import FLAT, LINEAR

CALLS_A_STEP = 49
APIS = ["openai-responses", "openai-chat", "anthropic", "gemini", "ollama"]


def long_session(hub: Hub, messages: int) -> None:
    calls = [["m__echo", {"text": f"{{n}} {at} " + "word " * 40}] for at in range(CALLS_A_STEP)]
    work = {"times": messages // (CALLS_A_STEP + 1), "calls": calls}
    hub.configure(mcpServers={"m": ECHO}, permissions={"allow": ["m__echo"]})
    hub.use_model([work, {"text": "Done."}], contextWindow=100_000_000)
    hub.start()
    hub.command("run --quiet Work.", "Done.", LINEAR, runs=1, remark=", which writes it")
    rest = Rest(hub.env)
    session = rest.ask("GET", "/sessions")["sessions"][0]["sessionId"]
    assert len(rest.ask("GET", f"/sessions/{session}/messages")["messages"]) >= messages
    hub.command(f"sessions show {session} --last 20", "Done.")
    hub.command(f"sessions show {session}", "Work.", LINEAR)
    for form in ["markdown", "json"]:
        hub.command(f"sessions export {session} --format {form}", "Work.", LINEAR)
    hub.route(f"GET /sessions/{session}", session)
    hub.route(f"GET /sessions/{session}/messages?limit=20", "Done.")
    hub.route(f"GET /sessions/{session}/messages", "Work.", LINEAR)
    hub.page("messages", "Done.", id=session, limit=500)
    turn, answer = f"run --session {session} Next.", [{"when": "", "text": "Hello."}]
    hub.use_model(list(answer), contextWindow=100_000_000)
    hub.command(turn, "Hello.", LINEAR)
    hub.use_model(list(answer), contextWindow=32_000)
    hub.command(turn, "Hello.", LINEAR, runs=1, remark=", which compacts")
    hub.command(turn, "Hello.", FLAT, remark=", after that")
    hub.command(f"sessions archive {session}", "1 session", LINEAR, runs=1)
    hub.command(f"sessions show {session} --last 20", "Hello.", LINEAR, remark=", archived")


def streamed(rest: Rest) -> str:
    lines = rest.open("POST", "/agents/default/chat", message="Talk.").read().splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
    assert events[-1]["type"] == "done"
    return "".join(event["text"] for event in events if event["type"] == "text")


def streaming(hub: Hub, deltas: int) -> None:
    """The model sends each word as a delta."""
    text = " ".join(f"w{number}" for number in range(deltas))
    steps: list[object] = [
        {"when": "Wrote", "text": "Written."},
        {"when": "Write.", "calls": [["fs__write_file", {"path": "a.txt", "content": text}]]},
        {"text": text},
    ]
    for api in APIS:
        hub.use_model(steps, api=api, apiKey="key", contextWindow=100_000_000)
        hub.start()
        hub.command("run Talk.", text, LINEAR, remark=f", {api}")
        hub.command("run Write.", "Written.", LINEAR, remark=f", {api}, as a call's arguments")
        assert (hub.project / "a.txt").read_text() == text
        (hub.project / "a.txt").unlink()
    hub.use_model(steps, contextWindow=100_000_000)
    hub.command("run --quiet Talk.", text, LINEAR)
    hub.route("POST /agents/default/chat", text, LINEAR, message="Talk.")
    rest = Rest(hub.env)
    rest.headers["Accept"] = "text/event-stream"
    hub.time("The same, as events", partial(streamed, rest), text, LINEAR)
