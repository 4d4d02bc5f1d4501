"""What the commands that read an experiment file share."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

Subjects = Annotated[
    int | None, typer.Option(help="The size of the cohort.", show_default="the file's, or 8")
]
FileSeed = Annotated[int | None, typer.Option(help="The seed of all noise.", show_default="the file's, or 0")]

_FAILURES_SHOWN = 10


def finish(out: Path, failures: Sequence[str] = ()) -> None:
    """Say what failed and where the result is. The status is 1 if anything failed."""
    for failure in failures[:_FAILURES_SHOWN]:
        print(f"Failed: {failure}", file=sys.stderr)
    print(f"{f'{len(failures):,} failed. ' if failures else ''}Open {out / 'index.html'}")
    if failures:
        raise typer.Exit(1)
