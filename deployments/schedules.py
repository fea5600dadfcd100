"""Keeping the schedules that were added in the UI when a job is registered again."""

from prefect import get_client
from prefect.client.schemas.objects import DeploymentSchedule
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectNotFound

from wayfolk.deployments.form import Kind, name_deployment
from wayfolk.jobs.job import Job

SLUG = "job-file"
STAND_IN = "0 0 * * *"  # switched off, since prefect.yaml cannot leave a schedule out


def keep_added_schedules(job: Job, kind: Kind) -> int:
    """Prepare a deployment's schedules for registering, and count those that were added.

    Prefect replaces them all unless each has a slug. Then it changes only the job's, and removes
    none, not even one whose line has left the job file.
    """
    with get_client(sync_client=True) as client:
        try:
            deployment = client.read_deployment_by_name(name_deployment(job, kind))
        except ObjectNotFound:
            return 0
        added = [one for one in deployment.schedules if not _is_the_jobs(one, deployment, kind)]
        for one in deployment.schedules:
            if one in added:
                if not one.slug:
                    slug = f"added-{one.id.hex[:8]}"
                    client.update_deployment_schedule(deployment.id, one.id, slug=slug)
            elif not (one.slug and getattr(job.schedule, kind, None)):
                client.delete_deployment_schedule(deployment.id, one.id)
    return len(added)


def _is_the_jobs(schedule: DeploymentSchedule, deployment: DeploymentResponse, kind: Kind) -> bool:
    if schedule.slug or "origin" in deployment.parameters:
        return schedule.slug == SLUG
    # Release 0.1.0 gave its own no slug.
    line = deployment.parameters.get("job", {}).get("schedule", {}).get(kind)
    is_line = getattr(schedule.schedule, "cron", None) == (line or STAND_IN)
    return is_line and (bool(line) or not schedule.active)
