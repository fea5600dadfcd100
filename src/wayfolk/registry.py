"""The one list of flows. What it names is imported only when it is needed."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from wayfolk.errors import InputError
from wayfolk.garbage import pause_collection

if TYPE_CHECKING:
    from wayfolk.flows.definition import FlowDefinition


class Entry(NamedTuple):
    job: str
    definition: str
    example: str  # the function that writes example files and returns their job


def _list(module: str, job: str, definition: str, example: str = "") -> Entry:
    example = example or f"{module}:write_example"
    names = f"jobs.{module}:{job}", f"flows.{module}:{definition}", f"examples.{example}"
    return Entry(*(f"wayfolk.{name}" for name in names))


FLOWS = {
    "outbound": _list("outbound", "OutboundJob", "OUTBOUND"),
    "demographics": _list(
        "demographics", "DemographicsJob", "DEMOGRAPHICS", "apps:write_demographics"
    ),
    "cotraining": _list("cotraining", "CotrainingJob", "COTRAINING", "apps:write_cotraining"),
    "next-location": _list("next_location", "NextLocationJob", "NEXT_LOCATION"),
    "families": _list("families", "FamiliesJob", "FAMILIES"),
}


def job_class(flow: object) -> Any:
    return resolve_name(_find(flow).job)


def definition(flow: str) -> "FlowDefinition":
    with pause_collection():
        return resolve_name(_find(flow).definition)


def example_writer(flow: str) -> Any:
    return resolve_name(_find(flow).example)


def _find(flow: object) -> Entry:
    if not isinstance(flow, str) or flow not in FLOWS:
        raise InputError(f"There is no flow {flow!r}. The flows are: {', '.join(FLOWS)}.")
    return FLOWS[flow]
