"""The controllers that files and flags can name, the built-in ones and a user's own."""

import pkgutil
from typing import Any, Self

import pydantic

from armsim.checks import one_of
from armsim.errors import InputError
from scenarios.settings import Settings
from scenarios.study.tables import Form, imported, is_import_path

_BUILT_IN = {
    "minimum-jerk": (
        "controllers.minimum_jerk:MinimumJerk",
        "The smoothest hand path, followed by inverse dynamics and impedance",
    ),
    "minimum-torque-change": (
        "controllers.open_loop:MinimumTorqueChange",
        "Open-loop commands whose torque changes least",
    ),
    "minimum-effort": (
        "controllers.open_loop:MinimumEffort",
        "Open-loop commands with the least sum of squares",
    ),
    "minimum-variance": (
        "controllers.open_loop:MinimumVariance",
        "Open-loop commands whose noise scatters the hand least, or any mix with effort",
    ),
    "lqg": ("controllers.lqg:LQG", "Optimal feedback on a delayed estimate, for a linear model of the plant"),
    "ilqg": ("controllers.ilqg:ILQG", "Optimal feedback for the nonlinear arm, with torques or muscles"),
}

CONTROLLERS = {name: description for name, (_, description) in _BUILT_IN.items()}


def controller_form(kind: Any, folder: str = ".", key: str = "controller") -> Form:
    """The options of a name in `CONTROLLERS`, or of the class "my_module:MyClass", which may lie in `folder`."""
    if not is_import_path(kind):
        return Form(pkgutil.resolve_name(_BUILT_IN[one_of(f"{key}.kind", kind, _BUILT_IN)][0]))
    make = imported(kind, folder, f"{key}.kind")
    if not callable(make):
        raise InputError(f"{key}.kind: {kind!r} must name a class, not {make!r:.60}")
    return Form(make, free=tuple(Form(make).parameters))


class ControllerChoice(Settings):
    """A controller's `kind` and, beside it, the arguments of its class. A word alone stands for a kind."""

    model_config = pydantic.ConfigDict(extra="allow")

    kind: str = pydantic.Field("minimum-jerk", description='A built-in controller, or "my_module:MyClass".')

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @pydantic.model_validator(mode="after")
    def _check_built_in(self) -> Self:
        if not is_import_path(self.kind):
            one_of("controller", self.kind, _BUILT_IN)
            self.build(key=self.kind)
        return self

    def build(self, folder: str = ".", key: str = "controller") -> Any:
        """The controller. A user's module is on Python's path or in `folder`; errors begin with `key`."""
        controller = controller_form(self.kind, folder, key).build(self.model_extra, key)
        if not (hasattr(controller, "plan") or hasattr(controller, "simulate")):
            raise InputError(f"{key}: {self.kind} has no method plan(plant, reach, expected)")
        return controller
