"""Measures of movements, simulated or recorded. Each returns one value for each reach, NaN if it failed.

Lateral quantities are measured from the line between start and target, positive counter-clockwise.
"""

import numpy as np
from numpy.typing import ArrayLike

from armsim.checks import Array, batch_size, one_of
from armsim.errors import InputError
from armsim.field import Field
from armsim.trajectories import Trajectories


def _sideways(paths: Trajectories, vectors: Array) -> Array:
    """The (n, t) component of (n, t, 2) vectors across each reach."""
    line = paths.target - paths.start
    length = np.hypot(line[:, 0], line[:, 1])
    if (length == 0).any():
        raise InputError(f"reach {np.flatnonzero(length == 0)[0]} has no direction: it ends where it starts")
    return vectors[..., 1] * (line[:, :1] / length[:, None]) - vectors[..., 0] * (
        line[:, 1:] / length[:, None]
    )


def _require_paths(paths: Trajectories) -> None:
    if len(paths.time) < 2:
        raise InputError('this metric needs whole paths, but only their ends were kept; drop every="end"')


def _pick(series: Array, score: Array) -> Array:
    """Each reach's value of `series` where `score` is greatest among its recorded samples."""
    return series[np.arange(len(series)), np.fmax(score, -1.0).argmax(axis=1)]


def _sample(paths: Trajectories, series: Array, at: float | str) -> Array:
    _require_paths(paths)
    if isinstance(at, str):
        largest = one_of("moment", at, ("peak speed", "largest")) == "largest"
        return _pick(series, np.abs(series) if largest else speed(paths))
    if not paths.time[0] <= at <= paths.time[-1]:
        raise InputError(
            f"{at} s is outside these trajectories, which run from {paths.time[0]:g} to {paths.time[-1]:g} s"
        )
    after = max(int(np.searchsorted(paths.time, at)), 1)
    share = (at - paths.time[after - 1]) / (paths.time[after] - paths.time[after - 1])
    return (1 - share) * series[:, after - 1] + share * series[:, after]


def speed(paths: Trajectories) -> Array:
    """The hand's speed at every sample, (n, t) in m/s."""
    velocity = paths.hand_velocity
    return np.sqrt(velocity[..., 0] ** 2 + velocity[..., 1] ** 2)


def lateral_deviation(paths: Trajectories) -> Array:
    """The hand's signed distance from the line at every sample, (n, t) in m."""
    return _sideways(paths, paths.hand_position) - _sideways(paths, paths.start[:, None])


def peak_speed(paths: Trajectories) -> Array:
    """In m/s."""
    _require_paths(paths)
    return np.fmax.reduce(speed(paths), axis=1)


def lateral_error(paths: Trajectories, at: float | str = "largest") -> Array:
    """The signed distance from the line in m: where it is "largest", at "peak speed", or at a time in s."""
    return _sample(paths, lateral_deviation(paths), at)


def initial_direction(paths: Trajectories, at: float | str = "peak speed") -> Array:
    """The angle in rad from the target to the hand, seen from the start, at "peak speed" or a time in s."""
    moved, line = paths.hand_position - paths.start[:, None], paths.target - paths.start
    position = np.column_stack([_sample(paths, moved[..., axis], at) for axis in range(2)])
    along = (position * line).sum(axis=1) / np.hypot(line[:, 0], line[:, 1])
    return np.arctan2(_sideways(paths, position[:, None])[:, 0], along)


def endpoint_error(paths: Trajectories) -> Array:
    """The distance from the last recorded position to the target, in m."""
    return np.linalg.norm(paths.endpoint - paths.target, axis=1)


def pooled_correlation(a: ArrayLike, b: ArrayLike) -> Array:
    """The correlation of two (..., t, k) series, each less its mean over the samples that both have."""
    first, second = np.broadcast_arrays(np.asarray(a, dtype=float), np.asarray(b, dtype=float))
    shared = np.isfinite(first + second)
    count = shared.sum(axis=-2, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        x, y = (
            np.where(shared, v - v.sum(axis=-2, keepdims=True, where=shared) / count, 0.0)
            for v in (first, second)
        )
        dot = "...tk,...tk->..."
        return np.einsum(dot, x, y) / np.sqrt(np.einsum(dot, x, x) * np.einsum(dot, y, y))


def velocity_correlation(paths: Trajectories, reference: Trajectories, window: float = 1.0) -> Array:
    """The correlation of hand velocity with a reference reach's, over the first `window` s.

    It pools both coordinates (Shadmehr & Mussa-Ivaldi 1994), and depends strongly on the window.
    """
    _require_paths(paths)
    batch_size(paths=len(paths), reference=len(reference))
    mine, theirs = (part.time[part.time <= window + 1e-9] for part in (paths, reference))
    if mine.shape != theirs.shape or not np.allclose(mine, theirs):
        raise InputError(
            f"the paths and the reference must have the same sample times over the first {window:g} s"
        )
    return pooled_correlation(paths.hand_velocity[:, : len(mine)], reference.hand_velocity[:, : len(mine)])


def adaptation_index(paths: Trajectories, field: Field) -> Array:
    """How much of `field` the subject pushed against in a channel: 1 is all of it (Smith et al. 2006).

    It is the slope, with an intercept, of the sideways force on the walls against the force that would
    cancel the field at that trial's own velocity. NaN where the field has no sideways force.
    """
    _require_paths(paths)
    imposed = field.force(paths.hand_position, paths.hand_velocity, paths.time)
    if field.has_inertia:
        acceleration = np.gradient(paths.hand_velocity, paths.time, axis=1)
        imposed = imposed - acceleration @ field.inertia.swapaxes(1, 2)
    if field.joint_viscosity.any():
        torque = paths.joint_velocities @ field.joint_viscosity.swapaxes(1, 2)
        assert paths.arm is not None
        jacobian = paths.arm.jacobian(np.nan_to_num(paths.joint_angles, nan=1.0))
        imposed = imposed + np.linalg.solve(jacobian.swapaxes(-1, -2), torque[..., None])[..., 0]
    # The walls push back as the field would have, so their force and the field's share a sign.
    x, y = _sideways(paths, imposed), _sideways(paths, paths.wall_force)
    shared = np.isfinite(x + y)
    with np.errstate(invalid="ignore", divide="ignore"):
        x = np.where(
            shared, x - x.sum(axis=1, keepdims=True, where=shared) / shared.sum(axis=1, keepdims=True), 0.0
        )
        spread = (x * x).sum(axis=1)
        return np.where(spread > 1e-18, (x * y).sum(axis=1, where=shared) / spread, np.nan)
