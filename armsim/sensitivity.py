"""How the hand's path would change if the field did (Eq. 6.26), from the simulator itself."""

import numpy as np

from armsim.arm import Arm
from armsim.batch import Clock, run_batch
from armsim.checks import Array, batch_size, positive
from armsim.errors import InputError
from armsim.field import Field, as_field
from armsim.kernels.lanes import WIDTH
from armsim.policy import Policy
from armsim.simulation import STABLE
from armsim.trajectories import hand_states

_NUDGE = 2.0**-19  # balances truncation and rounding for coefficients of order 0.1 to 10


def sensitivity(
    arm: Arm,
    policy: Policy,
    field: Field | None,
    directions: Field,
    duration: float,
    dt: float = 0.01,
    workers: int | None = None,
) -> tuple[Array, Array]:
    """The noise-free path of the hand in `field`, and its derivative along each row of `directions`.

    `directions` is a stack of k viscous, elastic, inertial or constant fields. Returns the hand's position and
    velocity, (n, t, 4), and their derivatives, (n, k, t, 4), at the times that `simulate` would give.

    These are forward differences, good to about five digits. Each block of the integrator holds the reach
    itself beside its nudged copies, all taking the same steps, so error control adds no noise to them.
    """
    base = as_field(field)
    if directions.pulses.size or directions.nonlinear():
        raise InputError("directions must be viscous, elastic, inertial or constant fields")
    size, count = batch_size(policy=len(policy), field=len(base)), len(directions)
    blocks = -(-count // (WIDTH - 1))
    runs, nudged = blocks * WIDTH, np.arange(count) + np.arange(count) // (WIDTH - 1) + 1
    linear = np.empty((size, runs, base.linear.shape[1]))
    linear[:] = base.linear[:, None]
    linear[:, nudged] += _NUDGE * directions.linear
    rest = base[np.arange(size).repeat(runs)] if base.pulses.size or base.nonlinear() else base
    world = Field(
        linear.reshape(size * runs, -1),
        rest.pulses,
        rest.bases,
        rest.basis_forces,
        rest.functions,
        rest.function_scales,
    )
    clock = Clock.over(positive("duration", duration), positive("dt", dt))
    out = run_batch(
        arm, policy, world, clock, STABLE, size * runs, repeats=runs, lockstep=True, workers=workers
    )
    out.raise_on_failure()
    hand = hand_states(arm, out.states, workers).reshape(size, runs, -1, 4)
    slopes = hand[:, nudged]
    slopes -= hand[:, nudged // WIDTH * WIDTH]
    slopes *= 1 / _NUDGE
    return hand[:, 0], slopes
