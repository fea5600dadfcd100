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
    StringConstraints,
    model_validator,
)

from wayfolk.jobs.inputs import Input, Spellings, flatten_inputs
from wayfolk.jobs.job import Job, Output, Scoring
from wayfolk.jobs.schedule import Schedule
from wayfolk.jobs.settings import Settings
from wayfolk.jobs.signalling import Duration, SignallingInputs, StayRules
from wayfolk.schemas import (
    AGE,
    DURATION,
    OTHER,
    PERSON,
    TIME,
    UNKNOWN,
    Codes,
    Column,
    Schema,
    optional,
)

RECORDS = ("calls", "web", "events", "signalling")
_IN = r"\b(in|i|incoming|inbound|received|missed|mt|mtc|smt|smsmt|terminating)\b|被叫|呼入"
_OUT = r"\b(out|o|outgoing|outbound|sent|dial+ed|mo|moc|smo|smsmo|originating)\b|主叫|呼出"
_MESSAGE = r"sms|mms|text|message|短信|彩信|\bsm[ot]\b"
_DATA = r"\b(data|gprs|internet|ussd)\b|流量|上网"
_CALL = r"voice|call|phone|audio|video|volte|vowifi|voip|语音|通话"
DIRECTIONS = Codes(
    {"in": _IN, "out": _OUT, UNKNOWN: f"{_MESSAGE}|{_DATA}|^({_CALL})$"},
    telling=r"\b(incoming|inbound|mtc|terminating)\b|^(in|mt)$|被叫|呼入",
)
KINDS_OF_CALL = Codes(
    {"sms": _MESSAGE, OTHER: _DATA, "call": f"{_CALL}|{_IN}|{_OUT}"},
    rest="call",
    telling=r"\b(sms|smo|smt|smsmo|smsmt)\b|短信",
)


def is_log(name: str) -> bool:
    """Whether an input of this name holds people's records."""
    return name in RECORDS or name.startswith("logs.")


def _take_whole_days(duration: timedelta) -> timedelta:
    if duration.days < 1 or duration != timedelta(duration.days):
        raise ValueError('give a whole number of days, such as "30d".')
    return duration


Days = Annotated[Duration, AfterValidator(_take_whole_days)]
Share = Annotated[float, Field(gt=0, lt=1)]
Spelling = Annotated[str, BeforeValidator(str)]
Name = Annotated[str, StringConstraints(pattern=r"^[^\W_][\w-]{0,59}$")]
Kind = Literal["repeats", "once", "silence"]


class TableInput(Input):
    """A further table about people: a file, a query, or the output of another job."""

    job: str | None = Field(None, pattern=r"^\w[\w.-]{0,99}$")
    """In place of `path`: the name of a job whose scores are the table."""
    static: bool | list[str] = False
    """Whether it, or which of its columns, is undated yet true at every cut-off."""

    @model_validator(mode="after")
    def _take_one_source(self) -> Self:
        if [self.path, self.postgres, self.frame, self.job].count(None) != 3:
            raise ValueError("give one of `path`, a `postgres` query and `job`.")
        return self


class Outcome(Settings):
    """What is predicted, where outcomes are the rows of a log or of dated `labels`."""

    log: str | None = None
    """The log whose rows are the outcome: a name under `inputs.logs`, or `events` and the like."""
    where: dict[str, Spellings] = {}
    """Only rows with one of these values in each of these columns count."""
    kind: Kind | None = None
    """A row within `horizon` (`repeats`), the first ever (`once`), or none (`silence`)."""
    active: Days | None = None
    """For `silence`: ask only of those with a row in this many days. By default, three horizons."""
    away: Days | None = None
    """Leave out whoever had the outcome in this many days before a cut-off."""


class OutboundInputs(SignallingInputs):
    """A ready table of people, raw records, or both."""

    people: Input | None = None
    """`person_id`, `label`, `time`, `age` or `birth_date`. Every other column is a feature."""
    labels: Input | None = None
    """`person_id` and `label`; or `person_id` and `time`, a row for each outcome; or all three."""
    logs: dict[Name, Input] = {}
    """Any logs, each under a name: `person_id` and `time`. Every other column is used."""
    tables: dict[Name, TableInput] = {}
    """Further tables about people, each under a name: `person_id`, perhaps `time`, any others."""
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

    @model_validator(mode="before")
    @classmethod
    def _want_names(cls, inputs: Any) -> Any:
        if isinstance(inputs, dict):
            flatten_inputs(inputs)
        return inputs

    @model_validator(mode="after")
    def _keep_names_apart(self) -> Self:
        names = [*(name for name in self.given() if "." not in name), *self.logs, *self.tables]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two inputs are called '{repeated[0]}'. Rename a log or a table.")
        return self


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
    outcome: Outcome = Outcome()
    """What is predicted, where outcomes have dates."""
    positive: Spelling | None = None
    """The positive label, where it is not an evident yes, true or 1."""
    effort: Literal["quick", "normal", "thorough"] = "normal"
    """How much work goes into tuning and training."""
    threshold: float | None = Field(None, ge=0, le=1)
    """Scores from this up are `predicted`. By default, the one with the best out-of-fold F1."""
    test_share: float = Field(0.2, ge=0.05, le=0.5)
    """The share of the labelled people who are held out for the report."""
    folds: int | None = Field(None, ge=2, le=20)
    """Folds of cross-validation. By default 4; 3 on logs over time, and 5 for `paper`."""
    features: PositiveInt | None = None
    """How many features mRMR keeps. By default cross-validation decides, and `paper` keeps 15."""
    criterion: Literal["quotient", "difference"] = "quotient"
    """Whether mRMR divides relevance by redundancy, or subtracts it."""
    candidates: Literal["auto", "always", "never"] = "auto"
    """Whether to model only the people who match a reference list."""
    lookback: Days | None = None
    """Features use this many days of records, such as "28d". By default all, or 30 for `paper`."""
    horizon: Days = timedelta(days=30)
    """With dated outcomes, the label is about this many days from a cut-off."""
    cutoff: date | None = None
    """Training uses only records before this day. With dated outcomes it is found if absent."""
    labels_until: date | None = None
    """The last day for which the dated outcomes are complete. By default, that of the last."""
    static: list[str] = Field(default=[])
    """With dated outcomes: undated columns of `people` that are true at every cut-off."""

    def schemas(self, scoring: bool) -> dict[str, Schema]:
        label = {} if scoring else {"label": optional("label")}
        record = {"person_id": PERSON, "time": TIME}
        usage = {"duration_s": DURATION, "cell_id": optional("key")}
        category = {"category": Column("text")}
        calls = {
            "peer": Column("peer", nullable=True),
            "direction": optional("coded", codes=DIRECTIONS),
            "kind": optional("coded", codes=KINDS_OF_CALL),
        }
        web = {
            "host": Column("host", nullable=True, aliases=("url", "domain")),
            "app_id": optional("key"),
            "bytes": optional("amount", lenient=True, unit="bytes"),
        }
        event = {"category": Column("category"), "value": optional("amount", lenient=True)}
        people = {"person_id": PERSON, **label, "time": optional("time"), **AGE}
        takes_dates = self.method == "auto" and bool(self.inputs.labels or self.list_logs())
        schemas = self.inputs.signalling_schemas(self) | {
            "people": Schema(people, "features", may_number_rows=True, takes_dates=takes_dates),
            "calls": Schema(record | calls | usage, is_log=True, counts_rows=True),
            "web": Schema(record | web | usage, is_log=True, counts_rows=True),
            "events": Schema(record | event, is_log=True, counts_rows=True),
            "host_keys": Schema({"pattern": Column("text", aliases=("host", "domain"))} | category),
            "service_numbers": Schema({"number": Column("peer")} | category),
            "key_cells": Schema({"cell_id": Column("key")} | category),
        }
        for name in self.inputs.logs:
            schemas[f"logs.{name}"] = Schema(
                record, "measured", is_log=True, counts_rows=True, takes_dates=True
            )
        for name in self.inputs.tables:
            snapshot = {"person_id": PERSON, "time": replace(TIME, required=False)}
            schemas[f"tables.{name}"] = Schema(snapshot, "features", takes_dates=True)
        if not scoring:
            columns = {"person_id": PERSON, **label, "time": replace(TIME, required=False)}
            schemas["labels"] = Schema(columns, one_of=(("label",), ("time",)), is_log=True)
        return schemas

    def list_logs(self) -> list[str]:
        return [name for name in self.inputs.given() if is_log(name)]

    def list_static(self) -> dict[str, bool | list[str]]:
        """By table, what is true at every cut-off."""
        tables = {f"tables.{name}": table.static for name, table in self.inputs.tables.items()}
        return tables | {"people": self.static}

    def describe_outcome(self) -> dict[str, Any]:
        labels, source = self.inputs.labels, self.inputs.labels or self.inputs.people
        is_dated = labels and "time" in labels.columns and "label" not in labels.columns
        label = source.name_column("time" if is_dated else "label") if source else "label"
        return {
            "columns.label": label,
            "positive": self.positive,
            "horizon": f"{self.horizon.days}d",
            "outcome": self.outcome.model_dump(
                include={"log", "where", "kind"}, exclude_defaults=True
            ),
        }

    def named_outcome(self) -> dict[str, Any]:
        """A job that names its labels means the defaults for what it leaves out."""
        named = super().named_outcome()
        names_labels = self.inputs.labels or self.outcome.log or "columns.label" in named
        return self.describe_outcome() if names_labels else named

    def for_everyone(self) -> Self:
        return self.model_copy(update={"output": self.output.model_copy(update={"top": None})})

    def for_learning(self) -> Self:
        """This job without what does not shape a model, so that stored work outlives a change."""
        blank = {"inputs": OutboundInputs(), "output": OutboundOutput(), "threshold": None}
        return self.model_copy(update=blank | {"score": Scoring(), "schedule": Schedule()})

    @property
    def history_days(self) -> int | None:
        """How far features may look back, if not over all the history."""
        limits = [self.lookback.days if self.lookback else None, self.retention_days]
        return min(filter(None, limits), default=None)

    @property
    def feature_count(self) -> int | None:
        return self.features or (15 if self.method == "paper" else None)

    @property
    def fold_count(self) -> int:
        return self.folds or (5 if self.method == "paper" else 4)

    @model_validator(mode="after")
    def _have_something_to_learn_from(self) -> Self:
        if not (self.inputs.people or self.list_logs()):
            raise ValueError("inputs: give `people`, or logs, calls, web, events or signalling.")
        return self
