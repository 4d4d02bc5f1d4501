"""The cheapest commands that pass the via-points and end at rest on the target.

This is Gauss-Newton with multiple shooting: states and commands are both unknowns, so an unstable field
cannot carry a guess away. One iteration solves a linear plant, and a second confirms it.
"""

import numpy as np

from armsim import ConvergenceError, DivergenceError, InputError, Reach
from armsim.checks import Array
from controllers.open_loop_costs import Cost, Expansion
from controllers.open_loop_models import Model, carry_back, carry_forward

_MOST_ITERATIONS = 200
_TOLERANCE = 1e-6  # of the last change, relative to the largest command; the miss is about its square
_MEMORY = 6  # earlier iterations from which the next guess is extrapolated

# A cubic's coefficients from its first value, first slope, last value and last slope.
HERMITE = np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], [-3, -2, 3, -1], [2, 1, -2, 1]])


def miss_axes(reach: Reach) -> Array:
    """The (n, 1 or 2, 2) directions in which a miss counts: across a bar, or both for a dot."""
    if reach.bar is None:
        return np.broadcast_to(np.eye(2), (len(reach), 2, 2))
    return reach.bar[:, None, ::-1] * [-1.0, 1.0]


def _constraints(
    model: Model, reach: Reach, states: Array, following: Array, a: Array
) -> tuple[Array, Array]:
    """What must be zero, (n, c), and its (n, samples, c, states) derivative. Staying at rest comes first."""
    (size, samples, width), d, axes = states.shape, model.coordinates, miss_axes(reach)
    cursors, slopes = model.cursors(states[:, -1, :d])
    misses = ((cursors - reach.target[:, None]) @ axes.swapaxes(1, 2)).reshape(size, -1)
    values, first = [following[:, -1] - states[:, -1], misses], width + misses.shape[1]
    by_state = np.zeros((size, samples, first + 2 * reach.via.shape[1], width))
    by_state[:, -1, :width] = a[:, -1] - np.eye(width)
    by_state[:, -1, width:first, :d] = (axes[:, None] @ slopes).reshape(size, -1, d)
    for index in range(reach.via.shape[1]):
        assert reach.via_times is not None
        step, fraction = np.divmod(reach.via_times[:, index] / model.dt, 1.0)
        around = np.arange(size)[:, None], step.astype(int)[:, None].clip(max=samples - 2) + [0, 1]
        shares = fraction[:, None] ** np.arange(4) @ HERMITE * [1, model.dt, 1, model.dt]
        hand, slope = model.hand((shares[:, None] @ states[around][..., : 2 * d].reshape(size, 4, d))[:, 0])
        values.append(hand - reach.via[:, index])
        block = np.einsum("nep,nad->neapd", shares.reshape(size, 2, 2), slope).reshape(size, 2, 2, -1)
        by_state[(*around, slice(first + 2 * index, first + 2 * index + 2), slice(2 * d))] = block
    return np.concatenate(values, axis=1), by_state


def _cheapest_change(expansion: Expansion, by_command: Array, values: Array) -> Array:
    """The change of commands that zeroes `values`. The last row of `by_command` is the cost's gradient."""
    size, samples, rows, width = by_command.shape
    white = by_command.swapaxes(1, 2) * np.expand_dims(np.atleast_3d(expansion.scale), 1)
    if expansion.mixing is not None:
        white = expansion.mixing.T @ white
    white = white.reshape(size, rows, -1)
    gradient, norms = white[:, -1, :, None], np.linalg.norm(white[:, :-1], axis=2, keepdims=True).clip(1e-300)
    slopes = white[:, :-1] / norms
    wanted = slopes @ gradient - values[..., None] / norms
    basis, gains, directions = np.linalg.svd(slopes, full_matrices=False)
    usable = (gains > 1e-13)[..., None]
    parts = usable * (basis.swapaxes(1, 2) @ wanted)
    if (np.linalg.norm(basis @ parts - wanted, axis=1) > 1e-6 * np.linalg.norm(wanted, axis=1) + 1e-9).any():
        raise InputError(
            f"the task is infeasible: no {samples - 1} commands pass its via-points and bring this plant to "
            "rest on the target; lengthen the duration or shorten the interval"
        )
    change = (directions.swapaxes(1, 2) @ (parts / gains[..., None].clip(1e-13)) - gradient).reshape(
        size, -1, width
    )
    return expansion.scale * (change if expansion.mixing is None else expansion.mixing @ change)


def _newton_step(model: Model, reach: Reach, cost: Cost, states: Array, commands: Array) -> Array:
    """The change of each sample's state and command, side by side, that solves the linearized problem."""
    following, a, b = model.step(states, commands)
    gaps, expansion = following[:, :-1] - states[:, 1:], cost.expand(states, commands, a, b)
    values, by_state = _constraints(model, reach, states, following, a)
    cost_row = np.broadcast_to(expansion.by_state, states.shape)[:, :, None]
    onward = carry_back(a[:, :-1], np.concatenate([by_state, cost_row], axis=2))[:, 1:]
    by_command = np.zeros((*states.shape[:2], onward.shape[2], commands.shape[2]))
    by_command[:, :-1] = onward @ b[:, :-1]
    by_command[:, -1, : states.shape[2]] = b[:, -1]
    by_command[:, :, -1] += expansion.by_command
    values += np.einsum("nkcs,nks->nc", onward[:, :, :-1], gaps)
    change = _cheapest_change(expansion, by_command, values)
    pushes = gaps + np.einsum("nksm,nkm->nks", b[:, :-1], change[:, :-1])
    return np.concatenate([carry_forward(a[:, :-1], pushes[:, :, None])[:, :, 0], change], axis=2)


def _extrapolated(history: list[tuple[Array, Array]], coordinates: int) -> Array:
    """Anderson's (1965) guess at where the iteration leads, from its latest paths and their steps."""
    paths, steps = (np.stack(part, axis=1) for part in zip(*history))
    residuals = steps[..., :coordinates].reshape(*steps.shape[:2], -1)
    blend = residuals[:, -1:] @ np.linalg.pinv(np.diff(residuals, axis=1), rcond=1e-8)
    return steps[:, -1] - np.einsum("nh,nhks->nks", blend[:, 0], np.diff(paths + steps, axis=1))


def optimize(model: Model, reach: Reach, cost: Cost, states: Array, commands: Array) -> tuple[Array, Array]:
    """The optimal states and commands, from a guess that starts at the true first state."""
    path, width, d = np.concatenate([states, commands], axis=2), states.shape[2], model.coordinates
    unsettled, history = np.ones((len(path), 1, 1), dtype=bool), []
    for iteration in range(_MOST_ITERATIONS):
        try:
            step = _newton_step(model, reach, cost, path[..., :width], path[..., width:])
        except DivergenceError:
            break
        sizes = [abs(part).max(axis=(1, 2), keepdims=True) for part in (step[..., width:], path[..., width:])]
        close = sizes[0] <= _TOLERANCE * sizes[1] + 1e-10
        if iteration:  # the first step only makes the guess a movement
            history = [*history[-_MEMORY:], (path, step)]
        if len(history) > 1 and not close.all():
            step = np.where(close, step, _extrapolated(history, d))
        stride = abs(step[..., :d]).max(axis=(1, 2), keepdims=True)
        path = path + unsettled * step / np.maximum(stride / model.longest_stride, 1.0)
        unsettled &= ~close
        if not unsettled.any():
            return path[..., :width], path[..., width:]
    row = np.flatnonzero(unsettled)[0]
    raise ConvergenceError(
        f"found no optimal commands for the reach from {reach.start[row].round(3).tolist()} to "
        f"{reach.target[row].round(3).tolist()} m; shorten it, add a via-point or weaken the expected field"
    )
