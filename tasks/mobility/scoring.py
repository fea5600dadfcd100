"""The nodes that give each person their next places."""

from copy import copy
from dataclasses import replace
from datetime import date

import polars as pl

from wayfolk.errors import InputError
from wayfolk.models.next_location.histories import Histories
from wayfolk.sensitive import ADULT_AGE
from wayfolk.storage.stored import Parts, Stored, add_counts, scan_all
from wayfolk.storage.tables import Table
from wayfolk.tasks.mobility.screening import count_people
from wayfolk.tasks.node import node, stored
from wayfolk.tasks.people import UNDER_AGE, age_on
from wayfolk.tasks.report import blocks

NO_PLACE = "no known place to go to"


@node
def find_last_day(shards: list[Stored], as_of: date | None) -> date:
    """The date that the run is about: the one that was given, or that of the last record."""
    people = scan_all(shards, "people").drop_nulls("place_id")
    last_day = people.select(pl.max("last_seen").dt.date()).collect().item()
    if last_day is None:
        raise InputError(f"No record lies on or before {as_of}. Give a later --as-of.")
    return as_of or last_day


@stored
def score_people(
    shard: Stored, model: Stored, located: Stored, people: Table | None, day: date, steps: int
) -> Parts:
    """Score one shard. A person with no stay is taken to be where they were last seen."""
    forecaster = copy(model.estimator("model/forecaster")).set_params(steps=steps)
    seen = _add_ages(
        shard.frame("people"), people and replace(people, shard=tuple(shard.value("shard"))), day
    )
    is_minor = (pl.col("age") < ADULT_AGE).fill_null(False)
    adults = seen.filter(~is_minor)
    sightings = adults.filter(pl.col("stays") == 0).select(
        "person_id", "place_id", start="last_seen"
    )
    sightings = sightings.join(located.frame("places").drop("is_inside"), on="place_id")
    stays = shard.frame("stays").join(adults, on="person_id", how="semi")
    visits = pl.concat([stays, sightings], how="diagonal")
    if located.has("cells"):
        visits = _use_known_names(visits, forecaster.model_.population_.places())
    histories = Histories.of(visits)
    scores = forecaster.predict(histories)
    unscored = seen.join(scores, on="person_id", how="anti").select(
        "person_id", note=pl.when(is_minor).then(pl.lit(UNDER_AGE)).otherwise(pl.lit(NO_PLACE))
    )
    return {
        "scores": pl.concat([scores, unscored], how="diagonal").sort("person_id", "step", "rank"),
        "watched": _describe_people(stays),
        "counts": {
            "people_scored": len(seen) - len(unscored),
            "people_under_age": len(seen) - len(adults),
            "people_of_unknown_age": seen["age"].null_count(),
            "people_without_stays": (adults["stays"] == 0).sum(),
        },
    }


@stored
def gather_scores(forecasts: list[Stored], day: date) -> Parts:
    """All shards' scores, and what the report says about who was scored."""
    counts = add_counts(forecasts)
    remarks = {
        "people_under_age": f"are {UNDER_AGE} and have no score",
        "people_without_stays": "have no stay, and are scored from where they were last seen",
    }
    findings = [
        f"{count_people(counts[key])} {remark}." for key, remark in remarks.items() if counts[key]
    ]
    if unknown := counts["people_of_unknown_age"]:
        findings.append(f"The age of {unknown:,} people is unknown, so they are scored as adults.")
    scored = f"{counts['people_scored']:,}"
    return {
        "scores": scan_all(forecasts, "scores"),
        "watched": scan_all(forecasts, "watched"),
        "as_of": day,
        "metrics": counts,
        "figures": [blocks.figure("People scored", scored, f"as of {day}")],
        "findings": findings,
    }


@stored
def summarise_scores(gathered: Stored) -> Parts:
    """The top of a scoring run's report."""
    scored = gathered.value("metrics")["people_scored"]
    return {"headline": f"The next places of {scored:,} people were predicted."}


@stored
def summarise_stays(screened: Stored, day: date) -> Parts:
    """The top of the report for a run that stops after the stays."""
    counts = screened.value("metrics")
    stays, people = f"{counts['stays']:,}", f"{counts['people_kept']:,}"
    return {
        "headline": f"{stays} stays of {people} people were found. No model was trained.",
        "figures": [blocks.figure("Stays", stays), blocks.figure("People", people)],
        "as_of": day,
    }


def _add_ages(seen: pl.DataFrame, people: Table | None, day: date) -> pl.DataFrame:
    """Where a person is listed twice, the lower age stands."""
    if people is None:
        return seen.with_columns(age=pl.lit(None, pl.Float64))
    ages = (
        people.read()
        .with_columns(age_on(people.columns, day))
        .group_by("person_id")
        .agg(pl.min("age"))
    )
    return seen.join(ages, on="person_id", how="left")


def _use_known_names(visits: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """A mast keeps the name that it had in training, even if its first sector is now another."""
    names = known.select("lon", "lat", known="place_id")
    visits = visits.join(names, on=["lon", "lat"], how="left")
    return visits.with_columns(place_id=pl.coalesce("known", "place_id")).drop("known")


def _describe_people(stays: pl.DataFrame) -> pl.DataFrame:
    """Rates and not totals, which would grow with every day of history."""
    days = pl.col("start").dt.date().n_unique()
    return (
        stays.group_by("person_id", maintain_order=True)
        .agg(
            stays_a_day=pl.len() / days,
            hours_a_stay=(pl.col("end") - pl.col("start")).median().dt.total_seconds() / 3600,
            share_at_commonest_place=pl.col("place_id").unique_counts().max() / pl.len(),
        )
        .sort("person_id")
    )
