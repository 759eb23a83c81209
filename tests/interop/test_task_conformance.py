"""The conformance suite's task scenarios, against agents' tasks.

The suite calls tools of fixed names, so a relay turns those calls into calls to agents.
"""

import http.client
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from harness import HERE, Hub

# docs/protocol.md gives the reasons for the checks that cannot apply.
SCENARIOS = {
    "lifecycle": {"sep-2663-tasks-get-status-failed"},
    "capability-negotiation": set(),
    "wire-fields": set(),
    "request-state-removal": set(),
    "mrtr-input": {"tasks-mrtr-partial-fulfillment"},
    "request-headers": set(),
    "dispatch-and-envelope": set(),
}
QUESTION = [{"calls": [["tasks__ask", {"question": "Sure?"}]]}, {"text": "Done."}]
AGENTS = {
    "slow_compute": ("", [{"calls": [["pause", {}]]}, {"text": "Done."}]),
    "confirm_delete": ("", [{"calls": [["greet", {"name": "you"}]]}, {"text": "Done."}]),
    "multi_input": ("", QUESTION),
    "failing_job": ("", []),
    "protocol_error_job": ("", []),
}


def relay_to(url: str) -> ThreadingHTTPServer:
    class Relay(BaseHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            """Is silent."""

        def do_POST(self) -> None:
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            params = message.get("params", {})
            headers = {key.lower(): value for key, value in self.headers.items()}
            if (name := params.get("name")) in AGENTS:
                params |= {"name": f"agents__{name}", "arguments": {"prompt": "Go."}}
                if headers.get("mcp-name") == name:
                    headers["mcp-name"] = params["name"]
            del headers["content-length"], headers["host"]
            hub = http.client.HTTPConnection(urlsplit(url).netloc)
            hub.request("POST", "/mcp", json.dumps(message), headers)
            answer = hub.getresponse()
            self.send_response(answer.status)
            self.send_header("content-type", answer.headers.get("content-type", "text/plain"))
            self.end_headers()
            self.wfile.write(answer.read())
            hub.close()

    return ThreadingHTTPServer(("127.0.0.1", 0), Relay)


def test_agents_tasks_pass_the_task_scenarios(hub: Hub) -> None:
    hub.script("greet.py", 'def greet(name: str) -> str:\n    return f"Hello, {name}!"\n')
    hub.script("pause.sh", "#!/bin/sh\n# Pauses.\n# @readonly\nsleep 1\n")
    hub.cast({}, AGENTS, scripts={"*": {"prefix": ""}}, permissions={"allow": ["pause"]})
    relay = hub.enter_context(relay_to(hub.serve("--no-auth")))
    threading.Thread(target=relay.serve_forever).start()
    hub.callback(relay.shutdown)
    env = os.environ | {"NODE_OPTIONS": f"--import {HERE / 'loopback.js'}"}

    found = {}
    for scenario in SCENARIOS:
        command = ["conformance", "server", "--url", f"http://127.0.0.1:{relay.server_port}/mcp"]
        command += ["--scenario", f"tasks-{scenario}", "-o", str(hub.root / scenario)]
        subprocess.run(command, env=env, timeout=120)
        [results] = (hub.root / scenario).glob("*/checks.json")
        checks = json.loads(results.read_text())
        assert any(check["status"] == "SUCCESS" for check in checks), scenario
        found[scenario] = {c["id"] for c in checks if c["status"] in ("FAILURE", "WARNING")}
    assert found == SCENARIOS
