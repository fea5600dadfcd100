"""The node that gives each person of a shard a row of features, for training and scoring alike.

Beside the features a row has `person_id` and:
_label        as the file spells it, or "true" and "false" for dated outcomes
_time         the row's own time, or the cut-off of its label
_is_scored    whether this is the person's row for the scores
_note         why it gets no score, if so
_is_minor, _is_candidate, _has_age, _fingerprint (of the features)
"""

from datetime import date

import numpy as np
import polars as pl

from wayfolk.frames import fingerprint_rows, with_absent
from wayfolk.schemas import fold_header
from wayfolk.sensitive import ADULT_AGE
from wayfolk.storage.tables import Tables
from wayfolk.tasks.features.measures import Window, measure_features
from wayfolk.tasks.features.stays.locating import Places
from wayfolk.tasks.features.stays.signalling import Stays
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound.coverage import list_about_people
from wayfolk.tasks.outbound.history import build_history
from wayfolk.tasks.outbound.periods import DAY
from wayfolk.tasks.outbound.planning import Plan, Planned
from wayfolk.tasks.outbound.population import list_at_cutoff, list_over_time
from wayfolk.tasks.outbound.records import LISTED, sort_records, sort_sightings, sort_stays
from wayfolk.tasks.splitting import Features, list_features


@cached_task(version=2)
def describe_people(
    shard: Tables,
    planned: Planned,
    places: Places | None,
    stays: dict[str, list[Stays]],
    day: date | None,
) -> Features:
    """The shard's rows at each cut-off. Ages are taken on `day` where there is no cut-off.

    `stays` are by the eve of each cut-off, as an ISO date.
    """
    plan, periods = planned.plan, planned.plan.periods
    if plan.question and plan.is_over_time:
        rows = list_over_time(shard, plan, plan.question)
    else:
        cutoffs = dict.fromkeys([*periods.labelled, periods.scored])
        listed = [list_at_cutoff(shard, plan, cutoff, day) for cutoff in cutoffs]
        rows = pl.concat(listed, how="diagonal")
    rows = rows.with_columns(_is_candidate=pl.lit(False))
    if plan.features:
        parts = []
        for cutoff in periods.cutoffs:
            known, window = stays.get(str(cutoff - DAY), []), Window(cutoff, periods.days)
            then = rows.filter(_cutoff=cutoff)
            parts.append(_add_records(then, shard, planned, places, known, window))
        rows = pl.concat(parts)
    if plan.history.features:
        # A ready table's row may have a time of its own, past which no other table may tell.
        until = pl.min_horizontal("_cutoff", pl.col("_time").dt.date())
        until = until.fill_null(pl.lit(day and day + DAY, pl.Date))
        queries = rows.select("person_id", cutoff=until)
        rows = rows.with_columns(build_history(shard, plan.history, plan.question, queries))
    age = _find_age(plan)
    rows = with_absent(rows, _age=pl.Float64).with_columns(
        fingerprint_rows(rows[plan.names or ["person_id"]]),
        _is_scored=pl.col("_cutoff").eq_missing(periods.scored),
        _is_minor=(age < ADULT_AGE).fill_null(False),
        _has_age=age.is_not_null(),
    )
    return Features(rows=_mark_latest(rows).lazy().drop("_age", "_cutoff"))


def scan_scored(shards: list[Features]) -> pl.LazyFrame:
    """`person_id` and the features of each row that is scored."""
    rows = pl.concat(shard.rows for shard in shards).filter("_is_scored")
    return rows.select("person_id", *list_features(rows.collect_schema().names()))


def day_for_ages(tables: Tables, day: date) -> date | None:
    """The run's day if features may depend on it. Otherwise none, so that they outlive it."""
    has_dates = any(
        "birth_date" in table.columns or table.list_others("date") or name.startswith("tables.")
        for name, table in tables.tables.items()
    )
    return day if has_dates else None


def _find_age(plan: Plan) -> pl.Expr:
    """The age that `people` gives, or else a further table."""
    ages = [
        pl.col(feature.name).cast(pl.Float64, strict=False)
        for feature in plan.history.features
        if feature.measure == "value" and fold_header(feature.column or "") == "age"
    ]
    return pl.coalesce("_age", *ages)


def _add_records(
    rows: pl.DataFrame,
    shard: Tables,
    planned: Planned,
    places: Places | None,
    stays: list[Stays],
    window: Window,
) -> pl.DataFrame:
    people, key_cells = rows["person_id"].unique(), planned.key_cells
    topics = sort_records(shard, people, planned, window)
    if places:
        whose = next(shard[name].shard for name in list_about_people(shard))
        topics |= sort_stays(stays, places, whose, people, key_cells)
    elif "key_cells" in shard:
        topics |= sort_sightings(shard, people, key_cells, window)
    is_candidate = np.zeros(len(people), bool)
    for topic in topics.keys() & set(LISTED):
        is_candidate[topics[topic].filter(window.holds(pl.col("day")))["person"].to_numpy()] = True
    measured = measure_features(topics, planned.plan.features, len(people), window)
    measured = measured.with_columns(person_id=people, _is_candidate=is_candidate)
    return rows.drop(measured.drop("person_id").columns, strict=False).join(
        measured, on="person_id"
    )


def _mark_latest(rows: pl.DataFrame) -> pl.DataFrame:
    """Leave one scored row to a person: their latest."""
    if (scored := rows["person_id"].filter(rows["_is_scored"])).n_unique() == len(scored):
        return rows
    rows = rows.unique(["person_id", "_time", "_label", "_fingerprint", "_is_scored"])
    rows = rows.sort("person_id", "_is_scored", "_time", "_is_minor", "_fingerprint", "_label")
    return rows.with_columns(pl.col("_is_scored") & pl.col("person_id").is_last_distinct())
