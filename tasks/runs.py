"""The start of a run: its job, its date, its model, and where its output goes."""

import os
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import flatten_inputs
from wayfolk.jobs.job import Job
from wayfolk.storage.artifacts import Named
from wayfolk.storage.meanings import FORMAT_1, Conventions, Meaning
from wayfolk.storage.tables import Spellings, Tables
from wayfolk.storage.versions import Versions
from wayfolk.storage.workspace import open_workspace
from wayfolk.tasks.ingest.requests import TrainedOn
from wayfolk.tasks.people import spell_positive
from wayfolk.tasks.results import Result

AnyJob = TypeVar("AnyJob", bound=Job)
AnyJob_co = TypeVar("AnyJob_co", bound=Job, covariant=True)
Kind = Literal["run", "score", "evaluate"]


class Version(Result, Spellings):
    """What a model version's folder holds besides the fields of its flow's `Model`."""

    record: Annotated[dict[str, Any], Named("version")]
    profiles: dict[str, dict[str, Any]] = {}  # how its main inputs were spread in training
    meanings: dict[str, Meaning] = {}  # of each input
    needs: list[str] = []  # inputs that scoring reads though it usually would not

    @classmethod
    def find(cls, name: str, version: str | None) -> Self:
        versions = Versions(name)
        return cls.open(versions.verify(versions.find(version)))

    @property
    def name(self) -> str:
        return self.record["version"]

    @property
    def as_of(self) -> date:
        return date.fromisoformat(self.record["as_of"])


@dataclass(frozen=True)
class Run(Generic[AnyJob_co]):
    """One run of a job."""

    job: AnyJob_co
    as_of: date | None = None  # None: whatever the inputs hold
    out: Path | None = field(default=None, compare=False)  # it may hold `{date}`
    reveal: bool = field(default=False, compare=False)
    version: Version | None = None  # the model version that scores; None in training
    due: datetime | None = field(default=None, compare=False)  # when a schedule started it
    kind: Kind = field(default="run", compare=False)
    is_trial: bool = field(default=False, compare=False)
    # Those of training and of scoring alike. None may be lost to the output.
    input_paths: tuple[Path, ...] = field(default=(), compare=False)

    @property
    def day(self) -> date:
        """The date that the run is about, and that `{date}` in a path stands for."""
        return self.as_of or default_day(self.job)

    @property
    def label_day(self) -> date | None:
        """The date of labels that have none of their own, if the user gave the run one."""
        return self.day if self.as_of or self.job.is_dated else None

    @property
    def trained_on(self) -> TrainedOn | None:
        """When scoring, how training read the inputs."""
        if not self.version:
            return None
        version, record = self.version, self.version.record
        inputs = flatten_inputs(record["job"]["inputs"])
        return TrainedOn(record["columns"], version.meanings, inputs, version.needs)

    @property
    def conventions(self) -> Conventions:
        """How values are read: as the model that scores was trained."""
        return FORMAT_1 if self.version and self.version.record["format"] == 1 else Conventions()

    def list_revealed_columns(self, tables: Tables) -> list[str]:
        """The columns of `people` that were not stored, if this run writes real ids."""
        table = self.job.output.postgres
        is_revealing = self.reveal or (table is not None and table.reveal)
        dropped = tables.quality.get("people", {}).get("dropped_columns", {})
        return list(dropped) if is_revealing else []


def default_day(job: Job) -> date:
    """Today where the job is; with `{date}` in an input, `lag_days` earlier."""
    today = datetime.now(ZoneInfo(job.timezone) if job.timezone else None).date()
    return today - timedelta(days=job.schedule.lag_days if job.is_dated else 0)


def scheduled_day(job: Job, due: datetime) -> date:
    """The date that a run is about when the schedule starts it at `due`."""
    zone = ZoneInfo(job.timezone) if job.timezone else UTC
    return due.astimezone(zone).date() - timedelta(days=job.schedule.lag_days)


def with_date(out: Path) -> Path:
    """An `out` under which each date has a folder of its own."""
    return out if "{date}" in str(out) else out / "{date}"


def open_run(
    job: AnyJob, as_of: date | None, out: Path | None, reveal: bool, due: datetime | None = None
) -> Run[AnyJob]:
    """Check all that can be checked before any work is done."""
    out = out and Path(out).expanduser().resolve()
    check_out(out, reveal)
    versions = Versions(job.name)
    if versions.all() and (flow := versions.record(versions.all()[0])["flow"]) != job.flow:
        raise InputError(
            f"The name '{job.name}' belongs to a model of the {flow} flow. "
            "Give this job another `name`."
        )
    if due:
        as_of, out = as_of or scheduled_day(job, due), out and with_date(out)
    paths = job.input_paths
    return Run(job, as_of, out, reveal, due=due, is_trial=job.is_trial, input_paths=paths)


def check_out(out: Path | None, reveal: bool) -> None:
    """Refuse a folder that cannot take the output, or real ids."""
    home = open_workspace()
    if reveal and (out is None or out.resolve().is_relative_to(home)):
        raise InputError(
            "--reveal writes real ids, which must stay out of the workspace. "
            f"Give --out a folder outside {home}."
        )
    if out:
        nearest = next(folder for folder in (out, *out.parents) if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{out}: not a folder that can be written to. Choose another --out.")


def with_model(run: Run[AnyJob], version: str | None) -> Run[AnyJob]:
    """The run as it scores with a stored version, whose own settings shape the features."""
    stored = Version.find(run.job.name, version)
    record = Versions(run.job.name).record(stored.name)
    _refuse_other_outcome(run, stored.name, type(run.job).model_validate(record["job"]))
    reading = run.job.for_scoring() if run.kind == "score" else run.job
    given = reading.model_dump(include=set(run.job.scoring_keys))
    if run.job.case_sensitive_ids is not None:
        given["case_sensitive_ids"] = run.job.case_sensitive_ids
    job = type(run.job).model_validate(record["job"] | given)
    return replace(run, job=job, version=stored, kind="score")


def _refuse_other_outcome(run: Run, version: str, trained: Job) -> None:
    """A run that trains means its defaults too. One that scores means only what it names."""
    wanted = run.job.named_outcome() if run.kind == "score" else run.job.describe_outcome()
    learnt = trained.describe_outcome()
    for key in (key for key in wanted if key in learnt):
        ours, its = wanted[key], learnt[key]
        if key == "positive":
            ours, its = spell_positive(ours), spell_positive(its)
        if ours != its:
            raise InputError(
                f"Model {run.job.name} {version} predicts something else: its `{key}` is {its!r}, "
                f"and this job's is {ours!r}. Give each outcome its own `name`, or use a version "
                "that this job trained (--model, or `wayfolk models promote`)."
            )
