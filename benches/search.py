"""Serves each catalog through mock backends, and scores what `tool_search` answers.

A set is two files. NAME.tools.json maps each server to its tool definitions. NAME.queries.jsonl has
a line such as {"query": "…", "relevant": [["server", "tool"]], "style": "…"} for each query.
"""

import argparse
import json
import os
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, quantiles
from typing import Any

from driver import KHABOT, Client, new_home, status

Catalog = dict[str, list[dict[str, Any]]]


def enlarged(catalog: Catalog, size: int) -> Catalog:
    """Adds numbered copies of each tool, which share neither a name nor a vector."""
    copies = range(1, -(-size // sum(map(len, catalog.values()))))
    return {
        server: tools + [tool | {"name": f"{tool['name']}_v{n}"} for n in copies for tool in tools]
        for server, tools in catalog.items()
    }


def score(client: Client, queries: list[dict[str, Any]], label: str) -> None:
    ranks, times = defaultdict(list), []
    for query in queries:
        began = time.perf_counter()
        result = client.ask("tools/call", name="tool_search", arguments={"query": query["query"]})
        times.append((time.perf_counter() - began) * 1000)
        found = [[tool["server"], tool["tool"]] for tool in result["structuredContent"]["tools"]]
        hits = (place for place, tool in enumerate(found, 1) if tool in query["relevant"])
        ranks[query["style"]].append(next(hits, float("inf")))
    cuts = quantiles(times, n=100)
    print(f"  {label}: p50 {cuts[49]:.2f} ms, p95 {cuts[94]:.2f} ms")
    for style, all_ranks in sorted(ranks.items()):
        first, five = (100 * mean(rank <= most for rank in all_ranks) for most in [1, 5])
        mrr = mean(1 / rank for rank in all_ranks)
        print(
            f"    {style:12}{len(all_ranks):5}  hit@1 {first:.1f}  hit@5 {five:.1f}  MRR {mrr:.3f}"
        )


def measure(catalog: Catalog, queries: list[dict[str, Any]], model: Path | None) -> None:
    with new_home() as (home, env):
        servers = {}
        for number, (server, tools) in enumerate(catalog.items()):
            file = home / f"{number}.json"
            file.write_text(json.dumps(tools))
            servers[server] = {"command": f"{KHABOT}-mock", "args": ["good", "--tools", str(file)]}
        settings = home / "settings.json"
        settings.write_text(json.dumps({"mcpServers": servers}))
        while json.loads(subprocess.check_output([KHABOT, "tools", "--json"], env=env))["problems"]:
            pass
        subprocess.run([KHABOT, "stop"], env=env, capture_output=True)

        began = time.perf_counter()
        client = Client([KHABOT, "mcp", "--exposure", "search"], env, home.parent)
        listing = json.dumps(client.ask("tools/list"), separators=(",", ":"), ensure_ascii=False)
        client.call("tool_search", query="warm")
        first = (time.perf_counter() - began) * 1000
        print(f"  listing {len(listing.encode())} bytes; spawn to first search {first:.0f} ms")
        score(client, queries, "lexical")

        if model:
            search = {"model": str(model.resolve())}
            settings.write_text(json.dumps({"mcpServers": servers, "search": search}))
        else:
            subprocess.run([KHABOT, "search", "--fetch-model"], env=os.environ | env, check=True)
        began = time.perf_counter()
        while not status(env)["search"]["ready"]:
            time.sleep(0.5)
        assert status(env)["search"]["mode"] == "hybrid", status(env)["search"]
        print(f"  indexed in {time.perf_counter() - began:.0f} s")
        score(client, queries, "with the model")
        memory = (
            Path(f"/proc/{status(env)['pid']}/status").read_text().split("VmRSS:")[1].split()[0]
        )
        print(f"  daemon {int(memory) / 1024:.0f} MiB")
        client.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", help="default: all in the folder")
    parser.add_argument("--model", type=Path, help="its folder; default: fetch the usual one")
    parser.add_argument("--tools", type=int, default=0, help="enlarge each catalog, for timing")
    args = parser.parse_args()
    every = sorted(
        file.name.removesuffix(".tools.json") for file in args.folder.glob("*.tools.json")
    )
    for name in args.sets or every:
        catalog = enlarged(
            json.loads((args.folder / f"{name}.tools.json").read_bytes()), args.tools
        )
        lines = (args.folder / f"{name}.queries.jsonl").read_bytes().splitlines()
        print(f"{name}: {sum(map(len, catalog.values()))} tools", flush=True)
        measure(catalog, [json.loads(line) for line in lines if line.strip()], args.model)


main()
