"""The editor in the conformance suite's client scenarios. The client under test is the hub.

Usage: conformance_editor.py ERA URL
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from harness import KHABOT, MODERN, Hub, Json

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
CAPABILITIES = {"elicitation": {}, "sampling": {}}
ARGUMENTS = {"add_numbers": {"a": 2, "b": 3}}
MAX_LOGINS = 3


class Editor:
    def __init__(self, hub: Hub, era: str) -> None:
        self.hub = hub
        self.shim = hub.start([KHABOT, "mcp"])
        self.is_modern = era == "modern"
        self.logins = 0
        if not self.is_modern:
            self.send("initialize", {"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES})

    def write(self, message: Json) -> None:
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self.shim.stdin, flush=True)

    def send(self, method: str, params: Json) -> Json:
        """Gives the response, having accepted each form with its defaults."""
        if self.is_modern:
            envelope = {"protocolVersion": MODERN, "clientCapabilities": CAPABILITIES}
            meta = {f"io.modelcontextprotocol/{key}": value for key, value in envelope.items()}
            params = params | {"_meta": meta}
        self.write({"id": "ours", "method": method, "params": params})
        while (message := json.loads(self.shim.stdout.readline())).get("id") != "ours":
            if "id" in message:
                self.write({"id": message["id"], "result": accept(message)})
        result = message.get("result", {})
        if result.get("resultType") != "input_required":
            return message
        retry = {key: value for key, value in result.items() if key == "requestState"}
        retry["inputResponses"] = {
            key: accept(each) for key, each in result["inputRequests"].items()
        }
        return self.send(method, params | retry)

    def log_in_if_told_to(self, said: object) -> bool:
        if "khabot login" not in json.dumps(said) or self.logins == MAX_LOGINS:
            return False
        self.logins += 1
        command = [KHABOT, "login", "suite", "--no-browser"]
        pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            command, env=self.hub.env, cwd=self.hub.project, text=True, **pipes
        ) as login:
            for line in login.stderr:
                print(line, end="", file=sys.stderr)
                if line.startswith("  http"):
                    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                        line.strip()
                    ).close()
        return True

    def tools(self) -> list[Json]:
        while True:
            tools = self.send("tools/list", {})["result"]["tools"]
            if tools or not self.log_in_if_told_to(self.hub.status()):
                return tools

    def call(self, call: Json) -> None:
        while self.log_in_if_told_to(response := self.send("tools/call", call)):
            pass
        print(response, file=sys.stderr)


def accept(question: Json) -> Json:
    fields = question["params"].get("requestedSchema", {}).get("properties", {})
    return {
        "action": "accept",
        "content": {key: field.get("default", True) for key, field in fields.items()},
    }


def main(era: str, url: str) -> None:
    oauth = {
        "clientMetadataUrl": "https://conformance-test.local/client-metadata.json",
        "clientId": CONTEXT.get("client_id"),
        "clientSecret": CONTEXT.get("client_secret"),
    }
    with tempfile.TemporaryDirectory() as root, Hub(Path(root)) as hub:
        hub.configure({"suite": {"url": url, "prefix": "", "oauth": oauth}})
        editor = Editor(hub, era)
        names = [tool["name"] for tool in editor.tools()]
        for call in CONTEXT.get("toolCalls") or [
            {"name": name, "arguments": ARGUMENTS.get(name, {})} for name in names
        ]:
            editor.call(call)
        if SCENARIO == "http-standard-headers":
            for resource in editor.send("resources/list", {})["result"]["resources"]:
                editor.send("resources/read", {"uri": resource["uri"]})
            for prompt in editor.send("prompts/list", {})["result"]["prompts"]:
                editor.send("prompts/get", {"name": prompt["name"]})


main(*sys.argv[1:])
