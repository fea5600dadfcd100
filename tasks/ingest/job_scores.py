"""Finding the scores of another job that an input names."""

from datetime import date
from pathlib import Path

from wayfolk.errors import InputError
from wayfolk.storage.history import PastRun, list_runs


def find_job_scores(name: str, job: str) -> dict[date, tuple[PastRun, Path]]:
    """For each date, the job's last run that was no trial, and its file of scores."""
    scored = {
        run.as_of: (run, file)
        for run in list_runs(job)
        for file in run.row_files
        if file.stem == "scores" and not run.record.get("trial")
    }
    if not scored:
        raise InputError(
            f"[inputs.{name}] job: no run of '{job}' has scores in this workspace. Run it first, "
            "with the same WAYFOLK_HOME."
        )
    return scored
