"""Runs a Python script, or calls its functions as they are asked for.

Arguments: `run` or `serve`, a folder for the import path, the script's package, the script, and
then its own. Imports wait until they are needed, since each delays the first answer.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

CHANNEL_FD = 3
PLAIN = (str, float, bool, "str", "float", "bool")


def load(name: str, path: str, package: str) -> ModuleType:
    module = type(sys)(name)
    module.__file__, module.__package__ = path, package or None
    sys.modules[name] = module
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    exec(code, module.__dict__)
    return module


def convert(value: Any, kind: Any) -> Any:
    """Makes a JSON value the type that an annotation names."""
    import typing

    origin, members = typing.get_origin(kind) or kind, typing.get_args(kind)
    name = getattr(origin, "__name__", None) or getattr(origin, "_name", "")
    if value is None or name == "Any":
        return value
    if name in ("Annotated", "Required", "NotRequired", "Optional"):
        return convert(value, members[0])
    if name in ("Union", "UnionType"):
        return convert_to_any(value, members)
    if isinstance(value, list) and not hasattr(origin, "__members__"):
        if origin is tuple and members and members[-1] is not ...:
            return tuple(map(convert, value, members))
        items = [convert(item, members[0]) for item in value] if members else value
        return origin(items) if origin in (tuple, set, frozenset) else items
    if isinstance(value, dict):
        if hasattr(origin, "model_validate"):
            return origin.model_validate(value)
        if len(members) == 2:
            key = int if members[0] is int else lambda text: convert(text, members[0])
            return {key(name): convert(item, members[1]) for name, item in value.items()}
        if fields := isinstance(origin, type) and typing.get_type_hints(origin):
            return origin(**{name: convert(item, fields.get(name)) for name, item in value.items()})
        return value
    if name in ("date", "datetime"):
        return origin.fromisoformat(value.replace("Z", "+00:00"))
    if origin is int:
        if isinstance(value, str):
            raise TypeError(f"{value!r} is not an integer")
        return int(value) if value == int(value) else value
    if origin is bytes:
        return value.encode()
    is_made_from_value = name in ("Path", "PurePath", "UUID", "Decimal")
    return origin(value) if is_made_from_value or hasattr(origin, "__members__") else value


def convert_to_any(value: Any, kinds: tuple[Any, ...]) -> Any:
    """Takes the first type that the value can be, and of models one that has all its keys."""
    fitting: list[tuple[bool, int, Any]] = []
    for kind in kinds:
        try:
            converted = convert(value, kind)
        except (TypeError, ValueError, AttributeError):
            continue
        if converted is value and type(value) is kind:
            return value
        if converted is not value:
            fitting.append((not keeps(converted, value), len(fitting), converted))
    return min(fitting)[2] if fitting else value


def keeps(converted: Any, value: Any) -> bool:
    if isinstance(value, dict) and not isinstance(converted, dict):
        return all(hasattr(converted, name) for name in value)
    return True


def prepare(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    annotations = getattr(function, "__annotations__", {})
    for name, value in arguments.items():
        kind = annotations.get(name, str)
        if kind in PLAIN or (kind in (int, "int") and type(value) is int):
            continue
        import typing

        scope = sys.modules[function.__module__].__dict__
        alone = type("Parameter", (), {"__annotations__": {name: kind}})
        try:
            kind = typing.get_type_hints(alone, scope)[name]
        except (NameError, TypeError):
            continue  # The type is imported only for checkers, or is too new for this Python.
        arguments[name] = convert(value, kind)
    return arguments


def call(function: Callable[..., Any], positional: list[str], arguments: dict[str, Any]) -> Any:
    defaults = getattr(function, "__defaults__", None) or ()
    if defaults:
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        for name, default in zip(names[-len(defaults) :], defaults):
            if hasattr(default, "get_default"):  # pydantic's `Field(…)`
                arguments.setdefault(name, default.get_default(call_default_factory=True))
            elif name in positional:
                arguments.setdefault(name, default)
    first = [arguments.pop(name) for name in positional if name in arguments]
    return function(*first, **arguments)


def as_json(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    for method in ("model_dump", "isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(type(value), "__members__"):
        return value.value
    if hasattr(value, "keys"):
        return dict(value)
    return list(value) if hasattr(value, "__iter__") else str(value)


def as_reply(value: Any) -> dict[str, Any]:
    name = "output"
    if isinstance(value, os.PathLike) and os.path.isfile(value):
        with open(value, "rb") as file:
            name, value = os.path.basename(value), file.read(16 << 20)
    if isinstance(value, (bytes, bytearray)):
        import binascii

        return {"file": [name, binascii.b2a_base64(value, newline=False).decode()]}
    return {"value": value}


def describe(error: BaseException) -> str:
    import traceback

    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    return "".join(traceback.format_exception(type(error), error, trace))[-8000:]


def serve(path: str, package: str) -> None:
    import json

    os.set_inheritable(CHANNEL_FD, False)
    requests, replies = open(CHANNEL_FD, "rb"), open(CHANNEL_FD, "wb", closefd=False)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    encode = json.JSONEncoder(default=as_json, ensure_ascii=False).encode
    module, loop = None, None
    for line in requests:
        name, positional, arguments = json.loads(line)
        try:
            module = module or load("_tool", path, package)
            function = getattr(module, name)
            value = call(function, positional, prepare(function, arguments))
            if hasattr(value, "__await__") or hasattr(value, "__aiter__"):
                import asyncio

                # One loop for every call, so that clients and locks made in it stay usable.
                loop = loop or asyncio.new_event_loop()
                value = loop.run_until_complete(settle(value))
            reply = encode(as_reply(value))
            if "NaN" in reply or "Infinity" in reply:
                # JSON has no such numbers, so they go as text.
                reply = encode(json.loads(reply, parse_constant=str))
        except BaseException as error:
            reply = encode({"error": describe(error)})
        sys.stdout.flush()
        sys.stderr.flush()
        replies.write(reply.encode(errors="replace") + b"\n")
        replies.flush()


async def settle(value: Any) -> Any:
    return await value if hasattr(value, "__await__") else [item async for item in value]


def main() -> None:
    mode, folder, package, *sys.argv = sys.argv[1:]
    # Among many tools, one called `csv.py` must not hide that module from the others.
    is_shared = package or os.path.basename(folder) == "tools"
    sys.path.insert(len(sys.path) if is_shared else 0, folder)
    if mode == "serve":
        serve(sys.argv[0], package)
    else:
        sys.excepthook = lambda _, error, __: print(describe(error), end="", file=sys.stderr)
        load("__main__", sys.argv[0], package)


main()
