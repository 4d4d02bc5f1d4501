"""The Kalman update for an observation of hundreds of numbers, such as a whole reach."""

import numpy as np

from armsim.kernels.jit import kernel, lean_kernel
from armsim.kernels.lanes import lane, load, spread
from learners.kalman import decay, update


@lean_kernel
def fill_gram(slopes: np.ndarray, errors: np.ndarray, precision: np.ndarray, gram: np.ndarray) -> None:
    """The `gram` of (n, p, t, 4) sensitivities and (n, t, 4) errors, weighed by a (rows, 4) precision."""
    size, parameters, samples, _ = slopes.shape
    for subject in range(size):
        weights = load(precision, min(subject, len(precision) - 1))  # the four coordinates fill the lanes
        for a in range(parameters):
            for b in range(a, parameters + 1):
                first, second = slopes[subject, a], slopes[subject, b] if b < parameters else errors[subject]
                even, odd = spread(0.0), load(first, samples - 1) * load(second, samples - 1) * (samples % 2)
                for i in range(0, samples - 1, 2):
                    even += load(first, i) * load(second, i)
                    odd += load(first, i + 1) * load(second, i + 1)
                total = (even + odd) * weights
                gram[subject, a, b] = gram[subject, b, a] = (
                    lane(total, 0) + lane(total, 1) + lane(total, 2) + lane(total, 3)
                )


@kernel
def learn_from_regression(
    mean: np.ndarray,
    covariance: np.ndarray,
    gram: np.ndarray,
    parameter: np.ndarray,
    informed: np.ndarray,
    retention: np.ndarray,
    drift: np.ndarray,
    gain: np.ndarray,
) -> None:
    """Update and decay each subject's (k,) `mean` and (k, k) `covariance` in place.

    `gram` is (n, p + 1, p + 1): the Gram matrix of the p whitened sensitivities and, last, the whitened
    prediction error; it is overwritten. State i adds to `parameter[i]` where `informed[subject, i]`.
    Elimination turns the reach into p independent observations that hold the same information. `gain`,
    (n, k), gets the share of an error in each state's own parameter that the state takes up.
    """
    size, parameters = mean.shape[1], gram.shape[1] - 1
    row, step, prior, scale = np.empty(size), np.empty(size), np.empty(size), np.empty(parameters)
    information = np.empty((parameters, parameters))
    for subject in range(len(mean)):
        m, p, g, active = mean[subject], covariance[subject], gram[subject], informed[subject]
        for i in range(size):
            prior[i] = m[i]
        for a in range(parameters):
            scale[a] = g[a, a]
            for b in range(parameters):
                information[a, b] = g[a, b]
        for a in range(parameters):
            pivot = g[a, a]
            if pivot <= 1e-12 * scale[a]:  # this parameter's effect is a mix of the earlier ones'
                continue
            observed = g[a, parameters] / pivot
            for i in range(size):
                row[i] = g[a, parameter[i]] / pivot if active[i] and parameter[i] >= a else 0.0
                observed += row[i] * prior[i]
            update(m, p, row, observed, 1.0 / pivot, step)
            for b in range(a + 1, parameters):
                for c in range(b, parameters + 1):
                    g[b, c] -= g[a, b] * g[a, c] / pivot
        for i in range(size):
            gain[subject, i] = 0.0
            for j in range(size):
                if active[i] and active[j]:
                    gain[subject, i] += p[i, j] * information[parameter[j], parameter[i]]
        decay(m, p, retention[min(subject, len(retention) - 1)], drift[min(subject, len(drift) - 1)])
