"""The tables of an experiment file that describe the subject: arm, controller, learner and noise."""

import functools
from typing import Any

import numpy as np

from armsim import Arm, IdealTorque, InputError, SixMuscles, TorqueFilter
from armsim.checks import one_of
from controllers import Controller
from learners.catalog import LEARNERS, UNIT_POWERS
from scenarios.controller_choice import ARM_NOISE, controller_form
from scenarios.experiment import Subject
from scenarios.study.document import Document
from scenarios.study.tables import Form, as_table, chosen, imported, is_import_path, split_kind


def _torque_filter(time_constants: Any) -> TorqueFilter:
    return TorqueFilter(*np.atleast_1d(np.array(time_constants, dtype=float)))


ACTUATORS = {
    "ideal-torque": Form(IdealTorque),
    "torque-filter": Form(_torque_filter),
    "six-muscles": Form(SixMuscles),
}
_PLAIN = {
    "arm": Form(Arm, free=("actuator",)),
    "noise": ARM_NOISE,
    "subject": Form(Subject, hidden=("learner", "controller", "arm", "noise")),
}
_DEFAULT_KINDS = {"controller": "minimum-jerk", "learner": "none"}
PARTS = ("arm", "controller", "learner", "noise", "subject")

_NO_LEARNER = Form(lambda: None)
_LEARNER_METHODS = ("start", "expect", "update", "rest")


@functools.cache
def _built_in_learner(kind: str, rotates: bool) -> Form:
    make = LEARNERS[kind].make
    powers = UNIT_POWERS if rotates and getattr(make, "one_number", False) else {}
    angles, squared = (tuple(name for name in powers if powers[name] == power) for power in (1, 2))
    return Form(make, angles=("generalization", *angles), squared=squared)


def learner_form(kind: Any, rotates: bool, folder: str = ".") -> Form:
    """The keys of a learner. In an experiment that `rotates` the cursor, those in its unit are in degrees."""
    if not is_import_path(kind):
        kind = one_of("learner.kind", kind, ["none", *LEARNERS])
        return _NO_LEARNER if kind == "none" else _built_in_learner(kind, rotates)
    make = imported(kind, folder, "learner.kind")
    if not (isinstance(make, type) and all(hasattr(make, method) for method in _LEARNER_METHODS)):
        raise InputError(f"learner.kind: {kind!r} must name a class with {', '.join(_LEARNER_METHODS)}")
    names = tuple(Form(make).parameters)
    return Form(make, either=names, free=names)


class SubjectReader:
    """Makes the subject that a file describes, or one who differs from it in some numbers.

    `tables` has each of `PARTS` as a table with all its defaults, and `kinds` the controller's and learner's.
    """

    def __init__(self, document: Document, folder: str, rotates: bool = False) -> None:
        tables = {part: document.get(part, {}) for part in PARTS}
        self.kinds = {}
        for part, default in _DEFAULT_KINDS.items():
            self.kinds[part], tables[part] = split_kind(tables[part], part, default)
        self.forms = _PLAIN | {
            "controller": controller_form(self.kinds["controller"], folder),
            "learner": learner_form(self.kinds["learner"], rotates, folder),
        }
        self.tables = {part: self.forms[part].completed(tables[part], part) for part in PARTS}
        kind, table = split_kind(self.tables["arm"].get("actuator", "ideal-torque"), "arm.actuator")
        actuator = chosen(ACTUATORS, kind, "arm.actuator")
        self.tables["arm"]["actuator"] = {"kind": kind} | actuator.completed(table, "arm.actuator")
        self._actuator = actuator.build(table, "arm.actuator")
        self._made = {part: self.make(part, {}) for part in PARTS if part != "subject"}
        if not isinstance(self._made["controller"], Controller):
            raise InputError(f"controller.kind: {self.kinds['controller']} has no method plan")
        self.typical = self.subject({})

    def completed(self) -> Document:
        """The tables as a file would give them."""
        kinds = {part: {"kind": kind} for part, kind in self.kinds.items()}
        return {part: kinds.get(part, {}) | table for part, table in self.tables.items()}

    def make(self, part: str, changes: Document, **others: Any) -> Any:
        if part == "arm":
            others["actuator"] = self._actuator
        return self.forms[part].build(self.tables[part] | as_table(changes, part), part, **others)

    def subject(self, changes: Document) -> Subject:
        """`changes` has a table of new values for some of `PARTS`."""
        parts = {
            part: self.make(part, changes[part]) if part in changes else made
            for part, made in self._made.items()
        }
        if not parts["noise"].table(parts["arm"].states)[0].any():
            parts["noise"] = None
        return self.make("subject", changes.get("subject", {}), **parts)
