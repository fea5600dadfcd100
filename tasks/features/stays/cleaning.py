"""The cleaning chain, compiled: from each person's records to runs at one place, and to stays."""

import numpy as np
import polars as pl

from wayfolk.models.compiling import compiled
from wayfolk.models.sphere import to_points_km
from wayfolk.tasks.features.stays import sparse
from wayfolk.tasks.features.stays.gps import steady_fixes
from wayfolk.tasks.features.stays.runs import (
    FIRST,
    HOUR_MS,
    LAST,
    PLACE,
    ROWS,
    WEIGHT,
    Limits,
    apart_km,
    append,
    continues,
)
from wayfolk.tasks.features.stays.service import find_service

PASSES = tuple(f"pass {number}" for number in range(1, 9))  # later ones count with the eighth
# The columns of the funnel: the rows that a person has left after each step.
STEPS = ("known cell", "repeated rows", "drift", "redundancy", "ping-pong", *PASSES)
_FIRST_PASS = STEPS.index(PASSES[0])
_DAY_MS = 86_400_000
_LEAST_FLICKER_MS, _FLICKER_INTERVALS = 300_000, 4


def extract_stays(
    tracks: pl.DataFrame, cells: pl.DataFrame, limits: Limits, longer_than_ms: int | None = None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Clean the tracks of `pack_tracks`, from any number of files, and find the stays.

    `cells` are those of `Places`, each with its `place_id`, `lon`, `lat` and `is_inside` the area.
    Returns the stays (`person_id`, `place_id`, `start`, `end`, `is_stretched`, `is_hindsight`) and
    a row for each person: `days` seen, `has_left` the area, `place_id` and `last_seen` of their
    last record at a known cell, and their rows after each of `STEPS`.
    """
    places = cells.select("place_id", "lon", "lat", "is_inside").unique("place_id").sort("place_id")
    codes = cells.with_columns(place=pl.col("place_id").rank("dense") - 1)
    people, offsets, times, visited = _unpack(tracks, codes)
    points_km = to_points_km(places["lon"].to_numpy(), places["lat"].to_numpy())
    points_km = np.vstack([points_km, np.full(3, np.nan)])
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
            "is_stretched": found[:, 4] != sparse.SEEN,
            "is_hindsight": found[:, 4] == sparse.HINDSIGHT,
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
    serving = find_service(codes, tracks["cell"].explode(), times)
    if "square_lon" in codes:
        squares_km = to_points_km(codes["square_lon"].to_numpy(), codes["square_lat"].to_numpy())
        steady_fixes(offsets, serving, squares_km)
    visited = np.append(codes["place"], -1).astype(np.int32)[serving]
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

    Returns the runs that last `longer_than_ms` as rows of `person, place, first, last, origin`,
    each person's rows after each of `STEPS`, and each person's `days, place, time`: the local days
    on which they were seen, and their last record at a known cell (place -1 with none).
    """
    people = len(offsets) - 1
    funnel, seen = np.zeros((people, len(STEPS)), np.int64), np.full((people, 3), -1, np.int64)
    found, total = np.empty((len(times), 5), np.int64), 0
    longest = 0
    for person in range(people):
        longest = max(longest, offsets[person + 1] - offsets[person])
    runs = np.empty((longest, 5), np.int64)
    tallies = np.zeros((len(points_km), sparse.TALLIES), np.int64)
    for person in range(people):
        own = slice(offsets[person], offsets[person + 1])
        left = funnel[person]
        count = _read_runs(
            times[own], places[own], zone_ms[person], runs, left, seen[person], limits
        )
        for run, origin in enumerate(_clean_runs(runs, count, points_km, tallies, left, limits)):
            if runs[run, PLACE] >= 0 and runs[run, LAST] - runs[run, FIRST] > longer_than_ms:
                found[total, 0], found[total, 4] = person, origin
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
    seen: np.ndarray,
    limits: Limits,
) -> int:
    """Write the runs of distinct records, and return their count."""
    count, days, midnight = 0, 0, -(2**62)
    for row in range(len(times)):
        time, place = times[row], places[row]
        if place >= 0:
            left[0], seen[1], seen[2] = left[0] + 1, place, time
        elif limits.skip_unknown:
            continue
        is_same = count > 0 and runs[count - 1, PLACE] == place
        if is_same and runs[count - 1, LAST] == time:
            continue
        if place >= 0 and time >= midnight:
            days, midnight = days + 1, ((time + zone_ms) // _DAY_MS + 1) * _DAY_MS - zone_ms
        if not is_same or time - runs[count - 1, LAST] > limits.max_gap_ms:
            runs[count, PLACE], runs[count, FIRST], runs[count, ROWS] = place, time, 0
            count += 1
        runs[count - 1, LAST] = time
        runs[count - 1, ROWS] += 1
        runs[count - 1, WEIGHT] = runs[count - 1, ROWS]
    left[1], seen[0] = _count_rows(runs, count), days
    return count


@compiled
def _clean_runs(
    runs: np.ndarray,
    count: int,
    points_km: np.ndarray,
    tallies: np.ndarray,
    left: np.ndarray,
    limits: Limits,
) -> np.ndarray:
    """Return, for each run that is left, how it came to be, as `stretch_stops` does."""
    is_inferring = limits.infer_stays and left[1] >= sparse.FEWEST_RECORDS
    count = _drop_drift(runs, count, points_km, limits)
    left[2] = _count_rows(runs, count)
    _keep_ends(runs, count)
    left[3] = _count_rows(runs, count)
    if is_inferring:
        count = sparse.fold_neighbours(runs, count, points_km, tallies, limits)
    count = _drop_ping_pong(runs, count, points_km, limits)
    left[4] = _count_rows(runs, count)
    step, before = _FIRST_PASS, -1
    while count != before:
        _keep_ends(runs, count)
        before, count = count, _drop_lone_records(runs, count, limits)
        left[step:] = _count_rows(runs, count)
        step = min(step + 1, len(left) - 1)
    if is_inferring:
        return sparse.stretch_stops(runs, count, points_km, tallies, limits)
    return np.full(count, sparse.SEEN)


@compiled
def _count_rows(runs: np.ndarray, count: int) -> int:
    """Those at unknown cells were counted as rejected, and are no part of the funnel."""
    rows = 0
    for run in range(count):
        if runs[run, PLACE] >= 0:
            rows += runs[run, ROWS]
    return rows


@compiled
def _keep_ends(runs: np.ndarray, count: int) -> None:
    for run in range(count):
        runs[run, ROWS] = min(runs[run, ROWS], 2)


@compiled
def _drop_drift(runs: np.ndarray, count: int, points_km: np.ndarray, limits: Limits) -> int:
    """Drop a jump out and back that is too fast as a whole, or on one leg for a single record."""
    kept, km_per_ms = 0, limits.max_speed_kmh / HOUR_MS
    for run in range(count):
        if kept and run + 1 < count:
            out_km = apart_km(runs, kept - 1, run, points_km)
            back_km = apart_km(runs, run, run + 1, points_km)
            left_at, back_at = runs[kept - 1, LAST], runs[run + 1, FIRST]
            is_too_fast = out_km + back_km > km_per_ms * (back_at - left_at)
            if runs[run, ROWS] == 1:
                is_too_fast |= out_km > km_per_ms * (runs[run, FIRST] - left_at)
                is_too_fast |= back_km > km_per_ms * (back_at - runs[run, LAST])
            if is_too_fast and apart_km(runs, kept - 1, run + 1, points_km) < min(out_km, back_km):
                continue
        kept = append(runs, kept, run, limits)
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
            is_far = apart_km(runs, away, run, points_km) > limits.ping_pong_km
            if is_far or runs[run, PLACE] < 0 or away_ms > min(brief_ms, limits.min_stay_ms):
                break
            if continues(runs, away - 1, run, limits):
                if weight <= runs[away - 1, WEIGHT] + runs[run, WEIGHT]:
                    kept = away
                break
        kept = append(runs, kept, run, limits)
    return kept


@compiled
def _drop_lone_records(runs: np.ndarray, count: int, limits: Limits) -> int:
    """Drop cells seen just once. With `keep_trips`, only those that cut a stay short in two."""
    kept = 0
    for run in range(count):
        is_noise = runs[run, ROWS] == 1
        if is_noise and limits.keep_trips:
            is_noise = kept > 0 and run + 1 < count and continues(runs, kept - 1, run + 1, limits)
            is_noise = (
                is_noise and runs[run + 1, FIRST] - runs[kept - 1, LAST] <= limits.min_stay_ms
            )
        if not is_noise:
            kept = append(runs, kept, run, limits)
    return kept
