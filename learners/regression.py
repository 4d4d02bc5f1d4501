"""The Kalman update for an observation of hundreds of numbers, such as a whole reach."""

import numpy as np

from armsim.kernels.jit import kernel
from learners.kalman import decay, update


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
    prediction error; it is overwritten. State i adds to parameter `parameter[i]` where `informed[subject, i]`.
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
