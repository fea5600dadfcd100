"""The cleaning chain, compiled: from each person's records to runs at one place, and to stays.

A run is a row of `place, first, last, rows, weight`. `rows` counts the records that are left of
it, for the funnel; `weight` counts all that it ever had, to tell which of two cells serves.
"""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from wayfolk.jobs.signalling import StayRules
from wayfolk.models.compiling import compiled
from wayfolk.models.sphere import to_points_km

PLACE, FIRST, LAST, ROWS, WEIGHT = range(5)
PASSES = tuple(f"pass {number}" for number in range(1, 9))  # later ones count with the eighth
# The columns of the funnel: the rows that a person has left after each step.
STEPS = ("known cell", "repeated rows", "drift", "redundancy", "ping-pong", *PASSES)
_FIRST_PASS = STEPS.index(PASSES[0])
_HOUR_MS, _DAY_MS = 3_600_000, 86_400_000
_LEAST_FLICKER_MS, _FLICKER_INTERVALS = 300_000, 4


class Limits(NamedTuple):
    """The rules of the chain, in the units that it works in."""

    min_stay_ms: int
    max_gap_ms: int
    max_speed_kmh: float
    ping_pong_km: float
    keep_trips: bool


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


@compiled
def clean_people(
    offsets: np.ndarray,
    times: np.ndarray,
    places: np.ndarray,
    points_km: np.ndarray,
    zone_ms: np.ndarray,
    limits: Limits,
    longer_than_ms: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Clean records that are sorted by person and time. A negative place is an unknown cell.

    Returns the runs that last `longer_than_ms` as rows of `person, place, first, last`, each
    person's rows after each of `STEPS`, and each person's `days, place, time`: the local days
    on which they were seen, and their last record at a known cell (place -1 with none).
    """
    people = len(offsets) - 1
    funnel, seen = np.zeros((people, len(STEPS)), np.int64), np.full((people, 3), -1, np.int64)
    found, total = np.empty((len(times), 4), np.int64), 0
    runs = np.empty((np.diff(offsets).max() if people else 0, 5), np.int64)
    for person in range(people):
        own = slice(offsets[person], offsets[person + 1])
        left = funnel[person]
        count, seen[person, 0] = _read_runs(
            times[own], places[own], zone_ms[person], runs, left, limits
        )
        if count:
            seen[person, 1], seen[person, 2] = runs[count - 1, PLACE], runs[count - 1, LAST]
        for run in range(_clean_runs(runs, count, points_km, left, limits)):
            if runs[run, LAST] - runs[run, FIRST] > longer_than_ms:
                found[total, 0] = person
                for column in (PLACE, FIRST, LAST):
                    found[total, 1 + column] = runs[run, column]
                total += 1
    return found[:total].copy(), funnel, seen


@compiled
def _read_runs(
    times: np.ndarray,
    places: np.ndarray,
    zone_ms: int,
    runs: np.ndarray,
    left: np.ndarray,
    limits: Limits,
) -> tuple[int, int]:
    """Write the runs of distinct, known records. Return their count and the days seen."""
    count, days, midnight = 0, 0, -(2**62)
    for row in range(len(times)):
        time, place = times[row], places[row]
        if place < 0:
            continue
        left[0] += 1
        is_same = count > 0 and runs[count - 1, PLACE] == place
        if is_same and runs[count - 1, LAST] == time:
            continue
        left[1] += 1
        if time >= midnight:
            days, midnight = days + 1, ((time + zone_ms) // _DAY_MS + 1) * _DAY_MS - zone_ms
        if not is_same or time - runs[count - 1, LAST] > limits.max_gap_ms:
            runs[count, PLACE], runs[count, FIRST], runs[count, ROWS] = place, time, 0
            count += 1
        runs[count - 1, LAST] = time
        runs[count - 1, ROWS] += 1
        runs[count - 1, WEIGHT] = runs[count - 1, ROWS]
    return count, days


@compiled
def _clean_runs(
    runs: np.ndarray, count: int, points_km: np.ndarray, left: np.ndarray, limits: Limits
) -> int:
    count = _drop_drift(runs, count, points_km, limits)
    left[2] = runs[:count, ROWS].sum()
    left[3] = _keep_ends(runs, count)
    count = _drop_ping_pong(runs, count, points_km, limits)
    left[4] = runs[:count, ROWS].sum()
    step, before = _FIRST_PASS, -1
    while count != before:
        before, rows = count, _keep_ends(runs, count)
        count, dropped = _drop_lone_records(runs, count, limits)
        for later in range(step, len(left)):
            left[later] = rows - dropped
        step = min(step + 1, len(left) - 1)
    return count


@compiled
def _apart_km(runs: np.ndarray, one: int, other: int, points_km: np.ndarray) -> float:
    """NaN where a position is unknown, so that such cells are neither far apart nor drift."""
    a, b = runs[one, PLACE], runs[other, PLACE]
    x, y = points_km[a, 0] - points_km[b, 0], points_km[a, 1] - points_km[b, 1]
    z = points_km[a, 2] - points_km[b, 2]
    return np.sqrt(x * x + y * y + z * z)


@compiled
def _continues(runs: np.ndarray, earlier: int, later: int, limits: Limits) -> bool:
    is_same = runs[earlier, PLACE] == runs[later, PLACE]
    return is_same and runs[later, FIRST] - runs[earlier, LAST] <= limits.max_gap_ms


@compiled
def _append(runs: np.ndarray, kept: int, run: int, limits: Limits) -> int:
    """Put a run after the `kept` first, joined to the last of them if it continues that."""
    if kept and _continues(runs, kept - 1, run, limits):
        runs[kept - 1, LAST] = runs[run, LAST]
        runs[kept - 1, ROWS] += runs[run, ROWS]
        runs[kept - 1, WEIGHT] += runs[run, WEIGHT]
        return kept
    for column in range(5):
        runs[kept, column] = runs[run, column]
    return kept + 1


@compiled
def _keep_ends(runs: np.ndarray, count: int) -> int:
    rows = 0
    for run in range(count):
        runs[run, ROWS] = min(runs[run, ROWS], 2)
        rows += runs[run, ROWS]
    return rows


@compiled
def _drop_drift(runs: np.ndarray, count: int, points_km: np.ndarray, limits: Limits) -> int:
    """Drop a jump out and back that is too fast as a whole, or on one leg for a single record."""
    kept, km_per_ms = 0, limits.max_speed_kmh / _HOUR_MS
    for run in range(count):
        if kept and run + 1 < count:
            out_km = _apart_km(runs, kept - 1, run, points_km)
            back_km = _apart_km(runs, run, run + 1, points_km)
            left_at, back_at = runs[kept - 1, LAST], runs[run + 1, FIRST]
            is_too_fast = out_km + back_km > km_per_ms * (back_at - left_at)
            if runs[run, ROWS] == 1:
                is_too_fast |= out_km > km_per_ms * (runs[run, FIRST] - left_at)
                is_too_fast |= back_km > km_per_ms * (back_at - runs[run, LAST])
            if is_too_fast and _apart_km(runs, kept - 1, run + 1, points_km) < min(out_km, back_km):
                continue
        kept = _append(runs, kept, run, limits)
    return kept


@compiled
def _drop_ping_pong(runs: np.ndarray, count: int, points_km: np.ndarray, limits: Limits) -> int:
    """Drop what lies between in A-B-A or A-B-C-A, where it is near, brief and seen less than A.

    Brief is four of the person's intervals between records so far: at least five minutes, and
    never as long as a stay.
    """
    kept, seen_ms, records, previous_ms = 0, 0, 0, runs[0, FIRST] if count else 0
    for run in range(count):
        seen_ms += min(runs[run, FIRST] - previous_ms, limits.max_gap_ms)
        seen_ms += runs[run, LAST] - runs[run, FIRST]
        records, previous_ms = records + runs[run, WEIGHT], runs[run, LAST]
        brief_ms = max(_LEAST_FLICKER_MS, _FLICKER_INTERVALS * seen_ms / records)
        weight, away_ms = 0, 0
        for away in range(kept - 1, max(kept - 5, 0), -1):
            weight += runs[away, WEIGHT]
            away_ms += runs[away, LAST] - runs[away, FIRST]
            is_far = _apart_km(runs, away, run, points_km) > limits.ping_pong_km
            if is_far or away_ms > min(brief_ms, limits.min_stay_ms):
                break
            if _continues(runs, away - 1, run, limits):
                if weight <= runs[away - 1, WEIGHT] + runs[run, WEIGHT]:
                    kept = away
                break
        kept = _append(runs, kept, run, limits)
    return kept


@compiled
def _drop_lone_records(runs: np.ndarray, count: int, limits: Limits) -> tuple[int, int]:
    """Drop cells seen just once. With `keep_trips`, only those that cut a stay short in two."""
    kept, dropped = 0, 0
    for run in range(count):
        is_noise = runs[run, ROWS] == 1
        if is_noise and limits.keep_trips:
            is_noise = kept > 0 and run + 1 < count and _continues(runs, kept - 1, run + 1, limits)
            is_noise = (
                is_noise and runs[run + 1, FIRST] - runs[kept - 1, LAST] <= limits.min_stay_ms
            )
        if is_noise:
            dropped += 1
        else:
            kept = _append(runs, kept, run, limits)
    return kept, dropped
