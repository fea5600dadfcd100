"""From a job to the files that it asks to have read."""

from dataclasses import dataclass
from datetime import date

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.jobs.settings import suggest
from wayfolk.schemas import ID_LIST, Schema
from wayfolk.storage.tables import ColumnType
from wayfolk.tasks.ingest.personal_names import mask_personal_names
from wayfolk.tasks.ingest.sources import Request, find_sources


@dataclass(frozen=True)
class TrainedOn:
    """How a model's training read the inputs, which scoring must do again."""

    columns: dict[str, dict[str, ColumnType]]  # each input's further columns
    rounds_numbers: bool
    needs: list[str]


def list_schemas(job: Job, trained_on: TrainedOn | None) -> dict[str, Schema]:
    """The inputs that a run reads. `trained_on` is given when scoring, which may read fewer."""
    schemas = job.schemas(scoring=False)
    if trained_on:
        schemas = job.schemas(scoring=True) | {name: schemas[name] for name in trained_on.needs}
    return {"opt_out": ID_LIST} | schemas


def list_requests(job: Job, day: date, trained_on: TrainedOn | None = None) -> list[Request]:
    """A request for each file."""
    schemas, for_training = list_schemas(job, trained_on), list_schemas(job, None)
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
        known = None if trained_on is None else trained_on.columns.get(name, {})
        rounds_numbers = trained_on is None or trained_on.rounds_numbers
        files = find_sources(name, source, day, schemas[name].is_log, job.retention_days)
        requests += mask_personal_names(
            [
                Request(
                    name,
                    file.path,
                    one,
                    schemas[name],
                    tuple(known or ()),
                    job.allow_sensitive,
                    known,
                    rounds_numbers,
                    listed=file.listed,
                    timezone=job.timezone if one.postgres else None,
                )
                for file, one in files
            ]
        )
    return requests
