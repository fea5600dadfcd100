"""What the jobs of the `demographics` and `cotraining` flows share."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

from pydantic import Field, FiniteFloat, model_validator

from wayfolk.jobs.inputs import Input, Inputs
from wayfolk.jobs.job import Job
from wayfolk.jobs.settings import suggest
from wayfolk.schemas import (
    DURATION,
    OTHER,
    PERSON,
    TIME,
    Codes,
    Column,
    Schema,
    fold_header,
    optional,
)

EVENTS = Codes(
    {
        "start": r"^(start|open|launch|resume)(e?d)?$|to foreground|^foreground$|activity resumed",
        "stop": r"^(stop|stopped|end|closed?|paused?)$|to background|^background$|activity paused",
    },
    rest=OTHER,
    telling=r"foreground|background|activity (resumed|paused)|^(stop|closed?|paused?)$",
)
_RESERVED = {"personid", "basis", "labelpriority", "asof", "modelversion"}


class AppInputs(Inputs):
    """The people, and the apps that they have or use."""

    people: Input
    """`person_id`, the targets (empty where unknown), and any other columns as features."""
    installs: Input | None = None
    """`person_id` and `app_id`: one app a row, or a joined list in one cell."""
    usage: Input | None = None
    """`person_id`, `app_id`, `start`, and perhaps `end`, `duration_s`, `launches` or `kind`."""
    apps: Input | None = None
    """`app_id` and `category`. An app may have several: in rows, in columns or as a list."""
    answers: Input | None = None
    """More labels: `person_id` and the targets, such as to_label.csv once it is filled in."""

    @model_validator(mode="after")
    def _know_some_apps(self) -> Self:
        if self.installs is None and self.usage is None:
            raise ValueError("give [inputs.installs], [inputs.usage] or both.")
        return self


class AppsJob(Job):
    """Attributes of people from the apps that they have and use."""

    inputs: AppInputs
    """The files to read."""
    targets: list[str] = Field(["sex", "age"], min_length=1, max_length=20)
    """The columns of `people` to predict. A target's values are its classes."""
    bands: dict[str, list[FiniteFloat]] = Field(default={})
    """Cuts a numeric target into classes. Each number starts a band: age = [23, 30, 40, 50]."""

    def schemas(self, scoring: bool) -> dict[str, Schema]:
        label = Column("label", nullable=True, keeps_spelling=True)
        targets = {} if scoring else dict.fromkeys(self.targets, label)
        session = {"person_id": PERSON, "app_id": Column("key"), "start": TIME}
        session["end"] = optional("time", lenient=True)
        session["duration_s"] = DURATION
        session["launches"] = optional("amount", lenient=True)
        session["kind"] = optional("coded", "event_type", codes=EVENTS)
        installs = {"person_id": PERSON, "app_id": Column("keys", nullable=True)}
        answered = {name: replace(label, required=False) for name in targets}
        one_of = tuple((name,) for name in targets)
        answers = Schema({"person_id": PERSON} | answered, one_of=one_of)
        return ({} if scoring else {"answers": answers}) | {
            "people": Schema({"person_id": PERSON} | targets, others="features"),
            "installs": Schema(installs),
            "usage": Schema(session, is_log=True, counts_rows=True),
            "apps": Schema({"app_id": Column("key"), "category": Column("keys", nullable=True)}),
        }

    def describe_outcome(self) -> dict[str, Any]:
        columns = {f"columns.{one}": self.inputs.people.name_column(one) for one in self.targets}
        bands = {fold_header(target): starts for target, starts in self.bands.items()}
        return {"targets": sorted(map(fold_header, self.targets)), "bands": bands} | columns

    @model_validator(mode="after")
    def _check_the_targets(self) -> Self:
        folded = set(map(fold_header, self.targets))
        if len(folded) < len(self.targets):
            raise ValueError("targets: a column is named twice.")
        if folded & _RESERVED or any("=" in target for target in self.targets):
            raise ValueError(
                "targets: a name holds '=' or is that of another column of the scores. "
                "Choose another, and map it to your column in [inputs.people] columns."
            )
        for target, starts in self.bands.items():
            if target not in self.targets:
                raise ValueError(f"bands: '{target}' is no target. {suggest(target, self.targets)}")
            if not starts or any(low >= high for low, high in pairwise(starts)):
                raise ValueError(f"bands.{target}: give rising numbers, such as [23, 30, 40].")
        return self
