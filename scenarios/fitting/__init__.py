"""Fitting models of trial-by-trial learning to people."""

from scenarios.fitting.results import Fits
from scenarios.fitting.study import fit

__all__ = ["Fits", "fit"]
