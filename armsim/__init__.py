"""The body and the world: a two-link arm, force fields, noise, the integrator, metrics and plots."""

from armsim import metrics
from armsim.actuators import IdealTorque, SixMuscles, TorqueFilter
from armsim.arm import Arm
from armsim.errors import ArmsimError, ConvergenceError, DivergenceError, InputError, TooLargeError
from armsim.estimator import Estimator
from armsim.field import Field
from armsim.fields import (
    BasisField,
    Channel,
    ConstantForce,
    CurlField,
    CustomField,
    InertialField,
    JointViscousField,
    Pulse,
    StiffnessField,
    ViscousField,
)
from armsim.linear import LinearPlant
from armsim.linear_plants import Eye, PointMass, SprungObject, TwoHands
from armsim.noise import Noise
from armsim.policy import Policy
from armsim.sensitivity import sensitivity
from armsim.simulation import advance, simulate
from armsim.task import Expectation, Reach, TargetJump
from armsim.trajectories import Trajectories

__all__ = [
    "Arm", "ArmsimError", "BasisField", "Channel", "ConstantForce", "ConvergenceError", "CurlField",
    "CustomField", "DivergenceError", "Estimator", "Expectation", "Eye", "Field", "IdealTorque",
    "InertialField", "InputError", "JointViscousField", "LinearPlant", "Noise", "PointMass", "Policy",
    "Pulse", "Reach", "SixMuscles", "SprungObject", "StiffnessField", "TargetJump", "TooLargeError",
    "TorqueFilter", "Trajectories", "TwoHands", "ViscousField", "advance", "metrics", "sensitivity",
    "simulate",
]  # fmt: skip
