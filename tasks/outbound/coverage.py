"""A first look at the inputs: how many people they are about, and which days they cover."""

import math
from datetime import date, timedelta

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.outbound import RECORDS, is_log
from wayfolk.storage.artifacts import Artifact
from wayfolk.storage.tables import Tables
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound.labels import Question, read_outcomes

MAX_LACKING = 0.02  # of the largest input's people
STRAY_SHARE = 0.02  # a day with less of a usual day's records is a wrong clock, not a day of data
FEW_NEWCOMERS = 0.02  # of `people`: too few to sway a model
SILENT_GAPS = 3
EARLY_END = 3 * 3600  # a day whose records end this many seconds before the usual time is partial


class Coverage(Artifact):
    """One shard's counts."""

    people: pl.LazyFrame  # by `input`: its `people`
    days: pl.LazyFrame  # by `input` and `day`: the `rows`, and the `last` time
    doubled: dict[str, int]  # by undated table: the people who have two rows
    arrivals: pl.LazyFrame | None = None  # of an undated `people`, by the `day` of a first record
    lacking: dict[str, int]  # by undated table: the people of the logs who are not in it
    outcomes: int = 0  # the people who have one
    first_repeat: date | None = None  # the first day on which someone has a second


def list_about_people(tables: Tables) -> list[str]:
    logs, further = (
        [name for name in tables.tables if name.startswith(group)] for group in ("logs.", "tables.")
    )
    return [name for name in ("people", *RECORDS, *logs, *further, "labels") if name in tables]


def list_logs(tables: Tables) -> list[str]:
    return list(filter(is_log, list_dated(tables)))


def list_dated(tables: Tables) -> list[str]:
    """The inputs that have rows with times. The people who are scored may have none in some."""
    names = list_about_people(tables)
    return [name for name in names if tables[name].rows and "time" in tables[name].columns]


@cached_task(version=2)
def measure_coverage(shard: Tables, question: Question | None) -> Coverage:
    """Count each input's people, and each day's records."""
    names = list_about_people(shard)
    ids = {name: shard[name].scan().select("person_id").unique().collect() for name in names}
    day = pl.col("time").dt.date()
    days = [
        shard[name]
        .scan()
        .drop_nulls("time")
        .group_by(day=day)
        .agg(input=pl.lit(name), rows=pl.len(), last=pl.max("time").dt.time())
        for name in names
        if "time" in shard[name].columns
    ]
    people = [{"input": name, "people": len(ids[name])} for name in names]
    doubled = {
        name: shard[name].read().filter(pl.col("person_id").is_duplicated())["person_id"].n_unique()
        for name in names
        if (name.startswith("tables.") or (name == "people" and question))
        and "time" not in shard[name].columns
    }
    logged = pl.concat([ids[name] for name in list_logs(shard)] or [ids[names[0]].clear()]).unique()
    lacking = {name: len(logged.join(ids[name], "person_id", "anti")) for name in doubled}
    outcomes, first_repeat = 0, None
    if question and question.kind != "given" and question.source in shard:
        dates = read_outcomes(shard, question).select("person_id", day=day).unique()
        later = dates.filter(pl.col("day") > pl.min("day").over("person_id"))
        outcomes, first_repeat = dates["person_id"].n_unique(), later.select(pl.min("day")).item()
    return Coverage(
        doubled=doubled,
        lacking=lacking,
        arrivals=_count_arrivals(shard) if question else None,
        outcomes=outcomes,
        first_repeat=first_repeat,
        people=pl.LazyFrame(people),
        days=pl.concat(days) if days else pl.LazyFrame(schema={"input": pl.String}),
    )


def _count_arrivals(shard: Tables) -> pl.LazyFrame | None:
    dated = list_dated(shard)
    if "people" not in shard or "people" in dated or not dated:
        return None
    day = pl.col("time").dt.date()
    records = pl.concat(shard[name].scan().select("person_id", day=day) for name in dated)
    firsts = records.group_by("person_id").agg(pl.min("day"))
    listed = shard["people"].scan().select("person_id").unique()
    return listed.join(firsts, "person_id", "left").group_by("day").agg(people=pl.len())


def count_newcomers(coverage: list[Coverage], since: date) -> int:
    """Those of an undated `people` whose first record is from this day on, if they give it away.

    An export of everyone who ever bought tells that whoever has no record yet is about to buy.
    One of all subscribers does not, as most of those without a record never get one.
    """
    parts = [one.arrivals for one in coverage if one.arrivals is not None]
    if not parts:
        return 0
    day, people = pl.col("day"), pl.col("people")
    counts = pl.concat(parts).select(
        late=people.filter(day >= since).sum(),
        never=people.filter(day.is_null()).sum(),
        all=people.sum(),
    )
    late, never, everyone = counts.collect().row(0)
    return late if late > max(never, FEW_NEWCOMERS * everyone) else 0


def count_people(coverage: list[Coverage]) -> pl.DataFrame:
    """By `input`: its `people`."""
    counts = pl.concat(one.people for one in coverage).collect()
    return counts.group_by("input", maintain_order=True).sum()


def list_partial(coverage: list[Coverage], tables: Tables) -> list[str]:
    """The undated tables that lack more than a few of the people of some log."""
    return [
        name
        for name in list_about_people(tables)
        if sum(one.lacking.get(name, 0) for one in coverage)
        > MAX_LACKING * count_people(coverage).select(pl.max("people")).item()
    ]


def refuse_doubled(coverage: list[Coverage], tables: Tables, names: list[str]) -> None:
    """Stop where nothing says which of a person's rows holds."""
    for name in names:
        if people := sum(one.doubled.get(name, 0) for one in coverage):
            raise InputError(
                f"{tables[name].source}: {people:,} of its people have two different rows, and "
                f"none has a date. Map `columns.time` under [inputs.{name}], keep one row for "
                "each person, or give it under `inputs.logs`."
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


def find_latest_day(coverage: list[Coverage], tables: Tables) -> date:
    """The last day of any dated input."""
    return max(count_days(coverage, name)["day"][-1] for name in list_dated(tables))


def find_last_complete_day(days: pl.DataFrame) -> date:
    """The last day, or the one before where its records stop hours earlier than is usual."""
    ends = days["last"].cast(pl.Int64) / 1e9
    is_partial = (
        len(days) > 2 and ends[-1] < ends.head(-1).to_numpy().min(initial=86_400) - EARLY_END
    )
    return days["day"][-1] - timedelta(int(is_partial))


def find_usual_gap(days: pl.DataFrame) -> float:
    """The days from one day with records to the next, which nine gaps in ten do not exceed."""
    return days["day"].diff().dt.total_days().quantile(0.9) or math.inf


def has_stopped(days: pl.DataFrame, on: date) -> bool:
    """Whether an input has been silent for much longer than it usually is."""
    return (on - days["day"][-1]).days > SILENT_GAPS * find_usual_gap(days)
