"""Running a job from Python."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayfolk.console import console_if_watched
from wayfolk.deployments.embedded import load_flow
from wayfolk.jobs.job import Job
from wayfolk.jobs.loading import JobLike, take_day, take_job

if TYPE_CHECKING:
    from wayfolk.tasks.publish.result import RunResult

Day = date | str | None


def run(
    job: JobLike,
    *,
    inputs: Mapping[str, Any] | None = None,
    as_of: Day = None,
    out: str | Path | None = None,
    reveal: bool = False,
    promote: bool = False,
) -> "RunResult":
    """Train, evaluate, store a model version and score its people.

    `job` is a job, the path of its file, or its keys as a dict. `inputs` has a pandas or polars
    frame, or a path, by the name of the input that it is. `out` takes a copy of the output, with
    real ids if `reveal`. With `promote`, the new version goes into use at once.
    """
    with _opening(job, inputs, scoring=False) as taken:
        return load_flow(taken).training_flow(taken, take_day(as_of), _path(out), reveal, promote)


def score(
    job: JobLike,
    *,
    inputs: Mapping[str, Any] | None = None,
    as_of: Day = None,
    out: str | Path | None = None,
    model: str | None = None,
    reveal: bool = False,
) -> "RunResult":
    """Score with a stored `model`, by default the version in use. The rest is as for `run`."""
    with _opening(job, inputs, scoring=True) as taken:
        return load_flow(taken).scoring_flow(taken, take_day(as_of), _path(out), model, reveal)


def evaluate(
    job: JobLike,
    *,
    inputs: Mapping[str, Any] | None = None,
    as_of: Day = None,
    folder: str | Path | None = None,
    until: Day = None,
    out: str | Path | None = None,
) -> "RunResult":
    """Set the scores of the past run of `as_of`, or in `folder`, against the inputs' outcomes."""
    with _opening(job, inputs, scoring=False) as taken:
        days = take_day(as_of), _path(folder), take_day(until)
        return load_flow(taken).evaluation_flow(taken, *days, _path(out))


@contextmanager
def _opening(job: JobLike, inputs: Mapping[str, Any] | None, scoring: bool) -> Iterator[Job]:
    """The job with these inputs. Its frames can be read while the block lasts."""
    with console_if_watched():
        if inputs is None:
            yield take_job(job)
            return
        from wayfolk.tasks.ingest.frames import lending, take_sources

        sources, frames = take_sources(inputs, lambda frame: frame.fingerprint())
        with lending(frames):
            yield take_job(job, sources, scoring)


def _path(given: str | os.PathLike[str] | None) -> Path | None:
    return None if given is None else Path(given)
