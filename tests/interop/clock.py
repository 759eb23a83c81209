"""A daemon whose clock is set from outside, by libfaketime."""

from pathlib import Path

from harness import Hub


def shift_clock(hub: Hub, seconds: float) -> None:
    """From now on it reads so much later than the true time."""
    (hub.root / "next").write_text(f"{seconds:+.0f}\n")
    (hub.root / "next").replace(hub.root / "clock")


def serve_by_clock(hub: Hub) -> str:
    [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    return hub.serve(
        LD_PRELOAD=str(library),
        FAKETIME_TIMESTAMP_FILE=str(hub.root / "clock"),
        FAKETIME_NO_CACHE="1",
        FAKETIME_DONT_FAKE_MONOTONIC="1",
    )
