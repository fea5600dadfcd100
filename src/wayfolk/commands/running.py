"""The commands that take a job: `check`, `run`, `score` and `evaluate`."""

import re
import sys
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import wayfolk
from wayfolk.errors import InputError

if TYPE_CHECKING:
    from wayfolk.jobs.job import Job
    from wayfolk.tasks.publish.result import RunResult

JobFile = Annotated[Path, Parameter(help="A job file.")]
Out = Annotated[Path | None, Parameter(help="A folder for a copy of the output.")]
AsOf = Annotated[str | None, Parameter(help="The date that the run is about, as 2026-03-31.")]
Reveal = Annotated[
    bool,
    Parameter(help="Put real ids into the scores. Needs --out.", negative="", show_default=False),
]
Overrides = Annotated[
    list[str] | None,
    Parameter(name="--set", help="Change a key of the job, such as method=paper.", negative=""),
]
MAX_DAYS = 1000
_RANGE = re.compile(r"\.\.|:")

Days = Annotated[
    str | None,
    Parameter(help="The date that the run is about, or a range: 2026-03-01..2026-03-31."),
]


def check(job: JobFile, /, *, as_of: AsOf = None, overrides: Overrides = None) -> None:
    """Show how each input was understood and what would be rejected. It stores nothing."""
    from wayfolk.checking import describe_job

    for line in describe_job(_load(job, overrides), parse_days(as_of)[-1]):
        print(line, flush=True)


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
    _run_days(wayfolk.run, _load(job, overrides), as_of, out, reveal=reveal, promote=promote)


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
    _run_days(wayfolk.score, _load(job, overrides), as_of, out, reveal=reveal, model=model)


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
    loaded = _load(job, overrides)
    then, now = _parse_day("--as-of", as_of), _parse_day("--until", until)
    show_result(wayfolk.evaluate(loaded, as_of=then, folder=run, until=now, out=out))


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


def _load(job: Path, overrides: list[str] | None) -> "Job":
    from wayfolk.jobs.loading import load_job

    return load_job(job, overrides or ())


def _run_days(
    call: Callable[..., "RunResult"],
    job: "Job",
    as_of: str | None,
    out: Path | None,
    **parameters: Any,
) -> None:
    """In a backfill each date has its own folder in `out`, and a bad day stops no other."""
    days = parse_days(as_of)
    if not _RANGE.search(as_of or ""):
        show_result(call(job, as_of=days[0], out=out, **parameters))
        return
    from wayfolk.tasks.runs import with_date

    failed = []
    for day in days:
        print(f"\n== {day}", flush=True)
        try:
            show_result(call(job, as_of=day, out=out and with_date(out), **parameters))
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


def show_result(result: "RunResult") -> None:
    print("", *(f"Warning: {alert}" for alert in result.alerts), result.headline, sep="\n")
    print(f"Report: {result.report}")
    if result.scores:
        print(f"Scores: {result.scores}")
