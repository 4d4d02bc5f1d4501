"""Learners: each turns what happened on a trial into what to expect on the next."""

from learners.base import Context, Learner, Observation
from learners.source_estimator import SourceEstimator

__all__ = ["Context", "Learner", "Observation", "SourceEstimator"]
