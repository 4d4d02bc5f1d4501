"""Writing files so that a reader sees the whole of the new one or the whole of the old."""

import csv
import io
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import orjson

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 20_000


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


def _quoted(value: object) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([value])
    return line.getvalue().removesuffix("\r\n") if value != "" else ""


def _cells(column: "pd.Series") -> list[str]:
    """orjson prints the same digits as Python, ten times sooner. It has no word for infinity."""
    if column.dtype in (np.float64, np.int64) and not np.isinf(values := column.to_numpy()).any():
        numbers = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
        return numbers[1:-1].decode().replace("null", "").split(",")
    text = column if column.dtype.kind in "biufM" else column.map(_as_text)
    codes, distinct = text.astype(str).where(column.notna(), "").factorize()
    return np.array([_quoted(value) for value in distinct], dtype=object)[codes].tolist()


def write_csv(table: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Write a table with all its digits, and with its text safe to open in a spreadsheet."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(_quoted(_as_text(name)) for name in table) + os.linesep)
        for first in range(0, len(table), _ROWS_AT_ONCE):
            columns = [_cells(column) for _, column in table.iloc[first : first + _ROWS_AT_ONCE].items()]
            file.write(os.linesep.join(map(",".join, zip(*columns))) + os.linesep)
