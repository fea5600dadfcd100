"""`wayfolk run`, `wayfolk score` and `wayfolk evaluate`."""

import re
import sys
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from wayfolk.commands.options import JobFile, Out, Overrides, Reveal
from wayfolk.errors import InputError

if TYPE_CHECKING:
    from wayfolk.jobs.job import Job
    from wayfolk.tasks.publish import RunResult

MAX_DAYS = 1000
_RANGE = re.compile(r"\.\.|:")

Days = Annotated[
    str | None,
    Parameter(help="The date that the run is about, or a range: 2026-03-01..2026-03-31."),
]


def run(
    job: JobFile,
    /,
    *,
    out: Out = None,
    as_of: Days = None,
    reveal: Reveal = False,
    promote: Annotated[
        bool, Parameter(help="Put the new version to use at once.", negative="", show_default=False)
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Train, evaluate, store a model version and score its people."""
    from wayfolk.jobs.loading import load_job

    _run_days(load_job(job, overrides or ()), None, as_of, out, reveal=reveal, promote=promote)


def score(
    job: JobFile,
    /,
    *,
    model: Annotated[str | None, Parameter(help="A version. By default, the one in use.")] = None,
    out: Out = None,
    as_of: Days = None,
    reveal: Reveal = False,
    overrides: Overrides = None,
) -> None:
    """Score the job's inputs with a stored model. It needs no labels."""
    from wayfolk.jobs.loading import load_job

    _run_days(load_job(job, overrides or ()), "score", as_of, out, reveal=reveal, model=model)


def evaluate(
    job: JobFile,
    /,
    *,
    as_of: Annotated[str | None, Parameter(help="The date of the past run.")] = None,
    run: Annotated[
        Path | None, Parameter(help="The past run's folder, in place of a date.")
    ] = None,
    until: Annotated[str | None, Parameter(help="What `{date}` stands for in the inputs.")] = None,
    out: Out = None,
    overrides: Overrides = None,
) -> None:
    """Set a past run's scores, by default the last, against the outcomes in the job's inputs."""
    from wayfolk.deployments.embedded import load_flow
    from wayfolk.jobs.loading import load_job

    loaded = load_job(job, overrides or ())
    then, now = _parse_day("--as-of", as_of), _parse_day("--until", until)
    hindsight = load_flow(loaded, "hindsight")

    from wayfolk.flows.wiring import evaluation_flow
    from wayfolk.tasks.past import find_past_run

    past = find_past_run(loaded.name, then, run)
    print(f"Evaluating {past.folder}", flush=True)
    _show(evaluation_flow(hindsight)(loaded, past, now, out))


def parse_days(as_of: str | None) -> list[date | None]:
    """The dates that `--as-of` stands for, oldest first."""
    ends = _RANGE.split(as_of or "", maxsplit=1)
    if len(ends) == 1:
        return [_parse_day("--as-of", as_of)]
    first, last = (_parse_day("--as-of", end) for end in ends)
    if not (first and last and 0 <= (last - first).days < MAX_DAYS):
        raise InputError(
            f"--as-of {as_of}: write a range as 2026-03-01..2026-03-31, the earlier date first, "
            f"of at most {MAX_DAYS:,} days."
        )
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def run_flow(job: "Job", name: str | None, **parameters: Any) -> None:
    """Run one of the job's flows, and say what it made."""
    from wayfolk.deployments.embedded import load_flow

    _show(load_flow(job, name)(job, **parameters))


def _run_days(
    job: "Job", name: str | None, as_of: str | None, out: Path | None, **parameters: Any
) -> None:
    """In a backfill each date has its own folder in `out`, and a bad day stops no other."""
    days = parse_days(as_of)
    if not _RANGE.search(as_of or ""):
        run_flow(job, name, as_of=days[0], out=out, **parameters)
        return
    from wayfolk.tasks.runs import with_date

    failed = []
    for day in days:
        print(f"\n== {day}", flush=True)
        try:
            run_flow(job, name, as_of=day, out=out and with_date(out), **parameters)
        except InputError as error:
            print(error, file=sys.stderr)
            failed.append(str(day))
    if failed:
        raise InputError(f"{len(failed)} of {len(days)} days were not run: {', '.join(failed)}.")


def _parse_day(option: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise InputError(f"{option} {text}: write a date as 2026-03-31.") from None


def _show(result: "RunResult") -> None:
    print("", *(f"Warning: {alert}" for alert in result.alerts), result.headline, sep="\n")
    print(f"Report: {result.report}")
    if result.scores:
        print(f"Scores: {result.scores}")
