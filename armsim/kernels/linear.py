"""The integrator for linear plants, which is exact to rounding at any step.

A whole step under a constant command is one precomputed matrix. Any other interval between two events is the
sum of its Taylor series. As in the arm's integrator each lane keeps its own clock.
"""

from typing import NamedTuple

import numpy as np

from armsim.kernels.commands import TERMS, Filter, PolicyTables
from armsim.kernels.forces import FORCE, SIMULTANEOUS, add_pulses
from armsim.kernels.jit import inlined, lean_kernel
from armsim.kernels.lanes import (
    WIDTH,
    Mask,
    Real,
    any_lane,
    floor,
    gather,
    gather_tuple,
    lane_numbers,
    load,
    minimum,
    scatter,
    spread,
    store,
    where,
)
from armsim.kernels.linear_commands import (
    Rows,
    add_links,
    draw_noise,
    fill,
    less_feedback,
    load_drive,
    move,
    reset,
    shift_drive,
    terms_of,
    tick_filter,
)
from armsim.kernels.random import stream_key
from armsim.kernels.tables import piece_start, row_start

TOP_SPEED = 100.0  # m/s
SHORTEST_STEP = 1e-6  # s
OK, DIVERGED, TOO_STIFF = 0, 1, 2
_MOST_TERMS = 28  # a series that needs more would lose digits to cancellation, so its interval is halved


class Sparse(NamedTuple):
    """A matrix that acts on (state, command, force). Link i is a row and a column, with `weights[:, i]` there."""

    links: np.ndarray
    weights: np.ndarray  # for each of the field's rows, or one for all


class World(NamedTuple):
    """A plant in a field."""

    rate: Sparse
    step: Sparse
    force: Sparse
    linear: np.ndarray
    pulses: np.ndarray
    coordinates: int  # positions in the state; as many velocities follow


class Settings(NamedTuple):
    """What all the reaches of a run share."""

    duration: float
    dt: float
    steps: int
    every: int
    repeats: int
    noise_interval: float  # infinite without noise
    seed: int


@inlined
def _apply(scratch: np.ndarray, rows: Rows, matrix: Sparse, source: Real, vector: int) -> None:
    fill(scratch, rows.result, rows.states, 0.0)
    add_links(scratch, rows.result, vector, matrix.links, matrix.weights, row_start(matrix.weights, source))


@inlined
def _sum_series(
    scratch: np.ndarray, rows: Rows, rate: Sparse, source: Real, terms: int, h: Real, lanes: Mask
) -> Mask:
    """Put the state `h` s on into `rows.total`, and return the lanes whose series has not converged."""
    move(scratch, rows.term, rows.state, rows.states + rows.commands + 2, lanes)
    move(scratch, rows.total, rows.state, rows.states, lanes)
    power = spread(1.0)
    for order in range(1, _MOST_TERMS):
        _apply(scratch, rows, rate, source, rows.term)
        factor, size, whole = h * (1.0 / order), spread(0.0), spread(0.0)
        for i in range(rows.states):
            term = where(lanes, factor * load(scratch, rows.result + i), 0.0)
            total = load(scratch, rows.total + i) + term
            store(scratch, rows.term + i, term)
            store(scratch, rows.total + i, total)
            size, whole = size + abs(term), whole + abs(total)
        if order >= terms:
            lanes = lanes & ~(size <= 1e-17 * whole)
            if not any_lane(lanes):
                break
        power *= h
        for i in range(rows.commands):
            drive = power * load(scratch, rows.shifted + TERMS * i + order) if order < terms else spread(0.0)
            command = less_feedback(scratch, rows, i, drive, rows.term)
            store(scratch, rows.term + rows.states + i, load(scratch, rows.scale + i) * command)
        fill(scratch, rows.term + rows.states + rows.commands, 2, 0.0)
    return lanes


@inlined
def _record(table: np.ndarray, reach: Real, sample: int, scratch: np.ndarray, first: int) -> None:
    width = table.shape[2]
    start = reach * (table.shape[1] * width)
    for i in range(width):
        scatter(table, start, sample * width + i, load(scratch, first + i))


@lean_kernel
def integrate_linear(
    first: int,
    count: int,
    settings: Settings,
    rows: Rows,
    world: World,
    policy: PolicyTables,
    first_policy: int,
    feedback: Filter,
    varies: np.ndarray,
    noise: np.ndarray,
    streams: np.ndarray,
    jumps: np.ndarray,
    scratch: np.ndarray,
    states: np.ndarray,
    commands: np.ndarray,
    forces: np.ndarray,
    failures: np.ndarray,
) -> None:
    """Run reaches `first` to `first + count`, as `armsim.kernels.integrator.integrate` does for the arm.

    `varies` is 1 for each of these reaches' policies and pieces whose command is more than a held constant.
    """
    zero, noisy, terms = spread(0.0), settings.noise_interval < np.inf, terms_of(policy)
    command, push, last = (
        rows.state + rows.states,
        rows.state + rows.states + rows.commands,
        policy.knots.shape[1] - 1,
    )
    for block in range(first, first + count, WIDTH):
        reach = minimum(lane_numbers() + block, first + count - 1)
        source = floor((reach + 0.5) / settings.repeats)
        row = source - first_policy
        key = stream_key(settings.seed, gather(streams, row_start(streams, reach), 0))
        jump_time, jump_x, jump_y = gather_tuple(jumps, row_start(jumps, source), 0, 3)
        constant = gather_tuple(world.linear, row_start(world.linear, source), FORCE, 2)
        reset(scratch, rows, policy, feedback, row)

        time = next_event = knot = next_knot = failure = failed_at = zero
        piece = tick = spread(-1.0)
        next_tick, limit, varying = spread(0.0 if noisy else np.inf), spread(np.inf), zero > 0.0
        sample, until_sample = 0, 0 if settings.every <= settings.steps else settings.steps

        for step in range(settings.steps + 1):
            end = step * settings.dt if step < settings.steps else settings.duration
            while True:
                now = time + SIMULTANEOUS
                if any_lane(next_event <= now):
                    jumped = jump_time <= now
                    goal = where(jumped, (jump_x, jump_y), (zero, zero))
                    if any_lane(next_tick <= now):
                        tick = where(next_tick <= now, tick + 1.0, tick)
                        next_tick = (tick + 1.0) * settings.noise_interval
                        draw_noise(scratch, rows, noise, source, key, tick)
                    while any_lane(next_knot <= now):
                        reached = next_knot <= now
                        piece, knot = where(reached, (piece + 1.0, next_knot), (piece, knot))
                        following = gather(policy.knots, piece_start(policy.knots, row, piece + 1.0), 0)
                        next_knot = where(piece < last, following, np.inf)
                        if len(feedback.links):
                            tick_filter(
                                scratch, rows, goal, policy, feedback, row, piece, key, noisy, reached
                            )
                    varying = (
                        gather(varies, piece_start(varies, source - first // settings.repeats, piece), 0)
                        > 0.0
                    )
                    load_drive(scratch, rows, goal, policy, row, piece, any_lane(varying))
                    force, next_edge = add_pulses(constant, world.pulses, source, time)
                    store(scratch, push, force[0])
                    store(scratch, push + 1, force[1])
                    next_event = minimum(minimum(next_knot, next_tick), next_edge)
                    next_event = minimum(next_event, where(jumped, np.inf, jump_time))

                # The command from now on goes into `rows.result` as it is meant, and into the plant with noise.
                if any_lane(varying):
                    shift_drive(scratch, rows, terms, time - knot)
                for i in range(rows.commands):
                    meant = load(scratch, rows.drive + TERMS * i)
                    if any_lane(varying):
                        meant = less_feedback(
                            scratch, rows, i, load(scratch, rows.shifted + TERMS * i), rows.state
                        )
                    store(scratch, rows.result + i, meant)
                    store(
                        scratch,
                        command + i,
                        load(scratch, rows.scale + i) * meant + load(scratch, rows.additive + i),
                    )
                if not any_lane(now < end):
                    break

                stop = where(next_event < end - SIMULTANEOUS, next_event, end)
                moving = (now < end) & (failure <= OK)
                whole = moving & ~varying & (abs(stop - time - settings.dt) < 1e-14)
                summed = moving & ~whole
                if any_lane(whole):
                    _apply(scratch, rows, world.step, source, rows.state)
                    move(scratch, rows.state, rows.result, rows.states, whole)
                if any_lane(summed):
                    if not any_lane(varying):
                        fill(scratch, rows.shifted, TERMS * rows.commands + rows.commands * rows.states, 0.0)
                    stop = where(summed & (time + limit < stop - SIMULTANEOUS), time + limit, stop)
                    rough = _sum_series(scratch, rows, world.rate, source, terms, stop - time, summed)
                    move(scratch, rows.state, rows.total, rows.states, summed & ~rough)
                    limit, stop = where(rough, (0.5 * (stop - time), time), (limit, stop))
                    failure = where(rough & (limit < SHORTEST_STEP), TOO_STIFF, failure)
                for i in range(world.coordinates, 2 * world.coordinates):
                    failure = where(abs(load(scratch, rows.state + i)) <= TOP_SPEED, failure, DIVERGED)
                failed_at = where(moving, stop, failed_at)
                time = where(failure > OK, end, where(moving, stop, time))

            if until_sample == 0 or step == settings.steps:
                _record(states, reach, sample, scratch, rows.state)
                _record(commands, reach, sample, scratch, rows.result)
                if forces.size:
                    _apply(scratch, rows, world.force, source, rows.state)
                    _record(forces, reach, sample, scratch, rows.result)
                sample, until_sample = sample + 1, settings.every
            until_sample -= 1
        scatter(failures, 2.0 * reach, 0, failure)
        scatter(failures, 2.0 * reach, 1, failed_at)
