"""The nodes that give each person their next places."""

from copy import copy
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from wayfolk.errors import InputError
from wayfolk.jobs.next_location import NextLocationJob
from wayfolk.jobs.signalling import StayRules
from wayfolk.models.next_location.departure import DepartureModel
from wayfolk.models.next_location.histories import Histories
from wayfolk.models.next_location.spells import Moments, Spells
from wayfolk.models.sphere import measure_km, to_points_km
from wayfolk.sensitive import ADULT_AGE
from wayfolk.storage.tables import Table
from wayfolk.storage.versions import Versions
from wayfolk.tasks.backtest import PastScores
from wayfolk.tasks.features.stays.gps import PLACE_KM
from wayfolk.tasks.features.stays.locating import Places
from wayfolk.tasks.features.stays.signalling import Stays
from wayfolk.tasks.next_location.screening import count_people
from wayfolk.tasks.next_location.training import LIBRARIES, NextLocationModel
from wayfolk.tasks.node import cached_task, node
from wayfolk.tasks.people import UNDER_AGE, age_on
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Notes, Scores

NO_PLACE = "no known place to go to"


class Scored(Scores):
    counts: pl.DataFrame  # of people, in one row


@node
def find_last_day(shards: list[Stays], as_of: date | None) -> date:
    """The date that the run is about: the one that was given, or that of the last record."""
    people = pl.concat(shard.people for shard in shards).drop_nulls("place_id")
    last_day = people.select(pl.max("last_seen").dt.date()).collect().item()
    if last_day is None:
        raise InputError(f"No record lies on or before {as_of}. Add some, or move --as-of.")
    return as_of or last_day


@node
def recall_stay_rules(job: NextLocationJob, past: PastScores) -> NextLocationJob:
    """The job with the rules by which a past run's model found the stays that it scored."""
    version = past.scores.select("model_version").head(1).collect()["model_version"].first()
    if version is None:
        return job
    then = NextLocationJob.model_validate(Versions(job.name).record(str(version))["job"])
    return job.model_copy(update=dict(then.stay_rules()) | {"method": then.method})


@cached_task(version=2, libraries=LIBRARIES)
def score_people(
    shard: Stays,
    model: NextLocationModel,
    places: Places,
    people: Table | None,
    day: date,
    steps: int,
    rules: StayRules,
) -> Scored:
    """Score one shard's adults. Where a person is listed twice, the lower age stands."""
    seen = shard.people.with_columns(age=pl.lit(None, pl.Float64)).collect()
    if people:
        ages = replace(people, shard=shard.shard).read().with_columns(age_on(people.columns, day))
        seen = seen.update(ages.group_by("person_id").agg(pl.min("age")), on="person_id")
    is_minor = (pl.col("age") < ADULT_AGE).fill_null(False)
    adults, forecaster = seen.filter(~is_minor), copy(model.forecaster).set_params(steps=steps)
    visits = list_visits(shard, places).collect().join(adults, "person_id", "semi")
    visits = use_known_names(visits, forecaster.model_.population_.places(), places)
    scores = forecaster.predict(Histories.of(visits))
    if model.departure:
        sightings = adults.join(places.places, "place_id")
        times = _predict_leaving(model.departure, visits, sightings, rules)
        scores = scores.join(times, "person_id", "left", maintain_order="left")
    unscored = seen.join(scores, on="person_id", how="anti").select(
        "person_id", note=pl.when(is_minor).then(pl.lit(UNDER_AGE)).otherwise(pl.lit(NO_PLACE))
    )
    return Scored(
        rows=pl.concat([scores, unscored], how="diagonal").lazy().sort("person_id", "step", "rank"),
        main_inputs=_describe_people(shard.stays.join(adults.lazy(), "person_id", "semi")),
        counts=seen.select(
            people_scored=pl.len() - len(unscored),
            people_under_age=is_minor.sum(),
            people_of_unknown_age=pl.col("age").null_count(),
            people_without_stays=(~is_minor & (pl.col("stays") == 0)).sum(),
        ),
    )


@cached_task(version=2)
def gather_scores(shards: list[Scored], day: date) -> Scores:
    """All shards' scores, and what the report says about who was scored."""
    counts = pl.concat(shard.counts for shard in shards).sum().row(0, named=True)
    remarks = {
        "people_under_age": f"are {UNDER_AGE} and have no score",
        "people_without_stays": "have no stay, and are scored from where they were last seen",
    }
    findings = [
        f"{count_people(counts[key])} {how}." for key, how in remarks.items() if counts[key]
    ]
    if unknown := counts["people_of_unknown_age"]:
        findings.append(f"The age of {unknown:,} people is unknown, so they are scored as adults.")
    scored, rows = f"{counts['people_scored']:,}", pl.concat(shard.rows for shard in shards)
    has_times = "leaves_at" in rows.collect_schema()
    subject = (
        f"Where each of {scored} people goes next{', and when they leave' if has_times else ''}, "
        f"from their records up to {day}."
    )
    advice = (
        "In the scores, the row with `step` 1 and `rank` 1 is each person's likeliest next place. "
        "Its `probability` says how far to rely on it."
    )
    if has_times:
        advice += " Plan for them to leave between `leaves_from` and `leaves_by`."
    figures = blocks.figures(blocks.SCORED, blocks.figure("People scored", scored, f"as of {day}"))
    return Scores(
        rows=rows,
        main_inputs=pl.concat(s.main_inputs for s in shards if s.main_inputs is not None),
        notes=Notes(
            figures=figures, findings=findings, metrics=counts, subject=subject, advice=[advice]
        ),
    )


def list_visits(shard: Stays, places: Places) -> pl.LazyFrame:
    """The stays, in order. A person with none is taken to be where they were last seen."""
    seen = shard.people.filter(stays=0).select("person_id", "place_id", start="last_seen")
    seen = seen.join(places.places.lazy().drop("is_inside"), on="place_id")
    return pl.concat([shard.list_foreseeable(), seen], how="diagonal").sort(
        "person_id", "start", "place_id"
    )


def use_known_names(visits: pl.DataFrame, known: pl.DataFrame, places: Places) -> pl.DataFrame:
    """A mast keeps the name that it is `known` by, even if its first sector is now another.

    So does a place of GPS fixes, whose centre shifts with each new fix.
    """
    if places.cells is None:
        return visits
    if places.has_masts:
        return visits.update(known.select("lon", "lat", "place_id"), on=["lon", "lat"])
    known = known.drop_nulls("lon").sort("place_id")
    known_km, seen_km = (to_points_km(*one["lon", "lat"].to_numpy().T) for one in (known, visits))
    nearest = KDTree(known_km).query(seen_km, distance_upper_bound=PLACE_KM)[1]
    names = known["place_id"].extend_constant(None, 1).gather(nearest)
    return visits.with_columns(place_id=pl.coalesce(names, "place_id"))


def _predict_leaving(
    model: DepartureModel, visits: pl.DataFrame, sightings: pl.DataFrame, rules: StayRules
) -> pl.DataFrame:
    """When each person leaves their last place, given that they were there until last seen at it.

    One who has since been seen far off has left already, between those two moments.
    """
    spells = Spells.of(visits)
    last = np.flatnonzero(np.diff(spells.first, append=-1))
    since_s = spells.left_s[last]
    times_s = since_s[:, None] + model.predict(spells, Moments(last, since_s))
    here = visits.filter(pl.col("person_id").is_last_distinct()).sort("person_id")
    seen = here.select("person_id").join(sightings, "person_id", "left", maintain_order="left")
    seen_s = seen["last_seen"].dt.epoch("s").to_numpy()
    km = measure_km(here["lon", "lat"].to_numpy(), seen["lon", "lat"].to_numpy())
    has_left = (km > rules.ping_pong_km) & (km <= rules.max_speed_kmh * (seen_s - since_s) / 3600)
    times_s[has_left] = np.column_stack([since_s, since_s, seen_s])[has_left]
    times = pl.DataFrame(times_s * 1000, ["leaves_from", "leaves_at", "leaves_by"], orient="row")
    times = times.fill_nan(None).cast(pl.Int64).cast(visits["start"].dtype)
    return times.select(here["person_id"], "leaves_at", "leaves_from", "leaves_by")


def _describe_people(stays: pl.LazyFrame) -> pl.LazyFrame:
    """Rates and not totals, which would grow with every day of history."""
    return stays.group_by("person_id").agg(
        stays_a_day=pl.len() / pl.col("start").dt.date().n_unique(),
        hours_a_stay=(pl.col("end") - pl.col("start")).median().dt.total_seconds() / 3600,
        share_at_commonest_place=pl.col("place_id").unique_counts().max() / pl.len(),
    )
