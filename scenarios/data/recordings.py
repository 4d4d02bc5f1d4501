"""Recorded movements as `Trajectories`, so that every metric and plot serves them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from armsim.checks import Array, batch_size, batched, one_of, positive, require_memory
from armsim.errors import InputError, TooLargeError
from armsim.trajectories import Trajectories
from scenarios.data import cells
from scenarios.data.sources import Source, read_table
from scenarios.data.table import Table

MOST_SAMPLES = 1_000_000  # of one reach

LENGTH_UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
FORCE_UNITS = {"N": 1.0, "mN": 1e-3, "kgf": 9.80665, "lbf": 4.4482216152605}

_SUBJECT_NAMES = "subject", "participant", "id"
_REACH_NAMES = "reach", "trial", "movement"
_USUAL = {
    "hand_velocity": ("vx", "vy"),
    "force": ("force_x", "force_y"),
    "wall_force": ("wall_force_x", "wall_force_y"),
}

Pair = Sequence[str | float | None]


class Recordings(NamedTuple):
    """The movements, and a row for each with the columns that stay the same within it."""

    paths: Trajectories
    reaches: pd.DataFrame


def _pair(table: Table, option: str, names: Pair) -> Array:
    """(rows, 2) from two columns. A number stands for a constant, and None for what was not recorded."""
    if isinstance(names, str) or len(names) != 2:
        raise InputError(f"{option} takes x and y, such as ('{option}_x', '{option}_y') or ('{option}_x', 0)")
    return np.column_stack(
        [
            table.numbers(table.require(name, f"{option}="))
            if isinstance(name, str)
            else np.full(len(table), name, float)
            for name in names
        ]
    )


def _times(table: Table, column: str, unit: float, reaches: list[np.ndarray]) -> list[Array]:
    """Each reach's sample times in s, from its first."""
    values = table.numbers(column)
    table.refuse(column, np.isnan(values), "but every sample needs a time")
    backwards = np.zeros(len(table), bool)
    for rows in reaches:
        backwards[rows[1:]] = np.diff(values[rows]) <= 0
    table.refuse(
        column,
        backwards,
        "no later than the sample before; if a new reach starts here, name the columns that tell reaches apart "
        "with reach=; if the clock is too coarse, give time=None and the sampling interval dt=",
    )
    return [(values[rows] - values[rows[0]]) * unit for rows in reaches]


def _resampled(steps: Array, samples: Array, longest_gap: float, out: Array) -> None:
    """Interpolate (samples, 2) onto whole steps, leaving NaN after the end and inside long gaps."""
    steps = np.where(np.abs(steps - np.round(steps)) < 1e-4, np.round(steps), steps)
    grid = np.arange(int(steps[-1]) + 1)
    before, after = np.searchsorted(steps, grid, side="right") - 1, np.searchsorted(steps, grid)
    known = grid[steps[after] - steps[before] <= longest_gap]
    for axis in range(2):
        out[known, axis] = np.interp(known, steps, samples[:, axis])


def _velocity(position: Array, time: Array, longest_gap: float) -> Array:
    """By differences on the recording's own clock, within each unbroken stretch."""
    velocity = np.full_like(position, np.nan)
    known = np.flatnonzero(~np.isnan(position[:, 0]))
    for stretch in np.split(
        known, np.flatnonzero((np.diff(known) > 1) | (np.diff(time[known]) > longest_gap)) + 1
    ):
        if len(stretch) > 1:
            velocity[stretch] = np.gradient(position[stretch], time[stretch], axis=0)
    return velocity


def _point(table: Table, option: str, given: Any, firsts: np.ndarray, unit: float) -> Array | None:
    if given is None:
        return None
    named = isinstance(given, Sequence) and any(isinstance(part, str) for part in given)
    return unit * batched(option, _pair(table, option, given)[firsts] if named else given, 2)


def _labels(table: Table, reaches: list[np.ndarray], signals: set[str | None]) -> pd.DataFrame:
    firsts = np.array([rows[0] for rows in reaches])
    rows, own_first = np.concatenate(reaches), np.repeat(firsts, [len(rows) for rows in reaches])
    labels = {}
    for name, column in table.columns.items():
        codes = pd.factorize(column)[0]
        if name not in signals and (codes[rows] == codes[own_first]).all():
            values, other = table.take(firsts).parse(name)
            whole = (np.abs(values) < 1e15).all() and not (values % 1).any()
            labels[name] = (
                list(map(cells.text, column[firsts]))
                if other.any()
                else values.astype(int if whole else float)
            )
    return pd.DataFrame(labels, index=range(len(reaches)))


def read_trajectories(
    source: Source,
    *,
    length_unit: str,
    time_unit: str = "",
    force_unit: str = "",
    reach: str | Sequence[str] = (),
    time: str | None = "time",
    x: str = "x",
    y: str = "y",
    velocity: Pair | None = None,
    force: Pair | None = None,
    wall_force: Pair | None = None,
    force_on: str = "hand",
    start: Any = None,
    target: Any = None,
    dt: float | None = None,
    longest_gap: float | None = None,
    where: dict[str, Any] | None = None,
    sheet: str | None = None,
    variable: str | None = None,
    decimal: str | None = None,
    transpose: bool = False,
) -> Recordings:
    """Read movements of any lengths and sample times onto one clock, in SI units.

    Each starts at time 0, is interpolated linearly, and is NaN where it was not recorded.

    Parameters
    ----------
    source
        A file or data frame with a row for each sample, a MATLAB struct array or table with vectors for each
        reach, or a dictionary of (reach, sample) matrices or lists of vectors.
    length_unit, time_unit, force_unit
        Of the source: m, cm, mm or in; s, ms or us; N, mN, kgf or lbf. Velocity is in lengths a second.
    reach
        The columns that tell reaches apart; by default a subject's and a trial's, if they have usual names.
    time, x, y
        Columns. With `time=None` the samples are `dt` apart.
    velocity, force, wall_force
        The columns of x and y; a number stands for a constant. `force` is a field's, and `wall_force` a channel's.
    force_on
        "hand", or "robot" if the forces are those that the subject applies.
    start, target
        (2,) or (n, 2) in the length unit, or two columns. By default, each reach's first and last position.
    dt
        The clock's step in s; by default the median interval between samples.
    longest_gap
        The longest interval to interpolate across, in s; by default 0.05 s or five median intervals if longer.
    where, sheet, variable, decimal, transpose
        As for `read_trials`.
    """
    length = LENGTH_UNITS[one_of("length_unit", length_unit, LENGTH_UNITS)]
    pairs = {"hand_position": (x, y), "hand_velocity": velocity, "force": force, "wall_force": wall_force}
    reach = [reach] if isinstance(reach, str) else list(reach)
    wanted = [
        name
        for name in (x, y, time, *reach, *(n for p in pairs.values() for n in p or ()))
        if isinstance(name, str)
    ]
    decimal = decimal and one_of("decimal mark", decimal, ".,")
    table = read_table(source, wanted, part=sheet or variable, decimal=decimal, transpose=transpose).where(
        where or {}
    )
    pairs |= {
        key: names for key, names in _USUAL.items() if pairs[key] is None and all(map(table.find, names))
    }

    position = np.column_stack([table.numbers(table.require(x, "x=")), table.numbers(table.require(y, "y="))])
    clock = None if time is None else table.require(time, "time=, or give time=None and dt=")
    position[np.isnan(position).any(axis=1)] = np.nan
    usual = [table.record] if table.record else [table.find(*_SUBJECT_NAMES), table.find(*_REACH_NAMES)]
    columns = [table.require(name, "reach=") for name in reach] or [name for name in usual if name]
    reaches = []
    for name, rows in table.groups(columns).values():
        recorded = np.flatnonzero(~np.isnan(position[rows, 0]))
        if len(recorded) < 2:
            raise InputError(f"{table.name}: reach {name!r} has fewer than two positions; leave it out")
        reaches.append(rows[: recorded[-1] + 1])  # a matrix pads its shorter reaches
    lengths, kept = [len(rows) for rows in reaches], np.concatenate(reaches)
    table, position = table.take(kept), position[kept]
    reaches = np.split(np.arange(len(table)), np.cumsum(lengths)[:-1])

    if clock:
        times = _times(table, clock, TIME_UNITS[one_of("time_unit", time_unit, TIME_UNITS)], reaches)
    elif dt is None:
        raise InputError("without a column of times, give the interval between samples as dt=, in s")
    else:
        times = [positive("dt", dt) * np.arange(len(rows)) for rows in reaches]
    interval = float(f"{np.median(np.concatenate([np.diff(t) for t in times])):.9g}")
    step = interval if dt is None else positive("dt", dt)
    gap = (max(0.05, 5 * interval) if longest_gap is None else positive("longest_gap", longest_gap)) * (
        1 + 1e-9
    )

    recorded_signals = {"hand_position": length * position}
    if pairs["hand_velocity"] is None:
        parts = [_velocity(length * position[rows], t, gap) for rows, t in zip(reaches, times)]
        recorded_signals["hand_velocity"] = np.concatenate(parts)
    else:
        recorded_signals["hand_velocity"] = length * _pair(table, "velocity", pairs["hand_velocity"])
    for key in "force", "wall_force":
        if (names := pairs[key]) is not None:
            sign = -1 if one_of("force_on", force_on, ("hand", "robot")) == "robot" else 1
            unit = FORCE_UNITS[one_of("force_unit", force_unit, FORCE_UNITS)]
            recorded_signals[key] = sign * unit * _pair(table, key, names)

    span = max(t[-1] for t in times) / step
    remedy = "check the times and their unit, or give a longer dt"
    if not span < MOST_SAMPLES:
        raise TooLargeError(
            f"a reach in {table.name} lasts {span:,.0f} steps of {step:g} s; the limit is {MOST_SAMPLES:,}: {remedy}"
        )
    samples = int(span + 1e-4) + 1
    require_memory(16.0 * len(reaches) * samples * len(recorded_signals), f"reading {table.name}", remedy)
    signals = {key: np.full((len(reaches), samples, 2), np.nan) for key in recorded_signals}
    for key, values in recorded_signals.items():
        for rows, t, out in zip(reaches, times, signals[key]):
            _resampled(t / step, values[rows], gap / step, out)
    firsts = np.array([rows[0] for rows in reaches])
    ends = [
        _point(table, option, given, firsts, length)
        for option, given in (("start", start), ("target", target))
    ]
    used = {table.find(name) for pair in pairs.values() for name in pair or () if isinstance(name, str)}
    return Recordings(
        Trajectories(step * np.arange(samples), signals, *ends), _labels(table, reaches, used | {clock})
    )


def force_compensation(channel: Trajectories, field: Trajectories, axis: int = 0) -> Array:
    """The slope, with an intercept, of each channel trial's wall force on a field trial's force (Smith et al. 2006).

    It uses the samples that both have, along x (`axis=0`) or y. Where the field's law is known,
    `armsim.metrics.adaptation_index` needs no field trial.
    """
    batch_size(channel=len(channel), field=len(field))
    count = min(len(channel.time), len(field.time))
    if not np.allclose(channel.time[:count], field.time[:count]):
        raise InputError(
            "the channel and the field trials must have the same sample times; read both with one dt"
        )
    imposed, measured = np.broadcast_arrays(field.force[:, :count, axis], channel.wall_force[:, :count, axis])
    shared = ~np.isnan(imposed + measured)
    with np.errstate(invalid="ignore", divide="ignore"):
        centered = imposed - (imposed.sum(axis=1, where=shared) / shared.sum(axis=1))[:, None]
        return (centered * measured).sum(axis=1, where=shared) / (centered**2).sum(axis=1, where=shared)
