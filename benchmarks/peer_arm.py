"""Workload W1 for the peers, written once for any array library `xp` (NumPy, JAX, CasADi or PyTorch).

W1: plan a 10 cm minimum-jerk reach of 0.65 s in a random direction, then integrate it for 1 s in the hand
field of Shadmehr & Mussa-Ivaldi (1994), with 1,000 Runge-Kutta steps of 1 ms, keeping every state.
"""

import math
from typing import Any

L1, L2, M1, M2, C1, C2, I1, I2 = 0.33, 0.34, 1.93, 1.52, 0.165, 0.19, 0.0141, 0.0188
A3 = I2 + M2 * C2**2
A1, A2 = I1 + M1 * C1**2 + M2 * L1**2 + A3, M2 * L1 * C2
K, V, B = (15.0, 6.0, 6.0, 16.0), (2.3, 0.9, 0.9, 2.4), (-10.1, -11.2, -11.2, 11.1)
POSTURE, DURATION, DISTANCE = (math.radians(15), math.radians(85)), 0.65, 0.1


def hand(xp: Any, q1: Any, q2: Any) -> tuple[Any, Any]:
    return L1 * xp.cos(q1) + L2 * xp.cos(q1 + q2), L1 * xp.sin(q1) + L2 * xp.sin(q1 + q2)


START = hand(math, *POSTURE)


def times(m: Any, x: Any, y: Any) -> tuple[Any, Any]:
    return m[0] * x + m[1] * y, m[2] * x + m[3] * y


def field_torque(j: Any, w1: Any, w2: Any, hand_field: Any, joint_field: Any) -> tuple[Any, Any]:
    t1, t2 = times((j[0], j[2], j[1], j[3]), *times(hand_field, *times(j, w1, w2)))
    if joint_field is None:
        return t1, t2
    u1, u2 = times(joint_field, w1, w2)
    return t1 + u1, t2 + u2


def drive(
    xp: Any, t: Any, dx: Any, dy: Any, hand_field: Any = None, joint_field: Any = None
) -> tuple[Any, Any]:
    """The plan at time t: feedforward torque + K q* + V qd*, less that of any expected field."""
    s = xp.fmin(t / DURATION, 1.0)
    share = s**3 * (10 + s * (6 * s - 15))
    rate, push = 30 * (s * (1 - s)) ** 2 / DURATION, 60 * s * (1 - s) * (1 - 2 * s) / DURATION**2
    x, y = START[0] + dx * share, START[1] + dy * share
    squared = x * x + y * y
    c2 = (squared - L1**2 - L2**2) / (2 * L1 * L2)
    s2 = xp.sqrt(1 - c2 * c2)
    c1, s1 = (x * (L1 + L2 * c2) + y * L2 * s2) / squared, (y * (L1 + L2 * c2) - x * L2 * s2) / squared
    q1, q2, ex, ey = xp.atan2(s1, c1), xp.atan2(s2, c2), x - L1 * c1, y - L1 * s1
    inverse = tuple(entry / (L1 * L2 * s2) for entry in (ex, ey, -x, -y))
    w1, w2 = times(inverse, dx * rate, dy * rate)
    fore = (w1 + w2) ** 2
    a1, a2 = times(inverse, dx * push + L1 * c1 * w1**2 + ex * fore, dy * push + L1 * s1 * w1**2 + ey * fore)
    t1 = (A1 + 2 * A2 * c2) * a1 + (A3 + A2 * c2) * a2 - A2 * s2 * w2 * (2 * w1 + w2)
    t2 = (A3 + A2 * c2) * a1 + A3 * a2 + A2 * s2 * w1**2
    if hand_field is not None:
        f1, f2 = field_torque((-y, -ey, x, ex), w1, w2, hand_field, joint_field)
        t1, t2 = t1 - f1, t2 - f2
    (k1, k2), (v1, v2) = times(K, q1, q2), times(V, w1, w2)
    return t1 + k1 + v1, t2 + k2 + v2


def rates(xp: Any, state: Any, planned: Any, hand_field: Any = B, joint_field: Any = None) -> tuple[Any, ...]:
    q1, q2, w1, w2 = state
    s1, c1, s12, c12 = xp.sin(q1), xp.cos(q1), xp.sin(q1 + q2), xp.cos(q1 + q2)
    s2, c2 = c1 * s12 - s1 * c12, c1 * c12 + s1 * s12
    f1, f2 = field_torque(
        (-L1 * s1 - L2 * s12, -L2 * s12, L1 * c1 + L2 * c12, L2 * c12), w1, w2, hand_field, joint_field
    )
    (k1, k2), (v1, v2) = times(K, q1, q2), times(V, w1, w2)
    t1 = planned[0] - k1 - v1 + f1 + A2 * s2 * w2 * (2 * w1 + w2)
    t2 = planned[1] - k2 - v2 + f2 - A2 * s2 * w1 * w1
    m11, m12 = A1 + 2 * A2 * c2, A3 + A2 * c2
    scale = 1 / (m11 * A3 - m12 * m12)
    return w1, w2, (A3 * t1 - m12 * t2) * scale, (m11 * t2 - m12 * t1) * scale


def step(xp: Any, state: Any, plans: Any, h: float, *fields: Any) -> tuple[Any, ...]:
    """One Runge-Kutta step. `plans` is the drive at its start, middle and end."""
    k1 = rates(xp, state, plans[0], *fields)
    k2 = rates(xp, [x + h / 2 * k for x, k in zip(state, k1)], plans[1], *fields)
    k3 = rates(xp, [x + h / 2 * k for x, k in zip(state, k2)], plans[1], *fields)
    k4 = rates(xp, [x + h * k for x, k in zip(state, k3)], plans[2], *fields)
    return tuple(x + h / 6 * (a + 2 * (b + c) + d) for x, a, b, c, d in zip(state, k1, k2, k3, k4))
