"""Logging a run to MLflow, and registering a model there that points to its version here."""

import os
import re
import warnings
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import to_jsonable_python

from wayfolk.errors import InputError, WayfolkError
from wayfolk.jobs.job import Job
from wayfolk.storage.masking import mask_paths
from wayfolk.storage.versions import Versions
from wayfolk.storage.writing import write_json
from wayfolk.tasks.node import announce, find_release, node
from wayfolk.tasks.publish.result import RunResult
from wayfolk.tasks.runs import Run

LOADER = "wayfolk.mlflow_model"
NEEDS = (
    "This model points to {name} {version} in a Wayfolk workspace. It holds no id and no key. "
    "The process that loads it needs the workspace in WAYFOLK_HOME, and its key in WAYFOLK_KEY."
)
LONGEST_KEY, LONGEST_VALUE = 250, 6000  # MLflow's limits


def check_tracking(job: Job) -> None:
    """Before the work is done, refuse a job that wants MLflow where there is none."""
    if job.output.mlflow and not find_spec("mlflow"):
        raise InputError("[output.mlflow] needs MLflow: install Wayfolk with its `mlflow` extra.")


@node
def log_to_mlflow(run: Run, result: RunResult) -> None:
    """Log the settings, the metrics and the report. A run that stored a version registers it."""
    assert run.job.output.mlflow
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    address = run.job.output.mlflow.tracking_uri
    try:
        # A client of our own leaves the caller's active run and tracking URI as they are.
        _log_run(MlflowClient(address, address), run, result)
    except MlflowException as error:
        raise WayfolkError(
            f"MLflow at {address} did not take the run ({error.error_code}). Check `tracking_uri` "
            f"under [output.mlflow]. All else is done, and the output is in {result.folder}."
        ) from None


def _log_run(client: Any, run: Run, result: RunResult) -> None:
    from mlflow.entities import Metric, Param
    from mlflow.utils.time import get_current_time_millis

    name, version, now = run.job.name, result.model_version, get_current_time_millis()
    found = client.get_experiment_by_name(name)
    experiment = found.experiment_id if found else client.create_experiment(name)
    about = {"flow": run.job.flow, "kind": run.kind, "version": version, "trial": run.is_trial}
    tags = {f"wayfolk.{key}": str(value) for key, value in about.items()}
    logged = client.create_run(experiment, tags=tags, run_name=f"{run.kind} {result.as_of}").info
    status = "FAILED"
    try:
        settings = _flatten(mask_paths(run.job.model_dump(mode="json", exclude_none=True)))
        measured = _flatten(to_jsonable_python(result.metrics))
        client.log_batch(
            logged.run_id,
            [Metric(key, value, now, 0) for key, value in measured.items() if _is_number(value)],
            [Param(key, str(value)[:LONGEST_VALUE]) for key, value in settings.items()],
        )
        for file in ("report.html", "metrics.json"):
            client.log_artifact(logged.run_id, str(result.own_folder / file))
        if run.kind == "run" and version:
            _register(client, logged, name, version, tags)
        status = "FINISHED"
    finally:
        client.set_terminated(logged.run_id, status)


def _register(client: Any, logged: Any, name: str, version: str, tags: dict[str, str]) -> None:
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

    needs, record = NEEDS.format(name=name, version=version), Versions(name).record(version)
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        pointer, model = Path(folder, "version.json"), Path(folder, "model")
        write_json(pointer, {"name": name, "version": version, "created": record["created"]})
        # An example of the input would be someone's row.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        pyfunc.save_model(
            model,
            loader_module=LOADER,
            data_path=str(pointer),
            signature=ModelSignature(params=ParamSchema([ParamSpec("as_of", "string", "")])),
            pip_requirements=[f"wayfolk[mlflow]=={find_release('wayfolk')}"],
            metadata={"needs": needs},
        )
        client.log_artifacts(logged.run_id, str(model), "model")
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    source = f"{logged.artifact_uri}/model"
    made = client.create_model_version(name, source, logged.run_id, tags, description=needs)
    announce(f"MLflow has it as models:/{name}/{made.version}. {needs}")


def _flatten(values: dict[str, Any], within: str = "") -> dict[str, Any]:
    """Nested keys are joined by points, in the characters that MLflow takes."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = within + re.sub(r"[^\w -]", "_", name)
        flat |= (
            _flatten(value, f"{key}.") if isinstance(value, dict) else {key[:LONGEST_KEY]: value}
        )
    return flat


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
