"""Each page of the dashboard, in Chromium. With SCREENSHOTS set to a folder, it saves pictures."""

import json
import os
import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Page, expect, sync_playwright

from harness import MOCK, Hub

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
PAGES = ["Servers", "Tools", "Calls", "Agents", "Schedules", "Evals"]
expect.set_options(timeout=30_000)


@pytest.fixture
def page() -> Iterator[Page]:
    """It fails the test on a script's error, a breach of the policy, or a request elsewhere."""
    faults: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
        assert page.locator("main b, main img[src=x]").count() == 0
        browser.close()
    assert faults == []


def sign_in(hub: Hub, page: Page, tab: str) -> str:
    link = hub.run("ui", "--no-browser").strip()
    page.goto(link)
    expect(page.get_by_role("status")).to_have_text("live")
    go(page, tab)
    return link


def go(page: Page, tab: str) -> None:
    page.get_by_role("navigation").get_by_role("link", name=tab).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(tab)


def look(page: Page, name: str) -> None:
    """Checks that it fits a phone."""
    for scheme, width in [("dark", 375), ("light", 1200)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator("html").evaluate("root => root.scrollWidth") <= width
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{scheme}.png")


def test_a_new_hub_says_what_to_do_and_a_used_link_does_not_sign_in(hub: Hub, page: Page) -> None:
    link = sign_in(hub, page, "Servers")
    advice = ["No servers of yours", "Pick a tool", "No calls yet", "No tasks yet", "No schedules"]
    for tab, text in zip(PAGES, [*advice, "No evals yet"], strict=True):
        go(page, tab)
        expect(page.get_by_text(text)).to_be_visible()
        look(page, f"empty-{tab}")
    stranger = page.context.browser.new_page()
    stranger.goto(link)
    expect(stranger.get_by_text("You are not signed in")).to_be_visible()
    page.get_by_role("button", name="light and dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
    hub.run("stop")
    expect(page.get_by_text("khabot does not answer")).to_be_visible()


def test_servers_show_their_state_log_and_changes(hub: Hub, page: Page) -> None:
    tools = hub.root / "tools.json"
    tools.write_text(json.dumps([{"name": "t", "description": "Old", "inputSchema": {}}]))
    broken = {"command": "sh", "args": ["-c", 'echo "$0" >&2', MARKUP]}
    hub.configure({"m": {"command": MOCK, "args": ["good", "--tools", str(tools)]}, "bad": broken})
    sign_in(hub, page, "Servers")
    hub.call("m__t")
    expect(
        page.get_by_role("row").filter(has_text="running").filter(has_text="MiB").first
    ).to_be_visible()
    look(page, "servers")
    page.get_by_role("link", name="bad", exact=True).click()
    expect(page.locator("pre")).to_contain_text(MARKUP)
    go(page, "Servers")
    page.get_by_role("link", name="m", exact=True).click()
    tools.write_text(tools.read_text().replace("Old", MARKUP))
    page.get_by_role("button", name="Restart").click()
    expect(page.locator("pre .good").last).to_contain_text(MARKUP)
    look(page, "server")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("has changed", exact=False).filter(has_text="t has")).to_have_count(0)
    assert [server["changed"] for server in hub.status()["servers"]] == [[], []]


def test_a_tool_is_found_and_tried_by_keyboard_and_its_call_is_shown(hub: Hub, page: Page) -> None:
    hub.configure({"m": {"command": MOCK, "args": ["good"]}}, permissions={"ask": ["m__request"]})
    sign_in(hub, page, "Tools")
    page.get_by_role("searchbox").fill("the frame that called it")
    expect(page.locator(".choices a").first).to_contain_text("m__request")
    page.locator(".choices a").first.press("Enter")
    expect(page.get_by_label("text", exact=True)).to_be_focused()
    for keys in [MARKUP, "9007199254740993", "", "false", "[1"]:
        page.keyboard.type(keys)
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("list must be JSON")
    page.get_by_label("list", exact=True).fill('["a"]')
    page.get_by_role("button", name="Run", exact=True).press("Enter")
    page.get_by_role("button", name="Approve and run").press("Enter")
    expect(page.locator(".result pre")).to_be_visible()
    sent = json.loads(page.locator(".result pre").inner_text())["params"]["arguments"]
    assert sent == {"text": MARKUP, "count": 9007199254740993, "flag": False, "list": ["a"]}
    look(page, "tools")

    go(page, "Calls")
    for count in range(12):
        hub.call("m__progress", count=count, ms=count)
    hub.run("call", "m__echo", "text=x")
    expect(page.get_by_role("row").nth(1)).to_contain_text("m__echo")
    expect(page.get_by_role("img", name="latency").locator("circle")).to_have_count(15)
    expect(page.locator("circle.bad")).to_have_count(1)
    look(page, "calls")
    page.get_by_role("searchbox").fill("echo")
    expect(page.get_by_role("row")).to_have_count(2)


def test_a_chat_waits_for_an_approval_and_its_task_has_a_timeline(hub: Hub, page: Page) -> None:
    delegate = {"calls": [["agents__aide", {"prompt": "Look it up."}]] * 2}
    lead = [{"calls": [["m__echo", {"text": MARKUP}]]}, delegate, {"text": f"Done: {MARKUP}"}]
    asker = [{"calls": [["tasks__ask", {"question": "Which one?"}]]}, {"text": "Thanks."}]
    agents = {"lead": ("description: Plans", lead), "aide": ("", [{"text": "Found."}])}
    journal = hub.cast({"m": {"command": MOCK, "args": ["good"]}}, agents | {"asker": ("", asker)})
    sign_in(hub, page, "Agents")
    page.get_by_role("link", name="Chat with lead").click()
    page.get_by_label("Message").fill("Plan the release")
    page.keyboard.press("Enter")
    expect(page.get_by_text("needs your approval")).to_be_visible()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    expect(page.locator(".assistant")).to_have_text(f"Done: {MARKUP}")
    look(page, "chat")
    page.reload()
    expect(page.locator(".user")).to_have_text("Plan the release")

    go(page, "Agents")
    hub.run("run", "--detach", "--agent", "asker", "Choose")
    page.get_by_label("Answer").fill("The red one")
    expect(page.locator("#waiting")).to_have_text("1")
    look(page, "agents")
    page.get_by_role("button", name="Send answer").click()
    expect(page.get_by_role("row").filter(has_text="asker").first).to_contain_text("finished")
    assert "The red one" in journal.read_text()
    page.get_by_role("link", name="Plan the release").first.click()
    expect(page.locator(".lane a")).to_have_text(["lead", "aide", "aide"])
    expect(page.locator(".assistant")).to_contain_text(MARKUP)
    look(page, "task")


def test_a_schedule_is_run_and_stopped(hub: Hub, page: Page) -> None:
    schedules = {"watch": {"agent": "a", "cron": "0 0 29 2 *", "input": "Look."}}
    hub.cast({}, {"a": ("", [{"text": f"HEARTBEAT_ALERT: {MARKUP}"}])}, schedules=schedules)
    sign_in(hub, page, "Schedules")
    expect(page.get_by_text("Next:").locator("..")).to_contain_text("Feb 29")
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text(f"alert{MARKUP}")
    look(page, "schedules")
    page.get_by_role("button", name="Stop").press("Enter")
    expect(page.get_by_role("button", name="Start")).to_be_focused()
    assert not json.loads(hub.run("schedules", "show", "watch", "--json"))["isActive"]


def test_a_turn_is_taken_up_after_a_reload_and_can_be_stopped(hub: Hub, page: Page) -> None:
    hub.cast({}, {"a": ("", [{"text": "Never.", "until": str(hub.root / "never")}])})
    sign_in(hub, page, "Agents")
    page.get_by_role("link", name="Chat with a", exact=True).click()
    page.get_by_label("Message").fill("Think")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("it was canceled")).to_be_visible()
    expect(page.locator(".user")).to_have_text("Think")


def test_odd_schemas_get_a_form_and_a_tab_keeps_its_workspace(hub: Hub, page: Page) -> None:
    properties = {
        "level": {"$ref": "#/$defs/level"},
        "any": {"anyOf": [True, {"type": "null"}]},
        "share": {"type": "number"},
    }
    schema = {"properties": properties, "$defs": {"level": {"type": "string", "enum": ["1", "2"]}}}
    tool = {"inputSchema": schema, "command": ["sh", "-c", "pwd; cat"]}
    hub.script("odd/tool.json", json.dumps(tool | {"description": "Shows its input."}))
    sign_in(hub, page, "Tools")
    page.get_by_role("link", name="Shows its input").click()
    page.get_by_label("level").select_option("2")
    page.get_by_label("share").press_sequentially(".5")
    page.evaluate("localStorage.setItem('khabot-visit', 'that of a later link')")
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".result pre")).to_contain_text(
        f'{hub.project}\n{{"level":"2","share":0.5}}'
    )


def test_an_evals_report_compares_two_agents(hub: Hub, page: Page) -> None:
    hub.cast({}, {"good": ("", [{"text": "Paris"}]), "poor": ("", [{"text": MARKUP}])})
    (hub.project / "capital.yaml").write_text("input: Capital?\nchecks:\n  - contains: Paris\n")
    sign_in(hub, page, "Evals")
    hub.run("eval", "capital.yaml", "--agent", "good", "--agent", "poor", "--repeats", "5")
    expect(page.get_by_role("row").nth(1)).to_contain_text("ok5 of 557–100%failed0 of 5")
    expect(page.locator("details[open] pre")).to_contain_text(MARKUP)
    look(page, "evals")
    page.locator("details[open]").get_by_role("link", name="Its task").click()
    expect(page.locator(".assistant")).to_have_text(MARKUP)
