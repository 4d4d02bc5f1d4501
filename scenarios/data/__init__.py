"""Reading a lab's own data: tables of trials, and recorded movements."""

from scenarios.data.recordings import Recordings, force_compensation, read_trajectories
from scenarios.data.series import Series, Trials
from scenarios.data.trials import read_trials

__all__ = ["Recordings", "Series", "Trials", "force_compensation", "read_trajectories", "read_trials"]
