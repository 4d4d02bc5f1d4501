"""Controllers: each turns a task and what the subject expects into a `Policy`."""

from controllers.base import Controller
from controllers.minimum_jerk import MinimumJerk

__all__ = ["Controller", "MinimumJerk"]
