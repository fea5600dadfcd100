"""One shard's records of every kind, as features for each person."""

import polars as pl

from wayfolk.frames import with_absent
from wayfolk.storage.tables import Tables, in_shard
from wayfolk.tasks.features.calls import sort_calls
from wayfolk.tasks.features.catalogue import tidy_categories
from wayfolk.tasks.features.measures import Topics, Window, number_people
from wayfolk.tasks.features.stays.locating import Places
from wayfolk.tasks.features.stays.signalling import Stays
from wayfolk.tasks.features.stays.tracks import unpad
from wayfolk.tasks.features.web import sort_visits
from wayfolk.tasks.outbound.planning import Planned

LISTED = ("web_travel", "calls_service", "stays_key")  # a record of these makes a candidate
_VISITS = {"person": pl.UInt32, "day": pl.Date, "place": pl.String, "seconds": pl.Float64}


def sort_records(shard: Tables, people: pl.Series, lists: Planned, window: Window) -> Topics:
    """The topics of the calls, web visits and events that lie within the window."""

    def scan(name: str, by: str = "person_id") -> pl.LazyFrame:
        return scan_window(shard, name, window, by)

    topics: Topics = {}
    if "web" in shard:
        topics |= sort_visits(scan("web"), people, lists.host_keys)
    if "calls" in shard:
        numbers = lists.service_numbers
        topics |= sort_calls(scan("calls"), scan("calls", "peer"), people, numbers)
    if any(feature.subject == "events" for feature in lists.plan.features):
        log = number_people(with_absent(scan("events"), value=pl.Float64), people)
        events = log.select("person", "time", "day", "category", "value")
        topics["events_all"] = tidy_categories(events.collect())
    return topics


def scan_window(shard: Tables, name: str, window: Window, by: str = "person_id") -> pl.LazyFrame:
    return shard[name].scan(by).filter(window.holds(pl.col("time").dt.date()))


def sort_stays(
    stays: list[Stays],
    places: Places,
    shard: tuple[int, int],
    people: pl.Series,
    key_cells: pl.DataFrame,
) -> Topics:
    """All stays, and those at a place with a key cell. A stay belongs to the day when it ends."""
    rows = pl.concat(one.stays for one in stays).filter(in_shard(pl.col("person_id"), shard))
    visits = number_people(rows.with_columns(time="end"), people).select(
        "person",
        "day",
        place="place_id",
        seconds=(pl.col("end") - pl.col("start")).dt.total_seconds().cast(pl.Float64),
    )
    cells = places.cells
    assert cells is not None
    keys = cells.select("cell_id", place="place_id").join(key_cells, on=unpad(pl.col("cell_id")))
    return _mark_key_places(visits.collect(), keys)


def sort_sightings(
    shard: Tables, people: pl.Series, key_cells: pl.DataFrame, window: Window
) -> Topics:
    """Without signalling, a day with a call or a web visit from a cell stands in for a stay."""
    seen = [
        number_people(scan_window(shard, name, window), people)
        .select("person", "day", place=unpad(pl.col("cell_id")), seconds=0.0)
        .drop_nulls()
        .collect()
        for name in ("calls", "web")
        if name in shard and "cell_id" in shard[name].columns
    ]
    visits = pl.concat([pl.DataFrame(schema=_VISITS), *seen]).unique()
    return _mark_key_places(visits, key_cells.with_columns(place=unpad(pl.col("cell_id"))))


def _mark_key_places(visits: pl.DataFrame, keys: pl.DataFrame) -> Topics:
    categories = keys.group_by("place").agg(pl.min("category"))
    return {"stays_all": visits, "stays_key": visits.join(categories, on="place")}
