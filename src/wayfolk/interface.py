"""Running a job from Python."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayfolk.deployments.embedded import load_flow
from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.jobs.loading import load_job

if TYPE_CHECKING:
    from wayfolk.tasks.publish.output import RunResult

__all__ = ["InputError", "evaluate", "load_job", "run", "score"]


def run(job: Job | str | Path, **parameters: Any) -> "RunResult":
    """Train, evaluate, store a version and score. Takes `as_of`, `out`, `reveal` and `promote`."""
    job = job if isinstance(job, Job) else load_job(job)
    return load_flow(job).training_flow(job, **parameters)


def score(job: Job | str | Path, **parameters: Any) -> "RunResult":
    """Score with a stored model. Takes `as_of`, `out`, `model` and `reveal`."""
    job = job if isinstance(job, Job) else load_job(job)
    return load_flow(job).scoring_flow(job, **parameters)


def evaluate(job: Job | str | Path, **parameters: Any) -> "RunResult":
    """Set a past run's scores against the outcomes. Takes `as_of`, `folder`, `until` and `out`."""
    job = job if isinstance(job, Job) else load_job(job)
    return load_flow(job).evaluation_flow(job, **parameters)
