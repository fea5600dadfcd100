"""The nodes that turn stays into trips and anchors, and count them by zone, a shard at a time."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from wayfolk.models.sphere import measure_km
from wayfolk.storage.artifacts import Artifact
from wayfolk.storage.tables import in_shard
from wayfolk.tasks.features.stays.locating import Places
from wayfolk.tasks.features.stays.signalling import Stays
from wayfolk.tasks.next_location import zones
from wayfolk.tasks.next_location.anchors import Calendar, find_anchors
from wayfolk.tasks.next_location.screening import Screened
from wayfolk.tasks.node import cached_task, node

_LAST_STAY = timedelta(days=31)  # a visit that ends later than the records, by more, is open-ended
_HOUR_S = 3600


class Frame(Artifact):
    """The zones and the days by which a run counts."""

    zones: pl.DataFrame  # each `place_id` of a stay with its `zone`, and a square's four sides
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
def has_zones(places: Places, outlines: zones.Outlines | None) -> bool:
    """Whether there is anything to count people by."""
    return bool(outlines or places.zones is not None or places.places["lon"].count())


@cached_task(version=1, libraries=["holidays", "shapely"])
def frame_movement(
    screened: Screened,
    places: Places,
    outlines: zones.Outlines | None,
    zone_m: float,
    region: str | None,
    last_day: date,
) -> Frame:
    """Give each place of a stay its zone, and list the days with their holidays."""
    from wayfolk.tasks.features.days_off import list_days_off

    stays = screened.stays
    used = stays.select("place_id", "lon", "lat").unique("place_id").sort("place_id").collect()
    if outlines:
        drawn, zoned = outlines.rows, zones.find_zones(used, outlines.rows, outlines.source)
    elif places.zones is not None:
        drawn, zoned = zones.outline_listed(places), places.zones.join(used, "place_id", "semi")
    else:
        drawn, zoned = None, zones.lay_squares(used, zone_m)
    first, last = (
        pl.col("start").dt.date(),
        _limit_end(last_day).fill_null(pl.col("start")).dt.date(),
    )
    spans = stays.select(first, last=pl.max_horizontal(first, last)).unique().collect()
    days = spans.select(pl.date_ranges("start", "last").explode().drop_nulls().unique().sort())
    dated = days.to_series(), list_days_off(days.to_series(), region)
    calendar = Calendar(*(one.cast(pl.Int64).to_list() for one in dated))
    return Frame(zones=zoned.sort("place_id"), outlines=drawn, calendar=calendar, last_day=last_day)


@cached_task(version=1)
def trace_movement(shard: Stays, screened: Screened, frame: Frame, max_gap: timedelta) -> Movement:
    """One shard's trips and anchors, and its counts by zone."""
    own = screened.stays.filter(in_shard(pl.col("person_id"), shard.shard))
    stays = own.with_columns(end=_limit_end(frame.last_day)).collect()
    return describe_movement(stays, frame.zones, frame.calendar, max_gap)


def describe_movement(
    stays: pl.DataFrame, zoned: pl.DataFrame, calendar: Calendar, max_gap: timedelta
) -> Movement:
    """From stays in order of person and time. `zoned` gives each `place_id` its `zone`."""
    zone_of = zoned.select("place_id", pl.col("zone").cast(pl.Enum(zoned["zone"].unique().sort())))

    def find_zone(place: str) -> pl.Expr:
        return pl.col(place).replace_strict(
            *zone_of, default=None, return_dtype=zone_of["zone"].dtype
        )

    stays = _give_ends(stays, max_gap)
    trips = list_trips(stays)
    anchors = find_anchors(stays, trips, calendar)
    is_followed = pl.col("end") - pl.col("start") <= max_gap
    moves = trips.filter(is_followed).select(
        "person_id", find_zone("origin"), find_zone("destination"), day=pl.col("start").dt.date()
    )
    flows = moves.drop_nulls().group_by("day", "origin", "destination")
    homes = anchors.select("person_id", find_zone("home"), find_zone("work"))
    stays = stays.with_columns(zone=find_zone("place_id"))
    counts = {
        "people_with_stays": len(anchors),
        "people_with_home": anchors["home"].count(),
        "people_with_work": anchors["work"].count(),
        "stays": len(stays),
        "stays_outside_zones": stays["zone"].null_count(),
        "trips": len(trips),
        "trips_across_gaps": len(trips) - len(moves),
    }
    return Movement(
        anchors=anchors.lazy(),
        trips=trips.lazy(),
        flows=flows.agg(people=pl.n_unique("person_id"), trips=pl.len()).lazy(),
        commutes=homes.drop_nulls().group_by("home", "work").len("people").lazy(),
        presence=count_presence(stays.join(homes.drop("work"), "person_id", "left")).lazy(),
        counts=pl.DataFrame(counts),
    )


def list_trips(stays: pl.DataFrame) -> pl.DataFrame:
    """From each stay to the person's next, if that is at another place."""
    here, there = stays.head(-1), stays.tail(-1)
    km = measure_km(*(one["lon", "lat"].to_numpy() for one in (here, there)))
    trips = here.select(
        "person_id",
        origin="place_id",
        destination=there["place_id"],
        start=pl.min_horizontal("end", there["start"]),
        end=there["start"],
        distance_km=pl.Series(np.round(km, 3), nan_to_null=True),
    )
    is_same_person = here["person_id"] == there["person_id"]
    return trips.filter(is_same_person, pl.col("origin") != pl.col("destination"))


def count_presence(stays: pl.DataFrame) -> pl.DataFrame:
    """The `people` who stayed in each `zone` during each `hour`, and those whose `home` it is.

    Hours are counted as they pass and not by the clock, so a day may have 23 or 25.
    """
    start_s, end_s = (pl.col(name).dt.epoch("s") for name in ("start", "end"))
    past_hour_s = pl.col("start").dt.replace_time_zone(None).dt.epoch("s") % _HOUR_S
    spans = stays.drop_nulls("zone").select(
        "zone",
        person=pl.col("person_id").cast(pl.Categorical).to_physical(),
        first=start_s - past_hour_s,
        stop=pl.max_horizontal(end_s, start_s + 1),
        residents=pl.col("home").eq_missing(pl.col("zone")),
    )
    # Each span leaves out the hours for which an earlier one in the zone has counted its person.
    spans = spans.with_columns(stop=pl.col("stop") + (pl.col("first") - pl.col("stop")) % _HOUR_S)
    counted = pl.col("stop").cum_max().shift().over("person", "zone", order_by="first")
    hour = pl.int_ranges(pl.max_horizontal("first", counted), "stop", _HOUR_S)
    hours = spans.select("zone", "residents", hour=hour).explode("hour").drop_nulls()
    counts = hours.group_by("hour", "zone").agg(people=pl.len(), residents=pl.sum("residents"))
    return counts.with_columns((pl.col("hour") * 1000).cast(stays["start"].dtype))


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
