"""A job's three deployments, which `wayfolk serve` and prefect.yaml both register."""

from typing import Any

from wayfolk.deployments.automations import TAG, tag_job
from wayfolk.deployments.cron import spell_out
from wayfolk.deployments.form import Kind
from wayfolk.deployments.served import pack_job
from wayfolk.deployments.versions import PURPOSE
from wayfolk.jobs.job import Job
from wayfolk.tasks.runs import check_out


def define_deployments(job: Job) -> dict[Kind, dict[str, Any]]:
    """The name, description, tags, parameters and cron line of each, and Prefect's `schedule`."""
    schedule = job.schedule
    check_out(schedule.out, schedule.reveal)

    def define(description: str, line: str | None, **parameters: Any) -> dict[str, Any]:
        return {
            "name": job.name,
            "description": description,
            "tags": [TAG, tag_job(job.name)],
            "parameters": pack_job(job) | parameters,
            "line": line,
            "schedule": line and spell_out(line, job.timezone or "UTC"),
        }

    def write_to(folder: str) -> dict[str, Any]:
        out = {"out": str(schedule.out / folder)} if schedule.out else {}
        return out | {"reveal": schedule.reveal}

    trains, scores = f"Train a new version of the {job.flow} model.", "Score with the model in use."
    return {
        "run": define(trains, schedule.run, **write_to("training/{date}")),
        "score": define(scores, schedule.score, **write_to("{date}")),
        "promote": define(PURPOSE, None),
    }
