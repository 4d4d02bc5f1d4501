"""A plain NumPy arm, written from the textbook equations, that shares no code with the package."""

from itertools import pairwise

import numpy as np
from scipy.integrate import solve_ivp


class Twin:
    def __init__(self, arm):
        self.l1, self.l2 = arm.lengths
        self.arm, self.side = arm, 1 if arm.side == "right" else -1

    def points(self, q):
        """The Jacobians, and the J-dot terms per squared link speed, of the two centres and the hand."""
        upper, fore = (np.array([self.side * np.cos(a), np.sin(a)]) for a in (q[0], q[0] + q[1]))
        d_upper, d_fore = (np.array([-self.side * np.sin(a), np.cos(a)]) for a in (q[0], q[0] + q[1]))
        (c1, c2), l1, l2 = self.arm.centers_of_mass, self.l1, self.l2
        return [
            (np.column_stack([a * d_upper + b * d_fore, b * d_fore]), np.column_stack([a * upper, b * fore]))
            for a, b in [(c1, 0), (l1, c2), (l1, l2)]
        ]

    def hand(self, q):
        return self.points(q)[2][1].sum(axis=1) + self.arm.shoulder

    def terms(self, q, qd):
        """M, the passive torque, J and (dJ/dt) qd, by d'Alembert's principle."""
        (i1, i2), squares = self.arm.inertias, np.array([qd[0], qd[0] + qd[1]]) ** 2
        mass, passive = np.array([[i1 + i2, i2], [i2, i2]]), np.array(self.arm.viscosity) @ qd
        for m, (jacobian, links) in zip([*self.arm.masses, self.arm.payload], self.points(q)):
            mass, passive = mass + m * jacobian.T @ jacobian, passive - m * jacobian.T @ links @ squares
        return mass, passive, jacobian, -links @ squares

    def angles(self, hand):
        x, y = (hand - self.arm.shoulder) * [self.side, 1]
        elbow = np.arccos((x * x + y * y - self.l1**2 - self.l2**2) / (2 * self.l1 * self.l2))
        return np.array(
            [np.arctan2(y, x) - np.arctan2(self.l2 * np.sin(elbow), self.l1 + self.l2 * np.cos(elbow)), elbow]
        )

    def minimum_jerk(self, start, target, duration, t):
        s, step = min(t / duration, 1), target - start
        q = self.angles(start + step * (10 * s**3 - 15 * s**4 + 6 * s**5))
        qd = np.linalg.solve(self.points(q)[2][0], step * 30 * (s - s * s) ** 2 / duration)
        mass, passive, jacobian, inward = self.terms(q, qd)
        qdd = np.linalg.solve(jacobian, step * 60 * s * (1 - s) * (1 - 2 * s) / duration**2 - inward)
        return q, qd, mass @ qdd + passive

    def reach(
        self, controller, start, target, duration, times, force, breaks=(), inertia=0.0, joint_viscosity=0.0
    ):
        """The hand's path under `force(t, x, v)`. The solver restarts at each break."""
        stiffness, damping, inertia = (
            np.array(controller.stiffness),
            np.array(controller.damping),
            inertia * np.ones((2, 2)),
        )

        def rate(t, state, begin, end):
            q, qd = state[:2], state[2:]
            wanted, wanted_speed, torque = self.minimum_jerk(start, target, duration, t)
            mass, passive, jacobian, inward = self.terms(q, qd)
            torque = torque + stiffness @ (wanted - q) + damping @ (wanted_speed - qd) - passive
            push = (
                force(np.clip(t, begin + 1e-12, end - 1e-12), self.hand(q), jacobian @ qd) - inertia @ inward
            )
            torque += jacobian.T @ push + (joint_viscosity * np.ones((2, 2))) @ qd
            return np.concatenate([qd, np.linalg.solve(mass + jacobian.T @ inertia @ jacobian, torque)])

        state, hands = np.concatenate([self.angles(start), [0, 0]]), np.empty((len(times), 2))
        edges = sorted({0, times[-1], *(t for t in (duration, *breaks) if 0 < t < times[-1])})
        for span in pairwise(edges):
            solution = solve_ivp(
                rate, span, state, "LSODA", args=span, rtol=1e-11, atol=1e-12, dense_output=True
            )
            for i in np.flatnonzero((times >= span[0]) & (times <= span[1])):
                hands[i] = self.hand(solution.sol(times[i]))
            state = solution.y[:, -1]
        return hands
