"""From a job to the files that it asks to have read."""

from datetime import date

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.jobs.settings import suggest
from wayfolk.schemas import ID_LIST
from wayfolk.tasks.ingest.plan import Request
from wayfolk.tasks.ingest.sources import find_sources

Columns = dict[str, dict[str, str]]  # input: {other column: "number" or "text"}


def list_requests(job: Job, day: date, trained_on: Columns | None = None) -> list[Request]:
    """A request for each file. `trained_on` is given when scoring, which may read fewer inputs."""
    schemas = {"opt_out": ID_LIST} | job.schemas(scoring=trained_on is not None)
    for_training = {"opt_out": ID_LIST} | job.schemas(scoring=False)
    requests = []
    for name, source in job.inputs.given().items():
        if name not in schemas:
            continue
        ours = list(for_training.get(name, schemas[name]).columns)
        for unknown in source.columns.keys() - set(ours):
            raise InputError(
                f"[inputs.{name}] columns: '{unknown}' is not one of our columns; write "
                f'ours = "yours". {suggest(unknown, ours)}'
            )
        known = None if trained_on is None else list(trained_on.get(name, {}))
        requests += [
            Request(name, path, one, schemas[name], job.allow_sensitive, known)
            for path, one in find_sources(
                name, source, day, schemas[name].is_log, job.retention_days
            )
        ]
    return requests
