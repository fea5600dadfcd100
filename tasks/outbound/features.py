"""The node that gives each person of a shard a row of features, for training and scoring alike.

Beside the features a row has `person_id` and:
_label        as the file spells it, or "true" and "false" for trips
_time         the row's own time, or the cut-off of its trips
_is_scored    whether this is the person's row for the scores
_is_minor, _is_candidate, _has_age, _fingerprint (of the features)
"""

from datetime import date, timedelta

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import fingerprint_rows
from wayfolk.jobs.outbound import RECORDS
from wayfolk.sensitive import ADULT_AGE
from wayfolk.storage.tables import Tables
from wayfolk.tasks.features.measures import Window, measure_features
from wayfolk.tasks.features.stays.locating import Places
from wayfolk.tasks.features.stays.signalling import Stays
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound.coverage import ABOUT_PEOPLE
from wayfolk.tasks.outbound.labels import label_trips
from wayfolk.tasks.outbound.planning import Plan, Planned
from wayfolk.tasks.outbound.records import (
    LISTED,
    scan_window,
    sort_records,
    sort_sightings,
    sort_stays,
)
from wayfolk.tasks.people import age_on
from wayfolk.tasks.splitting import Features

_NO_TIME = pl.lit(None, pl.Datetime("ms"))


@cached_task(version=1)
def describe_people(
    shard: Tables,
    planned: Planned,
    places: Places | None,
    stays: dict[str, list[Stays]],
    horizon: timedelta,
    day: date | None,
) -> Features:
    """The shard's rows at each cut-off. Ages are taken on `day` where there is no cut-off.

    `stays` are by the eve of each cut-off, as an ISO date.
    """
    plan, frames = planned.plan, []
    for cutoff in dict.fromkeys([*plan.periods.labelled, plan.periods.scored]):
        rows = _list_people(shard, plan, cutoff, day)
        if plan.features and cutoff:
            window, known = Window(cutoff, plan.periods.days), stays.get(str(cutoff - timedelta(1)))
            rows = _add_records(rows, shard, planned, places, known or [], window)
        if cutoff and cutoff in plan.periods.labelled:
            trips = shard.get("labels")
            labels = label_trips(rows["person_id"], trips, cutoff, horizon) if trips else None
            rows = rows.with_columns(
                _label=pl.lit(labels, pl.String), _time=pl.lit(cutoff).cast(pl.Datetime("ms"))
            )
        elif plan.has_trips:
            rows = rows.with_columns(_label=pl.lit(None, pl.String), _time=_NO_TIME)
        frames.append(rows.with_columns(_is_scored=pl.lit(cutoff == plan.periods.scored)))
    rows = pl.concat(frames)
    rows = rows.with_columns(fingerprint_rows(rows.select(plan.names or "person_id")))
    return Features(rows=_mark_latest(rows).lazy())


def day_for_ages(tables: Tables, day: date) -> date | None:
    """The run's day if ages depend on it. Otherwise none, so that stored features outlive it."""
    return day if "people" in tables and "birth_date" in tables["people"].columns else None


def _list_people(shard: Tables, plan: Plan, cutoff: date | None, day: date | None) -> pl.DataFrame:
    """Who has a row at this cut-off, with their columns of `people` as they stood then."""
    if "people" in shard:
        rows = _read_people(shard, plan, cutoff, day)
    else:
        assert cutoff is not None
        window = Window(cutoff, plan.periods.days)
        seen = [
            scan_window(shard, name, window).select("person_id").unique()
            for name in RECORDS
            if name in shard
        ]
        rows = pl.concat(seen).unique().with_columns(_time=_NO_TIME).collect()
    if "labels" in shard and not plan.has_trips:
        labels = shard["labels"].scan().select("person_id", _label="label").unique().collect()
        rows = rows.drop("_label", strict=False).join(
            labels, on="person_id", how="full" if plan.features else "left", coalesce=True
        )
    age = pl.col("_age") if "_age" in rows else pl.lit(None, pl.Float64)
    return rows.with_columns(
        _label=pl.col("_label") if "_label" in rows else pl.lit(None, pl.String),
        _is_minor=(age < ADULT_AGE).fill_null(False),
        _has_age=age.is_not_null(),
        _is_candidate=pl.lit(False),
    ).drop("_age", strict=False)


def _read_people(shard: Tables, plan: Plan, cutoff: date | None, day: date | None) -> pl.DataFrame:
    people = shard["people"]
    held, rows = people.columns, people.scan()
    age = age_on(held, cutoff - timedelta(1) if cutoff else day or date.max)
    time = pl.col("time").dt.replace_time_zone(None) if "time" in held else _NO_TIME
    label = {"_label": pl.col("label")} if "label" in held else {}
    columns = [age if name == "age" else pl.col(name) for name in plan.columns]
    rows = rows.select("person_id", *columns, _age=age, _time=time, **label)
    if "time" in held and cutoff:
        is_known = pl.col("_time").dt.date() < cutoff
        if (
            people.shard[0] == 0
            and not rows.select(is_known.any() | (pl.len() == 0)).collect().item()
        ):
            raise InputError(
                f"{people.source}: no row has a `time` before {cutoff}. Add an earlier export, "
                "or choose a later date."
            )
        rows = rows.filter(is_known | (pl.col("_time").is_null() & (not plan.has_trips)))
    if "time" in held and (plan.has_trips or plan.features):
        latest = pl.col("_time").eq_missing(pl.col("_time").max().over("person_id"))
        rows = rows.filter(latest).with_columns(_time=_NO_TIME)
    return rows.collect()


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
        whose = next(shard[name].shard for name in ABOUT_PEOPLE if name in shard)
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
    if not rows.select(pl.col("person_id").filter("_is_scored").is_duplicated().any()).item():
        return rows
    rows = rows.unique(["person_id", "_time", "_label", "_fingerprint", "_is_scored"])
    rows = rows.sort("person_id", "_is_scored", "_time", "_is_minor", "_fingerprint", "_label")
    return rows.with_columns(pl.col("_is_scored") & pl.col("person_id").is_last_distinct())
