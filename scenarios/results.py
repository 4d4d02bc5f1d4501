"""What running an experiment returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from armsim import InputError, Trajectories

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    """A cohort's run through an experiment.

    Attributes
    ----------
    trials
        A row for each subject and trial, subject by subject, in SI units and radians.
    history
        The learner's arrays by name, each (subjects, trials, ...). "mean" is its estimate before each trial.
    paths
        The hand's movements, if they were kept, in the order of the rows `path_rows` of `trials`.
    """

    trials: "pd.DataFrame"
    history: dict[str, np.ndarray]
    seed: int
    paths: Trajectories | None = None
    path_rows: np.ndarray | None = None

    def __repr__(self) -> str:
        size = f"{self.trials['subject'].nunique()} subjects, {self.trials['trial'].max()} trials"
        return f"<Results: {size}{f', {len(self.paths)} paths' if self.paths else ''}>"

    def to_frame(self) -> "pd.DataFrame":
        return self.trials

    def paths_of(self, rows: Any) -> Trajectories:
        """The movements of some rows of `trials`, such as `results.trials.query("condition == 'catch'")`."""
        if self.paths is None or self.path_rows is None or not np.isin(rows.index, self.path_rows).all():
            raise InputError("those trials' paths were not kept; run with paths=True, or name their phases")
        return self.paths[np.searchsorted(self.path_rows, rows.index)]
