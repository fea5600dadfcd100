"""Prefect flows that turn an operator's or a carrier's raw records into predictions."""

import os
import re
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wayfolk.garbage import pause_collection

if TYPE_CHECKING:
    from wayfolk.errors import InputError
    from wayfolk.interface import evaluate, run, score
    from wayfolk.jobs.loading import load_job
    from wayfolk.loaded import LoadedModel, load_model
    from wayfolk.tasks.publish.result import RunResult

# Prefect and MLflow read these when first imported, so they are set before anything else.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS", "false")

# No proxy gets a request to this machine, which carries the server's password. Children inherit it.
_direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
if _direct != "*":
    _hosts = [*filter(None, _direct.split(",")), "localhost", "127.0.0.1", "::1"]
    _hosts += re.findall(r"//(127\.[\d.]+|0\.0\.0\.0)[:/]", os.environ.get("PREFECT_API_URL", ""))
    os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(dict.fromkeys(_hosts))))

# These libraries' own pools would otherwise take every core.
if _workers := os.environ.get("WAYFOLK_WORKERS"):
    for _name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(_name, _workers)

__all__ = [
    "InputError",
    "LoadedModel",
    "RunResult",
    "evaluate",
    "load_job",
    "load_model",
    "run",
    "score",
]
_HOMES = {
    "InputError": "errors",
    "LoadedModel": "loaded",
    "RunResult": "tasks.publish.result",
    "load_job": "jobs.loading",
    "load_model": "loaded",
}

if not TYPE_CHECKING:  # so that an editor marks a name that is misspelt

    def __getattr__(name: str) -> Any:
        """Import the public names on first use, so that `wayfolk --help` loads nothing heavy."""
        if name not in __all__:
            raise AttributeError(f"module 'wayfolk' has no attribute '{name}'")
        with pause_collection():
            return getattr(import_module(f"wayfolk.{_HOMES.get(name, 'interface')}"), name)


def __dir__() -> list[str]:
    return [*__all__]
