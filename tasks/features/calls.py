"""Call records as the topics that features measure."""

from importlib.resources import files

import polars as pl

from wayfolk.frames import with_absent
from wayfolk.tasks.desensitize.ids import Ids
from wayfolk.tasks.features.measures import Topics, number_people

SKEW_MS = 2000  # the two sides' records of one call may be this far apart


def read_starter_numbers(region: str | None) -> pl.DataFrame:
    """The `number`, as a pseudonym, and `category` of a region's well-known service lines."""
    text = files(__package__).joinpath("service_numbers.csv").read_bytes()
    lines = pl.read_csv(text, infer_schema=False).filter(pl.col("region") == (region or ""))
    if region and len(lines):
        lines = lines.with_columns(number=Ids([lines["number"]], region).pseudonyms)
    return lines.drop("region")


def sort_calls(
    calls: pl.LazyFrame, as_peer: pl.LazyFrame, people: pl.Series, services: pl.DataFrame
) -> Topics:
    """Each person's calls and messages, by topic. `as_peer` holds the rows that name them as peer.

    A row with no direction is outgoing for its person and incoming for its peer, unless the peer
    has a row of their own for it. A withheld number makes a domestic call with no peer. A negative
    duration is a missed call of no seconds.
    """
    categories = services.group_by(peer=pl.col("number").hash()).agg(pl.min("category"))
    own = _describe(calls, people).collect().join(categories, on="peer", how="left")
    contacts = pl.concat([own, _mirror(as_peer, people, own)], how="diagonal")
    is_call, abroad = ~pl.col("is_message"), pl.col("is_abroad")
    topics = {
        "calls_service": pl.col("category").is_not_null(),
        "calls_domestic": is_call & ~abroad,
        "calls_abroad": abroad,
        "calls_out": is_call & ~pl.col("is_incoming"),
        "calls_in": is_call & pl.col("is_incoming"),
        "calls_missed": is_call & pl.col("is_missed"),
        "calls_sms": ~is_call,
    }
    measured = ["person", "day", "seconds", "peer"]
    more = {"calls_service": ["category"], "calls_abroad": ["country"]}
    return {
        name: contacts.select(*measured, *more.get(name, [])).filter(
            contacts.select(holds).to_series()
        )
        for name, holds in topics.items()
    }


def _describe(calls: pl.LazyFrame, people: pl.Series) -> pl.LazyFrame:
    calls = with_absent(calls, duration_s=pl.Float64, direction=pl.String, kind=pl.String)
    duration = pl.col("duration_s")
    return number_people(calls, people).select(
        "person",
        "time",
        "day",
        peer=pl.when(pl.col("peer").is_not_null()).then(pl.col("peer").hash()),
        country="peer_country",
        is_abroad=pl.col("peer_abroad").fill_null(False),
        seconds=duration.clip(0),
        is_missed=(duration < 0).fill_null(False),
        is_incoming=pl.col("direction").eq_missing("in"),
        is_message=pl.col("kind").eq_missing("sms"),
    )


def _mirror(as_peer: pl.LazyFrame, people: pl.Series, own: pl.DataFrame) -> pl.DataFrame:
    """The incoming side of the rows with no direction, where the peer did not log it too."""
    undirected = with_absent(as_peer, direction=pl.String).filter(pl.col("direction").is_null())
    turned = undirected.with_columns(person_id="peer", peer="person_id", peer_abroad=False)
    rows = _describe(turned, people).with_columns(is_incoming=True).collect()
    if rows.is_empty():
        return rows
    keys = ["person", "peer", "is_message"]
    logged = own.select(*keys, "time", is_logged=True).join(rows, on=keys, how="semi").sort("time")
    matched = rows.sort("time").join_asof(
        logged,
        on="time",
        by=keys,
        strategy="nearest",
        tolerance=f"{SKEW_MS}ms",
        check_sortedness=False,
    )
    return matched.filter(pl.col("is_logged").is_null()).drop("is_logged")
