"""The Kalman algebra (Eqs. 6.6-6.7 and 6.12-6.14). Every learner and every likelihood calls these.

They work in place on one subject's `mean` (k,) and `covariance` (k, k), inside compiled code. An observation
of several numbers with independent noise is one `update` for each.
"""

import numpy as np

from armsim.kernels.jit import inlined


@inlined
def update(
    mean: np.ndarray, covariance: np.ndarray, row: np.ndarray, observed: float, noise: float, gain: np.ndarray
) -> tuple[float, float]:
    """Condition on `observed = row @ state + error`, where the error has variance `noise`.

    Fills `gain` (k,), and returns the prediction error and its variance. The covariance stays exactly
    symmetric. An observation that is certain beforehand changes nothing.
    """
    size, error, variance = len(mean), observed, noise
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += covariance[i, j] * row[j]
        gain[i] = total
        variance += row[i] * total
        error -= row[i] * mean[i]
    precision = 1.0 / variance if variance > 0.0 else 0.0
    for i in range(size):
        for j in range(size):
            covariance[i, j] -= (gain[i] * gain[j]) * precision
    for i in range(size):
        gain[i] *= precision
        mean[i] += gain[i] * error
    return error, variance


@inlined
def decay(mean: np.ndarray, covariance: np.ndarray, retention: np.ndarray, drift: np.ndarray) -> None:
    """The prior for the next trial when each state keeps `retention` (k,) of itself; `drift` is Q, (k, k)."""
    for i in range(len(mean)):
        mean[i] *= retention[i]
        for j in range(len(mean)):
            covariance[i, j] = (retention[i] * retention[j]) * covariance[i, j] + drift[i, j]
