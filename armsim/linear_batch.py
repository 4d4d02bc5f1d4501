"""Running a checked batch on a linear plant: its tables, memory, threads and failures."""

import math

import numpy as np

from armsim.batch import NO_JUMP, STATUSES, Clock
from armsim.checks import Array, frozen, require_memory, take_rows
from armsim.errors import DivergenceError, InputError
from armsim.field import Field
from armsim.kernels import linear
from armsim.kernels.commands import PolicyTables
from armsim.kernels.lanes import WIDTH
from armsim.kernels.linear_commands import rows_for
from armsim.linear import LinearPlant
from armsim.noise import Noise
from armsim.simulation import DEFAULT_STEP, Run
from armsim.threads import run_in_chunks
from armsim.trajectories import Trajectories

_STEPS_IN_A_CHUNK = 20_000
_CAUSES = {
    linear.DIVERGED: f"its speed passed {linear.TOP_SPEED:g} m/s, so it is unstable; weaken the field or replan",
    linear.TOO_STIFF: (
        f"it is too stiff for a step of {linear.SHORTEST_STEP:g} s; "
        "lower the stiffness or damping of the field or the controller"
    ),
}
_SILENT = Noise()


def noise_table(noise: Noise, states: int, bodies: int) -> Array:
    """A row of SDs for each reach or for all: additive, signal-dependent, each sensed state, and the target."""
    kinds = noise.table(6)[0][:, [0, 1, 2, 4, 6, 8]]
    return frozen(np.repeat(kinds, [1, 1, 2 * bodies, 2 * bodies, states - 4 * bodies, 2], axis=1))


def _sparse(*blocks: Array) -> linear.Sparse:
    matrix = np.concatenate(blocks, axis=2)
    columns, rows = np.nonzero(matrix.any(axis=0).T)  # by column: neighbours then write to different rows
    return linear.Sparse(
        np.column_stack([rows, columns]).copy(), np.ascontiguousarray(matrix[:, rows, columns])
    )


def _world(plant: LinearPlant, field: Field, dt: float) -> linear.World:
    width = plant.states + plant.commands + 3
    require_memory(48.0 * len(field.linear) * width**2, "a field for each reach", "run fewer at a time")
    rates, (position, velocity) = plant.continuous(field), plant.touch
    by_state, by_command, by_force = (-field.inertia @ velocity @ block for block in rates[:3])
    by_state += field.stiffness @ position + field.viscosity @ velocity
    matrices = rates[:3], rates.held(dt)[:3], (by_state, by_command, by_force + np.eye(2))
    rate, step, force = (_sparse(*blocks) for blocks in matrices)
    return linear.World(rate, step, force, field.linear, field.pulses, 2 * len(plant.bodies))


def _varying_pieces(tables: PolicyTables, rows: slice) -> Array:
    parts = tables.feedforward[:, :, 1:], tables.gains, tables.goal_gains
    shaped, stiff, guided = (take_rows(part, rows).any(axis=(2, 3)) for part in parts)
    return np.ascontiguousarray(shaped | stiff | guided, dtype=float)


def _signals(plant: LinearPlant, states: Array) -> dict[str, Array]:
    """The state, and each body's share of it."""
    signals, count = {"state": states}, len(plant.bodies)
    for first, kind, readout in (0, "position", plant.position), (2 * count, "velocity", plant.velocity):
        for i, body in enumerate(plant.bodies):
            signals[f"{body}_{kind}"] = states[..., first + 2 * i : first + 2 * i + 2]
        if "hand" not in plant.bodies:
            signals[f"hand_{kind}"] = states @ readout.T
    return signals


def run_linear(plant: LinearPlant, run: Run) -> Trajectories:
    """`simulate` for a linear plant."""
    policy, noise, size, repeats = run.policy, run.noise, run.size, run.repeats
    if policy.sizes != (plant.states, plant.commands):
        raise InputError(
            f"the policy has {policy.sizes[0]} states and {policy.sizes[1]} commands, but this "
            f"{type(plant).__name__} has {plant.states} and {plant.commands}; plan it for this plant"
        )
    clock = Clock.over(run.duration, run.dt or DEFAULT_STEP, run.every)
    if noise:
        Clock.over(run.duration, noise.interval)
    widths = plant.states, plant.commands * ("command" in run.record), 2 * ("force" in run.record)
    remedy = 'keep fewer samples (every=10, or every="end") or run fewer reaches'
    require_memory(8.0 * size * clock.samples * (sum(widths) + 4), "recording this batch", remedy)
    states, commands, forces = (np.empty((size, clock.samples, width)) for width in widths)
    failures, rows = np.empty((size, 2)), rows_for(plant.states, plant.commands)
    settings = linear.Settings(*clock, int(repeats), noise.interval if noise else math.inf, run.seed or 0)
    model = settings, rows, _world(plant, run.field, clock.dt)
    deviations = noise_table(noise or _SILENT, plant.states, len(plant.bodies))
    chance = deviations, run.streams, run.jump.table() if run.jump else NO_JUMP

    def work(first: int, count: int) -> None:
        tables, first_row, feedback = policy.for_kernel(first // repeats, (first + count - 1) // repeats + 1)
        own = slice(first // repeats - first_row, (first + count - 1) // repeats + 1 - first_row)
        control = tables, first_row, feedback, _varying_pieces(tables, own)
        out = np.empty((rows.work + feedback.size, WIDTH)), states, commands, forces, failures
        linear.integrate_linear(first, count, *model, *control, *chance, *out)

    run_in_chunks(work, size, (_STEPS_IN_A_CHUNK // clock.steps // WIDTH + 1) * WIDTH, run.workers)

    (failed,) = failures[:, 0].nonzero()
    if len(failed) and run.raises:
        (code, time), others = failures[failed[0]], f" (and {len(failed) - 1} more)" * (len(failed) > 1)
        raise DivergenceError(f"reach {failed[0]}{others} diverged at {time:.3g} s: {_CAUSES[int(code)]}")
    states[failed], commands[failed], forces[failed] = np.nan, np.nan, np.nan
    signals = _signals(plant, states) | {
        name: commands if name == "command" else forces for name in run.record
    }
    status = None if run.raises else STATUSES[failures[:, 0].astype(int)]
    paths = Trajectories.of_run(clock.times(), signals, run, status=status)
    if run.field.wall is not None:  # the walls press on the touched body, which need not be the hand
        walls = run.field.wall[np.arange(size) // repeats]
        paths.wall_force = walls.force(*(states @ readout.T for readout in plant.touch))
    return paths
