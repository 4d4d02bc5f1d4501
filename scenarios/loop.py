"""The one loop of every experiment on the arm: expect, plan, move, observe, learn."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from armsim import Channel, DivergenceError, Field, InputError, Policy, Reach, Trajectories, simulate
from armsim.checks import Array, frozen, one_of, require_memory
from armsim.noise import standard_normals
from armsim.simulation import ACCURATE
from armsim.trajectories import hand_states
from learners.base import Context, Observation
from scenarios.display import show
from scenarios.experiment import Experiment, Subject
from scenarios.measures import Block, measure
from scenarios.results import Results
from scenarios.schedule import Schedule

_BLOCK_REACHES = 4096  # trials are prepared and measured in blocks of about this many reaches


def run_experiment(
    experiment: Experiment,
    subject: Subject | None = None,
    subjects: int = 1,
    *,
    seed: int = 0,
    first_subject: int = 0,
    paths: bool | Collection[str] = False,
    history: bool = False,
    workers: int | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Results:
    """Run a cohort through an experiment on the arm, as one batch.

    Parameters
    ----------
    subjects, first_subject
        The size of the cohort, and the number of its first member. A subject's number and the seed decide
        that subject's schedule and noise.
    paths
        Keep the hand's movements: all, or those of the named phases.
    history
        Keep all of the learner's belief on every trial, such as its covariance, and not only its mean.
    """
    import pandas as pd

    schedule = Schedule(experiment, subjects, seed, first_subject)
    cohort = _Cohort(schedule, subject or Subject(), history, workers)
    names = [phase.name for phase in experiment.phases]
    kept = names * paths if isinstance(paths, bool) else [paths] if isinstance(paths, str) else list(paths)
    kept_trials = np.isin(schedule.phase, [i for i, name in enumerate(names) if name in kept])
    for name in kept:
        one_of("phase", name, names)
    samples = experiment.window / experiment.interval + 1
    require_memory(160.0 * subjects * kept_trials.sum() * samples, "keeping these paths", "keep fewer phases")

    blocks = cohort.blocks()
    measures, movements = [], []
    for block in blocks:
        moved = cohort.run(block, progress)
        measures.append(measure(block, moved, cohort.null_reaches(block), schedule))
        if kept_trials[block.trials[0]]:
            movements.append(moved)

    # Blocks are trial by trial; the table is subject by subject.
    columns = {
        key: np.concatenate([part[key] for part in measures]).reshape(-1, subjects).T.ravel()
        for key in measures[0]
    }
    sides = np.concatenate([np.full(len(block.trials), block.arm.side) for block in blocks])
    table = pd.DataFrame(schedule.labels() | {"side": pd.Categorical(np.tile(sides, subjects))} | columns)
    if not movements:
        return Results(table, cohort.history, schedule.seed)
    order = np.arange(subjects * kept_trials.sum()).reshape(-1, subjects).T.ravel()
    rows = np.flatnonzero(np.tile(kept_trials, subjects))
    return Results(table, cohort.history, schedule.seed, Trajectories.concatenate(movements)[order], rows)


class _Cohort:
    """The subjects' beliefs, and the trials that change them."""

    def __init__(
        self, schedule: Schedule, subject: Subject, whole_history: bool, workers: int | None
    ) -> None:
        experiment, learner = schedule.experiment, subject.learner
        if "number" in experiment.kinds:
            raise InputError("`perturbation` has no meaning on the arm; use a field, a rotation or a shift")
        if subject.noise and len(subject.noise) not in (1, schedule.size):
            raise InputError(f"the noise has values for {len(subject.noise)} subjects, not {schedule.size}")
        if getattr(learner, "one_number", False) and len(experiment.kinds) > 1:
            raise InputError(
                f"this learner learns one number, but the experiment mixes {' and '.join(experiment.kinds)}"
            )
        self.schedule, self.experiment, self.subject, self.workers = schedule, experiment, subject, workers
        self.template = schedule.for_subjects(experiment.template)
        self.motor_seed, self.sensory_seed = schedule.seed_for("motor"), schedule.seed_for("senses")

        fields = [condition.field for condition in experiment.conditions]
        counts = np.array([len(field) for field in fields])[:, None]
        self.fields = Field.stack(fields)
        self.field_rows = (
            np.cumsum(counts)[:, None] - counts + schedule.subjects % counts
        )  # (conditions, subjects)

        self.belief = learner and learner.start(schedule.size)
        parts = self.belief._asdict() if learner else {}
        parts = {name: part for name, part in parts.items() if whole_history or name == "mean"}
        size = float(schedule.trials * sum(part.nbytes for part in parts.values()))
        require_memory(size, "the learner's history", "use fewer subjects or trials")
        self.history = {
            name: np.empty((schedule.size, schedule.trials, *part.shape[1:])) for name, part in parts.items()
        }

    def blocks(self) -> list[Block]:
        """Every trial's arm and reach, checked before the first is run."""
        schedule, length, blocks = self.schedule, max(_BLOCK_REACHES // self.schedule.size, 1), []
        for index, phase in enumerate(self.experiment.phases):
            arm = self.subject.arm_on(phase.side)
            in_phase = np.flatnonzero(schedule.phase == index)
            for trials in np.split(in_phase, range(length, len(in_phase), length)):
                direction = _by_trial(schedule.direction, trials, schedule.size)
                start = phase.workspace_center(arm) + _by_trial(schedule.offset, trials, schedule.size)
                target = start + phase.targets.distance * np.stack(
                    [np.cos(direction), np.sin(direction)], axis=-1
                )
                arm.require_reachable(start, f"phase {phase.name!r}: a start")
                arm.require_reachable(target, f"phase {phase.name!r}: a target")
                condition = _by_trial(schedule.condition, trials, schedule.size)
                blocks.append(Block(arm, trials, condition, direction, frozen(start), frozen(target)))
        return blocks

    def _move(
        self, block: Block, policy: Policy, field: Field | None, noise: Any, seed: int, streams: Any
    ) -> Trajectories:
        window, interval = self.experiment.window, self.experiment.interval
        options: dict[str, Any] = {
            "seed": seed,
            "streams": streams,
            "tolerance": ACCURATE,
            "workers": self.workers,
        }
        return simulate(block.arm, policy, field, window, interval, noise=noise, **options)

    def run(self, block: Block, progress: Callable[[float], None]) -> Trajectories:
        """Run a block's trials in order, and return its reaches, trial by trial."""
        schedule, subject, learner, size = (
            self.schedule,
            self.subject,
            self.subject.learner,
            self.schedule.size,
        )
        holding, cue, aim, passive, channel, feedback, blur = (
            block.setting(self.experiment, name)
            for name in ("holding", "cue", "aim", "passive", "channel", "feedback", "blur")
        )
        gain, streams = _by_trial(schedule.gain, block.trials, size), schedule.streams(block.trials[:, None])
        draws = standard_normals(schedule.seed_for("learner"), streams.ravel(), 6).reshape(-1, size, 6)
        screen = self._screen(block, gain, blur * draws[..., 4])
        fields = (
            self.fields[self.field_rows[block.condition, np.arange(size)].ravel()] * (gain * ~channel).ravel()
        )
        if channel.any():
            fields += Channel(block.start.reshape(-1, 2), block.target.reshape(-1, 2)) * channel.ravel()
        reaches = Reach(block.start.reshape(-1, 2), block.target.reshape(-1, 2), self.experiment.duration)
        kind, states = self.experiment.kinds[0], []

        for i, trial in enumerate(block.trials.tolist()):
            rows = slice(i * size, (i + 1) * size)
            reach = reaches[rows]
            context = Context(
                block.arm, reach, holding[i], block.direction[i], cue[i], aim[i], passive[i], kind, self.template,
                draws[i, :, :4], self.workers,
            )  # fmt: skip
            if learner and schedule.rest[trial]:
                self.belief = learner.rest(self.belief, schedule.rest[trial])
            for name, record in self.history.items():
                record[:, trial] = getattr(self.belief, name)
            try:
                expected = learner and learner.expect(self.belief, context)
                policy = subject.controller.plan(block.arm, reach, expected)
                moved = self._move(block, policy, fields[rows], subject.noise, self.motor_seed, streams[i])
                if learner:
                    seen = self._observe(block, i, moved, screen, streams[i])
                    observed = Observation(moved.time, seen, feedback[i], blur[i])
                    self.belief = learner.update(self.belief, context, policy, observed)
            except DivergenceError as error:
                raise DivergenceError(f"on trial {trial + 1}, {error}") from None
            states.append(moved.state)
            progress((trial + 1) / schedule.trials)

        paths = Trajectories(
            moved.time, {"state": np.concatenate(states)}, reaches.start, reaches.target, arm=block.arm
        )
        if fields.wall:
            paths.signals["wall_force"] = fields.wall.force(paths.hand_position, paths.hand_velocity)
        return paths

    def _screen(self, block: Block, gain: Array, blur_error: Array) -> tuple[Array, Array, np.ndarray] | None:
        """Each trial's rotation, shift and clamp, or None if the cursor is the hand throughout."""
        clamped = _by_trial(self.schedule.clamped, block.trials, self.schedule.size)
        imposed = blur_error + _by_trial(self.schedule.clamp, block.trials, self.schedule.size)
        rotation, shift = (
            block.setting(self.experiment, name) * gain * ~clamped for name in ("rotation", "shift")
        )
        screen = (
            (rotation + imposed, shift)
            if self.experiment.kinds[0] == "rotation"
            else (rotation, shift + imposed)
        )
        return (*screen, clamped) if clamped.any() or np.any(screen) else None

    def _observe(self, block: Block, i: int, moved: Trajectories, screen: Any, streams: np.ndarray) -> Array:
        seen = hand_states(block.arm, moved.state, self.workers)
        if screen:
            seen = show(seen, block.start[i], block.direction[i], *(part[i] for part in screen))
        position, velocity = self.subject.sensed_position, self.subject.sensed_velocity
        if position or velocity:
            errors = standard_normals(self.sensory_seed, streams, seen[0].size).reshape(seen.shape)
            seen += errors * (position, position, velocity, velocity)
        return seen

    def null_reaches(self, block: Block) -> Trajectories:
        """The same subjects' same reaches before any learning, in no field, with noise of their own."""
        ends = np.concatenate([block.start, block.target], axis=-1).reshape(-1, 4)
        distinct, which = np.unique(ends, axis=0, return_inverse=True)
        policy = self.subject.controller.plan(
            block.arm, Reach(distinct[:, :2], distinct[:, 2:], self.experiment.duration)
        )
        noise = self.subject.noise and self.subject.noise[np.arange(len(ends)) % self.schedule.size]
        streams = self.schedule.streams(block.trials[:, None]).ravel()
        return self._move(block, policy[which.ravel()], None, noise, self.schedule.seed_for("null"), streams)


def _by_trial(table: np.ndarray, trials: np.ndarray, subjects: int) -> np.ndarray:
    """Some trials of a schedule's array, as (trials, subjects, ...)."""
    part = table[:, trials].swapaxes(0, 1)
    return np.ascontiguousarray(np.broadcast_to(part, (len(trials), subjects, *part.shape[2:])))
