"""The one list of flows. A flow's job, wiring and example are modules of the same name."""

from importlib import import_module
from typing import Any

from wayfolk.errors import InputError

FLOWS = {
    "outbound": "outbound",
    "demographics": "demographics",
    "cotraining": "cotraining",
    "next-location": "next_location",
    "families": "families",
}


def _load(package: str, flow: object, name: str | None = None) -> Any:
    if not isinstance(flow, str) or flow not in FLOWS:
        raise InputError(f"There is no flow {flow!r}. The flows are: {', '.join(FLOWS)}.")
    return getattr(import_module(f"wayfolk.{package}.{FLOWS[flow]}"), name or FLOWS[flow])


def job_class(flow: object) -> Any:
    """The flow's job class, such as `NextLocationJob`."""
    return _load("jobs", flow, str(flow).title().replace("-", "") + "Job")


def wiring(flow: str, name: str | None = None) -> Any:
    """The flow that trains, or another name from its module, such as `score`."""
    return _load("flows", flow, name)


def example_writer(flow: str) -> Any:
    """The function that writes the flow's example files and returns their job."""
    return _load("examples", flow, "write_example")
