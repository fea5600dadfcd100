"""The start of a run: its job, its date, its model, and where its output goes."""

import os
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, Generic, TypeVar
from zoneinfo import ZoneInfo

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.storage.stored import Stored
from wayfolk.storage.versions import Versions
from wayfolk.storage.workspace import open_workspace

AnyJob = TypeVar("AnyJob", bound=Job, covariant=True)


@dataclass(frozen=True)
class Run(Generic[AnyJob]):
    """One run of a job."""

    job: AnyJob
    as_of: date | None = None  # None: whatever the inputs hold
    out: Path | None = field(default=None, compare=False)
    reveal: bool = field(default=False, compare=False)
    version: Stored | None = None  # the model version that scores; None in training

    @property
    def day(self) -> date:
        """The date that the run is about, and that `{date}` in a path stands for."""
        return self.as_of or default_day(self.job)

    @property
    def model(self) -> Stored:
        """The model version that this run scores with."""
        if self.version is None:
            raise ValueError("a training run has no model yet")
        return self.version

    @property
    def trained_on(self) -> dict[str, Any] | None:
        """When scoring, the type of each other column of each input, as training saw them."""
        return self.version and self.version.value("version")["columns"]


def default_day(job: Job) -> date:
    """Today where the job is; with `{date}` in a path, `lag_days` earlier."""
    today = datetime.now(ZoneInfo(job.timezone) if job.timezone else None).date()
    is_dated = any("{date}" in str(source.path) for source in job.inputs.given().values())
    return today - timedelta(days=job.schedule.lag_days * is_dated)


def open_run(job: AnyJob, as_of: date | None, out: Path | None, reveal: bool) -> Run[AnyJob]:
    """Check all that can be checked before any work is done."""
    home = open_workspace()
    out = out and Path(out).expanduser().resolve()
    if reveal and (out is None or out.is_relative_to(home)):
        raise InputError(
            "--reveal writes real ids, which must stay out of the workspace. "
            f"Give --out a folder outside {home}."
        )
    if out:
        nearest = next(folder for folder in (out, *out.parents) if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{out}: not a folder that can be written to. Choose another --out.")
    versions = Versions(job.name)
    if versions.all() and (flow := versions.record(versions.all()[0])["flow"]) != job.flow:
        raise InputError(
            f"The name '{job.name}' belongs to a model of the {flow} flow. "
            "Give this job another `name`."
        )
    return Run(job, as_of, out, reveal)


def with_model(run: Run[AnyJob], version: str | None) -> Run[AnyJob]:
    """The run as it scores with a stored version, whose own settings shape the features."""
    versions = Versions(run.job.name)
    version = versions.find(version)
    record, stored = versions.record(version), Stored(versions.folder / version)
    if not stored.is_intact():
        raise InputError(
            f"Model {run.job.name} {version} is damaged: a file in {stored.folder} has changed. "
            "Restore it, pick another with `wayfolk models`, or train again."
        )
    given = run.job.model_dump(include=set(run.job.scoring_keys))
    job = type(run.job).model_validate(record["job"] | given)
    return Run(job, run.as_of, run.out, run.reveal, stored)
