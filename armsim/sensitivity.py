"""How the hand's path would change if the field did (Eq. 6.26), from the simulator itself."""

import functools

import numpy as np

from armsim.arm import Arm
from armsim.batch import Clock, run_batch
from armsim.checks import Array, batch_size, positive_number
from armsim.errors import InputError
from armsim.field import Field, as_field
from armsim.kernels.lanes import WIDTH
from armsim.kernels.readouts import fill_differences
from armsim.policy import Policy
from armsim.simulation import STABLE
from armsim.threads import run_in_chunks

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

    `directions` is a stack of k viscous, elastic, inertial or constant fields. Returns the hand's position
    and velocity, (n, t, 4), and their derivatives, (n, k, t, 4), at the times that `simulate` would give.

    These are forward differences, good to about five digits. Each block of the integrator holds the reach
    itself beside its nudged copies, all taking the same steps, so error control adds no noise to them.
    """
    base, count = as_field(field), len(directions)
    size, clock = (
        batch_size(policy=len(policy), field=len(base)),
        Clock.over(positive_number("duration", duration), positive_number("dt", dt)),
    )
    nudges = _nudges(directions)
    hand, slopes = np.empty((size, clock.samples, 4)), np.empty((size, count, clock.samples, 4))

    def work(first: int, reaches: int) -> None:
        rows, runs = slice(first, first + reaches), reaches * len(nudges)
        some, planned = (base, policy) if reaches == size else (base[rows], policy[rows])
        linear = np.add(some.linear[:, None], nudges, out=np.empty((reaches, *nudges.shape))).reshape(
            runs, -1
        )
        if some.pulses.size or some.nonlinear():
            world = some[np.arange(runs) // len(nudges)].with_linear(linear)
        else:
            world = Field(linear)
        out = run_batch(
            arm, planned, world, clock, STABLE, runs, repeats=len(nudges), lockstep=True, workers=1
        )
        out.raise_on_failure()
        states = out.states.reshape(reaches, -1, WIDTH, *out.states.shape[1:])
        fill_differences(arm.constants, states, _NUDGE, hand[rows], slopes[rows])

    run_in_chunks(work, size, min(max(-(-size // 2), 12), 32), workers)
    return hand, slopes


@functools.lru_cache(maxsize=8)
def _nudges(directions: Field) -> Array:
    """The change to the linear table in each run of a reach: per block, none and then three directions."""
    if directions.pulses.size or directions.nonlinear():
        raise InputError("directions must be viscous, elastic, inertial or constant fields")
    which = np.arange(len(directions))
    table = np.zeros((-(-len(which) // (WIDTH - 1)) * WIDTH, directions.linear.shape[1]))
    table[which + which // (WIDTH - 1) + 1] = _NUDGE * directions.linear
    return table
