"""A first look at the inputs: whether they are about the same people, and which days they cover."""

from datetime import date, timedelta

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import RECORDS
from wayfolk.storage.artifacts import Artifact
from wayfolk.storage.tables import Tables
from wayfolk.tasks.features.calls import INCOMING, OUTGOING
from wayfolk.tasks.node import cached_task

ABOUT_PEOPLE = ("people", "labels", *RECORDS)
MIN_SHARED = 0.02  # of the smaller input's people
STRAY_SHARE = 0.02  # a day with less of a usual day's records is a wrong clock, not a day of data
EARLY_END = 3 * 3600  # a day whose records end this many seconds before the usual time is partial


class Coverage(Artifact):
    """One shard's counts."""

    people: pl.LazyFrame  # by `input`: its `people`, and those `shared` with the first input
    days: pl.LazyFrame  # by `input` and `day`: the `rows`, and the `last` time
    categories: pl.LazyFrame | None = (
        None  # of events: how many people first had each on each `day`
    )
    odd_directions: int  # of calls


@cached_task(version=1)
def measure_coverage(shard: Tables) -> Coverage:
    """Count each input's people, those shared with the first input, and each day's records."""
    names = [name for name in ABOUT_PEOPLE if name in shard]
    ids = {name: shard[name].scan().select("person_id").unique().collect() for name in names}
    shared = {name: len(ids[name].join(ids[names[0]], on="person_id")) for name in names}
    day, categories, odd = pl.col("time").dt.date(), None, 0
    days = [
        shard[name]
        .scan()
        .group_by(day=day)
        .agg(input=pl.lit(name), rows=pl.len(), last=pl.max("time").dt.time())
        for name in names
        if name != "people" and "time" in shard[name].columns
    ]
    if "events" in shard:
        firsts = shard["events"].scan().group_by("category", "person_id").agg(day=day.min())
        categories = firsts.group_by("category", "day").len()
    if "calls" in shard and "direction" in shard["calls"].columns:
        counts = shard["calls"].scan().group_by("direction").len().collect()
        odd = int(counts.filter(~pl.col("direction").is_in(INCOMING + OUTGOING))["len"].sum())
    people = [{"input": name, "people": len(ids[name]), "shared": shared[name]} for name in names]
    return Coverage(
        people=pl.LazyFrame(people),
        days=pl.concat(days) if days else pl.LazyFrame(schema={"input": pl.String}),
        categories=categories,
        odd_directions=odd,
    )


def refuse_strangers(coverage: list[Coverage], tables: Tables) -> None:
    """Stop when an input shares almost no people with the first."""
    counts = (
        pl.concat(one.people for one in coverage)
        .collect()
        .group_by("input", maintain_order=True)
        .sum()
    )
    first, known, _ = counts.row(0)
    for name, people, shared in counts.rows()[1:]:
        if shared < MIN_SHARED * min(known, people):
            raise InputError(
                f"{tables[name].source} and {tables[first].source} share almost no ids: "
                f"{shared:,} of their {people:,} and {known:,} people. Often one has IMSIs and "
                "the other phone numbers. Map `person_id` to the same kind of id in both; if both "
                "are phone numbers, spelt in different ways, give the job a region such as  "
                'region = "CN"'
            )


def count_days(coverage: list[Coverage], name: str) -> pl.DataFrame:
    """An input's `rows` and `last` time for each `day`, in order, without stray dates."""
    days = pl.concat(one.days for one in coverage).filter(input=name).collect()
    days = days.group_by("day").agg(pl.sum("rows"), pl.max("last")).sort("day")
    # The day of the middle record, by the size of its day: stray dates cannot move it.
    usual = (
        pl.col("rows").sort().filter(pl.col("rows").sort().cum_sum() >= pl.sum("rows") / 2).first()
    )
    return days.filter(pl.col("rows") >= STRAY_SHARE * usual)


def find_last_complete_day(days: pl.DataFrame) -> date:
    """The last day, or the one before where its records stop hours earlier than is usual."""
    ends = days["last"].cast(pl.Int64) / 1e9
    is_partial = (
        len(days) > 2 and ends[-1] < ends.head(-1).to_numpy().min(initial=86_400) - EARLY_END
    )
    return days["day"][-1] - timedelta(int(is_partial))
