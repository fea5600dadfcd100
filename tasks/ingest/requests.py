"""From a job to the files that it asks to have read."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.jobs.settings import suggest
from wayfolk.schemas import ID_LIST, Schema
from wayfolk.storage.masking import DATE_IN_NAME, mask
from wayfolk.storage.tables import ColumnType
from wayfolk.tasks.ingest.columns import match_columns
from wayfolk.tasks.ingest.distinct import find_distinct
from wayfolk.tasks.ingest.header import find_layout
from wayfolk.tasks.ingest.reader import read_batches
from wayfolk.tasks.ingest.sources import Request, find_sources

ONE_PERSON_BYTES = 8 << 20  # a larger file is about many people
FILES_TRIED = 3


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
        requests += _mask_personal_names(
            [
                Request(
                    name,
                    path,
                    one,
                    schemas[name],
                    tuple(known or ()),
                    job.allow_sensitive,
                    known,
                    rounds_numbers,
                )
                for path, one in files
            ]
        )
    return requests


def _mask_personal_names(requests: list[Request]) -> list[Request]:
    """Where an input has a file for each person, their names are ids, whatever they look like."""
    undated = {re.sub(DATE_IN_NAME, "", request.path.name) for request in requests}
    is_lone = len(requests) == 1 and requests[0].path != requests[0].source.path
    tried = requests[:: len(requests) // FILES_TRIED + 1]
    if not ((len(undated) > 1 or is_lone) and any(map(_is_named_after_its_person, tried))):
        return requests
    return [
        replace(request, masked_name=f"file {number} ({mask(request.path.name)})")
        for number, request in enumerate(requests, 1)
    ]


def _is_named_after_its_person(request: Request) -> bool:
    if request.source.postgres or request.path.stat().st_size > ONE_PERSON_BYTES:
        return False
    with suppress(InputError):  # the file's own turn will tell of it
        layout = find_layout(request)
        columns = match_columns(request.path, request.name, layout, request.source, request.schema)
        for ours in columns.keys() & set(request.schema.people_columns):
            for batch in read_batches(request, layout, columns[ours], cells=1):
                ids = find_distinct(list(batch.columns.values())).values[0].drop_nulls()
                name = re.sub(r"[\W_]", "", request.path.name.lower())
                return len(ids) == 1 and re.sub(r"[\W_]|^0+", "", ids[0].lower()) in name
    return False
