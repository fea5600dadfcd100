"""The nodes that move a stored model's plan to other days: to score, or to test a retrain."""

import math
from datetime import date, timedelta

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.storage.tables import Tables
from wayfolk.tasks.features.snapshots import CHANGES
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound import cutoffs
from wayfolk.tasks.outbound.coverage import (
    Coverage,
    count_days,
    count_people,
    find_latest_day,
    list_about_people,
    list_dated,
    refuse_doubled,
)
from wayfolk.tasks.outbound.history import PAST
from wayfolk.tasks.outbound.periods import DAY, Periods, plan_scoring_day
from wayfolk.tasks.outbound.planning import Plan, Planned
from wayfolk.tasks.outbound.reference_lists import (
    read_lists,
    warn_of_lists,
)
from wayfolk.tasks.results import Notes

ENOUGH_HISTORY = 0.8  # of the days that training had
FEW_PEOPLE = 50  # whose silence tells nothing of a log as a whole


@cached_task(version=3)
def plan_scoring(
    coverage: list[Coverage], tables: Tables, job: OutboundJob, as_of: date | None, trained: Plan
) -> Planned:
    """The model's plan, moved to the day that is scored."""
    plan, question = trained.model_copy(), trained.question
    names = [name for name in list_about_people(tables) if name != "people" or plan.is_over_time]
    refuse_doubled(coverage, tables, names)
    is_few = bool(trained.periods.scored) and (
        count_people(coverage).select(pl.max("people")).item() < FEW_PEOPLE
    )
    if is_few:
        plan.periods, alerts = _plan_for_few(coverage, tables, as_of, trained.periods)
    elif question and plan.is_over_time:
        stopped = cutoffs.warn_of_stopped(coverage, tables, job, as_of, question)
        plan.periods, alerts = cutoffs.move_to_scoring_day(
            coverage, tables, as_of, question, plan.periods.days
        )
        alerts = stopped + alerts
    else:
        plan.periods, gaps = plan_scoring_day(coverage, tables, as_of, plan.periods)
        alerts = gaps if plan.features else []  # any other log may be sparse
    if plan.periods.scored and not is_few:
        alerts += _warn_of_short_history(coverage, tables, trained, plan.periods.scored)
    alerts += _warn_of_lone_snapshots(coverage, tables, trained) + warn_of_lists(tables, job)
    subject = question.describe() if question and plan.is_over_time else ""
    return Planned(
        plan=plan, notes=Notes(subject=subject, alerts=alerts), **read_lists(tables, job)
    )


@cached_task(version=1)
def plan_retrain_test(trained: Plan, new: Plan, tables: Tables, job: OutboundJob) -> Planned:
    """The plan of the model in use, moved to the new model's cut-offs that are new to it."""
    refuse_missing_inputs(trained, tables)
    learnt = max(trained.periods.labelled, default=date.min)
    later = [day for day in new.periods.labelled if day > learnt] or new.periods.labelled[-1:]
    moved = {"days": trained.periods.days, "labelled": later, "shares": [1.0] * len(later)}
    periods = new.periods.model_copy(update=moved)
    return Planned(plan=trained.model_copy(update={"periods": periods}), **read_lists(tables, job))


def refuse_missing_inputs(plan: Plan, tables: Tables) -> None:
    for name in plan.inputs:
        if name not in tables:
            raise InputError(
                f"The model was trained with the input `{name}`, which the job lacks now. Add "
                f"[inputs.{name}], or train again."
            )
    used = {name: set(log.columns) for name, log in plan.history.logs.items() if name != PAST}
    used |= {name: {str(f.column) for f in held} for name, held in plan.history.tables.items()}
    for name, columns in used.items():
        if missing := columns - set(tables[name].columns):
            raise InputError(
                f"{tables[name].source}: training had the column '{min(missing)}', which "
                f"[inputs.{name}] lacks now. Add it, or train again."
            )
    if "age" in plan.columns and not {"age", "birth_date"} & set(tables["people"].columns):
        raise InputError(
            f"{tables['people'].source}: training had `age` or `birth_date`, and this file has "
            "neither. Add the column, or name it under `columns`."
        )


def _plan_for_few(
    coverage: list[Coverage], tables: Tables, as_of: date | None, trained: Periods
) -> tuple[Periods, list[str]]:
    is_dated = bool(list_dated(tables))
    day = as_of or (find_latest_day(coverage, tables) if is_dated else trained.cutoffs[-1] - DAY)
    snapshots = cutoffs.list_snapshots(coverage, tables)
    alert = (
        f"The scores are as of {day}, since so few people's records do not show how late it is. "
        "Give the date as --as-of."
    )
    periods = Periods(days=trained.days, scored=day + DAY, snapshots=snapshots)
    return periods, [alert] if is_dated and not as_of else []


def _warn_of_short_history(
    coverage: list[Coverage], tables: Tables, trained: Plan, scored: date
) -> list[str]:
    """An alert for each log that begins much later than it did in training."""
    alerts, question = [], trained.question
    for name, start in trained.starts.items():
        if not tables[name].rows:
            continue
        is_ending = question and question.kind == "once" and name == question.source
        limit = None if is_ending else trained.history.lookback_days
        first = count_days(coverage, name)["day"][0]
        had = min((max(trained.periods.cutoffs) - start).days, limit or math.inf)
        has = max((scored - first).days, 0)
        if first > start + timedelta(7) and (is_ending or has < ENOUGH_HISTORY * had):
            harm = (
                "Whoever had the outcome before that may be on the list"
                if is_ending
                else "Its people look newer than they are"
            )
            alerts.append(
                f"{tables[name].source} has {has} days of history, and training had {had}. "
                f"{harm}. Give [inputs.{name}] the records from {start} on."
            )
    return alerts


def _warn_of_lone_snapshots(coverage: list[Coverage], tables: Tables, trained: Plan) -> list[str]:
    return [
        f"{tables[name].source} has one snapshot, so the changes that the model uses are unknown. "
        f"Give [inputs.{name}] the earlier ones too, each with its `time`."
        for name, features in trained.history.tables.items()
        if any(one.measure in CHANGES for one in features)
        and ("time" not in tables[name].columns or len(count_days(coverage, name)) < 2)
    ]
