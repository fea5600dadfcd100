"""The job of the `outbound` flow."""

from dataclasses import replace
from datetime import date, timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from wayfolk.jobs.inputs import Input
from wayfolk.jobs.job import Job, Output, Scoring
from wayfolk.jobs.schedule import Schedule
from wayfolk.jobs.signalling import Duration, SignallingInputs, StayRules
from wayfolk.schemas import AGE, PERSON, TIME, Column, Schema, optional

RECORDS = ("calls", "web", "events", "signalling")


def _take_whole_days(duration: timedelta) -> timedelta:
    if duration.days < 1 or duration != timedelta(duration.days):
        raise ValueError('give a whole number of days, such as "30d".')
    return duration


Days = Annotated[Duration, AfterValidator(_take_whole_days)]
Share = Annotated[float, Field(gt=0, lt=1)]
Spelling = Annotated[str, BeforeValidator(str)]


class OutboundInputs(SignallingInputs):
    """A ready table of people, raw records, or both."""

    people: Input | None = None
    """`person_id`, `label`, `time`, `age` or `birth_date`. Every other column is a feature."""
    labels: Input | None = None
    """`person_id` and `label`; or `person_id` and `time`, a row for each trip abroad."""
    calls: Input | None = None
    """`person_id`, `time`, `peer`; perhaps `direction`, `duration_s`, `kind` and `cell_id`."""
    web: Input | None = None
    """`person_id`, `time`, `host` or URL; perhaps `app_id`, `bytes`, `duration_s`, `cell_id`."""
    events: Input | None = None
    """Any other log, such as top-ups: `person_id`, `time`, `category`, perhaps `value`."""
    host_keys: Input | None = None
    """`pattern` and `category` of travel sites. It replaces the starter list."""
    service_numbers: Input | None = None
    """`number` and `category` of airlines, consulates and so on. It replaces the starter list."""
    key_cells: Input | None = None
    """`cell_id` and `category` of airports, entry-exit offices and consulates."""


class OutboundOutput(Output):
    """How scores are written, and how a campaign list is cut from them."""

    top: PositiveInt | Share | None = None
    """Write only the highest scores: a number of people, or a share such as 0.1."""
    keep: list[str] = Field(default=[])
    """Columns of `people` to carry through to the scores. Rare text shows only with real ids."""
    control: float = Field(0, ge=0, lt=1)
    """The share of the list to mark as `control`. A person stays in their group from run to run."""
    reasons_for: NonNegativeInt = 250_000
    """Give reasons for this many of the highest scores."""

    @property
    def kept_columns(self) -> list[str]:
        return self.keep


class OutboundJob(StayRules, Job):
    """Learn who is about to travel abroad, or any other yes-or-no outcome, and score people."""

    scoring_keys: ClassVar[frozenset[str]] = Job.scoring_keys | {"threshold"}

    flow: Literal["outbound"] = "outbound"
    """The flow that this job is for."""
    inputs: OutboundInputs
    """The files to read."""
    output: OutboundOutput = OutboundOutput()
    """How scores are written."""
    positive: Spelling | None = None
    """The positive label, where it is not an evident yes, true or 1."""
    effort: Literal["quick", "normal", "thorough"] = "normal"
    """How much work goes into tuning and training."""
    threshold: float | None = Field(None, ge=0, le=1)
    """Scores from this up are `predicted`. By default, the one with the best out-of-fold F1."""
    test_share: float = Field(0.2, ge=0.05, le=0.5)
    """The share of the labelled people who are held out for the report."""
    folds: int | None = Field(None, ge=2, le=20)
    """Folds of cross-validation. By default 4, and 5 for `paper`."""
    features: PositiveInt | None = None
    """How many features mRMR keeps. By default cross-validation decides, and `paper` keeps 15."""
    criterion: Literal["quotient", "difference"] = "quotient"
    """Whether mRMR divides relevance by redundancy, or subtracts it."""
    candidates: Literal["auto", "always", "never"] = "auto"
    """Whether to model only the people who match a reference list."""
    lookback: Days | None = None
    """Features use this many days of records, such as "28d". By default what the records allow."""
    horizon: Days = timedelta(days=30)
    """With dated trips, the label is a trip within this many days from the cut-off."""
    cutoff: date | None = None
    """Training uses only records before this day. With dated trips it is found if absent."""
    labels_until: date | None = None
    """The last day for which the dated trips are complete. By default, that of the last trip."""
    static: list[str] = Field(default=[])
    """With dated trips: undated columns of `people` that a trip cannot change, and may be used."""

    def schemas(self, scoring: bool) -> dict[str, Schema]:
        label = {} if scoring else {"label": optional("text")}
        record = {"person_id": PERSON, "time": TIME}
        usage = {
            "duration_s": optional("number", "duration", lenient=True),
            "cell_id": optional("key"),
        }
        category = {"category": Column("text")}
        calls = {
            "peer": Column("peer", nullable=True),
            "direction": optional("text"),
            "kind": optional("text"),
        }
        web = {
            "host": Column("host", nullable=True, aliases=("url", "domain")),
            "app_id": optional("key"),
            "bytes": optional("number", lenient=True),
        }
        event = {"category": Column("category"), "value": optional("number", lenient=True)}
        people = {"person_id": PERSON, **label, "time": optional("time"), **AGE}
        schemas = self.inputs.signalling_schemas() | {
            "people": Schema(people, others="features", may_number_rows=True),
            "calls": Schema(record | calls | usage, is_log=True),
            "web": Schema(record | web | usage, is_log=True),
            "events": Schema(record | event, is_log=True),
            "host_keys": Schema({"pattern": Column("text", aliases=("host", "domain"))} | category),
            "service_numbers": Schema({"number": Column("peer")} | category),
            "key_cells": Schema({"cell_id": Column("key")} | category),
        }
        if not scoring:
            columns = {"person_id": PERSON, **label, "time": replace(TIME, required=False)}
            schemas["labels"] = Schema(columns, one_of=(("label",), ("time",)), is_log=True)
        return schemas

    def outcome(self) -> dict[str, Any]:
        labels, source = self.inputs.labels, self.inputs.labels or self.inputs.people
        has_trips = labels and "time" in labels.columns and "label" not in labels.columns
        label = source.name_column("time" if has_trips else "label") if source else "label"
        horizon = f"{self.horizon.days}d"
        return {"columns.label": label, "positive": self.positive, "horizon": horizon}

    def named_outcome(self) -> dict[str, Any]:
        """A job that names its labels means the defaults for what it leaves out."""
        named = super().named_outcome()
        return self.outcome() if self.inputs.labels or "columns.label" in named else named

    def for_learning(self) -> Self:
        """This job without what does not shape a model, so that stored work outlives a change."""
        blank = {"inputs": OutboundInputs(), "output": OutboundOutput(), "threshold": None}
        return self.model_copy(update=blank | {"score": Scoring(), "schedule": Schedule()})

    @property
    def feature_count(self) -> int | None:
        return self.features or (15 if self.method == "paper" else None)

    @property
    def fold_count(self) -> int:
        return self.folds or (5 if self.method == "paper" else 4)

    @model_validator(mode="after")
    def _have_something_to_learn_from(self) -> Self:
        if not self.inputs.given().keys() & {"people", *RECORDS}:
            raise ValueError("inputs: give `people`, or records: calls, web, events or signalling.")
        return self
