"""The flows that deployments run. Each takes a form, and the job that was served beside it."""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

from prefect import Flow, get_client, get_run_logger
from prefect.context import FlowRunContext
from prefect.exceptions import FailedRun
from prefect.states import Failed

from wayfolk.deployments.form import (
    Kind,
    as_read,
    draw_form,
    list_inputs,
    name_deployment,
    show_paths,
)
from wayfolk.deployments.versions import read_choice, show_versions
from wayfolk.deployments.wording import Wording
from wayfolk.errors import InputError
from wayfolk.flows.runners import task_runner
from wayfolk.jobs.job import Job
from wayfolk.jobs.loading import overrides_inputs, validate_job
from wayfolk.jobs.settings import suggest
from wayfolk.registry import definition
from wayfolk.storage.versions import Versions
from wayfolk.tasks.node import announce
from wayfolk.tasks.scrubbing import scrubbed

Settings = dict[str, Any]
Paths = dict[str, str | None]


def _as_flow(body: Callable[..., Any]) -> Flow[..., Any]:
    return Flow(body, task_runner=task_runner(), persist_result=False)


@_as_flow
def run(
    job: Settings,
    origin: Settings | None = None,
    inputs: Paths | None = None,
    as_of: date | None = None,
    out: str | None = None,
    reveal: bool | None = None,
    promote: bool | None = None,
) -> Any:
    return _submit("run", job, origin, inputs, out, as_of=as_of, reveal=reveal, promote=promote)


@_as_flow
def score(
    job: Settings,
    origin: Settings | None = None,
    inputs: Paths | None = None,
    as_of: date | None = None,
    out: str | None = None,
    model: str | None = None,
    reveal: bool | None = None,
) -> Any:
    return _submit(
        "score", job, origin, inputs, out, as_of=as_of, reveal=reveal, model=_tidy(model)
    )


@_as_flow
def promote(job: Settings, origin: Settings, version: str | None = None) -> Any:
    served = validate_job(Path(origin["file"]), job)

    def put_to_use() -> None:
        versions = Versions(served.name)
        versions.require()
        if not version:
            raise InputError("Choose a `version`, under Run, then Custom run.")
        versions.promote(read_choice(version))
        announce(f"Model {served.name} {versions.promoted()} is now in use.")

    return _work(Wording(served, "promote"), put_to_use)


def with_form(job: Job, kind: Kind) -> Flow[..., Any]:
    """The flow of a deployment, under its name and with its form."""
    flow = {"run": run, "score": score, "promote": promote}[kind]
    named = flow.with_options(name=name_deployment(job, kind).partition("/")[0])
    named.__signature__ = draw_form(job, kind)  # type: ignore[attr-defined]
    return named


def pack_job(job: Job) -> Settings:
    """The parameters that carry a job to its runs. No form shows them."""
    # Written out, a default would name an outcome for a job that only scores.
    unnamed = job.describe_outcome().keys() - job.model_fields_set
    settings = job.model_dump(mode="json", exclude_none=True, exclude=unnamed)
    return {"job": settings, "origin": {"file": str(job.file), "digest": _digest(settings)}}


def _digest(settings: Settings) -> str:
    """The same after a browser has written 1.0 as 1, or a database has sorted the keys."""
    plain = json.dumps(json.loads(json.dumps(settings), parse_int=float), sort_keys=True)
    return hashlib.sha256(plain.encode()).hexdigest()[:16]


def _submit(
    kind: Kind,
    job: Settings,
    origin: Settings | None,
    inputs: Paths | None,
    out: str | None,
    **rest: Any,
) -> Any:
    held = _read_deployment()
    served = validate_job(file := Path(held["origin"]["file"]), held["job"])
    try:
        # A retry or a copy of a run carries the job as it was served then, which may be mended now.
        is_callers = not origin or _digest(job) != origin["digest"]
        given = validate_job(file, {"flow": served.flow} | job) if is_callers else served
        typed = _with_typed_paths(given, kind, inputs or {})
    except InputError as error:
        return _fail(Wording(served, kind), error)
    folder = typed.folder / Path(out).expanduser() if (out := _tidy(out)) else None
    if _reads_other_inputs(typed, served, kind):
        typed = typed.as_trial()
        if folder and os.path.normpath(folder) == held.get("out"):
            folder = folder.parent / "trial" / folder.name
    flows = definition(typed.flow)
    flow = flows.scoring_flow if kind == "score" else flows.training_flow
    filled = {name: value for name, value in rest.items() if value}
    return _work(Wording(typed, kind), lambda: flow.fn(typed, out=folder, **filled))


def _read_deployment() -> Settings:
    context = FlowRunContext.get()
    assert context and context.flow_run and context.flow_run.deployment_id
    with get_client(sync_client=True) as client:
        return client.read_deployment(context.flow_run.deployment_id).parameters


def _with_typed_paths(job: Job, kind: Kind, inputs: Paths) -> Job:
    names, shown = list_inputs(job, kind), show_paths(job, kind)
    paths = {}
    for field, text in inputs.items():
        if field not in names:
            raise InputError(f"The form has no input '{field}'. {suggest(field, list(names))}")
        if (path := _tidy(text)) and path != shown[field]:
            paths[names[field]] = path
    return job.with_paths(paths, scoring=kind == "score")


def _tidy(text: str | None) -> str | None:
    """A field takes line breaks, and a copied path may come in quotes."""
    return (text or "").strip().strip('"') or None


def _reads_other_inputs(job: Job, served: Job, kind: Kind) -> bool:
    given, named = (
        as_read(one, kind).model_dump(include={"inputs"}, exclude_none=True)
        for one in (job, served)
    )
    return overrides_inputs(given, named, job.folder)


def _work(wording: Wording, call: Callable[[], Any]) -> Any:
    try:
        with wording.in_the_log(), scrubbed(wording.kind):
            return call()
    except InputError as error:
        return _fail(wording, error)
    finally:
        if wording.kind != "score":
            show_versions(wording.job)


def _fail(wording: Wording, error: InputError) -> Any:
    """As a state, so that the UI and a notification have the message and no traceback."""
    message = wording.explain(str(error))
    get_run_logger().error(message)
    logging.getLogger("prefect.flow_runs").addFilter(_is_no_echo)
    return Failed(message=message)


def _is_no_echo(record: logging.LogRecord) -> bool:
    """As the run's process ends, Prefect logs a failed state again as an unexpected exception."""
    return not (record.exc_info and isinstance(record.exc_info[1], FailedRun))
