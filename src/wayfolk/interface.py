"""Running a job from Python."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayfolk.deployments.embedded import load_flow
from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.jobs.loading import load_job

if TYPE_CHECKING:
    from wayfolk.tasks.publish import RunResult

__all__ = ["InputError", "load_job", "run", "score"]


def run(job: Job | str | Path, **parameters: Any) -> "RunResult":
    """Train, evaluate, store a version and score. Takes `as_of`, `out`, `reveal` and `promote`."""
    return _call_flow(job, None, parameters)


def score(job: Job | str | Path, **parameters: Any) -> "RunResult":
    """Score with a stored model. Takes `as_of`, `out`, `model` and `reveal`."""
    return _call_flow(job, "score", parameters)


def _call_flow(job: Job | str | Path, name: str | None, parameters: dict[str, Any]) -> "RunResult":
    job = job if isinstance(job, Job) else load_job(job)
    return load_flow(job, name)(job, **parameters)
