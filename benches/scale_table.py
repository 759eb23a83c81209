"""The table that `scale` prints."""

from collections.abc import Iterator
from dataclasses import dataclass

# How much more work ten times the size asks for.
FLAT, LINEAR = 1, 10
# Caches and a busy machine explain this much.
TOLERANCE = 2
NOISE_MS = 0.2

HEAD = """\
Times are in ms, as wall / CPU. The CPU is the daemon's and the command's, and growth goes by it.

| What | Usual | Ten times | Growth |
| --- | --- | --- | --- |"""


@dataclass
class Figure:
    """CPU time if it has a `wall_ms`, and otherwise what its name says."""

    cost: float
    job: int
    wall_ms: float | None = None

    def __str__(self) -> str:
        numbers = [each for each in [self.wall_ms, self.cost] if each is not None]
        return " / ".join(f"{each:,.{2 if each < 10 else 0}f}" for each in numbers)


def growth(usual: Figure, large: Figure) -> str:
    ratio = f"{large.cost / usual.cost:.1f}" if usual.cost > 0 else ""
    outgrows = large.cost > usual.cost * usual.job * TOLERANCE + NOISE_MS
    return f"**{ratio}, for a job of {usual.job}**" if outgrows else ratio


def lines(usual: dict[str, Figure], large: dict[str, Figure]) -> Iterator[str]:
    for name, figure in usual.items():
        yield f"| {name} | {figure} | {large[name]} | {growth(figure, large[name])} |"
