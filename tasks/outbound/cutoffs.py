"""The many cut-offs of `auto`, for outcomes over time."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.storage.tables import Tables
from wayfolk.tasks.outbound import periods
from wayfolk.tasks.outbound.coverage import (
    Coverage,
    count_days,
    count_people,
    find_last_complete_day,
    find_latest_day,
    find_usual_gap,
    has_stopped,
    list_dated,
    list_logs,
)
from wayfolk.tasks.outbound.labels import Question
from wayfolk.tasks.outbound.periods import DAILY, DAY, Periods

MOST_CUTOFFS, MOST_WITH_STAYS = 12, 4  # stays are found afresh for each cut-off
HALF_LIFE = 4  # horizons of age, over which a cut-off's share of people halves
TRAINING_CELLS = {"quick": 4e6, "normal": 12e6, "thorough": 60e6}  # rows times features


def plan_cutoffs(
    coverage: list[Coverage],
    tables: Tables,
    job: OutboundJob,
    as_of: date | None,
    question: Question,
) -> tuple[Periods, list[str]]:
    """The cut-offs of training, of the test and of the scores, and what the report says of them."""
    scored = (as_of or find_last_day(coverage, tables, question)) + DAY
    if question.kind == "given":
        labelled, test = _list_given(coverage, job, scored)
    else:
        labelled, test = _space_cutoffs(coverage, tables, job, as_of, question, scored)
    days, daily = 0, tables.only(*DAILY)
    if (first := periods.find_span(coverage, daily, complete=True)[0]) is not None:
        trained = max((day for day in labelled if not test or day < test), default=scored)
        usual = min(max((trained - first).days, 1), periods.USUAL_DAYS)
        days = job.lookback.days if job.lookback else usual
        periods.refuse_empty_window(coverage, daily, scored, days)
    planned = Periods(
        days=days,
        labelled=labelled,
        test=test,
        scored=scored,
        reach=0 if question.kind == "given" else job.horizon.days - 1,
        snapshots=list_snapshots(coverage, tables),
    )
    return planned, [] if test else [periods.NO_LATER_TEST]


def move_to_scoring_day(
    coverage: list[Coverage], tables: Tables, as_of: date | None, question: Question, days: int
) -> tuple[Periods, list[str]]:
    """The periods of a scoring run, and alerts for daily logs that do not fill their `days`."""
    day = as_of or find_last_day(coverage, tables, question)
    moved, alerts = periods.plan_scoring_day(coverage, tables.only(*DAILY), day, Periods(days=days))
    return moved.model_copy(update={"snapshots": list_snapshots(coverage, tables)}), alerts


def share_rows(
    coverage: list[Coverage], planned: Periods, job: OutboundJob, features: int
) -> list[float]:
    """The share of people at each cut-off that keeps training in its budget. The test has all."""
    people = count_people(coverage).select(pl.max("people")).item()
    ages = np.array([(planned.labelled[-1] - day) / job.horizon for day in planned.labelled])
    is_trained = np.array([day != planned.test for day in planned.labelled])
    weights = 0.5 ** (ages / HALF_LIFE)
    rows = TRAINING_CELLS[job.effort] / max(features, 1)
    shares = weights * rows / (people * weights[is_trained].sum())
    fits = people * is_trained.sum() <= rows
    return np.where(is_trained & ~fits, shares.clip(max=1), 1).round(6).tolist()


def find_last_day(coverage: list[Coverage], tables: Tables, question: Question) -> date:
    """The last day that the running logs have in full; or the outcome's, if its log has stopped."""
    logs = {name: count_days(coverage, name) for name in list_logs(tables)}
    if not logs:
        return find_latest_day(coverage, tables)
    ends = {name: find_last_complete_day(days) for name, days in logs.items()}
    latest = max(ends.values())
    return min(
        end
        for name, end in ends.items()
        if end == latest
        or (
            name == question.source
            if has_stopped(logs[name], latest)
            else find_usual_gap(logs[name]) <= 1
        )
    )


def warn_of_stopped(
    coverage: list[Coverage],
    tables: Tables,
    job: OutboundJob,
    as_of: date | None,
    question: Question,
) -> list[str]:
    """An alert for each log that ends long before the others, and an error if all end too soon."""
    logs = {name: count_days(coverage, name) for name in list_logs(tables)}
    if not logs:
        return []
    newest = max(logs, key=lambda name: logs[name]["day"][-1])
    first, last = min(days["day"][0] for days in logs.values()), logs[newest]["day"][-1]
    if as_of and not first <= as_of <= last + max(job.horizon, timedelta(7)):
        raise InputError(
            f"{tables[newest].source}: no records around {as_of}. The logs run from {first} to "
            f"{last}. Check --as-of and `time_format`."
        )
    if question.kind != "given" and "labels" in list_dated(tables) and not job.labels_until:
        logs["labels"] = count_days(coverage, "labels")
    return [
        f"{tables[name].source} stops on {days['day'][-1]}, though the run goes to "
        f"{as_of or last}. If the feed of [inputs.{name}] is broken, mend it or set --as-of: "
        "after that day, its people look silent."
        for name, days in logs.items()
        if has_stopped(days, as_of or last)
    ]


def _space_cutoffs(
    coverage: list[Coverage],
    tables: Tables,
    job: OutboundJob,
    as_of: date | None,
    question: Question,
    scored: date,
) -> tuple[list[date], date | None]:
    end, horizon = periods.find_labels_end(coverage, job, question, as_of), job.horizon
    test = min(periods.find_last_cutoff(tables, job, question, end), scored)
    newest, (first, earliest) = (
        job.cutoff or test - horizon,
        _find_start(coverage, tables, job, question),
    )
    if newest < earliest:
        raise InputError(
            f"{tables[question.source].source}: the history is too short. A cut-off can be no "
            f"earlier than {earliest}, and the outcomes end on {end}. Training and a later test "
            f"need two horizons of {horizon.days} days after it. Add history, shorten `horizon`, "
            "or set `cutoff` to train and test on other people at one cut-off."
        )
    if newest + horizon > test:
        return [newest], None
    most = MOST_WITH_STAYS if "signalling" in tables else MOST_CUTOFFS
    room = max((newest - max(earliest, first + horizon)).days, 0)
    step = max(int(np.clip(room / (most - 1), horizon.days / 4, 2 * horizon.days / 3)), 1)
    trained = [newest - timedelta(step * k) for k in range(min(room // step + 1, most))]
    return [*reversed(trained), test], test


def _find_start(
    coverage: list[Coverage], tables: Tables, job: OutboundJob, question: Question
) -> tuple[date, date]:
    """The first day of the history, and the first cut-off that every input can serve."""
    firsts = {name: count_days(coverage, name)["day"][0] for name in list_dated(tables)}
    first = min(day for name, day in firsts.items() if name != "labels")
    needed = job.lookback or timedelta(periods.SHORTEST_DAYS)
    limits = [
        first + DAY,
        firsts[question.source] - job.horizon / 4,
        firsts.get("people", first) + DAY,
    ]
    return first, max(limits + [firsts[name] + needed for name in DAILY if name in firsts])


def _list_given(
    coverage: list[Coverage], job: OutboundJob, scored: date
) -> tuple[list[date], date | None]:
    """The labels' own days. The latest are the test, if enough lie a horizon before them."""
    days = pl.concat(one.days for one in coverage).filter(pl.col("day") <= scored, input="labels")
    counts = days.group_by("day").agg(pl.sum("rows")).sort("day").collect()
    if counts.is_empty():
        raise InputError(f"No row of `labels` has a `time` up to {scored}. Check --as-of.")
    share = pl.col("rows").cum_sum() / pl.sum("rows")
    test = counts.filter(share > 1 - job.test_share)["day"][0]
    trained = counts.filter(pl.col("day") + job.horizon <= test)["rows"].sum()
    return counts["day"].to_list(), test if trained >= counts["rows"].sum() / 4 else None


def list_snapshots(coverage: list[Coverage], tables: Tables) -> list[date]:
    """The days on which `people` lists everyone. It has none if each row has a day of its own."""
    if "people" not in list_dated(tables):
        return []
    days, people = count_days(coverage, "people"), count_people(coverage)["people"][0]
    full = days.filter(pl.col("rows") >= people / 10)
    is_repeated = days["rows"].sum() > people and 10 * full["rows"].sum() >= 9 * days["rows"].sum()
    return full["day"].to_list() if is_repeated else []
