"""A model's versions and their results, on the deployment that puts one to use."""

from prefect import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.exceptions import ObjectNotFound

from wayfolk.deployments.embedded import serves_reports
from wayfolk.deployments.form import name_deployment
from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.storage.history import link_report, list_runs
from wayfolk.storage.versions import Versions
from wayfolk.tasks.publish.output import as_text

PURPOSE = "Put a model version to use, or go back to an earlier one: choose Run, then Custom run."


def show_versions(job: Job) -> None:
    """Bring the choices in the deployment's form, and its description, up to date."""
    rows = _describe_versions(job.name)
    with get_client(sync_client=True) as client:
        try:
            deployment = client.read_deployment_by_name(name_deployment(job, "promote"))
        except ObjectNotFound:
            return
        form = deployment.parameter_openapi_schema or {}
        choices = [" · ".join(filter(None, row)) for row in rows]
        form["properties"]["version"]["enum"] = choices
        description = f"{PURPOSE}\n\n{_write_table(job.name, rows)}"
        # The choices are only for the eye: a caller gives a version's bare name.
        update = DeploymentUpdate(
            description=description, parameter_openapi_schema=form, enforce_parameter_schema=False
        )
        client.update_deployment(deployment.id, update)


def read_choice(choice: str) -> str:
    """The version that a choice in the form stands for."""
    return choice.partition(" · ")[0].strip()


def _describe_versions(name: str) -> list[tuple[str, str, str, str]]:
    """Each version's name, state, date and result, newest first."""
    versions, rows = Versions(name), []
    for version, state in reversed(versions.states().items()):
        try:
            record = versions.record(version)
            leaks = record["metrics"].get("leaks")
            warning = f"Likely leak: {', '.join(leaks)}. " if leaks else ""
            rows.append((version, state, f"as of {record['as_of']}", warning + record["headline"]))
        except InputError as error:  # a damaged version is a reason to choose another
            rows.append((version, state, "", str(error)))
    return rows


def _write_table(name: str, rows: list[tuple[str, str, str, str]]) -> str:
    if not rows:
        return "There is no version yet."
    runs = [run for run in list_runs(name) if "-run-" in run.folder.name and serves_reports()]
    links = {run.record["model_version"]: link_report(run.folder) for run in runs}
    lines = [
        f"| {' | '.join(map(as_text, row))} | "
        + (f"[report]({links[row[0]]}) |" if row[0] in links else "|")
        for row in rows
    ]
    return "\n".join(["| version | state | data | result | |", "| - | - | - | - | - |", *lines])
