"""The minimum-jerk controller (Flash & Hogan 1985)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armsim import Arm, Expectation, Field, Policy, Reach
from armsim.checks import Array, assign, batch_size, frozen, shaped
from armsim.policy import DeferredPolicy
from armsim.task import as_expectation
from controllers.tracking import HandPath, track

_PLANNED_AT_ONCE = 8192  # larger batches are planned as they run
_BLEND = np.array([[1.0, 0, 0, -10, 15, -6], [0, 0, 0, 10, -15, 6]])  # the shares of start and target
_FROM_ZERO = np.array([0.0, 1.0])


def _straight_path(reach: Reach) -> HandPath:
    coefficients = reach.start[:, None, :, None] * _BLEND[0] + reach.target[:, None, :, None] * _BLEND[1]
    return HandPath(reach.duration[:, None] * _FROM_ZERO, coefficients)


@dataclass(frozen=True)
class MinimumJerk:
    """The smoothest hand path, followed by inverse dynamics and joint impedance (Eqs. 1.4 and 6.23-6.24).

    The torque is the arm's inverse dynamics on the planned path, less the expected field's torque there, plus
    `stiffness (q* - q) + damping (qd* - qd)`. Both are (2, 2), in N m/rad and N m s/rad; the defaults are
    from Shadmehr & Mussa-Ivaldi (1994).
    """

    stiffness: Any = ((15.0, 6.0), (6.0, 16.0))
    damping: Any = ((2.3, 0.9), (0.9, 2.4))
    _gains: Array = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        matrices = {name: shaped(name, getattr(self, name), 2, 2) for name in ("stiffness", "damping")}
        assign(self, **{name: tuple(map(tuple, matrix.tolist())) for name, matrix in matrices.items()})
        assign(self, _gains=frozen(np.hstack(list(matrices.values()))[None, None]))

    def plan(self, plant: Arm, reach: Reach, expected: Expectation | Field | None = None) -> Policy:
        """The policy for each reach of the batch."""
        expectation = as_expectation(expected)
        aimed, forces = expectation.aimed(reach), expectation.field
        size = batch_size(reach=len(aimed), expected=len(forces))
        if size <= _PLANNED_AT_ONCE:
            return track(plant, _straight_path(aimed), forces, self._gains, reach)
        plant.require_reachable(aimed.start, "the start")
        plant.require_reachable(aimed.target, "the target")
        return DeferredPolicy(
            size,
            lambda rows: track(plant, _straight_path(aimed[rows]), forces[rows], self._gains, reach[rows]),
            reach,
        )
