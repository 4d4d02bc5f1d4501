"""Writing files so that a reader sees the whole of the new one or the whole of the old."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place if the block succeeds."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    temporary = final.with_name(f".{final.name}.{secrets.token_hex(4)}.partial{final.suffix}")
    try:
        yield temporary
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def _as_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return (
        "'" + value
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )


def write_csv(table: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Write a table with all its digits, and with its text safe to open in a spreadsheet."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        changed = {value: _as_text(value) for value in table[name].unique() if _as_text(value) is not value}
        if changed:
            safe[name] = table[name].astype(object).replace(changed)
    with replacing(path) as temporary:
        safe.rename(columns=_as_text).to_csv(temporary, index=False)
