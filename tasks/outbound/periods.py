"""Choosing the cut-offs, so that features come before labels and training before the test."""

from datetime import date, timedelta

from pydantic import BaseModel

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.storage.tables import Tables
from wayfolk.tasks.outbound.coverage import Coverage, count_days, find_last_complete_day, list_logs
from wayfolk.tasks.outbound.labels import Question

DAY = timedelta(1)
DAILY = ("calls", "web", "signalling")  # the logs that have features of their own
USUAL_DAYS, LONGEST_DAYS, SHORTEST_DAYS = 30, 90, 7  # of a look-back that the job does not set
NO_LATER_TEST = (
    "The data is too short for a later test period, so the test is on other people in the "
    "training period."
)


class Periods(BaseModel):
    """Features at a cut-off come from the `days` before it. With no records there are no days."""

    days: int = 0
    labelled: list[date] = []  # the cut-offs of dated outcomes: training's, and perhaps the test's
    shares: list[float] = []  # of the people, who have a row at each of them
    test: date | None = None  # the first cut-off of a test on everyone
    snapshots: list[date] = []  # the days on which `people` lists everyone
    scored: date | None = None  # the day after the one that scores are about
    reach: int = 0  # how many days past its cut-off a label tells of

    @property
    def as_of(self) -> date | None:
        return self.scored and self.scored - DAY

    @property
    def cutoffs(self) -> list[date]:
        return sorted({*self.labelled, *filter(None, [self.scored])})

    @property
    def trained(self) -> list[date]:
        """The labelled cut-offs before a test on everyone."""
        return [day for day in self.labelled if not self.test or day < self.test]

    @property
    def eves(self) -> list[date]:
        """The last day of records for each cut-off."""
        return [cutoff - DAY for cutoff in self.cutoffs]


def plan_periods(
    coverage: list[Coverage],
    tables: Tables,
    job: OutboundJob,
    as_of: date | None,
    question: Question | None,
) -> tuple[Periods, list[str]]:
    """The periods for undated labels or the paper's method, and what the report says of them."""
    first, last = find_span(coverage, tables, complete=bool(question))
    if question:
        return _plan_trips(coverage, tables, job, question, first, as_of or last, as_of)
    if first is None or last is None:
        return Periods(scored=job.cutoff or (as_of and as_of + DAY)), []
    cutoff = job.cutoff or (as_of or last) + DAY
    days = job.lookback.days if job.lookback else min(max((cutoff - first).days, 1), LONGEST_DAYS)
    refuse_empty_window(coverage, tables, cutoff, days)
    warning = (
        "The labels have no dates, so records made during or after the outcome may be among the "
        "features. Set `cutoff` to a day before the outcomes, or give dated outcomes."
    )
    return Periods(days=days, scored=cutoff), [] if job.cutoff else [warning]


def plan_scoring_day(
    coverage: list[Coverage], tables: Tables, as_of: date | None, trained: Periods
) -> tuple[Periods, list[str]]:
    """The periods of a scoring run, and alerts for inputs that do not fill the look-back."""
    days = trained.days
    day = as_of or find_span(coverage, tables, complete=bool(trained.labelled))[1]
    if day is None or not days:
        return Periods(scored=day and day + DAY), []
    refuse_empty_window(coverage, tables, day + DAY, days)
    covered = {name: _count_days_within(coverage, name, day + DAY, days) for name in _dense(tables)}
    return Periods(days=days, scored=day + DAY), [
        f"{tables[name].source} has records on {count} of the {days} days up to {day} that the "
        "model looks back on, so its counts are too low."
        for name, count in covered.items()
        if count < 0.8 * days
    ]


def find_labels_end(
    coverage: list[Coverage], job: OutboundJob, question: Question, as_of: date | None = None
) -> date:
    """The last day for which all outcomes are known."""
    days = count_days(coverage, question.source)
    last = days["day"][-1] if question.source == "labels" else find_last_complete_day(days)
    return min(job.labels_until or last, as_of or date.max)


def find_last_cutoff(tables: Tables, job: OutboundJob, question: Question, end: date) -> date:
    """The latest whose outcomes are complete. The job's own `cutoff` may be no later."""
    latest = end + DAY - job.horizon
    if job.cutoff and job.cutoff > latest:
        raise InputError(
            f"{tables[question.source].source}: the outcomes end on {end}, but the cut-off "
            f"{job.cutoff} with a horizon of {job.horizon.days} days needs them up to "
            f"{job.cutoff + job.horizon - DAY}. Set `cutoff` to {latest} or earlier, shorten "
            "`horizon`, or set `labels_until` if nobody had the outcome later."
        )
    return latest


def _dense(tables: Tables) -> list[str]:
    """The logs that have records every day. Others may be sparse, so they count only when alone."""
    return list_logs(tables.only(*DAILY)) or list_logs(tables)[:1]


def find_span(
    coverage: list[Coverage], tables: Tables, complete: bool
) -> tuple[date | None, date | None]:
    """The days that all logs cover in full, or else the days that any of them touches."""
    logs = [count_days(coverage, name) for name in _dense(tables)]
    if not logs:
        return None, None
    if complete:
        return max(days["day"][0] for days in logs), min(map(find_last_complete_day, logs))
    return min(days["day"][0] for days in logs), max(days["day"][-1] for days in logs)


def _plan_trips(
    coverage: list[Coverage],
    tables: Tables,
    job: OutboundJob,
    question: Question,
    first: date | None,
    last: date | None,
    as_of: date | None,
) -> tuple[Periods, list[str]]:
    source, end = tables[question.source].source, find_labels_end(coverage, job, question, as_of)
    latest = find_last_cutoff(tables, job, question, end)
    latest = min(latest, (last or latest) + DAY)
    needed = job.lookback or timedelta(SHORTEST_DAYS)
    begun = count_days(coverage, question.source)["day"][0]
    earliest = max(first + needed if first else date.min, begun - job.horizon / 4)
    cutoff = job.cutoff or (latest - job.horizon if latest - job.horizon >= earliest else latest)
    if first and cutoff < first + needed:
        raise InputError(
            f"{source}: the records begin on {first} and the outcomes end on {end}. That leaves no "
            f"room for {needed.days} days of records before a cut-off on {cutoff} and "
            f"{job.horizon.days} days of outcomes after it. Add days, or change `lookback`, "
            "`horizon` or `cutoff`."
        )
    days = 0
    if first:
        days = job.lookback.days if job.lookback else min((cutoff - first).days, USUAL_DAYS)
        for day in (cutoff, (last or end) + DAY):
            refuse_empty_window(coverage, tables, day, days)
    labelled = [cutoff, latest] if latest >= cutoff + job.horizon else [cutoff]
    scored = last + DAY if last else None
    periods = Periods(days=days, labelled=labelled, scored=scored, reach=job.horizon.days - 1)
    return periods, [] if labelled[1:] else [NO_LATER_TEST]


def _count_days_within(coverage: list[Coverage], name: str, cutoff: date, days: int) -> int:
    held = count_days(coverage, name)["day"]
    return int(held.is_between(cutoff - timedelta(days), cutoff, closed="left").sum())


def refuse_empty_window(coverage: list[Coverage], tables: Tables, cutoff: date, days: int) -> None:
    for name in _dense(tables):
        if not _count_days_within(coverage, name, cutoff, days):
            held = count_days(coverage, name)["day"]
            raise InputError(
                f"{tables[name].source}: no records in the {days} days before {cutoff}. Its "
                f"records run from {held[0]} to {held[-1]}. Check --as-of, `cutoff` and its "
                "`time_format`."
            )
