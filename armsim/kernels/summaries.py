"""Single passes over (n, t, 4) hand positions and velocities, for the metrics. They skip NaN samples."""

import math

import numpy as np

from armsim.kernels.jit import lean_kernel


@lean_kernel
def find_landmarks(hand: np.ndarray, lines: np.ndarray, out: np.ndarray) -> None:
    """Fill (n, 2) with the samples of peak speed and of the greatest distance from a line.

    `lines` is (n, 4): a point on each, and its direction.
    """
    for reach in range(len(hand)):
        x, y, dx, dy = lines[reach, 0], lines[reach, 1], lines[reach, 2], lines[reach, 3]
        fastest = farthest = -1.0
        out[reach, 0] = out[reach, 1] = 0
        for i in range(hand.shape[1]):
            speed = hand[reach, i, 2] ** 2 + hand[reach, i, 3] ** 2
            distance = abs((hand[reach, i, 1] - y) * dx - (hand[reach, i, 0] - x) * dy)
            if speed > fastest:
                fastest, out[reach, 0] = speed, i
            if distance > farthest:
                farthest, out[reach, 1] = distance, i


@lean_kernel
def correlate_velocities(first: np.ndarray, second: np.ndarray, samples: int, out: np.ndarray) -> None:
    """The pooled correlation of the mean-subtracted velocities, over the first `samples` that both have."""
    for reach in range(len(out)):
        a, b = first[min(reach, len(first) - 1)], second[min(reach, len(second) - 1)]
        ab = aa = bb = 0.0
        for axis in range(2, 4):
            count = mean_a = mean_b = 0.0
            for i in range(samples):
                if math.isfinite(a[i, axis] + b[i, axis]):
                    count, mean_a, mean_b = count + 1.0, mean_a + a[i, axis], mean_b + b[i, axis]
            mean_a, mean_b = mean_a / count, mean_b / count
            for i in range(samples):
                x, y = a[i, axis] - mean_a, b[i, axis] - mean_b
                if math.isfinite(x + y):
                    ab, aa, bb = ab + x * y, aa + x * x, bb + y * y
        out[reach] = ab / math.sqrt(aa * bb)
