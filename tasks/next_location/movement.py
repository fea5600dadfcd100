"""The nodes that turn stays into trips and anchors, and count them by zone, a shard at a time."""

from datetime import date, timedelta
from typing import cast

import numpy as np
import polars as pl

from wayfolk.models.sphere import to_arc_km
from wayfolk.storage.artifacts import Artifact
from wayfolk.storage.tables import in_shard
from wayfolk.tasks.features.stays.locating import Places
from wayfolk.tasks.features.stays.signalling import Stays
from wayfolk.tasks.next_location.anchors import Calendar, find_anchors
from wayfolk.tasks.next_location.screening import Screened
from wayfolk.tasks.next_location.timetables import Timetable, count_hours
from wayfolk.tasks.next_location.zones import Outlines, find_zones, lay_squares, outline_listed
from wayfolk.tasks.node import cached_task, node

_LAST_STAY = timedelta(days=31)  # a visit that ends later than the records, by more, is open-ended


class Frame(Artifact):
    """The zones and the days by which a run counts."""

    places: pl.DataFrame  # of stays: `place_id`, `lon`, `lat`, any `zone`, and a square's sides
    outlines: pl.DataFrame | None = None  # as in `Outlines`; none for squares
    calendar: Calendar
    last_day: date


class Movement(Artifact):
    """One shard's people. Its counts are whole, and those of shards add up."""

    anchors: pl.LazyFrame
    trips: pl.LazyFrame
    flows: pl.LazyFrame
    commutes: pl.LazyFrame
    presence: pl.LazyFrame
    counts: pl.DataFrame  # in one row


@node
def has_zones(places: Places, outlines: Outlines | None) -> bool:
    """Whether there is anything to count people by."""
    return bool(outlines or places.zones is not None or places.places["lon"].count())


@cached_task(version=1, libraries=["holidays", "shapely"])
def frame_movement(
    screened: Screened,
    places: Places,
    outlines: Outlines | None,
    zone_m: float,
    region: str | None,
    last_day: date,
) -> Frame:
    """Give each place of a stay its zone, and list the days with their holidays."""
    from wayfolk.tasks.features.days_off import list_days_off

    stays = screened.stays
    used = stays.select("place_id", "lon", "lat").unique("place_id").sort("place_id").collect()
    if outlines:
        drawn, zoned = outlines.rows, find_zones(used, outlines.rows, outlines.source)
    elif places.zones is not None:
        drawn, zoned = outline_listed(places), places.zones
    else:
        drawn, zoned = None, lay_squares(used, zone_m)
    first, last = (
        pl.col("start").dt.date(),
        _limit_end(last_day).fill_null(pl.col("start")).dt.date(),
    )
    spans = stays.select(first, last=pl.max_horizontal(first, last)).unique().collect()
    days = spans.select(pl.date_ranges("start", "last").explode().drop_nulls().unique().sort())
    dated = days.to_series(), list_days_off(days.to_series(), region)
    calendar = Calendar(*(one.cast(pl.Int64).to_list() for one in dated))
    used = used.join(zoned, "place_id", "left", maintain_order="left")
    return Frame(places=used, outlines=drawn, calendar=calendar, last_day=last_day)


@cached_task(version=1)
def trace_movement(shard: Stays, screened: Screened, frame: Frame, max_gap: timedelta) -> Movement:
    """One shard's trips and anchors, and its counts by zone."""
    own = screened.stays.filter(in_shard(pl.col("person_id"), shard.shard))
    stays = own.with_columns(end=_limit_end(frame.last_day)).collect()
    return describe_movement(stays, frame.places, frame.calendar, max_gap)


def describe_movement(
    stays: pl.DataFrame, places: pl.DataFrame, calendar: Calendar, max_gap: timedelta
) -> Movement:
    """From stays in order of person and time. `places` are as in `Frame`."""
    stays = _give_ends(stays.select("person_id", "place_id", "start", "end"), max_gap)
    timetable, names = Timetable.of(stays, places), places["place_id"]
    zone_of = places["zone"].cast(pl.Enum(places["zone"].drop_nulls().unique().sort()))
    is_first = np.diff(timetable.person, prepend=-1) != 0
    points_km = timetable.points_km[timetable.place]
    hops_km = np.where(is_first, 0, to_arc_km(np.diff(points_km, axis=0, prepend=0)))
    anchors = find_anchors(timetable, hops_km, calendar)
    arrivals = np.flatnonzero(~is_first & (np.diff(timetable.place, prepend=-1) != 0))
    trips = _list_trips(stays, arrivals, hops_km)
    zones, homes = zone_of.gather(timetable.place), zone_of.gather(anchors["home"])
    moves = trips.select(
        day=pl.col("start").dt.date(),
        origin=zones.gather(arrivals - 1),
        destination=zones.gather(arrivals),
        person=timetable.person[arrivals],
    ).filter(trips["end"] - trips["start"] <= max_gap)
    commutes = pl.DataFrame({"home": homes, "work": zone_of.gather(anchors["work"])}).drop_nulls()
    presence = _count_presence(timetable, zones, homes).cast({"hour": stays["start"].dtype})
    counts = {
        "people_with_stays": len(anchors),
        "people_with_home": anchors["home"].count(),
        "people_with_work": anchors["work"].count(),
        "stays_outside_zones": zones.null_count(),
        "trips_across_gaps": len(trips) - len(moves),
    }
    anchors = anchors.with_columns(
        names.gather(one).alias(one.name) for one in anchors["home", "work"]
    )
    return Movement(
        anchors=anchors.insert_column(0, stays["person_id"].filter(is_first)).lazy(),
        trips=trips.lazy(),
        flows=_count_flows(moves.drop_nulls()).lazy(),
        commutes=commutes.group_by("home", "work").len("people").lazy(),
        presence=presence.lazy(),
        counts=pl.DataFrame(counts),
    )


def _list_trips(stays: pl.DataFrame, arrivals: np.ndarray, hops_km: np.ndarray) -> pl.DataFrame:
    """The trips that end at those stays. Of ready visits that overlap, the later ends the other."""
    here, there = stays[arrivals - 1], stays[arrivals]
    return here.select(
        "person_id",
        origin="place_id",
        destination=there["place_id"],
        start=pl.min_horizontal("end", there["start"]),
        end=there["start"],
        distance_km=pl.Series(hops_km[arrivals].round(3), nan_to_null=True),
    )


def _count_flows(moves: pl.DataFrame) -> pl.DataFrame:
    flow = "day", "origin", "destination"
    return moves.group_by(flow).agg(people=pl.n_unique("person"), trips=pl.len())


def _count_presence(stays: Timetable, zones: pl.Series, homes: pl.Series) -> pl.DataFrame:
    """The `people` who stayed in each `zone` during each `hour`, and those whose home it is."""
    zone, home = (
        one.to_physical().cast(pl.Int64).fill_null(-1).to_numpy() for one in (zones, homes)
    )
    order = np.sort(zone * len(zone) + np.arange(len(zone)))[zones.null_count() :] % max(
        len(zone), 1
    )
    number, hour_s, people, residents = count_hours(stays, order, zone, zone == home[stays.person])
    named = cast(pl.Enum, zones.dtype).categories.cast(zones.dtype).gather(number)
    return pl.DataFrame(
        {"hour": 1000 * hour_s, "zone": named, "people": people, "residents": residents}
    )


def _limit_end(last_day: date) -> pl.Expr:
    """Exports write the year 9999 for a visit that has not ended."""
    return pl.when(pl.col("end").dt.date() <= last_day + _LAST_STAY).then("end")


def _give_ends(stays: pl.DataFrame, max_gap: timedelta) -> pl.DataFrame:
    """Visits with no end last from the first to the last in a row at one place, as records do."""
    start, has_end = pl.col("start"), (pl.col("end") >= pl.col("start")).fill_null(False)
    if stays.select(has_end.all()).item():
        return stays
    is_repeat = pl.all_horizontal(
        pl.col("person_id", "place_id") == pl.col("person_id", "place_id").shift(),
        start - start.shift() <= max_gap,
        ~has_end & ~has_end.shift(),
    )
    return (
        stays.with_columns(
            end=pl.when(has_end).then("end").otherwise(start),
            stay=(~is_repeat.fill_null(False)).cum_sum(),
        )
        .group_by("stay", maintain_order=True)
        .agg(pl.exclude("end").first(), pl.max("end"))
    )
