"""`wayfolk run` and `wayfolk score`."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from wayfolk.commands.options import AsOf, JobFile, Out, Overrides, Reveal
from wayfolk.errors import InputError
from wayfolk.registry import wiring

if TYPE_CHECKING:
    from wayfolk.jobs.job import Job


def run(
    job: JobFile,
    /,
    *,
    out: Out = None,
    as_of: AsOf = None,
    reveal: Reveal = False,
    promote: Annotated[
        bool, Parameter(help="Put the new version to use at once.", negative="", show_default=False)
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Train, evaluate, store a model version and score its people."""
    from wayfolk.jobs.loading import load_job

    loaded = load_job(job, overrides or ())
    for day in parse_days(as_of):
        run_flow(loaded, None, as_of=day, out=out, reveal=reveal, promote=promote)


def score(
    job: JobFile,
    /,
    *,
    model: Annotated[str | None, Parameter(help="A version. By default, the one in use.")] = None,
    out: Out = None,
    as_of: AsOf = None,
    reveal: Reveal = False,
    overrides: Overrides = None,
) -> None:
    """Score the job's inputs with a stored model. It needs no labels."""
    from wayfolk.jobs.loading import load_job

    loaded = load_job(job, overrides or ())
    for day in parse_days(as_of):
        run_flow(loaded, "score", as_of=day, out=out, reveal=reveal, model=model)


def parse_days(as_of: str | None) -> list[date | None]:
    """The dates that `--as-of` stands for."""
    try:
        return [date.fromisoformat(as_of) if as_of else None]
    except ValueError:
        raise InputError(f"--as-of {as_of}: write a date as 2026-03-31.") from None


def run_flow(job: "Job", name: str | None, **parameters: Any) -> None:
    """Run one of the job's flows, and say what it made."""
    from wayfolk.commands.embedded import embedded_server

    with embedded_server():
        flow = wiring(job.flow, name)
    result = flow(job, **parameters)
    print("", *(f"Warning: {alert}" for alert in result.alerts), result.headline, sep="\n")
    print(f"Report: {result.report}")
    if result.scores:
        print(f"Scores: {result.scores}")
