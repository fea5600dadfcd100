"""Running a job from Python."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.jobs.loading import load_job
from wayfolk.registry import wiring

if TYPE_CHECKING:
    from wayfolk.tasks.publish import RunResult

__all__ = ["InputError", "load_job", "run", "score"]


def run(job: Job | str | Path, **parameters: Any) -> "RunResult":
    """Train, evaluate, store a model version and score. Takes `as_of`, `out`, `reveal`, `promote`."""
    job = job if isinstance(job, Job) else load_job(job)
    return wiring(job.flow)(job, **parameters)


def score(job: Job | str | Path, **parameters: Any) -> "RunResult":
    """Score with a stored model. Takes `as_of`, `out`, `model` and `reveal`."""
    job = job if isinstance(job, Job) else load_job(job)
    return wiring(job.flow, "score")(job, **parameters)
