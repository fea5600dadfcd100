"""The forms of a job's deployments, which hold only what changes from run to run."""

from inspect import Parameter, Signature
from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema
from pydantic_core import MISSING

from wayfolk.jobs.job import Job

Kind = Literal["run", "score", "promote"]

_TEXT, _SWITCH = {"type": "string"}, {"type": "boolean"}
_AS_OF = {"format": "date", "description": "The date that the run is about. It fills in {date}."}
_OUT = "A folder for a copy of the output, relative to the job file. It may hold {date}."
_REVEAL = "Put real ids into the scores in the folder `out`."
_PROMOTE = "Put the new model version to use at once."
_MODEL = "A model version, such as v2. Left empty, the one in use."
_VERSION = "The version that scoring is to use. To go back, choose an earlier one."


def name_deployment(job: Job, kind: Kind) -> str:
    return f"{job.flow if kind == 'run' else kind}/{job.name}"


def as_read(job: Job, kind: Kind) -> Job:
    """The job with the inputs that this kind of run reads."""
    return job.for_scoring() if kind == "score" else job


def list_inputs(job: Job, kind: Kind) -> dict[str, str]:
    """Each field under `inputs`, with its input's whole name: `orders` is `logs.orders`."""
    if kind == "promote":
        return {}
    names = list(as_read(job, kind).inputs.given())
    if kind == "score":
        # A model may look back on a log of outcomes, but on no other labels.
        unread = job.schemas(scoring=False).keys() - job.schemas(scoring=True).keys()
        names = [n for n in names if n not in unread or job.schemas(scoring=False)[n].is_log]
    return {name.rpartition(".")[2]: name for name in names}


def show_paths(job: Job, kind: Kind) -> dict[str, str]:
    """What each field under `inputs` holds at first. An input that is no file has no path."""
    sources = as_read(job, kind).inputs.given()
    return {
        field: str(sources[name].path or "").removeprefix(f"{job.folder}/")
        for field, name in list_inputs(job, kind).items()
    }


def draw_form(job: Job, kind: Kind) -> Signature:
    """Prefect draws a form from a flow's signature."""
    if kind == "promote":
        return _as_signature({"version": _TEXT | {"description": _VERSION}})
    fields: dict[str, dict[str, Any]] = {
        "inputs": _draw_inputs(job, kind),
        "as_of": _TEXT | _AS_OF,
        "out": _TEXT | {"description": _OUT},
        "reveal": _SWITCH | {"description": _REVEAL},
    }
    if kind == "score":
        return _as_signature(fields | {"model": _TEXT | {"description": _MODEL}})
    return _as_signature(fields | {"promote": _SWITCH | {"description": _PROMOTE}})


def _draw_inputs(job: Job, kind: Kind) -> dict[str, Any]:
    """No field is required, or the UI could not save a schedule."""
    fields = {}
    for position, (field, path) in enumerate(show_paths(job, kind).items()):
        start = {"default": path} if path else {"description": "A file in place of its source."}
        fields[field] = _TEXT | {"title": field, "position": position} | start
    description = (
        f"Each is a file, a glob or a folder, relative to the job file {job.file}, which holds all "
        "other settings. Left empty, it is the job's. A run on other inputs is a trial."
    )
    return {"type": "object", "properties": fields, "description": description}


def _as_signature(fields: dict[str, dict[str, Any]]) -> Signature:
    return Signature(
        [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=MISSING,  # optional, and a caller may give null, with no tab for None
                annotation=Annotated[
                    Any, WithJsonSchema(field), Field(description=field["description"])
                ],
            )
            for name, field in fields.items()
        ]
    )
