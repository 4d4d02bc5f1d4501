"""The delta rule for velocity-tuned bases, over a whole reach."""

import numpy as np

from armsim.kernels.forces import gaussian_tuning
from armsim.kernels.jit import kernel


@kernel
def fill_basis_steps(
    centers: np.ndarray,
    width: float,
    second_lobe: float,
    hand: np.ndarray,
    force: np.ndarray,
    step: np.ndarray,
) -> None:
    """Fill a zeroed `step`, (n, 2 k), with sum(activity force) / sum(activity^2) over the samples.

    `hand` is (n, t, 4) and `force` (n, t, 2). The last of the `centers` is opposite to the first, and so on.
    """
    count = len(centers)
    lobe = np.empty(count)
    for subject in range(len(step)):
        total = 0.0
        for t in range(hand.shape[1]):
            velocity = hand[subject, t, 2], hand[subject, t, 3]
            for k in range(count):
                lobe[k] = gaussian_tuning((centers[k, 0], centers[k, 1]), width, velocity)
            for k in range(count):
                activity = lobe[k] + second_lobe * lobe[count - 1 - k]
                total += activity * activity
                step[subject, 2 * k] += activity * force[subject, t, 0]
                step[subject, 2 * k + 1] += activity * force[subject, t, 1]
        for k in range(2 * count):
            step[subject, k] /= total
