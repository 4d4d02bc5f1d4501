"""Experiments, replications, comparisons, sweeps and fits: what the `armsim` command calls.

Names load when they are first used, so that the command starts quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
