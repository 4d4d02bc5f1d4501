"""armsim beside itself: threads, the cost of each feature, growth with size, and the processor's peak."""

import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

from armsim import (
    BasisField,
    Channel,
    CurlField,
    CustomField,
    InertialField,
    JointViscousField,
    Noise,
    Pulse,
    Reach,
    StiffnessField,
    simulate,
)
from benchmarks.harness import Row, best_time, print_rows
from benchmarks.reaches import ARM, JERK, START, moves
from learners import SourceEstimator
from scenarios import Experiment, Phase, Subject, run_experiment

# Counted in the integrator's compiled inner loop: fused multiply-adds, and the other operations.
FLOPS_PER_STEP = 2 * 231 + 131


def _drag(t: float, x: float, y: float, vx: float, vy: float) -> tuple[float, float]:
    return -20 * vx * abs(vx), -20 * vy * abs(vy)


def _features() -> list[Row]:
    reach, curl = Reach(START, START + moves(4096)), CurlField()
    policy = JERK.plan(ARM, reach)

    def seconds(field: Any = curl, dt: float = 0.005, **options: Any) -> float:
        return best_time(lambda: simulate(ARM, policy, field, 1.0, dt, **options))

    mix = (
        curl
        + JointViscousField(-0.1 * np.eye(2))
        + StiffnessField(-50 * np.eye(2), START)
        + InertialField(1.0)
    )
    grid = np.stack(np.meshgrid(*[np.linspace(-0.4, 0.4, 5)] * 2), axis=-1).reshape(-1, 2)
    plain = seconds()
    features = {
        "Motor and sensory noise": (seconds(noise=Noise(0.1, 0.1, 0.002, 0.01), seed=0), 0.5),
        "A channel": (seconds(curl + Channel(reach.start, reach.target)), 0.5),
        "Five fields at once": (seconds(mix + Pulse([5, 0], 0.2, 0.05)), 0.5),
        "A user's own field": (seconds(CustomField(_drag)), None),
        "25 basis functions": (seconds(BasisField(grid, 0.15, -grid)), None),
    }
    one, two = (seconds(dt=0.001, every="end", workers=workers) for workers in (1, 2))
    square = np.ones((1500, 1500))
    peak = 2 * 1500**3 / best_time(lambda: square @ square)
    rate = FLOPS_PER_STEP * 4096 * 1000 / two
    return [
        Row("Two threads", two, "one thread", one, 1.7),
        *(
            Row(f"{name}, at 5 ms", time, "a curl alone", plain, target)
            for name, (time, target) in features.items()
        ),
        Row(
            "The kernel's arithmetic",
            two,
            "BLAS's rate",
            two * rate / peak,
            None,
            f"{rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s",
        ),
    ]


def _growth(name: str, work: Callable[[int], object], size: int) -> Row:
    seconds, memory = [], []
    for count in size, 10 * size:
        seconds.append(best_time(lambda count=count: work(count), 0))
        tracemalloc.start()
        work(count)
        memory.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return Row(
        f"{10 * size:,} {name}",
        seconds[1],
        f"10 runs of {size:,}",
        10 * seconds[0],
        0.8,
        f"{memory[1] / memory[0]:.1f}x the memory",
    )


def _learn(trials: int, subjects: int) -> object:
    experiment = Experiment([Phase("curl", trials, field=CurlField())])
    return run_experiment(experiment, Subject(SourceEstimator(), noise=Noise(0.1)), subjects)


def measure() -> list[Row]:
    return [
        *_features(),
        _growth(
            "reaches",
            lambda n: simulate(ARM, JERK.plan(ARM, Reach(START, START + moves(n))), CurlField()),
            4096,
        ),
        _growth("trials", lambda n: _learn(n, 8), 500),
        _growth("subjects", lambda n: _learn(50, n), 64),
    ]


if __name__ == "__main__":
    print_rows(measure())
