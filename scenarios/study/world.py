"""The fields and the phases of an experiment file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from armsim import Field, InputError, fields
from armsim.checks import one_of
from armsim.errors import TooLargeError
from armsim.field import NO_FIELD
from scenarios.experiment import Experiment, Phase, Probe, Targets
from scenarios.study.document import Document, inside, name_of
from scenarios.study.tables import Form, as_table, blaming, chosen, imported, split_kind

MOST_PHASES = 10_000


def _counterbalanced(fields: list[Field]) -> Field:
    """Several fields, of which subject k meets number k modulo their count."""
    return Field.stack(fields)


FIELDS = {
    "curl": Form(fields.CurlField),
    "viscous": Form(fields.ViscousField),
    "joint-viscous": Form(fields.JointViscousField),
    "stiffness": Form(fields.StiffnessField),
    "inertial": Form(fields.InertialField),
    "constant": Form(fields.ConstantForce),
    "pulse": Form(fields.Pulse),
    "channel": Form(fields.Channel),
    "basis": Form(fields.BasisField),
    "custom": Form(fields.CustomField, free=("function",)),
    "counterbalanced": Form(_counterbalanced, free=("fields",)),
}

_IN_EITHER_UNIT = ("clamp", "blur", "aim")  # angles if the experiment rotates the cursor
_PHASE = Form(
    Phase,
    angles=("rotation", "posture"),
    either=_IN_EITHER_UNIT,
    free=("targets", "field", "channel", "probes"),
)
_TARGETS = Form(Targets, either=("directions",))
TIMING = Form(Experiment, hidden=("phases",))


@dataclass(frozen=True)
class FieldReader:
    """Reads fields that may go by the names in `named`, or have functions in the modules in `folder`."""

    named: Mapping[str, Field]
    folder: str

    def read(self, value: Any, key: str) -> Field:
        """A field from a table, a name, or a list of either, which add. A name's "-" reverses the field."""
        if isinstance(value, list):
            parts = [self.read(part, inside(key, number)) for number, part in enumerate(value, 1)]
            with blaming(key):
                return sum(parts, NO_FIELD)
        if isinstance(value, str):
            name = one_of(key, value.removeprefix("-"), [*self.named, "none", *FIELDS])
            field = self.named.get(name, NO_FIELD if name == "none" else None)
            if field is None:
                field = self.read({"kind": name}, key)
            return -field if value.startswith("-") else field
        kind, table = split_kind(value, key)
        form, gain = chosen(FIELDS, kind, key), _GAIN.build({"gain": table.pop("gain", 1.0)}, key)
        arguments = form.arguments(table, key)
        if "function" in arguments:
            arguments["function"] = imported(arguments["function"], self.folder, f"{key}.function")
        if "fields" in arguments:
            arguments["fields"] = [self.read(*item) for item in _items(table["fields"], f"{key}.fields")]
        field = form.call(arguments, key)
        with blaming(key):
            return field * gain


_GAIN = Form(lambda gain: gain)


def _items(value: Any, key: str) -> list[tuple[Any, str]]:
    """The items of a list with their keys: the name where that is enough, or else the number."""
    if not isinstance(value, list):
        raise InputError(f"{key} must be a list, not {value!r:.60}")
    if len(value) > MOST_PHASES:
        raise TooLargeError(f"{key} may have at most {MOST_PHASES:,} items, not {len(value):,}")
    names = [name_of(item) for item in value]
    repeated = len(set(names)) < len(names)
    return [
        (item, inside(key, name if name and not repeated else number))
        for number, (item, name) in enumerate(zip(value, names), 1)
    ]


def read_experiment(
    phases: Any, every_phase: Document, named_fields: Document, timing: Document, folder: str
) -> Experiment:
    """The experiment that these parts of a file describe."""
    named: dict[str, Field] = {}
    reader = _PhaseReader(FieldReader(named, folder), {})
    for name, value in named_fields.items():
        named[name] = reader.fields.read(value, f"fields.{name}")
    shared = reader.arguments(every_phase, "every_phase")
    made = [reader.phase(table, key, shared) for table, key in _items(phases, "phases")]
    experiment = TIMING.call(TIMING.arguments(timing, "timing") | {"phases": made}, "")
    reader.require_units(experiment.kinds[0])
    return experiment


@dataclass(frozen=True)
class _PhaseReader:
    fields: FieldReader
    units: dict[str, bool]  # the keys of `_IN_EITHER_UNIT` that were read, and whether they were in degrees

    def arguments(self, table: Any, key: str) -> dict[str, Any]:
        arguments = _PHASE.arguments(table, key)
        for written, value in table.items():
            if written.removesuffix("_deg") in _IN_EITHER_UNIT and value:
                self.units[inside(key, written)] = written.endswith("_deg")
        if "field" in table:
            arguments["field"] = self.fields.read(table["field"], f"{key}.field")
        if "targets" in table:
            arguments["targets"] = _targets(table["targets"], f"{key}.targets")
        if "probes" in table:
            arguments["probes"] = [self._probe(*item) for item in _items(table["probes"], f"{key}.probes")]
        return arguments

    def phase(self, table: Any, key: str, shared: dict[str, Any]) -> Phase:
        own = self.arguments(table, key)
        if own.keys() & {"posture", "center"}:
            shared = shared | {"posture": None, "center": None}
        try:
            return _PHASE.call(shared | own, key)
        except InputError as error:  # the key already names the phase
            raise InputError(str(error).replace(f"phase {own.get('name')!r}: ", "", 1)) from None

    def _probe(self, table: Any, key: str) -> Probe:
        arguments = self.arguments(table, key)
        with blaming(key):
            if not arguments.keys() >= {"name", "trials"}:
                raise InputError("a probe needs the keys 'name' and 'trials'")
            return Probe(**arguments)

    def require_units(self, kind: str) -> None:
        for key, in_degrees in self.units.items():
            if kind == "rotation" and not in_degrees:
                raise InputError(f"{key} is an angle in this experiment; give it in degrees, as {key}_deg")
            if kind != "rotation" and in_degrees:
                raise InputError(f"{key}: this experiment's perturbation is a {kind}, so drop the _deg")


def _targets(value: Any, key: str) -> Targets:
    if not isinstance(as_table(value, key).get("directions", 1), int):
        raise InputError(f"{key}.directions is a count; give angles as directions_deg")
    return _TARGETS.build(value, key)
