"""The node that settles which days and which features a run uses."""

from datetime import date
from typing import Any

import polars as pl
from pydantic import BaseModel

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import RECORDS, OutboundJob
from wayfolk.schemas import fold_header
from wayfolk.sensitive import MIN_GROUP, is_sensitive, warn_of_unjudged
from wayfolk.storage.tables import Tables
from wayfolk.tasks.desensitize.text import HASHED
from wayfolk.tasks.features.calls import read_starter_numbers
from wayfolk.tasks.features.catalogue import (
    MAX_CATEGORIES,
    Feature,
    list_features,
    tidy_categories,
)
from wayfolk.tasks.features.web import read_starter_hosts
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound.coverage import Coverage, refuse_strangers
from wayfolk.tasks.outbound.periods import Periods, plan_periods, plan_scoring_day
from wayfolk.tasks.results import Notes, Result

SEX = ("sex", "gender", "性别")
_LIST_OF_TOPIC = {
    "web_travel": "host_keys",
    "calls_service": "service_numbers",
    "stays_key": "key_cells",
}


class Plan(BaseModel):
    """What to build. A model keeps its plan, and scoring changes only the periods."""

    inputs: list[str]  # those that features come from
    columns: list[str]  # of `people`
    features: list[Feature]
    has_trips: bool
    periods: Periods
    withheld: list[str] = []  # the columns whose values no reason may show

    @property
    def names(self) -> list[str]:
        return [*self.columns, *(feature.name for feature in self.features)]

    @property
    def descriptions(self) -> dict[str, str]:
        """The features in words. A column of `people` speaks for itself."""
        return {feature.name: feature.description for feature in self.features}


class Planned(Result):
    """A run's plan, and the three reference lists."""

    plan: Plan
    host_keys: pl.DataFrame
    service_numbers: pl.DataFrame
    key_cells: pl.DataFrame


@cached_task(version=1)
def plan_training(
    coverage: list[Coverage], tables: Tables, job: OutboundJob, as_of: date | None
) -> Planned:
    """Check that the inputs fit together, and choose the cut-offs and the features."""
    has_trips = has_dated_trips(tables)
    _refuse_misfits(tables, has_trips)
    refuse_strangers(coverage, tables)
    periods, findings = plan_periods(coverage, tables, job, as_of, has_trips)
    lists = read_lists(tables, job)
    categories = {
        topic: _commonest(lists[name].group_by("category").len())
        for topic, name in _LIST_OF_TOPIC.items()
    }
    if "events" in tables:
        counts = pl.concat(
            one.categories for one in coverage if one.categories is not None
        ).collect()
        is_spelt = ~pl.col("category").str.starts_with(HASHED)
        early = tidy_categories(counts.filter(is_spelt, pl.col("day") < periods.cutoffs[0]))
        people = early.group_by("category").agg(pl.sum("len"))
        categories["events_all"] = _commonest(people.filter(pl.col("len") >= MIN_GROUP))
    subjects = [name for name in ("web", "calls", "events") if name in tables]
    subjects += ["stays"] if "signalling" in tables or "key_cells" in tables else []
    columns, unsafe = _choose_columns(tables, job, has_trips)
    plan = Plan(
        inputs=[name for name in ("people", *RECORDS, *_LIST_OF_TOPIC.values()) if name in tables],
        columns=columns,
        features=list_features(subjects if periods.days else [], categories, job.method),
        has_trips=has_trips,
        periods=periods,
    )
    findings += _list_findings(coverage, tables, job, unsafe)
    notes = Notes(alerts=_warn_of_lists(tables, job), findings=findings)
    return Planned(plan=plan, notes=notes, **lists)


@cached_task(version=1)
def plan_scoring(
    coverage: list[Coverage], tables: Tables, job: OutboundJob, as_of: date | None, trained: Plan
) -> Planned:
    """The model's plan, moved to the day that is scored."""
    plan = trained.model_copy()
    _refuse_missing_inputs(plan, tables)
    refuse_strangers(coverage, tables)
    plan.periods, alerts = plan_scoring_day(coverage, tables, as_of, plan.periods)
    alerts += _warn_of_lists(tables, job)
    return Planned(plan=plan, notes=Notes(alerts=alerts), **read_lists(tables, job))


@cached_task(version=1)
def plan_retrain_test(trained: Plan, new: Plan, tables: Tables, job: OutboundJob) -> Planned:
    """The plan of the model in use, moved to the cut-offs that the new model was trained at."""
    _refuse_missing_inputs(trained, tables)
    periods = new.periods.model_copy(update={"days": trained.periods.days})
    return Planned(plan=trained.model_copy(update={"periods": periods}), **read_lists(tables, job))


def has_dated_trips(tables: Tables) -> bool:
    return "labels" in tables and "label" not in tables["labels"].columns


def read_lists(tables: Tables, job: OutboundJob) -> dict[str, Any]:
    """The three reference lists: the job's, or else the starters."""
    starters = {
        "host_keys": read_starter_hosts(),
        "service_numbers": read_starter_numbers(job.region if "calls" in tables else None),
        "key_cells": pl.DataFrame(schema={"cell_id": pl.String, "category": pl.String}),
    }
    lists = starters | {
        n: tables[n].read().select(starters[n].columns) for n in starters if n in tables
    }
    is_usable = ~is_sensitive(pl.col("category"), job.allow_sensitive)
    return {name: tidy_categories(rows.filter(is_usable)) for name, rows in lists.items()}


def _warn_of_lists(tables: Tables, job: OutboundJob) -> list[str]:
    return [
        alert
        for table in tables.only(*_LIST_OF_TOPIC.values()).tables.values()
        for alert in warn_of_unjudged(table.source, table.read()["category"], job.allow_sensitive)
    ]


def _refuse_missing_inputs(plan: Plan, tables: Tables) -> None:
    for name in plan.inputs:
        if name not in tables:
            raise InputError(
                f"The model was trained with the input `{name}`, which the job lacks now. Add "
                f"[inputs.{name}], or train again."
            )
    if "age" in plan.columns and not {"age", "birth_date"} & set(tables["people"].columns):
        raise InputError(
            f"{tables['people'].source}: training had `age` or `birth_date`, and this file has "
            "neither. Add the column, or name it under `columns`."
        )


def _commonest(counts: pl.DataFrame) -> list[str]:
    ranked = counts.sort("len", "category", descending=[True, False])
    return ranked["category"].head(MAX_CATEGORIES).to_list()


def _refuse_misfits(tables: Tables, has_trips: bool) -> None:
    held = tables["people"].columns if "people" in tables else []
    source = next(iter(tables.only("people", *RECORDS).tables.values())).source
    if "labels" not in tables and "label" not in held:
        others = ", ".join(list(tables["people"].others)[:60]) if held else ""
        raise InputError(
            f"{source}: no column for 'label', and the job has no `labels` input."
            + (f" The file has: {others}.\n" if others else "\n")
            + 'Name it in the job file:  [inputs.people]  columns.label = "..."'
        )
    if "labels" not in tables and "time" in held and tables.only(*RECORDS).tables:
        raise InputError(
            f"{source}: its labels have times of their own, so records made after them would leak "
            "into the features. Give the times of the positive outcomes as the `labels` input, "
            "or ignore the time column and set `cutoff`."
        )
    if has_trips and not tables.only(*RECORDS).tables and "time" not in held:
        raise InputError(
            f"{tables['labels'].source} has dated trips, but nothing else has dates. Add records "
            "(calls, web, events, signalling), give `people` a `time`, or map `columns.label`."
        )


def _choose_columns(
    tables: Tables, job: OutboundJob, has_trips: bool
) -> tuple[list[str], list[str]]:
    """The columns of `people` that are features, and those that could tell of the trip itself."""
    if "people" not in tables:
        return [], []
    people = tables["people"]
    columns = sorted(people.others, key=fold_header)
    static = {fold_header(name) for name in job.static}
    if unknown := static - {fold_header(name) for name in [*columns, "age", "birth_date"]}:
        raise InputError(
            f"static: {people.source} has no usable column '{min(unknown)}'. It has: "
            f"{', '.join(columns)}."
        )
    is_undated = has_trips and "time" not in people.columns
    unsafe = [name for name in columns if is_undated and fold_header(name) not in {*static, *SEX}]
    age = ["age"] if {"age", "birth_date"} & set(people.columns) else []
    return age + [name for name in columns if name not in unsafe], unsafe


def _list_findings(
    coverage: list[Coverage], tables: Tables, job: OutboundJob, unsafe: list[str]
) -> list[str]:
    odd = sum(one.odd_directions for one in coverage)
    findings = []
    if unsafe:
        findings.append(
            "These columns of people have no date and may have changed since the cut-off, so they "
            f"were left out: {', '.join(unsafe)}. List under `static` those that a trip cannot "
            "change."
        )
    if odd:
        findings.append(
            f"{odd:,} calls have a direction other than in or out, and count as outgoing."
        )
    if "calls" in tables and not job.region:
        findings.append(
            "The job has no `region`, so no call is known to be international, and the starter "
            "list of service numbers is not used."
        )
    return findings
