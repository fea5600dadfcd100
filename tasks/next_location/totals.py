"""The tables of totals: all shards added up, without any count that tells of a small group."""

from typing import Annotated, Any, NamedTuple

import polars as pl

from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.artifacts import Named
from wayfolk.tasks.next_location.movement import Movement
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.results import Notes, Result

_KEYS = {
    "flows": ("day", "origin", "destination"),
    "commutes": ("home", "work"),
    "presence": ("hour", "zone"),
}
_COUNTED = {"flows": "trips", "commutes": "people", "presence": "people"}


class Totals(Result):
    anchors: Annotated[pl.LazyFrame, Named("out/anchors.parquet")]
    trips: Annotated[pl.LazyFrame, Named("out/trips.parquet")]
    flows: Annotated[pl.LazyFrame, Named("out/flows.csv")]
    commutes: Annotated[pl.LazyFrame, Named("out/commutes.csv")]
    presence: Annotated[pl.LazyFrame, Named("out/presence.csv")]


class Published(NamedTuple):
    tables: dict[str, pl.DataFrame]
    accounts: dict[str, dict[str, Any]]  # by table, what is `shown` and what was `withheld`


@cached_task(version=1)
def total_movement(shards: list[Movement]) -> Totals:
    """The five tables, and in the metrics how much was withheld from each table of totals."""
    whole = {
        name: pl.concat(getattr(shard, name) for shard in shards)
        .group_by(keys)
        .agg(pl.all().cast(pl.Int64).sum())
        .collect()
        for name, keys in _KEYS.items()
    }
    tables, accounts = withhold_small_groups(whole)
    counts = pl.concat(shard.counts for shard in shards).sum().row(0, named=True)
    return Totals(
        anchors=pl.concat(shard.anchors for shard in shards),
        trips=pl.concat(shard.trips for shard in shards),
        flows=tables["flows"].lazy(),
        commutes=tables["commutes"].lazy(),
        presence=tables["presence"].lazy(),
        notes=Notes(metrics={"movement": counts | accounts}),
    )


def withhold_small_groups(whole: dict[str, pl.DataFrame]) -> Published:
    """Drop the rows of too few people, and empty the counts from which such a group follows."""
    is_large = pl.col("people") >= MIN_GROUP
    tables = {
        name: rows.filter(is_large).cast({pl.selectors.enum(): pl.String}).sort(_KEYS[name])
        for name, rows in whole.items()
    }
    tables["presence"] = _part_residents(tables["presence"], tables["commutes"])
    accounts = {}
    for name, rows in whole.items():
        small, counted = rows.filter(~is_large), _COUNTED[name]
        is_telling = 0 < small["people"].sum() < MIN_GROUP
        withheld = None if is_telling else small[counted].sum()
        accounts[name] = {"shown": tables[name][counted].sum(), "withheld": withheld}
    accounts["presence"]["rows_without_residents"] = tables["presence"]["residents"].null_count()
    return Published(tables, accounts)


def _part_residents(presence: pl.DataFrame, commutes: pl.DataFrame) -> pl.DataFrame:
    """Give residents and visitors only if both are many, since either follows from the other.

    Nor may the residents less the zone's commuters be few: those are its people who work elsewhere.
    """
    residents, visitors = pl.col("residents"), pl.col("people") - pl.col("residents")
    by_home = commutes.group_by("home").agg(pl.sum("people"))
    commuters = pl.col("zone").replace_strict(*by_home, default=0, return_dtype=pl.Int64)
    is_safe = pl.min_horizontal(residents, visitors) >= MIN_GROUP
    is_safe &= ~(residents - commuters).is_between(1, MIN_GROUP - 1)
    return presence.with_columns(
        residents=pl.when(is_safe).then(residents), visitors=pl.when(is_safe).then(visitors)
    )
