"""Quantities computed from recorded states, after a run."""

import numpy as np

from armsim.kernels.forces import NonlinearField, add_nonlinear, add_pulses, hand_force, read_linear_field
from armsim.kernels.jit import inlined, lean_kernel
from armsim.kernels.lanes import WIDTH, Reals, gather_tuple, lane, lane_numbers, minimum, scatter
from armsim.kernels.rigid_body import Body, hand_position, jacobian, pose_of, read_body, times


@inlined
def _hand_state(body: Body, state: Reals) -> Reals:
    pose = pose_of(state[0], state[1])
    return hand_position(body, pose) + times(jacobian(body, pose), (state[2], state[3]))


@lean_kernel
def fill_hand_states(constants: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    """(samples, 4) hand position and velocity from (samples, at least 4) joint states."""
    body = read_body(constants)
    for first in range(0, len(states), WIDTH):
        sample = minimum(lane_numbers() + first, len(states) - 1)
        hand = _hand_state(body, gather_tuple(states, sample * states.shape[1], 0, 4))
        for i in range(4):
            scatter(out, 4.0 * sample, i, hand[i])


@lean_kernel
def fill_field_forces(
    linear: np.ndarray,
    pulses: np.ndarray,
    nonlinear: NonlinearField | None,
    time: np.ndarray,
    hand: np.ndarray,
    out: np.ndarray,
) -> None:
    """The (n, t, 2) force at (n, t, 4) hand states, without the inertial and joint terms."""
    for reach in range(len(hand)):
        field = read_linear_field(linear, reach, True, False)
        for i in range(len(time)):
            position, velocity = (
                (hand[reach, i, 0], hand[reach, i, 1]),
                (hand[reach, i, 2], hand[reach, i, 3]),
            )
            pushed = add_pulses(field.force, pulses, reach, time[i])[0]
            applied = add_nonlinear(pushed, nonlinear, reach, time[i], position, velocity)
            out[reach, i, 0], out[reach, i, 1] = hand_force(field, applied, position, velocity)


@lean_kernel
def fill_differences(
    constants: np.ndarray, states: np.ndarray, nudge: float, hand: np.ndarray, slopes: np.ndarray
) -> None:
    """The (n, t, 4) hand states and their (n, k, t, 4) slopes, from (n, blocks, WIDTH, t, states) runs.

    The first run of each block is the reach itself, and the others are nudged.
    """
    body, (size, blocks, _, samples, width) = read_body(constants), states.shape
    for reach in range(size):
        for block in range(blocks):
            runs = (lane_numbers() + (reach * blocks + block) * WIDTH) * (samples * width)
            first = block * (WIDTH - 1)
            for sample in range(samples):
                moved = _hand_state(body, gather_tuple(states, runs, sample * width, 4))
                for i in range(4):
                    hand[reach, sample, i] = lane(moved[i], 0)
                    change = (moved[i] - lane(moved[i], 0)) * (1 / nudge)
                    for copy in range(WIDTH - 1):
                        if first + copy < slopes.shape[1]:
                            slopes[reach, first + copy, sample, i] = lane(change, copy + 1)
