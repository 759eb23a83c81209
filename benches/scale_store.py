"""Scenarios with a full home: sessions and tasks, or agents, schedules and eval cases."""

import shutil
import time
from collections.abc import Callable
from functools import partial

from driver import Rest
from scale_hub import ECHO, Hub
from scale_table import LINEAR


def store(hub: Hub, size: int) -> None:
    steps: list[object] = [
        {"when": "Ask.", "calls": [["m__echo", {"text": "Hi."}]]},
        {"text": "Hello. " + "word," * 400},
    ]
    hub.configure(mcpServers={"m": ECHO})
    hub.use_model(steps)
    hub.start()
    rest = Rest(hub.env)
    chat = partial(rest.ask, "POST", "/agents/default/chat", message="Hi.")
    chats = [chat() for _ in range(size)]
    task, session = chats[0]["taskId"], chats[0]["sessionId"]
    hub.command("sessions", chats[-1]["sessionId"][:8], LINEAR, runs=1, remark=", the first")
    for subject, newest in [("session", chats[-1]["sessionId"]), ("task", chats[-1]["taskId"])]:
        hub.command(f"{subject}s", newest[:8])
        hub.command(f"{subject}s --limit 10000", newest[:8], LINEAR)
        hub.command(f"{subject}s prune --older-than 0s --dry-run", newest[:8], LINEAR)
        hub.route(f"GET /{subject}s", newest)
        hub.page("list", newest, subject=subject, query={"limit": 50})
    hub.command(f"sessions show {session}", "Hello.")
    hub.command(f"tasks show {task}", "Hello.")
    hub.command(f"tasks wait {task}", "Hello.")
    hub.route(f"GET /tasks/{task}", "Hello.")
    hub.route(f"GET /tasks/{task}/events", "done")
    hub.route("GET /agents", "activeSessions")
    hub.page("task", "Hello.", id=task)
    hub.route("POST /agents/default/chat", "Hello.", message="Hi.")
    hub.route("POST /agents/default/task", "taskId", input={"prompt": "Hi."})
    hub.route("POST /tasks", "taskId", input={"prompt": "Hi."})
    steer(hub, rest)
    hub.time(
        "`DELETE /sessions/ID`",
        lambda: rest.ask("DELETE", f"/sessions/{chats.pop()['sessionId']}"),
        "finished",
    )
    upkeep(hub, session)


def steer(hub: Hub, rest: Rest) -> None:
    waiting: list[str] = []

    def leave_one_waiting() -> None:
        waiting.append(rest.ask("POST", "/tasks", input={"prompt": "Ask."})["taskId"])
        follower = Rest(hub.env)
        events = follower.open("GET", f"/tasks/{waiting[-1]}/events")
        assert any(b'"status":"waiting"' in line for line in events)
        follower.connection.close()

    def post(action: str, **body: object) -> object:
        return rest.ask("POST", f"/tasks/{waiting[-1]}/{action}", **body)

    actions: dict[str, tuple[Callable[[], object], str]] = {
        "`POST /tasks/ID/cancel`": (partial(post, "cancel"), "canceled"),
        "`khabot tasks cancel ID`": (lambda: hub.run(f"tasks cancel {waiting[-1]}"), "ancel"),
        "`POST /tasks/ID/respond`": (partial(post, "respond", approve=False), "taskId"),
    }
    for name, (work, expected) in actions.items():
        hub.time(name, work, expected, before=leave_one_waiting, runs=5)


def upkeep(hub: Hub, session: str) -> None:
    def lose(*folders: str) -> None:
        hub.stop()
        for folder in folders:
            shutil.rmtree(hub.home / folder)

    everything, found = "sessions --limit 10000", session[:8]
    hub.command("run Hi.", "Hello.", before=hub.stop, remark=", with no daemon")
    hub.command("sessions", "default", LINEAR, before=hub.stop, remark=", with no daemon")
    hub.command("sessions", "default", LINEAR, before=partial(lose, "index"), remark=", no index")
    hub.command("backup saved.tar.gz", "saved.tar.gz", LINEAR, runs=1)
    hub.stop()
    hub.command(
        "restore saved.tar.gz --yes", "Restored", LINEAR, runs=1, remark=", with nothing lost"
    )
    lose("sessions", "tasks")
    hub.command("restore saved.tar.gz --yes", "Restored", LINEAR, runs=1)
    assert found in hub.run(everything)
    hub.start()
    hub.command("sessions archive --older-than 0s", "sessions", LINEAR, runs=1)
    hub.command("sessions prune --older-than 0s --yes", "sessions", LINEAR, runs=1)
    assert found not in hub.run(everything)


def agents(hub: Hub, size: int) -> None:
    (hub.home / "agents").mkdir()
    for number in range(size):
        text = f"---\ndescription: Does job {number}\ntools: []\n---\n" + "Be brief. " * 200
        (hub.home / f"agents/a{number}.md").write_text(text)
        case = "agent: a7\ninput: Hi.\nchecks: [contains: Hello]"
        (hub.project / f"case{number}.yaml").write_text(case)
    yearly = {
        f"y{at}": {"agent": f"a{at}", "cron": "0 0 1 1 *", "input": "Hi."} for at in range(size)
    }
    hub.configure(schedules=yearly)
    hub.use_model([{"when": "", "text": "Hello."}])
    hub.start()
    while len(list(hub.home.glob("schedules/y*.json"))) < size:
        time.sleep(0.01)
    agent, schedule = f"a{size - 1}", f"y{size - 1}"
    hub.command("agents", agent, LINEAR)
    hub.command("prompt a7", "Be brief.")
    hub.command("run --agent a7 Hi.", "Hello.")
    hub.command("run --agent a7 --continue Hi.", "Hello.")
    hub.command("chat a7", "Hello.", stdin="Hi.\n")
    hub.command("schedules", schedule, LINEAR)
    hub.command("schedules show y7", "y7")
    hub.route("GET /health", "ok")
    hub.route("GET /openapi.json", "/tasks")
    hub.route("GET /agents", agent, LINEAR)
    hub.route("GET /agents/a7", "y7")
    hub.route("POST /agents/a7/chat", "Hello.", message="Hi.")
    hub.route("GET /schedules", schedule, LINEAR)
    hub.route("GET /schedules/y7", "nextTick")
    hub.route("POST /schedules/y7/stop", "y7")
    hub.route("POST /schedules/y7/start", "y7")
    rest, names = Rest(hub.env), iter(yearly)
    hub.time(
        "`POST /schedules/NAME/trigger`",
        lambda: rest.ask("POST", f"/schedules/{next(names)}/trigger"),
        "taskId",
    )
    hub.page("agents", agent, LINEAR)
    hub.page("schedules", schedule, LINEAR)
    hub.page("schedule", "y7", name="y7")
    hub.idle()
    hub.command("eval .", f"case{size - 1}", LINEAR, runs=1)
    [report] = (hub.home / "evals").iterdir()
    hub.page("evals", report.stem)
    hub.page("eval", f"case{size - 1}", LINEAR, name=report.stem)
