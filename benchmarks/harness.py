"""Timing, and the table that every benchmark fills."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One piece of work, done by armsim and by a peer in the same run.

    Without a peer, `peer_seconds` is the time allowed and `target` is 1. `accuracy` reports both answers.
    """

    work: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None  # the least ratio wanted; None for a peer that is only shown
    accuracy: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def best_time(work: Callable[[], object], budget: float = 1.0) -> float:
    """The fastest of at least three calls in `budget` seconds, after one that compiles."""
    work()
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def print_rows(rows: Sequence[Row]) -> None:
    """Print a Markdown table."""
    print("| Work | armsim | Beside | Its time | Ratio | Target | Accuracy |\n|---|---|---|---|---|---|---|")
    for row in rows:
        target = (
            "" if row.target is None else f"{row.target:g}x{'' if row.ratio >= row.target else ', missed'}"
        )
        times = _duration(row.seconds), row.peer, _duration(row.peer_seconds)
        ratio = f"{row.ratio:,.0f}x" if row.ratio >= 100 else f"{row.ratio:.3g}x"
        print("| " + " | ".join((row.work, *times, ratio, target, row.accuracy)) + " |", flush=True)
