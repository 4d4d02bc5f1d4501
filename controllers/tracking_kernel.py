"""Inverse kinematics and dynamics along a hand path, fitted as piecewise polynomials (Eqs. 6.23-6.24)."""

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from armsim.kernels.commands import TERMS
from armsim.kernels.forces import (
    NonlinearField,
    add_field_torque,
    add_nonlinear,
    add_pulses,
    hand_force,
    less_inertia,
    read_linear_field,
)
from armsim.kernels.jit import inlined, lean_kernel
from armsim.kernels.lanes import (
    WIDTH,
    Real,
    Reals,
    gather,
    gather_tuple,
    lane,
    lane_numbers,
    load,
    maximum,
    minimum,
    scatter,
    spread,
    store,
    where,
)
from armsim.kernels.rigid_body import (
    STRAIGHTEST_ELBOW,
    Body,
    angles_of,
    centripetal,
    inverse_dynamics,
    jacobian,
    pose_at,
    read_body,
    solve,
    times,
)
from armsim.kernels.tables import row_start

# Each signal is sampled at Chebyshev points of a piece. These matrices take the samples to coefficients.
_NODES = (chebyshev.chebpts1(TERMS) + 1) / 2
_FIT = np.linalg.inv(polynomial.polyvander(_NODES, TERMS - 1))
_FIT_INTEGRAL = _FIT @ polynomial.polyval(_NODES, polynomial.polyint(_FIT)).T
_QUADRATURE = polynomial.polyint(_FIT).sum(axis=0)
_LAST_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(2 * _NODES - 1, TERMS - 1))[-1]

SCRATCH_ROWS = 4 * TERMS  # samples of two speeds and two torques


@inlined
def _quintic(c: Reals, s: Real) -> Reals:
    """A quintic and its first two derivatives."""
    return (
        c[0] + s * (c[1] + s * (c[2] + s * (c[3] + s * (c[4] + s * c[5])))),
        c[1] + s * (2.0 * c[2] + s * (3.0 * c[3] + s * (4.0 * c[4] + s * (5.0 * c[5])))),
        2.0 * c[2] + s * (6.0 * c[3] + s * (12.0 * c[4] + s * (20.0 * c[5]))),
    )


@inlined
def _weighted(weights: np.ndarray, scratch: np.ndarray, signal: int) -> Real:
    total = weights[0] * load(scratch, signal * TERMS)
    for node in range(1, TERMS):
        total += weights[node] * load(scratch, signal * TERMS + node)
    return total


@inlined
def _both(weights: np.ndarray, scratch: np.ndarray, first: int, scale: Real) -> Reals:
    return _weighted(weights, scratch, first) * scale, _weighted(weights, scratch, first + 1) * scale


@inlined
def _fit_piece(
    scratch: np.ndarray, at: Real, angles: Reals, length: Real, feedforward: np.ndarray, reference: np.ndarray
) -> None:
    """Write the coefficients. An angle is the integral of its speed, so it never wraps."""
    per_second, scale = where(length > 0.0, 1.0 / length, 0.0), spread(1.0)
    for power in range(TERMS):
        turn = _both(_FIT_INTEGRAL[power], scratch, 0, length * scale)
        position = (turn[0] + angles[0], turn[1] + angles[1]) if power == 0 else turn
        scatter(reference, 4.0 * at, 4 * power, position + _both(_FIT[power], scratch, 0, scale))
        scatter(feedforward, 2.0 * at, 2 * power, _both(_FIT[power], scratch, 2, scale))
        scale *= per_second


@inlined
def _start_angles(body: Body, hand: Reals, scratch: np.ndarray) -> Reals:
    pose = pose_at(body, hand)
    for i in range(WIDTH):
        scratch[0, i], scratch[1, i] = angles_of(
            (lane(pose[0], i), lane(pose[1], i), lane(pose[2], i), lane(pose[3], i))
        )
    return load(scratch, 0), load(scratch, 1)


@lean_kernel
def fit_tracking(
    first: int,
    count: int,
    constants: np.ndarray,
    gains: np.ndarray,
    path_times: np.ndarray,
    path: np.ndarray,
    knots: np.ndarray,
    linear: np.ndarray,
    pulses: np.ndarray,
    nonlinear: NonlinearField | None,
    scratch: np.ndarray,
    start: np.ndarray,
    feedforward: np.ndarray,
    reference: np.ndarray,
    goal_gains: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fill the tables of reaches `first` to `first + count`, and an estimate of each fit's error in radians.

    `path` is (rows, segments, 2, 6): the hand's x and y as quintics in the fraction of each segment, which
    lies between two `path_times`. Those times, and the edges of the pulses, are among the `knots`.
    """
    body, pieces, segments = read_body(constants), knots.shape[1], path.shape[1]
    for block in range(first, first + count, WIDTH):
        row = minimum(lane_numbers() + block, first + count - 1)
        field = read_linear_field(linear, row, True, True)
        path_at, times_at, knots_at = row_start(path, row), row_start(path_times, row), row_start(knots, row)
        hand = gather(path, path_at, 0), gather(path, path_at, 6)
        angles, jac = _start_angles(body, hand, scratch), (row, row, row, row)
        error = where(abs(angles[1] - np.pi / 2) <= np.pi / 2 - STRAIGHTEST_ELBOW, 0.0, np.inf)
        scatter(start, 4.0 * row, 0, angles + (spread(0.0), spread(0.0)))

        for piece in range(pieces):
            begin = gather(knots, knots_at, piece)
            length = gather(knots, knots_at, min(piece + 1, pieces - 1)) - begin
            segment = spread(0.0)
            for later in range(1, segments):
                segment = where(gather(path_times, times_at, later) <= begin + 0.5 * length, later, segment)
            opens, closes = gather_tuple(path_times, times_at + segment, 0, 2)
            x_terms = gather_tuple(path, path_at + 12.0 * segment, 0, 6)
            y_terms = gather_tuple(path, path_at + 12.0 * segment, 6, 6)
            pace = 1.0 / (closes - opens)
            rate = where(begin < closes, pace, 0.0)  # the hand rests after the last segment
            push = add_pulses(field.force, pulses, row, begin)[0]
            for node in range(TERMS):
                time = begin + length * _NODES[node]
                fraction = minimum((time - opens) * pace, 1.0)
                x, y = _quintic(x_terms, fraction), _quintic(y_terms, fraction)
                hand, velocity = (x[0], y[0]), (x[1] * rate, y[1] * rate)
                acceleration = x[2] * rate * rate, y[2] * rate * rate
                pose = pose_at(body, hand)
                jac = jacobian(body, pose)
                speed = solve(jac, velocity)
                inward = centripetal(body, pose, speed)
                needed = inverse_dynamics(
                    body, pose, speed, solve(jac, (acceleration[0] - inward[0], acceleration[1] - inward[1]))
                )
                force = hand_force(
                    field, add_nonlinear(push, nonlinear, row, time, hand, velocity), hand, velocity
                )
                helped = add_field_torque(
                    (0.0, 0.0), field, jac, speed, less_inertia(force, field, acceleration)
                )
                for joint in range(2):
                    store(scratch, joint * TERMS + node, speed[joint])
                    store(scratch, (2 + joint) * TERMS + node, needed[joint] - helped[joint])

            _fit_piece(scratch, (row * pieces + piece) * TERMS, angles, length, feedforward, reference)
            # The last Chebyshev term swings once in about this time, and so moves the arm this far.
            swing = length * (1 / 16)
            for joint in range(2):
                drift = abs(_weighted(_LAST_CHEBYSHEV, scratch, joint)) * swing
                drift += abs(_weighted(_LAST_CHEBYSHEV, scratch, 2 + joint)) * swing * swing / body.inertia[2]
                error = where(drift < np.inf, maximum(error, drift), np.inf)
            travel = _weighted(_QUADRATURE, scratch, 0), _weighted(_QUADRATURE, scratch, 1)
            angles = angles[0] + length * travel[0], angles[1] + length * travel[1]

        scatter(errors, row, 0, (error,))
        springs = gather_tuple(gains, 0, 0, 2) + gather_tuple(gains, 0, 4, 2)
        # A shift of the target moves the final posture by J^-1 times it.
        by_x, by_y = times(springs, solve(jac, (1.0, 0.0))), times(springs, solve(jac, (0.0, 1.0)))
        scatter(goal_gains, 4.0 * row, 0, (by_x[0], by_y[0], by_x[1], by_y[1]))
