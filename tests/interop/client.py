"""The official Python client. It follows a plan, reports, and stays attached until stdin closes."""

import json
import sys
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def main(plan: dict[str, Any]) -> None:
    if "url" in plan:
        http = httpx2.AsyncClient(headers=plan["headers"], timeout=60, trust_env=False)
        server = streamable_http_client(plan["url"], http_client=http)
    else:
        server = StdioServerParameters(**plan["stdio"])
    async with Client(server, mode="auto" if plan["era"] == "modern" else "legacy") as client:
        report: dict[str, Any] = {"version": client.protocol_version, "progress": 0, "results": []}

        async def count_progress(*_: object) -> None:
            report["progress"] += 1

        report["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        for name, arguments in plan["calls"]:
            result = await client.call_tool(name, arguments, progress_callback=count_progress)
            report["results"].append(result.model_dump(mode="json", by_alias=True))
        report["prompt"] = (await client.get_prompt(plan["prompt"])).messages[0].content.text
        report["resource"] = (await client.read_resource(plan["resource"])).contents[0].text
        print(json.dumps(report), flush=True)
        await anyio.to_thread.run_sync(sys.stdin.read)


anyio.run(main, json.loads(sys.argv[1]))
