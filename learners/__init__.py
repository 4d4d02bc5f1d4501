"""Learners: each turns what happened on a trial into what to expect on the next."""

from learners.base import Context, Learner, Observation
from learners.cue_integration import integrate_cues
from learners.custom_rule import CustomRule
from learners.kalman_learners import KalmanLearner, ManyTimescales, Recalibration
from learners.linear_gaussian import LinearGaussian
from learners.one_number import History, OneNumberLearner
from learners.source_estimator import SourceEstimator
from learners.state_space import LMS, StateSpace, Strategy
from learners.velocity_bases import VelocityBases

__all__ = [
    "LMS", "Context", "CustomRule", "History", "KalmanLearner", "Learner", "LinearGaussian", "ManyTimescales",
    "Observation", "OneNumberLearner", "Recalibration", "SourceEstimator", "StateSpace", "Strategy",
    "VelocityBases", "integrate_cues",
]  # fmt: skip
