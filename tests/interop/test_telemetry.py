"""Metrics as Prometheus's own parser reads them, and traces as OpenTelemetry's own types do."""

import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from harness import KHABOT, MOCK, Hub, eventually

TRACE, CLIENT_SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SERVERS = {"m": {"command": MOCK, "args": ["good"]}}
AGENTS = {
    "lead": ("", [{"calls": [["agents__aide", {"prompt": "Help."}]]}, {"text": "Done."}]),
    "aide": ("", [{"calls": [["m__request", {"text": "private"}]]}, {"text": "Helped."}]),
}
ALLOW = {"allow": ["m__*"]}


def call_lead(hub: Hub, flags: str) -> None:
    meta = {
        "traceparent": f"00-{TRACE}-{CLIENT_SPAN}-{flags}",
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": "agents__lead", "arguments": {"prompt": "Go."}, "_meta": meta}
    editor = hub.start([KHABOT, "mcp"])
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    print(json.dumps(request), file=editor.stdin, flush=True)
    assert "Done." in editor.stdout.readline()


def test_a_trace_leads_from_the_client_through_agents_to_the_backend(hub: Hub) -> None:
    spans = {}

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            if (self.path, self.headers["x-key"]) == ("/v1/traces", "k") and b"private" not in body:
                [batch] = ExportTraceServiceRequest.FromString(body).resource_spans
                spans.update({span.span_id.hex(): span for span in batch.scope_spans[0].spans})
            self.send_response(200)
            self.end_headers()

    collector = hub.enter_context(HTTPServer(("127.0.0.1", 0), Collector))
    threading.Thread(target=collector.serve_forever).start()
    hub.callback(collector.shutdown)
    traces = {"endpoint": f"http://127.0.0.1:{collector.server_port}", "headers": {"x-key": "k"}}
    journal = hub.cast(SERVERS, AGENTS, permissions=ALLOW, traces=traces)

    def at_the_backend() -> list[str]:
        bodies = [json.loads(line)["body"] for line in journal.read_text().splitlines()]
        frame = [body for body in bodies if body["model"] == "aide"][-1]["messages"][-1]["content"]
        return json.loads(frame)["params"]["_meta"]["traceparent"].split("-")

    call_lead(hub, "00")
    assert at_the_backend() == ["00", TRACE, CLIENT_SPAN, "00"]
    call_lead(hub, "01")
    eventually(lambda: len(spans) >= 9)

    chain, span_id = [], at_the_backend()[2]
    while span_id != CLIENT_SPAN:
        chain.append(spans[span_id].name)
        span_id = spans[span_id].parent_span_id.hex()
    assert chain == [
        "tools/call m__request",
        "invoke_agent aide",
        "tools/call agents__aide",
        "invoke_agent lead",
        "tools/call agents__lead",
    ]
    assert [span.trace_id.hex() for span in spans.values()] == [TRACE] * 9
    assert sum(span.name.startswith("chat mock/") for span in spans.values()) == 4


def test_metrics_count_calls_tasks_and_tokens(hub: Hub) -> None:
    hub.cast(SERVERS | {'odd "name\\': SERVERS["m"]}, AGENTS, permissions=ALLOW)
    url = hub.serve().removesuffix("mcp") + "metrics"
    usage = json.loads(hub.run("run", "--json", "--agent", "lead", "Go."))["usage"]

    with urllib.request.urlopen(
        urllib.request.Request(url, headers=hub.door("http")["headers"])
    ) as page:
        families = text_string_to_metric_families(page.read().decode())
    samples = [sample for family in families for sample in family.samples]

    def total(name: str, **labels: str) -> float:
        found = [
            s for s in samples if s.name == f"khabot_{name}" and labels.items() <= s.labels.items()
        ]
        assert found, name
        return sum(sample.value for sample in found)

    assert total("calls_total", server="m", outcome="ok") == 1
    assert (
        total("call_duration_seconds_bucket", le="+Inf")
        == total("call_duration_seconds_count")
        == 2
    )
    assert total("tasks_ended_total", status="finished") == 2
    assert total("model_tokens_total", kind="input") == usage["inputTokens"]
    assert total("server_failing", server='odd "name\\') == 0
