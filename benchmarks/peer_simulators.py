"""W1 in each peer. A builder takes the batch size and the count of steps, and does all compiling.

It returns a function from (n, 2) displacements to (n, steps, 4) states, at every step but time 0.
"""

import contextlib
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks import peer_arm as arm

Simulator = Callable[[np.ndarray], np.ndarray]
THREADS = ThreadPoolExecutor(2)
REST = (*arm.POSTURE, 0.0, 0.0)


def with_casadi(size: int, steps: int, threads: int = 2) -> Simulator:
    """`mapaccum` over steps and `map` over reaches, compiled with -O3 -march=native, writing into NumPy."""
    import casadi

    h, carried, (t, dx, dy) = (
        1 / steps,
        casadi.SX.sym("x", 6),
        casadi.vertsplit(given := casadi.SX.sym("p", 3)),
    )
    *state, first, second = casadi.vertsplit(carried)  # the end of one step's plan starts the next one's
    plans = (first, second), arm.drive(casadi, t + h / 2, dx, dy), arm.drive(casadi, t + h, dx, dy)
    one = casadi.Function(
        "step", [carried, given], [casadi.cse(casadi.vertcat(*arm.step(casadi, state, plans, h), *plans[2]))]
    )
    move = casadi.MX.sym("move", 2)
    clock = casadi.vertcat(casadi.DM(np.arange(steps) * h).T, casadi.repmat(move, 1, steps))
    states = one.mapaccum("all", steps, {"base": -1} if steps < 10 else {})(
        [*REST, *arm.drive(np, 0.0, 0.0, 0.0)], clock
    )
    options = {
        "jit": True,
        "compiler": "shell",
        "jit_options": {"flags": ["-O3", "-march=native"]},
        "jit_cleanup": False,
    }
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        options["jit_options"]["cleanup"] = False  # type: ignore[index]
        reach = casadi.Function("reach", [move], [states[:4, :]], options)
    buffer, evaluate = (reach.map(size, "thread", threads) if size > 1 else reach).buffer()

    def run(moves: np.ndarray) -> np.ndarray:
        out = np.empty((size, steps, 4))
        buffer.set_arg(0, memoryview(moves))
        buffer.set_res(0, memoryview(out))
        evaluate()
        return out

    return run


def load_jax() -> Any:
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def jax_reach(
    jax: Any, move: Any, steps: int, expected: Any = (), actual: Any = (), fused: bool = False
) -> Any:
    """(steps, 4, ...) states. The whole plan is one vectorised call, and only the steps are scanned.

    One `fused` expression for a step is fastest for a single reach. For a batch XLA then recomputes the early
    stages for every output, and keeping each stage's rates is many times faster.
    """
    xp, h = jax.numpy, 1 / steps
    time = (xp.arange(2 * steps + 1) * (h / 2)).reshape(-1, *[1] * xp.ndim(move[0]))
    plan = xp.stack(arm.drive(xp, time, *move, *expected), axis=1)
    tableau = h * xp.array([0, 0.5, 0.5, 1]), h / 6 * xp.array([1, 2, 2, 1])

    def advance(state: Any, plans: Any) -> Any:
        def stage(carried: Any, given: Any) -> Any:
            rate = xp.stack(arm.rates(xp, state + given[0] * carried[0], given[2], *actual))
            return (rate, carried[1] + given[1] * rate), None

        if fused:
            following = xp.stack(arm.step(xp, state, plans, h, *actual))
        else:
            drives = xp.stack([plans[0], plans[1], plans[1], plans[2]])
            following = jax.lax.scan(stage, (0 * state, state), (*tableau, drives), unroll=True)[0][1]
        return following, following

    start = xp.stack([xp.full_like(move[0], value) for value in REST])
    return jax.lax.scan(advance, start, (plan[:-1:2], plan[1::2], plan[2::2]))[1]


def with_jax(size: int, steps: int) -> Simulator:
    """Slices of a batch on two threads, which is faster than leaving the threads to XLA."""
    jax = load_jax()
    compiled = jax.jit(lambda moves: jax_reach(jax, moves.T, steps, fused=size == 1))

    def run(moves: np.ndarray) -> np.ndarray:
        return np.asarray(compiled(moves)).transpose(2, 0, 1)

    return (
        run
        if size == 1
        else lambda moves: np.concatenate(list(THREADS.map(run, np.array_split(moves, size // 256))))
    )


def with_scipy(size: int, steps: int, tolerance: float = 1e-9) -> Simulator:
    from scipy.integrate import odeint

    def rates(state: np.ndarray, t: float, dx: float, dy: float) -> Any:
        return arm.rates(_Scalars, state.tolist(), arm.drive(_Scalars, t, dx, dy))

    time = np.linspace(0, 1, steps + 1)
    options = {"rtol": tolerance, "atol": tolerance}
    return lambda moves: np.array(
        [odeint(rates, REST, time, tuple(move), **options)[1:] for move in moves.tolist()]
    )


class _Scalars:
    """Python's own functions, which are faster than NumPy's on single numbers."""

    from math import atan2, cos, sin, sqrt

    fmin = min


_MUJOCO_ARM = """
<mujoco>
  <option timestep="{step}" integrator="RK4" gravity="0 0 0"><flag constraint="disable"/></option>
  <default><general biastype="affine"/></default>
  <worldbody>
    <site name="base"/>
    <body>
      <joint name="s"/><inertial pos="{a.C1} 0 0" mass="{a.M1}" diaginertia="{a.I1} {a.I1} {a.I1}"/>
      <body pos="{a.L1} 0 0">
        <joint name="e"/><inertial pos="{a.C2} 0 0" mass="{a.M2}" diaginertia="{a.I2} {a.I2} {a.I2}"/>
        <site name="hand" pos="{a.L2} 0 0"/>
      </body>
    </body>
  </worldbody>
  <tendon>{tendons}</tendon>
  <actuator><motor joint="s"/><motor joint="e"/>{actuators}</actuator>
</mujoco>
"""


def with_mujoco(size: int, steps: int) -> Simulator:
    """`rollout` on two threads. Impedance and field are actuators along their eigenvectors, not callbacks."""
    import mujoco
    from mujoco import rollout

    tendons = actuators = ""
    for name, matrix, bias in ("k", arm.K, "0 {} 0"), ("v", arm.V, "0 0 {}"):
        values, vectors = np.linalg.eigh(np.reshape(matrix, (2, 2)))
        for i, (a, b) in enumerate(vectors.T):
            joints = f'<joint joint="s" coef="{a}"/><joint joint="e" coef="{b}"/>'
            tendons += f'<fixed name="{name}{i}">{joints}</fixed>'
            actuators += f'<general tendon="{name}{i}" biasprm="{bias.format(-values[i])}"/>'
    values, vectors = np.linalg.eigh(np.reshape(arm.B, (2, 2)))
    for value, (a, b) in zip(values, vectors.T):
        actuators += f'<general site="hand" refsite="base" gear="{a} {b} 0 0 0 0" biasprm="0 0 {value}"/>'
    description = _MUJOCO_ARM.format(step=1 / steps, a=arm, tendons=tendons, actuators=actuators)
    model = mujoco.MjModel.from_xml_string(description)
    workers = [mujoco.MjData(model) for _ in range(min(size, 2))]

    def run(moves: np.ndarray) -> np.ndarray:
        control = np.zeros((size, steps, model.nu))
        control[..., 0], control[..., 1] = arm.drive(
            np, (np.arange(steps) + 0.5) / steps, moves[:, :1], moves[:, 1:]
        )
        return rollout.rollout(model, workers, np.array([0.0, *REST]), control, persistent_pool=True)[0][
            ..., 1:
        ]

    return run


def with_motornet(size: int, steps: int) -> Simulator:
    """Its skeleton, with its own Euler steps in float32."""
    import motornet
    import torch

    skeleton = motornet.skeleton.TwoDofArm(
        m1=arm.M1, m2=arm.M2, l1g=arm.C1, l2g=arm.C2, i1=arm.I1, i2=arm.I2, l1=arm.L1, l2=arm.L2
    )
    skeleton.build(
        timestep=1 / steps,
        pos_lower_bound=[-9, -9],
        pos_upper_bound=[9, 9],
        vel_lower_bound=[-99, -99],
        vel_upper_bound=[99, 99],
    )
    gains = torch.tensor(
        np.hstack([np.reshape(arm.K, (2, 2)), np.reshape(arm.V, (2, 2))]).T, dtype=torch.float32
    )
    field = torch.tensor(arm.B).reshape(2, 2).T

    @torch.inference_mode()
    def run(moves: np.ndarray) -> np.ndarray:
        plan = np.stack(arm.drive(np, np.arange(steps)[:, None] / steps, *moves.T), axis=-1)
        state, states = torch.tensor([REST] * size), []
        for planned in torch.tensor(plan, dtype=torch.float32):
            load = skeleton.joint2cartesian(state)[:, 2:] @ field
            state = skeleton.integrate(1 / steps, skeleton.ode(planned - state @ gains, state, load), state)
            states.append(state)
        return torch.stack(states, dim=1).numpy()

    return run
