"""The official Python client. It follows a plan, reports, and stays attached until stdin closes."""

import json
import ssl
import sys
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client


async def elicit(_: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "typed by the user"})


async def sample(_: object, params: types.CreateMessageRequestParams) -> types.CreateMessageResult:
    content = types.TextContent(type="text", text="written by the model")
    return types.CreateMessageResult(role="assistant", content=content, model="none")


async def main(plan: dict[str, Any]) -> None:
    if "url" in plan:
        trusted = ssl.create_default_context(cafile=plan.get("certificate"))
        http = httpx2.AsyncClient(
            headers=plan["headers"], timeout=60, trust_env=False, verify=trusted
        )
        server = streamable_http_client(plan["url"], http_client=http)
    else:
        server = StdioServerParameters(**plan["stdio"])
    mode = "auto" if plan["era"] == "modern" else "legacy"
    async with Client(
        server, mode=mode, elicitation_callback=elicit, sampling_callback=sample
    ) as client:
        report: dict[str, Any] = {"version": client.protocol_version, "progress": 0, "results": []}

        async def count_progress(*_: object) -> None:
            report["progress"] += 1

        report["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        for name, arguments in plan["calls"]:
            result = await client.call_tool(name, arguments, progress_callback=count_progress)
            report["results"].append(result.model_dump(mode="json", by_alias=True))
        if plan["calls"]:
            report["prompt"] = (await client.get_prompt(plan["prompt"])).messages[0].content.text
            report["resource"] = (await client.read_resource(plan["resource"])).contents[0].text
        print(json.dumps(report), flush=True)
        await anyio.to_thread.run_sync(sys.stdin.read)


anyio.run(main, json.loads(sys.argv[1]))
