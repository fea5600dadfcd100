"""A job's two deployments, which `wayfolk serve` and prefect.yaml both register."""

from typing import Any

from wayfolk.deployments.automations import HEARTBEAT_S, TAG, install_automations, tag_job
from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.jobs.loading import load_job
from wayfolk.tasks.runs import check_out


def define_deployments(job: Job) -> dict[str, dict[str, Any]]:
    """The name, description, tags, parameters and schedule of `run` and of `score`."""
    schedule = job.schedule
    check_out(schedule.out, schedule.reveal)
    # Written out, a default would name an outcome for a job that only scores.
    unnamed = job.describe_outcome().keys() - job.model_fields_set
    kinds = {
        "run": (schedule.run, "training/{date}", f"Train a new version of the {job.flow} model."),
        "score": (schedule.score, "{date}", f"Score with the {job.flow} model that is in use."),
    }
    return {
        kind: {
            "name": job.name,
            "description": description,
            "tags": [TAG, tag_job(job.name)],
            "parameters": {
                "job": job.model_dump(mode="json", exclude_none=True, exclude=unnamed),
                "out": schedule.out and str(schedule.out / folder),
                "reveal": schedule.reveal,
            },
            "cron": cron or "0 0 * * *",  # prefect.yaml cannot leave a schedule out
            "timezone": job.timezone or "UTC",
            "is_scheduled": bool(cron),
        }
        for kind, (cron, folder, description) in kinds.items()
    }


def read_job(path: str = "", flow: str = "") -> dict[str, Any]:
    """The build step of prefect.yaml: define a job's deployments, and set up its automations."""
    if not path:
        raise InputError("Name the job file in the environment, as WAYFOLK_JOB.")
    job = load_job(path)
    if (module := job.flow.replace("-", "_")) != flow:
        raise InputError(f"{path} is a job of another flow. Set WAYFOLK_FLOW={module}.")
    install_automations([job])
    return define_deployments(job) | {"heartbeat_s": str(HEARTBEAT_S)}
