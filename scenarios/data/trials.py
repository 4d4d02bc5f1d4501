"""`read_trials`: a lab's table of trials as a `Series` for each subject."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from armsim.checks import Array
from armsim.errors import InputError, TooLargeError
from scenarios.data import cells
from scenarios.data.conditions import ScheduleColumns, read_conditions
from scenarios.data.layout import Layout
from scenarios.data.ordering import (
    SUBJECT_NAMES,
    TRIAL_NAMES,
    in_order,
    subject_columns,
    trial_columns,
    trial_numbers,
    without_gaps,
)
from scenarios.data.series import GROUP, Series, Trials
from scenarios.data.signs import check_sign, with_sign
from scenarios.data.sources import Source, read_table
from scenarios.data.table import MOST_CELLS, Table, listed, matches
from scenarios.settings import validate

MOST_SUBJECTS = 10_000

_SIGNS = {
    "opposite": "The response opposes the perturbation.",
    "same": "The response has the perturbation's sign.",
    "positive": "Adaptation to each subject's first perturbation is positive.",
    "negative": "Adaptation to each subject's first perturbation is negative.",
    "error": "The response column is the cursor's error; the perturbation was subtracted.",
}


@dataclass(frozen=True)
class _Numbered:
    """A table up to the last trial wanted, with each row's trial and each subject's rows."""

    table: Table
    subject: list[str]
    trial: list[str]
    numbers: np.ndarray
    groups: dict[str, tuple[str, np.ndarray]]

    @classmethod
    def of(
        cls, table: Table, subject: list[str], trial: list[str], last: int | None, first: int = 1
    ) -> "_Numbered":
        groups = table.groups(subject)
        if len(groups) > MOST_SUBJECTS:
            raise TooLargeError(f"{table.name} has {len(groups):,} subjects; the limit is {MOST_SUBJECTS:,}")
        numbers = trial_numbers(table, trial, [rows for _, rows in groups.values()]) + (
            0 if trial else first - 1
        )
        if last is None:
            return cls(table, subject, trial, numbers, groups)
        if last < numbers.min():
            raise InputError(f"--last-trial {last} leaves nothing of {table.name}")
        table = table.take(numbers <= last)
        return cls(table, subject, trial, numbers[numbers <= last], table.groups(subject))


@dataclass(frozen=True)
class _Person:
    name: str
    key: str
    rows: np.ndarray
    response: Array

    @property
    def who(self) -> str:
        return f"subject {self.name!r}"


def _responses(table: Table, column: str, layout: Layout) -> Array:
    missing = table.marked(column, layout.missing_value)
    values = table.numbers(column, missing, "if it marks a missing response, use --missing-value")
    table.refuse(
        column,
        np.abs(values) > 2 * layout.largest,
        "too large for a response; if it marks a missing one use --missing-value, "
        f"and if it is real raise --largest from {layout.largest:g}",
    )
    return values


def _long_people(data: _Numbered, column: str, layout: Layout) -> Iterator[_Person]:
    values = _responses(data.table, column, layout)
    for key, (name, rows) in data.groups.items():
        yield _Person(name or "1", key, rows, values[rows])


def _wide_people(table: Table, taken: set[str], layout: Layout, warnings: list[str]) -> Iterator[_Person]:
    """Every column of numbers that has no other part and is not a counter."""
    for column in table.columns:
        values, other = table.parse(column)
        other &= ~table.marked(column, layout.missing_value)
        numbers = values[~np.isnan(values)]
        counter = len(numbers) > 2 and (np.diff(numbers) == 1).all() and numbers[0] % 1 == 0
        counter = counter or any(matches(name, [column]) for name in TRIAL_NAMES)
        wordy = (
            not len(numbers) and other.any() and not cells.is_number(table.columns[column][other.argmax()])
        )
        if column in taken or counter or wordy or not (len(numbers) or other.any()):
            continue
        if len(numbers) >= 20 and len(set(numbers)) <= len(numbers) / 10 and not (numbers % 1).any():
            warnings.append(
                f"Column {column!r} was read as a subject, but has few values; if it is none, --ignore it."
            )
        yield _Person(
            column, "\0" + cells.label_key(column), np.arange(len(table)), _responses(table, column, layout)
        )


class _Schedule:
    """A separate schedule: one for all, or one for each subject."""

    def __init__(self, source: Source, layout: Layout, data: _Numbered) -> None:
        if isinstance(source, list | tuple | np.ndarray):
            source = {layout.perturbation or "perturbation": source}
        table = read_table(source, [*layout.schedule_columns, "subject", "trial"], decimal=layout.decimal)
        table = table if isinstance(source, str | PathLike) else replace(table, name="the schedule")
        subject = subject_columns(table, [name for name in layout.subject if table.find(name)])
        if subject == [table.record] and len(table.groups(subject)) == 1:
            subject = []
        trial = trial_columns(table, [name for name in layout.trial if table.find(name)])
        self.data, self.first = data, int(data.numbers.min())
        self.own = _Numbered.of(table, subject, trial, layout.last_trial, self.first)
        self.columns = ScheduleColumns.of(table, layout)
        self.conditions = read_conditions(self.own.table, self.columns, layout)

    def around(self, person: _Person, trials: np.ndarray, response: Array) -> tuple[np.ndarray, Array]:
        """The person's scheduled trials up to their last, and (response, conditions) for each."""
        own, name = self.own, self.own.table.name
        if own.subject and person.key not in own.groups:
            raise InputError(f"{name} has no rows for {person.who}")
        rows = own.groups[person.key if own.subject else ""][1]
        last = trials[-1] if own.subject else self.data.numbers.max()
        if (not own.trial or not self.data.trial) and len(rows) != last - self.first + 1:
            raise InputError(
                f"{name} has {len(rows)} trials where {self.data.table.name} has {last - self.first + 1}; "
                "give both a column of trial numbers, or cut them with --last-trial"
            )
        numbers = np.sort(own.numbers[rows])
        if (np.diff(numbers) != 1).any():
            raise InputError(
                f"{name} must have each trial once, but not so after trial {numbers[(np.diff(numbers) != 1).argmax()]}"
            )
        if not self.data.trial:
            numbers = numbers - numbers[0] + 1
        if trials[0] < numbers[0] or trials[-1] > numbers[-1]:
            raise InputError(
                f"{name} covers trials {numbers[0]} to {numbers[-1]}, but {person.who} has {trials[0]} to {trials[-1]}; "
                "extend it, or cut the data with --last-trial"
            )
        values = np.column_stack(
            [np.full(len(rows), np.nan), self.conditions[rows[np.argsort(own.numbers[rows])]]]
        )
        values[trials - numbers[0], 0] = response
        return numbers[numbers <= trials[-1]], values[numbers <= trials[-1]]


def _as_series(person: _Person, trials: np.ndarray, values: Array, layout: Layout) -> Series:
    response, perturbation, clamp, feedback, before, after = values.T
    for breaks, given in (before, layout.break_before), (after, layout.break_after):
        if isinstance(given, tuple):
            breaks[np.isin(trials, given)] = 1.0
    pause = np.maximum(np.r_[before[1:], 0.0], np.r_[after[:-1], 0.0])
    series = with_sign(
        Series(person.name, trials, response, perturbation, clamp > 0, feedback > 0, pause), layout.sign
    )
    if layout.baseline is None or np.isnan(series.response).all():
        return series
    first, last = layout.baseline
    baseline = series.response[(first <= trials) & (trials <= last)]
    if np.isnan(baseline).all():
        raise InputError(f"{person.who} has no response in the --baseline, trials {first} to {last}")
    return replace(series, response=series.response - np.nanmean(baseline))


def _finished(subjects: list[Series], layout: Layout, warnings: list[str]) -> tuple[Series, ...]:
    """The subjects who have responses, checked as a study, with breaks as shares of the longest."""
    if empty := [series.name for series in subjects if np.isnan(series.response).all()]:
        warnings.append(f"Left out, having no responses: {listed(empty)}.")
    subjects = [series for series in subjects if not np.isnan(series.response).all()]
    if not subjects:
        raise InputError(
            "there are no responses; name their column with --response, or give each subject a column"
        )
    if any(series.name == GROUP for series in subjects):
        raise InputError(
            f"a subject is called {GROUP!r}, which names the row for all; rename it, or use --ignore"
        )
    for given in layout.break_before, layout.break_after:
        for trial in given if isinstance(given, tuple) else ():
            if not any(series.trial[0] <= trial <= series.trial[-1] for series in subjects):
                raise InputError(f"a break is set at trial {trial}, which no subject has")
    warnings += check_sign(subjects) if layout.sign is None else []
    longest = max(series.pause.max() for series in subjects) or 1.0
    return tuple(replace(series, pause=series.pause / longest) for series in subjects)


def _counts(subjects: tuple[Series, ...]) -> str:
    lengths = sorted({len(series.trial) for series in subjects})
    counts = {
        "missing responses": sum(np.isnan(series.response).sum() for series in subjects),
        "clamp trials": sum((series.clamp & series.feedback).sum() for series in subjects),
        "trials without feedback": sum((~series.feedback).sum() for series in subjects),
        "breaks": sum(np.count_nonzero(series.pause) for series in subjects),
    }
    return (
        f"{len(subjects)} subject{'s' * (len(subjects) > 1)} ({listed([series.name for series in subjects], 12)}), with "
        f"{lengths[0]}{f' to {lengths[-1]}' * (len(lengths) > 1)} trials each. "
        f"In all: {', '.join(f'{count:,} {what}' for what, count in counts.items())}."
    )


def read_trials(source: Source, schedule: Source | None = None, **options: Any) -> Trials:
    """Read the trials of a study from a file, a data frame, or arrays with a row for each subject.

    A table with a response column is long; in any other, each column of numbers is a subject. `schedule` holds the
    perturbation if the source does not. `options` are those of `Layout`. Where a convention would change the
    answer and is not stated, an `InputError` names the option that states it.
    """
    layout = validate(Layout, options)
    wanted = [layout.response or "response", *(layout.subject or ["subject"]), *(layout.trial or ["trial"])]
    wanted += [] if schedule is not None else layout.schedule_columns
    table = read_table(
        source,
        wanted,
        part=layout.sheet or layout.variable,
        decimal=layout.decimal,
        transpose=layout.transpose,
    ).where(layout.where)
    ignored = {table.require(name, "--ignore") for name in layout.ignore}
    table = replace(
        table,
        columns={
            name: c
            for name, c in table.columns.items()
            if name not in ignored or name in ("clamp", "feedback", "break")
        },
    )
    is_long = layout.response or layout.subject or table.find("response", *SUBJECT_NAMES)
    response = table.require(layout.response or "response", "--response") if is_long else None
    subject = subject_columns(table, layout.subject) if is_long else []
    data = _Numbered.of(table, subject, trial_columns(table, layout.trial), layout.last_trial)

    separate = None if schedule is None else _Schedule(schedule, layout, data)
    columns = separate.columns if separate else ScheduleColumns.of(table, layout)
    conditions = np.empty((len(data.table), 0)) if separate else read_conditions(data.table, columns, layout)
    roles = {"subject": subject, "trial": data.trial, "response": [response] if response else []}
    taken = ignored | {
        *subject,
        *data.trial,
        *(table.find(name) or "" for name in [*columns.roles.values(), *layout.where]),
    }
    warnings: list[str] = []
    people = list(
        _long_people(data, response, layout)
        if response
        else _wide_people(data.table, taken, layout, warnings)
    )
    if len(people) > MOST_SUBJECTS:
        raise TooLargeError(f"{table.name} has {len(people):,} subjects; the limit is {MOST_SUBJECTS:,}")

    subjects, first, total = [], int(data.numbers.min()), 0
    for person in people:
        values = np.column_stack([person.response, conditions[person.rows]])
        trials, values = in_order(
            data.table, person.who, person.rows, data.numbers, values, layout.duplicates
        )
        if separate:
            trials, values = separate.around(person, trials, values[:, 0])
        trials, values = without_gaps(
            table.name, person.who, trials, values, trials[0] if separate else first, layout.absent
        )
        if (total := total + len(trials)) > MOST_CELLS:
            raise TooLargeError(f"{table.name} comes to over {MOST_CELLS:,} trials, which is the limit")
        subjects.append(_as_series(person, trials, values, layout))
    finished = _finished(subjects, layout, warnings)

    parts = [f"{role} = {' + '.join(names)}" for role, names in roles.items() if names]
    parts += [f"{role} = {column}" for role, column in columns.roles.items()]
    unused = [
        name
        for name in table.columns
        if name not in {*taken, response, table.record, *(p.name for p in people)}
    ]
    reading = [
        f"Read {table.name} as a {'long' if response else 'wide'} table"
        f"{f', with the schedule from {separate.own.table.name}' if separate else ''}: {', '.join(parts)}."
        f"{'' if data.trial else ' Trials are in the order of the rows.'}"
        f"{f' Not used: {listed(unused, 12)}.' if unused else ''}",
        *table.notes,
        *(separate.own.table.notes if separate else ()),
        _counts(finished),
        _SIGNS[layout.sign or "opposite"],
    ]
    files = {
        key: str(Path(file).resolve())
        for key, file in {"data": source, "schedule": schedule}.items()
        if isinstance(file, str | PathLike)
    }
    return Trials(finished, tuple(reading), tuple(warnings), files | layout.model_dump(exclude_defaults=True))
