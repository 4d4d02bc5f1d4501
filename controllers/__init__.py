"""Controllers: each turns a task and what the subject expects into a `Policy`."""

from controllers.base import Controller
from controllers.ilqg import ILQG
from controllers.ilqg_solution import ILQGSolution
from controllers.lqg import LQG
from controllers.lqg_problem import LQGProblem
from controllers.lqg_solver import LQGSolution, solve_lqg
from controllers.minimum_jerk import MinimumJerk
from controllers.open_loop import MinimumEffort, MinimumTorqueChange, MinimumVariance
from controllers.recruitment import force_shares, recruit

__all__ = [
    "ILQG", "LQG", "Controller", "ILQGSolution", "LQGProblem", "LQGSolution", "MinimumEffort",
    "MinimumJerk", "MinimumTorqueChange", "MinimumVariance", "force_shares", "recruit", "solve_lqg",
]  # fmt: skip
