"""The command to a linear plant. It follows `armsim.kernels.commands`, for sizes known only at run time.

Every vector is a run of rows in the scratch array, so one compiled kernel serves all plants.
"""

from typing import NamedTuple

import numpy as np

from armsim.kernels.commands import ADDITIVE, PROPORTIONAL, SENSORY, TERMS, Filter, PolicyTables
from armsim.kernels.jit import inlined
from armsim.kernels.lanes import Mask, Real, Reals, any_lane, gather, lane, load, spread, store, where
from armsim.kernels.random import normal_pair
from armsim.kernels.tables import piece_start, row_start

_TICK, _SENSORY_COUNTER, _INTERNAL_COUNTER = 2.0**20, 2**10, 2**11


class Rows(NamedTuple):
    """Two sizes, then first rows in the scratch array. `state` and `term` go on with a command and a force."""

    states: int
    commands: int
    state: int
    term: int
    result: int
    total: int
    drive: int  # for each command, a polynomial in the time since the knot
    shifted: int  # the same in the time from now
    gains: int
    scale: int
    additive: int
    sensor_error: int
    held: int
    work: int  # the filter's vector


def rows_for(states: int, commands: int) -> Rows:
    vector, polynomials = states + commands + 2, TERMS * commands
    sizes = vector, vector, states, states, polynomials, polynomials, commands * states
    firsts = np.cumsum([0, *sizes, commands, commands, states + 2, commands])
    return Rows(states, commands, *firsts.tolist())


@inlined
def fill(scratch: np.ndarray, first: int, count: int, value: float) -> None:
    for i in range(first, first + count):
        store(scratch, i, value)


@inlined
def move(scratch: np.ndarray, target: int, source: int, count: int, mask: Mask) -> None:
    """Copy rows, in the lanes of a mask."""
    for i in range(count):
        store(scratch, target + i, where(mask, load(scratch, source + i), load(scratch, target + i)))


@inlined
def add_links(
    scratch: np.ndarray, targets: int, sources: int, links: np.ndarray, weights: np.ndarray, at: Real
) -> None:
    """Add a sparse matrix times one vector to another. Each lane's weights start at the flat index `at`."""
    shared = int(lane(at, 0))
    apart = any_lane(abs(at - shared) > 0.0)
    for link in range(len(links)):
        target, source = targets + links[link, 0], sources + links[link, 1]
        weight = gather(weights, at, link) if apart else spread(gather(weights, shared, link))
        store(scratch, target, load(scratch, target) + weight * load(scratch, source))


@inlined
def draw_noise(scratch: np.ndarray, rows: Rows, noise: np.ndarray, row: Real, key: Real, tick: Real) -> None:
    """Draw the noise that holds during a tick."""
    at = row_start(noise, row)
    for i in range(rows.commands):
        additive, proportional = normal_pair(key, tick * _TICK + i)
        store(scratch, rows.additive + i, additive * gather(noise, at, ADDITIVE))
        store(scratch, rows.scale + i, 1.0 + proportional * gather(noise, at, PROPORTIONAL))
    for i in range(0, rows.states + 2, 2):
        deviation = gather(noise, at, SENSORY + i)
        x, y = (
            normal_pair(key, tick * _TICK + (_SENSORY_COUNTER + i)) if any_lane(deviation > 0.0) else (at, at)
        )
        store(scratch, rows.sensor_error + i, x * deviation)
        store(scratch, rows.sensor_error + i + 1, y * deviation)


@inlined
def reset(scratch: np.ndarray, rows: Rows, policy: PolicyTables, feedback: Filter, row: Real) -> None:
    """Prepare the scratch array for a new block of reaches."""
    fill(scratch, 0, rows.work + feedback.size, 0.0)
    fill(scratch, rows.scale, rows.commands, 1.0)
    for i in range(rows.states):
        store(scratch, rows.state + i, gather(policy.start, row_start(policy.start, row), i))
    memory = rows.work + rows.commands + rows.states + 2 + feedback.draws
    for i in range(feedback.memory.shape[1]):
        store(scratch, memory + i, gather(feedback.memory, row_start(feedback.memory, row), i))


@inlined
def tick_filter(
    scratch: np.ndarray,
    rows: Rows,
    goal: Reals,
    policy: PolicyTables,
    feedback: Filter,
    row: Real,
    piece: Real,
    key: Real,
    noisy: bool,
    due: Mask,
) -> None:
    """Sense, update the estimate and set the held command, in the lanes that have reached a knot."""
    sensed, size = rows.work + rows.commands, feedback.memory.shape[1]
    draws = sensed + rows.states + 2
    memory, reference = draws + feedback.draws, piece_start(policy.reference, row, piece)
    for i in range(rows.states):
        deviation = load(scratch, rows.state + i) - gather(policy.reference, reference, i)
        store(scratch, sensed + i, deviation + load(scratch, rows.sensor_error + i))
    for i in range(2):
        store(scratch, sensed + rows.states + i, goal[i] + load(scratch, rows.sensor_error + rows.states + i))
    for i in range(0, feedback.draws if noisy else 0, 2):
        first, second = normal_pair(key, piece * _TICK + (_INTERNAL_COUNTER + i))
        store(scratch, draws + i, first)
        store(scratch, draws + i + 1, second)
    fill(scratch, rows.work, rows.commands, 0.0)
    fill(scratch, memory + size, rows.work + feedback.size - memory - size, 0.0)
    at = piece_start(feedback.weights, row, piece)
    add_links(scratch, rows.work, rows.work, feedback.links, feedback.weights, at)
    move(scratch, memory, memory + size, size, due)
    move(scratch, rows.held, rows.work, rows.commands, due)


@inlined
def _coefficient(table: np.ndarray, row: Real, piece: Real, power: int, i: int) -> Real:
    if power >= table.shape[2]:
        return spread(0.0)
    return gather(table, piece_start(table, row, piece), power * table.shape[3] + i)


@inlined
def terms_of(policy: PolicyTables) -> int:
    return max(policy.feedforward.shape[2], policy.reference.shape[2])


@inlined
def load_drive(
    scratch: np.ndarray, rows: Rows, goal: Reals, policy: PolicyTables, row: Real, piece: Real, varying: bool
) -> None:
    """Set the gains and the drive, so that the command is `drive(t) - gains @ state` until the next event.

    Unless the command is `varying` in some lane, only the drive's constant term is set, which is all of it.
    """
    for i in range(rows.commands):
        first, gains = rows.drive + TERMS * i, rows.gains + i * rows.states
        store(
            scratch, first, _coefficient(policy.feedforward, row, piece, 0, i) + load(scratch, rows.held + i)
        )
        if not varying:
            continue
        for j in range(rows.states):
            gain = gather(policy.gains, piece_start(policy.gains, row, piece), i * rows.states + j)
            store(scratch, gains + j, gain)
            store(scratch, first, load(scratch, first) - gain * load(scratch, rows.sensor_error + j))
        for j in range(2):
            seen = goal[j] + load(scratch, rows.sensor_error + rows.states + j)
            gain = gather(policy.goal_gains, piece_start(policy.goal_gains, row, piece), 2 * i + j)
            store(scratch, first, load(scratch, first) + gain * seen)
        for power in range(terms_of(policy)):
            total = _coefficient(policy.feedforward, row, piece, power, i) if power else load(scratch, first)
            for j in range(rows.states):
                total += load(scratch, gains + j) * _coefficient(policy.reference, row, piece, power, j)
            store(scratch, first + power, total)


@inlined
def shift_drive(scratch: np.ndarray, rows: Rows, terms: int, elapsed: Real) -> None:
    """Expand the drive about the time `elapsed` s after its knot, by Horner's scheme."""
    for i in range(rows.commands):
        first = rows.shifted + TERMS * i
        for power in range(terms):
            store(scratch, first + power, load(scratch, rows.drive + TERMS * i + power))
        for done in range(terms - 1):
            for at in range(first + terms - 2, first + done - 1, -1):
                store(scratch, at, load(scratch, at) + elapsed * load(scratch, at + 1))


@inlined
def less_feedback(scratch: np.ndarray, rows: Rows, i: int, drive: Real, vector: int) -> Real:
    """Command i, for a drive and a state or for one term of their series."""
    for j in range(rows.states):
        drive -= load(scratch, rows.gains + i * rows.states + j) * load(scratch, vector + j)
    return drive
