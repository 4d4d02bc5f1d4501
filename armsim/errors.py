"""The errors that armsim raises on purpose. Each names its cause in one line."""


class ArmsimError(Exception):
    """The base of them all."""


class InputError(ArmsimError, ValueError):
    """A value, shape, name or file that cannot be used."""


class TooLargeError(InputError, MemoryError):
    """A job past a stated limit, or past the memory that is free."""


class SelectionError(InputError, IndexError):
    """An index that picks no reach of a batch."""


class DivergenceError(ArmsimError, RuntimeError):
    """A simulation whose state ran away."""


class ConvergenceError(ArmsimError, RuntimeError):
    """A solver that did not reach its answer."""
