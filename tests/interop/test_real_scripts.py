"""Command-line scripts that others wrote, wrapped unchanged and called."""

import importlib.util
import json
import zipfile
from pathlib import Path

import pytest

from harness import Hub, Json

SOURCE = "x = [1,\n  2]\n"
UUID = "00000000-0000-0000-0000-000000000001"

# The module, the tool's name after the script's, its arguments, and part of its output.
FROM_SOURCE: list[tuple[str, str, Json, str]] = [
    ("ast", "", {"infile": "-a.py", "mode": "exec", "indent": 1}, "\n body=["),
    ("calendar", "", {"year": 2027, "month": 1}, "January 2027"),
    ("compileall", "", {"compile_dest": ["-a.py"], "force": True}, "Compiling '-a.py'"),
    ("dis", "", {"stdin": SOURCE}, "BUILD_LIST"),
    ("inspect", "", {"object": "json:loads"}, "def loads("),
    ("json.tool", "", {"stdin": '{"b":1,"a":2}', "sort_keys": True, "compact": True}, '{"a":2,'),
    ("tokenize", "", {"filename": "-a.py", "exact": True}, "LSQB"),
    ("zipfile", "", {"list": "-a.zip"}, "packed.txt"),
    ("idna.cli", "", {"domain": ["bücher.example"], "encode": True}, "xn--bcher-kva.example"),
    ("markdown_it.cli.parse", "", {"filenames": ["-a.md"]}, "<h1>Title</h1>"),
    ("rich.json", "", {"path": "-a.json", "indent": 1}, '\n "a": 1'),
    ("shortuuid.cli", "__encode", {"uuid": UUID}, "2222222222222222222223"),
    ("slugify.__main__", "", {"input_string": ["-Grüß", "$(id)"], "separator": "+"}, "gruss+id"),
    ("black", "", {"code": "x=( 'a' )", "skip_string_normalization": True}, "x = 'a'"),
]

FROM_HELP: list[tuple[list[str], Json, str]] = [
    (["grep"], {"patterns": "-a", "stdin": "a\n-A", "ignore_case": True, "count": True}, "1"),
    (["wc"], {"lines": True, "file": ["-a.py"]}, "2 -a.py"),
    (["pygmentize"], {"l": "python", "f": "html", "inputfile": "-a.py"}, '<span class="mi">'),
    (["python", "-m", "timeit"], {"number": 1, "repeat": 1, "args": ["pass"]}, "1 loop, best of"),
]


@pytest.fixture
def project(hub: Hub) -> Hub:
    for name, text in [("-a.py", SOURCE), ("-a.md", "# Title"), ("-a.json", '{"a":1}')]:
        (hub.project / name).write_text(text)
    with zipfile.ZipFile(hub.project / "-a.zip", "w") as archive:
        archive.writestr("packed.txt", "")
    return hub


@pytest.mark.parametrize(("module", "tool", "arguments", "expected"), FROM_SOURCE)
def test_a_script_is_understood_from_its_source(
    project: Hub, module: str, tool: str, arguments: Json, expected: str
) -> None:
    script = Path(importlib.util.find_spec(module).origin)
    if script.suffix == ".so":
        script = script.with_name("__init__.py")
    project.run("wrap", str(script), "--name", "wrapped", "--yes")
    (project.home / "tools" / "linked.py").symlink_to(script)
    for server in ["wrapped", "linked"]:
        assert expected in project.call(server + tool, **arguments)


@pytest.mark.parametrize(("command", "arguments", "expected"), FROM_HELP)
def test_a_program_is_understood_from_its_help(
    project: Hub, command: list[str], arguments: Json, expected: str
) -> None:
    project.run("wrap", "--name", "wrapped", "--yes", "--", *command)
    assert expected in project.call("wrapped", **arguments)


CLICK = '''
import json
import click

verbose = click.option("-v", "--verbose", count=True)

@click.group()
@click.option("--debug/--no-debug", default=True)
@click.pass_context
def cli(context, debug):
    context.obj = debug

@cli.command()
@verbose
@click.argument("names", nargs=-1)
@click.option("-n", "limit", type=click.IntRange(1, 9), default=3, help="At most")
@click.option("--kind", type=click.Choice(["a", "b"]), required=True)
@click.option("--tag", multiple=True)
@click.option("--at", nargs=2, type=float)
@click.option("--loud", is_flag=True)
@click.pass_obj
def list_all(debug, **given):
    """Lists them.

    \\f
    Not for users.
    """
    print(json.dumps({"debug": debug, **given}))

@cli.group("db")
def database(): ...

@click.command()
@click.confirmation_option()
def drop_command():
    print("dropped")

database.add_command(drop_command)

if __name__ == "__main__":
    cli()
'''

TYPER = '''
import json
from enum import Enum
from typing import Annotated, Optional
import typer

app, database = typer.Typer(), typer.Typer()
app.add_typer(database, name="db")
state = {}

class Kind(str, Enum):
    a = "a"
    b = "b"

@app.callback()
def main(debug: bool = True):
    state["debug"] = debug

@app.command()
def list_all(
    kind: Annotated[Kind, typer.Option()],
    names: Annotated[Optional[list[str]], typer.Argument()] = None,
    verbose: Annotated[int, typer.Option("-v", count=True)] = 0,
    limit: int = typer.Option(3, "-n", min=1, max=9, help="At most"),
    tag: list[str] = typer.Option([]),
    at: tuple[float, float] = (0, 0),
    loud: bool = typer.Option(False, "--loud"),
):
    """Lists them."""
    print(json.dumps(locals() | state))

@database.command()
def drop(yes: bool = typer.Option(..., "--yes")):
    print("dropped")

if __name__ == "__main__":
    app()
'''


@pytest.mark.parametrize("source", [CLICK, TYPER], ids=["click", "typer"])
def test_the_real_library_receives_what_the_schema_promised(hub: Hub, source: str) -> None:
    hub.script("s.py", source)
    tools = hub.tools("s")
    assert sorted(tools) == ["s__db_drop", "s__list-all"]
    schema = tools["s__list-all"]["inputSchema"]
    assert tools["s__list-all"]["description"] == "Lists them."
    assert schema["required"] == ["kind"]
    assert schema["properties"]["kind"]["enum"] == ["a", "b"]
    bounds = {"type": "integer", "minimum": 1, "maximum": 9}
    assert schema["properties"]["limit"] == bounds | {"description": "At most", "default": 3}
    given = {
        "debug": False,
        "verbose": 2,
        "names": ["--help", "$(id) 'a'\nb"],
        "limit": 5,
        "kind": "b",
        "tag": ["-x", ""],
        "at": [-1.5, 2],
        "loud": True,
    }
    assert json.loads(hub.call("s__list-all", **given)) == given
    assert hub.call("s__db_drop", yes=True) == "dropped\n"


def test_inline_dependencies_are_installed_by_uv(hub: Hub) -> None:
    wheel = hub.root / "local_only-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        info = "local_only-1.dist-info"
        archive.writestr("local_only.py", "WORD = 'installed'")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: local_only\nVersion: 1")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{info}/RECORD", "")
    hub.env["HOME"] = str(hub.root / "user")
    head = f'# /// script\n# dependencies = ["local_only @ {wheel.as_uri()}"]\n# ///\n'
    body = "from local_only import WORD\n"
    hub.script("module.py", f"{head}# @sandbox\n{body}def word() -> str: return WORD")
    hub.script("plain.py", f"#!/usr/bin/env -S uv run --script\n{head}# Says.\n{body}print(WORD)")
    assert hub.call("module__word") == hub.call("plain") == "installed\n"


def test_pydantic_models_are_arguments_and_results(hub: Hub) -> None:
    model = "class Box(BaseModel):\n    size: int = Field(2, ge=1, description='Edge')\n"
    function = "def grow(box: Box) -> Box: return Box(size=box.size + 1)"
    hub.script("p.py", f"from pydantic import BaseModel, Field\n{model}{function}")
    size = hub.tools("p")["p__grow"]["inputSchema"]["properties"]["box"]["properties"]["size"]
    assert size == {"type": "integer", "minimum": 1, "description": "Edge", "default": 2}
    assert json.loads(hub.call("p__grow", box={})) == {"size": 3}
