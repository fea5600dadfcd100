"""What prefect.yaml needs in order to register a job for a work pool."""

import os
from typing import Any, cast, get_args

from wayfolk.deployments import served
from wayfolk.deployments.automations import HEARTBEAT_S, install_automations
from wayfolk.deployments.definitions import define_deployments
from wayfolk.deployments.form import Kind
from wayfolk.deployments.schedules import STAND_IN, keep_added_schedules
from wayfolk.errors import InputError
from wayfolk.jobs.loading import load_job


def read_job(kind: Kind) -> dict[str, Any]:
    """The build step: define one of the job's deployments, and set up its automations."""
    if not (path := os.environ.get("WAYFOLK_JOB")):
        raise InputError("Name the job file in the environment, as WAYFOLK_JOB.")
    job = load_job(path)
    defined = define_deployments(job)[kind]
    install_automations([job])
    keep_added_schedules(job, kind)
    schedule = defined["schedule"]
    cron = (
        schedule.model_dump() if schedule else {"cron": STAND_IN, "timezone": "UTC", "day_or": True}
    )
    return defined | cron | {"is_scheduled": bool(schedule), "heartbeat_s": str(HEARTBEAT_S)}


def __getattr__(kind: str) -> Any:
    """The entrypoints. Only `prefect deploy` needs their names and forms."""
    if kind not in get_args(Kind):
        raise AttributeError(f"module '{__name__}' has no attribute '{kind}'")
    path = os.environ.get("WAYFOLK_JOB")
    if not path or os.environ.get("PREFECT__FLOW_RUN_ID"):
        return getattr(served, kind)
    return served.with_form(load_job(path), cast(Kind, kind))
