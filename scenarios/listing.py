"""What there is to choose from, by the names that files and flags use."""

import inspect

import pandas as pd

from armsim.checks import one_of
from learners.catalog import LEARNERS
from scenarios.controller_choice import CONTROLLERS, controller_form
from scenarios.replication import find_replication, replication_names
from scenarios.study.subject import learner_form
from scenarios.study.tables import Form
from scenarios.study.world import FIELDS

GROUPS = ("replications", "controllers", "learners", "fields")


def _row(name: str, group: str) -> tuple[str, str, str]:
    if group == "replications":
        replication = find_replication(name)
        return name, replication.title, ", ".join(replication.settings.model_fields)
    form: Form
    if group == "controllers":
        form, description = controller_form(name), CONTROLLERS[name]
    elif group == "learners":
        form, description = learner_form(name, rotates=False), LEARNERS[name].description
    else:
        form = FIELDS[name]
        description = str(inspect.getdoc(form.make)).splitlines()[0].replace("`", "").removesuffix(".")
    return name, description, ", ".join(form.keys)


def listing(group: str) -> pd.DataFrame:
    """The name, a description and the keys of each member of one of `GROUPS`."""
    names = dict(zip(GROUPS, (replication_names(), CONTROLLERS, LEARNERS, FIELDS)))[
        one_of("list", group, GROUPS)
    ]
    return pd.DataFrame([_row(name, group) for name in names], columns=["name", "description", "keys"])
