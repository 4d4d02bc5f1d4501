"""The compiled trials of the one-number learners: one loop for fixed gains, and one for Kalman gains."""

import math
from typing import Any, NamedTuple

import numpy as np

from armsim.kernels.jit import inlined, kernel, lean_kernel
from learners.kalman import correct_gain, decay, is_diagonal, predict, update

# What drives each process of a fixed-gain learner.
PREDICTION_ERROR, TARGET_ERROR, EXPLICIT = range(3)


class Trials(NamedTuple):
    """What subjects meet. Arrays are (subjects, trials, ...), and either axis may have one entry for all."""

    perturbation: np.ndarray  # where `clamped`, the error itself
    clamped: np.ndarray
    feedback: np.ndarray
    passive: np.ndarray
    aim: np.ndarray
    blur: np.ndarray
    blur_error: np.ndarray
    force: np.ndarray  # what moves the hand besides its command; where `held`, the hand's position itself
    held: np.ndarray
    features: np.ndarray  # (..., features): how much each state adds to the prediction
    draws: np.ndarray  # (..., draws): for execution noise, then for each process's planning noise


class Record(NamedTuple):
    """The arrays of a `History`. The last five have no trials unless all of it is wanted."""

    response: np.ndarray
    error: np.ndarray
    mean: np.ndarray
    prediction: np.ndarray
    command: np.ndarray
    updated: np.ndarray
    gain: np.ndarray  # (subjects, trials, senses, states)
    covariance: np.ndarray


class FixedGains(NamedTuple):
    """Arrays have a row for each subject, or one for all, and a column for each process."""

    retention: np.ndarray
    rate: np.ndarray
    planning_noise: np.ndarray
    driven_by: np.ndarray


class KalmanModel(NamedTuple):
    """Arrays have a row for each subject, or one for all."""

    transition: np.ndarray  # (rows, states, states)
    drift: np.ndarray  # (rows, states, states)
    noise: np.ndarray  # (rows, senses): the variance of what is seen, and then of what is felt, if anything
    trust: np.ndarray  # (rows, states): the multiple of each state that the command cancels
    felt_row: np.ndarray  # (1, states)


@inlined
def row_for(table: np.ndarray, subject: int) -> int:
    return min(subject, len(table) - 1)


@inlined
def _cell(table: np.ndarray, subject: int, trial: int) -> tuple[int, int]:
    return row_for(table, subject), min(trial, table.shape[1] - 1)


@inlined
def _draw(trials: Trials, subject: int, trial: int, which: int) -> float:
    row, column = _cell(trials.draws, subject, trial)
    return trials.draws[row, column, which]


@inlined
def _at(table: np.ndarray, subject: int, trial: int) -> Any:
    return table[_cell(table, subject, trial)]


@inlined
def _move(trials: Trials, out: Record, s: int, t: int, prediction: float, noise: float) -> tuple[float, ...]:
    """Subject s's command and response on trial t, and the error seen, NaN if there is none (Eq. 1.10)."""
    command = _at(trials.aim, s, t) - prediction
    response = command + noise * _draw(trials, s, t, 0)
    error = _at(trials.perturbation, s, t) + (0.0 if _at(trials.clamped, s, t) else response)
    out.response[s, t], out.error[s, t] = response, error
    if out.command.size:
        out.prediction[s, t], out.command[s, t] = prediction, command
    observed = _at(trials.feedback, s, t) and not _at(trials.passive, s, t)
    return command, response, error + _at(trials.blur_error, s, t) if observed else math.nan


@lean_kernel
def run_fixed_gains(
    model: FixedGains, noise: np.ndarray, mean: np.ndarray, trials: Trials, first: int, stop: int, out: Record
) -> None:
    """Take each subject's `mean`, a set of features for each process, from trial `first` to `stop`."""
    processes, width = model.rate.shape[1], trials.features.shape[2]
    for s in range(len(mean)):
        retention, rate = model.retention[row_for(model.retention, s)], model.rate[row_for(model.rate, s)]
        planning = model.planning_noise[row_for(model.planning_noise, s)]
        state, execution, driven_by = mean[s], noise[row_for(noise, s)], model.driven_by[0]
        for t in range(first, stop):
            features = trials.features[_cell(trials.features, s, t)]
            prediction = strategy = length = 0.0
            for i in range(processes):
                for j in range(width):
                    out.mean[s, t, i * width + j] = state[i * width + j]
                    share = state[i * width + j] * features[j]
                    prediction += share
                    strategy += share if driven_by[i] == EXPLICIT else 0.0
            for j in range(width):
                length += features[j] * features[j]
            inverse = 1.0 / length if length > 0.0 else 0.0
            seen = _move(trials, out, s, t, prediction, execution)[2]
            expected = _at(trials.aim, s, t) - strategy
            for i in range(processes):
                gain = step = 0.0
                if not math.isnan(seen):
                    gain = rate[i]
                    step = gain * (seen - expected if driven_by[i] == PREDICTION_ERROR else seen)
                if planning[i] > 0.0:
                    step += planning[i] * _draw(trials, s, t, 1 + i)
                for j in range(width):
                    k = i * width + j
                    state[k] = retention[i] * state[k] + step * (features[j] * inverse)
                    if out.gain.size:
                        out.updated[s, t, k], out.gain[s, t, 0, k] = state[k], gain * features[j] * inverse


@kernel
def run_kalman(
    model: KalmanModel,
    noise: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    trials: Trials,
    first: int,
    stop: int,
    out: Record,
) -> None:
    """Take each subject's `mean` and `covariance` from trial `first` to `stop`."""
    size, senses = mean.shape[1], model.noise.shape[1]
    gain, retention, scratch = np.empty((2, size)), np.empty(size), np.empty((size + 1, size))
    for s in range(len(mean)):
        m, p, variance = mean[s], covariance[s], model.noise[row_for(model.noise, s)]
        transition, drift = (
            model.transition[row_for(model.transition, s)],
            model.drift[row_for(model.drift, s)],
        )
        trust, diagonal = model.trust[row_for(model.trust, s)], is_diagonal(transition, retention)
        for t in range(first, stop):
            features, prediction = trials.features[_cell(trials.features, s, t)], 0.0
            for i in range(size):
                out.mean[s, t, i] = m[i]
                prediction += features[i] * trust[i] * m[i]
                gain[0, i] = gain[1, i] = 0.0
                for j in range(size if out.gain.size else 0):
                    out.covariance[s, t, i, j] = p[i, j]
            command, response, seen = _move(trials, out, s, t, prediction, noise[row_for(noise, s)])
            if not math.isnan(seen):
                update(m, p, features, seen - command, variance[0] + _at(trials.blur, s, t) ** 2, gain[0])
            felt = _at(trials.force, s, t) + (0.0 if _at(trials.held, s, t) else response)
            if senses > 1 and not _at(trials.passive, s, t) and not math.isnan(felt):
                update(m, p, model.felt_row[0], felt - command, variance[1], gain[1])
                correct_gain(gain[0], model.felt_row[0], gain[1])
            for i in range(size if out.gain.size else 0):
                out.updated[s, t, i] = m[i]
                for sense in range(senses):
                    out.gain[s, t, sense, i] = gain[sense, i]
            if diagonal:
                decay(m, p, retention, drift)
            else:
                predict(m, p, transition, drift, scratch)
