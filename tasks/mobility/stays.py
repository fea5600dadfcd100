"""From one shard's packed tracks to its stays."""

from datetime import timedelta

import numpy as np
import polars as pl

from wayfolk.jobs.mobility import StayRules
from wayfolk.models.compiling import compiled
from wayfolk.models.next_location.sphere import to_points_km
from wayfolk.tasks.mobility.cleaning import STEPS, Limits, clean_people


def read_limits(rules: StayRules, method: str) -> Limits:
    """The paper drops every cell seen just once; `auto` keeps those that tell of a trip."""
    return Limits(
        min_stay_ms=rules.min_stay // timedelta(milliseconds=1),
        max_gap_ms=rules.max_gap // timedelta(milliseconds=1),
        max_speed_kmh=float(rules.max_speed_kmh),
        ping_pong_km=float(rules.ping_pong_km),
        keep_trips=method == "auto",
    )


def extract_stays(
    tracks: pl.DataFrame, cells: pl.DataFrame, limits: Limits, longer_than_ms: int | None = None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Clean the tracks of `pack_tracks`, from any number of files, and find the stays.

    `cells` gives each known `cell` its `place_id`, `lon`, `lat` and `is_inside` the area.
    Returns the stays (`person_id`, `place_id`, `start`, `end`) and a row for each person: `days`
    seen, `has_left` the area, `place_id` and `last_seen` of their last record at a known cell, and
    their rows after each of `STEPS`.
    """
    places = cells.unique("place_id").sort("place_id")
    codes = cells.join(places.select("place_id").with_row_index("place"), on="place_id")
    people, offsets, times, visited = _unpack(tracks, codes)
    points_km = to_points_km(places["lon"].to_numpy(), places["lat"].to_numpy())
    first = people["time"].dt
    zone_ms = first.replace_time_zone(None).dt.epoch("ms") - first.epoch("ms")
    least_ms = limits.min_stay_ms if longer_than_ms is None else longer_than_ms
    found, funnel, seen = clean_people(
        offsets, times, visited, points_km, zone_ms.to_numpy().copy(), limits, least_ms
    )
    stays = pl.DataFrame(
        {
            "person_id": people["person_id"].gather(found[:, 0]),
            "place_id": places["place_id"].gather(found[:, 1]),
            "start": pl.Series(found[:, 2]).cast(people["time"].dtype),
            "end": pl.Series(found[:, 3]).cast(people["time"].dtype),
        }
    )
    is_outside = np.append(~places["is_inside"].to_numpy(), False)
    has_left = np.logical_or.reduceat(is_outside[visited], offsets[:-1]) if len(people) else False
    counts = people.select("person_id").with_columns(
        days=seen[:, 0],
        has_left=has_left,
        place_id=places["place_id"].gather(pl.Series(seen[:, 1]).replace(-1, None)),
        last_seen=pl.Series(seen[:, 2]).cast(people["time"].dtype),
    )
    return stays, counts.hstack(pl.DataFrame(funnel, schema=list(STEPS), orient="row"))


def _unpack(
    tracks: pl.DataFrame, codes: pl.DataFrame
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """Return the people with their first time, and the records by person, time and place."""
    tracks = tracks.sort("person_id", pl.col("time").list.first())
    people = tracks.group_by("person_id", maintain_order=True).agg(
        time=pl.col("time").list.first().first(), rows=pl.col("time").list.len().sum()
    )
    offsets = np.append(0, people["rows"].to_numpy().cumsum(dtype=np.int64))
    times = tracks["time"].explode().to_physical().to_numpy(writable=True)
    place = pl.col("cell").replace_strict(
        codes["cell"], codes["place"].cast(pl.Int32), default=-1, return_dtype=pl.Int32
    )
    visited = tracks.select(pl.col("cell").explode()).select(place)["cell"].to_numpy(writable=True)
    if not _order_ties(offsets, times, visited):
        person = np.repeat(np.arange(len(people)), np.diff(offsets))
        rows = pl.DataFrame({"person": person, "time": times, "place": visited}).sort(pl.all())
        times, visited = (rows[name].to_numpy(writable=True) for name in ("time", "place"))
    return people, offsets, times, visited


@compiled
def _order_ties(offsets: np.ndarray, times: np.ndarray, places: np.ndarray) -> bool:
    """Sort the places of equal times. Gives up where files overlap in time, or ties are many."""
    for person in range(len(offsets) - 1):
        for row in range(offsets[person] + 1, offsets[person + 1]):
            if times[row] < times[row - 1]:
                return False
            at = row
            while at > offsets[person] and times[at] == times[at - 1]:
                if places[at] >= places[at - 1]:
                    break
                places[at - 1], places[at] = places[at], places[at - 1]
                at -= 1
            if row - at > 100:
                return False
    return True
