"""From a job to the files that it asks to have read."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.jobs.job import Job
from wayfolk.jobs.settings import suggest
from wayfolk.schemas import ID_LIST, Schema
from wayfolk.storage.meanings import ColumnType, Meaning
from wayfolk.tasks.ingest.personal_names import mask_personal_names
from wayfolk.tasks.ingest.sources import Request, find_sources


@dataclass(frozen=True)
class TrainedOn:
    """How a model's training read the inputs, which scoring must do again."""

    columns: dict[str, dict[str, ColumnType]]  # each input's further columns
    meanings: dict[str, Meaning]  # none for format 1
    inputs: dict[str, Any]  # the job's, as JSON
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
        schema, expected = schemas[name], tuple[str, ...]()
        if trained_on:
            source, schema = _read_as_trained(source, schema, trained_on.inputs.get(name) or {})
            expected = tuple(trained_on.columns.get(name, ()))
        files = find_sources(name, source, day, schema.is_log, job.retention_days)
        requests += mask_personal_names(
            [
                Request(
                    name,
                    file.path,
                    one,
                    schema,
                    expected,
                    listed=file.listed,
                    timezone=job.timezone if one.postgres else None,
                )
                for file, one in files
            ]
        )
    return requests


def _read_as_trained(
    source: Input, schema: Schema, trained: dict[str, Any]
) -> tuple[Input, Schema]:
    """What the training job said of a column holds wherever this job is silent."""
    keys = ("values", "missing", "units", "extract")
    said = {key: trained.get(key, {}) | getattr(source, key) for key in keys}
    columns = dict(schema.columns)
    for ours, header in trained.get("columns", {}).items():
        if ours in columns and ours not in source.columns and isinstance(header, str):
            columns[ours] = replace(columns[ours], aliases=(header, *columns[ours].aliases))
    return source.model_copy(update=said), replace(schema, columns=columns)
