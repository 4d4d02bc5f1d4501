"""The batch integrator: fourth-order Runge-Kutta on `WIDTH` reaches at a time.

Every lane keeps its own clock. It splits a step at its own events (a policy's knot, a tick of noise, the
edge of a pulse, a target jump) and halves it when its own error is too large. Lanes that are ahead wait with
a step of zero, so a reach's result never depends on its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np

from armsim.kernels.commands import (
    Filter,
    PolicyTables,
    command_at,
    draw_noise,
    drive_at,
    hold_offsets,
    load_piece,
    reset,
    tick_filter,
    with_motor_noise,
)
from armsim.kernels.forces import SIMULTANEOUS, NonlinearField, add_pulses, read_linear_field
from armsim.kernels.jit import inlined, lean_kernel
from armsim.kernels.lanes import (
    WIDTH,
    Mask,
    Real,
    Reals,
    align_stack,
    any_lane,
    floor,
    gather,
    gather_tuple,
    lane,
    lane_numbers,
    maximum,
    minimum,
    scatter,
    spread,
    where,
)
from armsim.kernels.random import stream_key
from armsim.kernels.rigid_body import pose_of, read_body
from armsim.kernels.stepping import World, motion, runge_kutta
from armsim.kernels.tables import row_start

TOP_SPEED = 100.0  # rad/s; no human joint comes near it
SHORTEST_STEP = 1e-6  # s
_ERROR_AT_SHORTEST_STEP = 1e-4  # rad; lets a discontinuous force through, but not an unstable one
_SPEED_WEIGHT, _ACTUATOR_WEIGHT = 0.02, 0.002  # the error in angle that a unit error in these comes to

OK, DIVERGED, TOO_STIFF, NOT_FINITE = 0, 1, 2, 3


class Settings(NamedTuple):
    """What all the reaches of a run share."""

    duration: float
    dt: float
    steps: int
    every: int
    tolerance: float
    lockstep: bool  # the lanes of a block take the same steps, so that their differences are smooth
    repeats: int  # consecutive reaches that share a policy
    field_repeats: int
    has_inertia: bool
    noise_interval: float  # infinite without noise
    sensed: int
    seed: int


@inlined
def _closed_loop(system: Any, inputs: Any, state: Reals, pose: Reals) -> tuple[Reals, Reals, Reals]:
    (world, scratch, push), (time, drive) = system, inputs
    command = command_at(scratch, drive, state)
    rate, force = motion(world, push, time, state, pose, with_motor_noise(scratch, command, state))
    return rate, command, force


@inlined
def _rate(system: Any, inputs: Any, state: Reals, pose: Reals) -> Reals:
    return _closed_loop(system, inputs, state, pose)[0]


_step = runge_kutta(_rate)


@inlined
def _local_error(k4: Reals, k5: Reals, h: Real) -> Real:
    """The gap, in radians, between the step and the third-order one embedded in it."""
    total = abs(k4[0] - k5[0]) + abs(k4[1] - k5[1])
    for i in range(2, len(k4)):
        total += abs(k4[i] - k5[i]) * (_SPEED_WEIGHT if i < 4 else _ACTUATOR_WEIGHT)
    return total * (h * (1 / 6))


@inlined
def _worst_lane(error: Real) -> Real:
    worst = spread(0.0)
    for i in range(WIDTH):
        worst = maximum(worst, spread(lane(error, i)))
    return worst


@inlined
def _knot(knots: np.ndarray, row: Real, piece: Real) -> Real:
    last = knots.shape[1] - 1
    return where(piece <= last, gather(knots, row_start(knots, row) + minimum(piece, last), 0), np.inf)


@inlined
def _judge(error: Real, h: Real, limit: Real, speed: Real, settings: Settings) -> tuple[Mask, Real, Real]:
    """Which lanes keep their step, the longest next step, and the code of any failure."""
    shortest = h <= SHORTEST_STEP
    keep = (error <= settings.tolerance) | (shortest & (error <= _ERROR_AT_SHORTEST_STEP))
    roomy = (error < settings.tolerance * (1 / 32)) & (h > 0.49 * limit)
    longer = where(roomy, minimum(2.0 * limit, settings.dt), limit)
    stuck = where(shortest, where(error < np.inf, TOO_STIFF, NOT_FINITE), OK)
    failure = where(keep, where(speed > TOP_SPEED, DIVERGED, OK), stuck)
    return keep, where(keep, longer, maximum(0.5 * h, 0.5 * SHORTEST_STEP)), failure


@inlined
def _record(table: np.ndarray, reach: Real, sample: int, values: Reals) -> None:
    start = reach * (table.shape[1] * len(values))
    for i in range(len(values)):
        scatter(table, start, sample * len(values) + i, values[i])


@lean_kernel
def integrate(
    first: int,
    count: int,
    settings: Settings,
    blank: tuple[float, ...],
    body: np.ndarray,
    actuator: np.ndarray,
    policy: PolicyTables,
    first_policy: int,
    feedback: Filter,
    linear: np.ndarray,
    pulses: np.ndarray,
    nonlinear: NonlinearField | None,
    noise: np.ndarray,
    streams: np.ndarray,
    jumps: np.ndarray,
    origins: np.ndarray,
    scratch: np.ndarray,
    states: np.ndarray,
    commands: np.ndarray,
    forces: np.ndarray,
    failures: np.ndarray,
) -> None:
    """Run reaches `first` to `first + count`. `blank` is as long as the state, and so selects the actuator.

    `origins` is the time on the world's clock, which fields and noise follow, at which each reach starts.
    `policy` and `feedback` hold the rows from `first_policy` on. `commands` and `forces` are filled unless
    they are empty. `failures` gets a code and a time for each reach.
    """
    align_stack()
    extras, noisy = commands.size + forces.size > 0, settings.noise_interval < np.inf
    for block in range(first, first + count, WIDTH):
        reach = minimum(lane_numbers() + block, first + count - 1)
        source = floor((reach + 0.5) / settings.repeats)
        row = source - first_policy
        field_row = floor((reach + 0.5) / settings.field_repeats)
        field = read_linear_field(linear, field_row, True, settings.has_inertia)
        world = World(read_body(body), actuator, field, nonlinear, field_row)
        key = stream_key(settings.seed, gather(streams, row_start(streams, reach), 0))
        jump_time, jump_x, jump_y = gather_tuple(jumps, row_start(jumps, source), 0, 3)
        state = gather_tuple(policy.start, row_start(policy.start, row), 0, len(blank))
        reset(scratch, state, feedback, row)

        zero = spread(0.0)
        pose, rate, push = pose_of(state[0], state[1]), state, field.force
        time = next_event = knot = next_knot = failure = failed_at = zero
        origin = gather(origins, row_start(origins, source), 0)
        piece, tick = spread(-1.0), floor((origin + SIMULTANEOUS) / settings.noise_interval) - 1.0
        next_tick = spread(0.0 if noisy else np.inf)
        limit = spread(settings.dt)
        sample, until_sample = 0, 0 if settings.every <= settings.steps else settings.steps

        for step in range(settings.steps + 1):
            end = step * settings.dt if step < settings.steps else settings.duration
            recording = until_sample == 0 or step == settings.steps
            while True:
                now = time + SIMULTANEOUS
                due = next_event <= now
                arrived = not any_lane(now < end)
                if any_lane(due):
                    jumped = jump_time <= now
                    goal = where(jumped, (jump_x, jump_y), (zero, zero))
                    if any_lane(next_tick <= now):
                        tick = where(next_tick <= now, tick + 1.0, tick)
                        next_tick = (tick + 1.0) * settings.noise_interval - origin
                        draw_noise(scratch, state, noise, source, key, tick, settings.sensed)
                    while any_lane(next_knot <= now):
                        reached = next_knot <= now
                        piece, knot = where(reached, (piece + 1.0, next_knot), (piece, knot))
                        next_knot = _knot(policy.knots, row, piece + 1.0)
                        load_piece(scratch, state, policy, row, piece)
                        if len(feedback.links):
                            tick_filter(
                                scratch, state, goal, policy, feedback, row, piece, key, reached, noisy
                            )
                    hold_offsets(scratch, state, goal, policy, row, piece)
                    push, next_edge = add_pulses(field.force, pulses, field_row, origin + time)
                    next_event = minimum(minimum(next_knot, next_tick), next_edge - origin)
                    next_event = minimum(next_event, where(jumped, np.inf, jump_time))
                system = world, scratch, push
                if any_lane(due) or (arrived and recording and extras):
                    inputs = origin + time, drive_at(scratch, state, time - knot)
                    fresh, command, force = _closed_loop(system, inputs, state, pose)
                    rate = where(due, fresh, rate)
                    if arrived and recording and commands.size:
                        _record(commands, reach, sample, command)
                    if arrived and recording and forces.size:
                        _record(forces, reach, sample, force)
                if arrived:
                    break

                stop = where(next_event < end - SIMULTANEOUS, next_event, end)
                moving = (now < end) & (failure <= OK)
                h = stop - time
                if any_lane(limit < settings.dt):
                    parts = maximum(-floor(1e-6 - h / limit), 1.0)
                    stop = where(parts > 1.0, time + h / parts, stop)
                    h = stop - time
                h = where(moving, h, 0.0)
                middle = origin + time + 0.5 * h, drive_at(scratch, state, time + 0.5 * h - knot)
                final = origin + stop, drive_at(scratch, state, stop - knot)
                new_state, new_pose, k4 = _step(system, middle, final, state, pose, rate, h)
                new_rate = _rate(system, final, new_state, new_pose)

                error = _local_error(k4, new_rate, h)
                speed = maximum(abs(new_state[2]), abs(new_state[3]))
                plain = moving & (error <= settings.tolerance) & (speed <= TOP_SPEED) & (limit >= settings.dt)
                if any_lane(~plain):
                    if settings.lockstep:
                        error = where(error < np.inf, _worst_lane(where(moving, error, 0.0)), error)
                    keep, next_limit, code = _judge(error, h, limit, speed, settings)
                    limit, failure, failed_at = where(
                        moving, (next_limit, code, time), (limit, failure, failed_at)
                    )
                    keep = keep & moving
                    state, pose, rate = where(keep, (new_state, new_pose, new_rate), (state, pose, rate))
                    time = where(failure > OK, end, where(keep, stop, time))
                else:
                    state, pose, rate, time = new_state, new_pose, new_rate, stop

            if recording:
                _record(states, reach, sample, state)
                sample, until_sample = sample + 1, settings.every
            until_sample -= 1
        scatter(failures, 2.0 * reach, 0, failure)
        scatter(failures, 2.0 * reach, 1, failed_at)
