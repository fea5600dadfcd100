"""Stays that sparse records only touch, told by what else is known of the person.

`tallies` is scratch space with a row for each place, which is all zeros before and after.
"""

import numpy as np

from wayfolk.models.compiling import compiled
from wayfolk.tasks.features.stays.runs import (
    FIRST,
    HOUR_MS,
    LAST,
    PLACE,
    WEIGHT,
    Limits,
    apart_km,
    append,
)

_RECORDS, _RUNS, _SEEN_MS, _HOST, _BESIDE = range(5)
TALLIES = 5
SEEN, STRETCHED, HINDSIGHT = range(3)
FEWEST_RECORDS = 30  # fewer say too little of a person's ways
_TRAVEL_KMH = 30
_REST_MS = 900_000
_HALT_MS = 120_000  # a traveller is past a cell in less
_DETOUR_STAYS = 3.5  # the silence, in shortest stays, that one record off the way needs
_WINDING = 1.3  # a road's length over the straight line's


@compiled
def fold_neighbours(
    runs: np.ndarray, count: int, points_km: np.ndarray, tallies: np.ndarray, limits: Limits
) -> int:
    """Give a cell's records to the near one that it stands in for. Return the count of runs.

    That is a cell where the person rests, which has twice its records and is seen next to at least
    half of its runs, while those runs are hardly longer than one record.
    """
    places = runs[:count, PLACE].copy()
    for run in range(count):
        tallies[places[run], _RECORDS] += runs[run, WEIGHT]
        tallies[places[run], _RUNS] += 1
        tallies[places[run], _SEEN_MS] += runs[run, LAST] - runs[run, FIRST]
        tallies[places[run], _HOST] = places[run]
    for run in range(1, count):
        if apart_km(runs, run - 1, run, points_km) <= limits.ping_pong_km:
            for one, other in ((places[run - 1], places[run]), (places[run], places[run - 1])):
                if tallies[other, _RECORDS] > tallies[tallies[one, _HOST], _RECORDS]:
                    tallies[one, _HOST] = other
    for run in range(count):
        for other in (max(run - 1, 0), min(run + 1, count - 1)):
            if places[other] == tallies[places[run], _HOST]:
                tallies[places[run], _BESIDE] += 1
    kept = 0
    for run in range(count):
        own = tallies[places[run]]
        is_fleeting = own[_RECORDS] <= 1.5 * own[_RUNS] + 1
        host = tallies[own[_HOST]]
        is_outweighed = host[_RECORDS] >= 2 * own[_RECORDS] and host[_SEEN_MS] >= _REST_MS
        if is_fleeting and is_outweighed and 2 * own[_BESIDE] >= own[_RUNS]:
            runs[run, PLACE] = own[_HOST]
        kept = append(runs, kept, run, limits)
    for place in places:
        tallies[place] = 0
    return kept


@compiled
def stretch_stops(
    runs: np.ndarray, count: int, points_km: np.ndarray, tallies: np.ndarray, limits: Limits
) -> np.ndarray:
    """Stretch a short run to just over `min_stay`, if it is a stop and the silence leaves room.

    A stop lasts some minutes, lies well off the way, or is where the person stays at other times.
    Returns how each run came to be: `SEEN`, `STRETCHED`, or so only in `HINDSIGHT` of a later stay.
    """
    watched_ms, records = 0, 0
    for run in range(count):
        gap_ms = max(runs[run, FIRST] - runs[max(run - 1, 0), LAST], 0)
        watched_ms += min(gap_ms, limits.max_gap_ms) + runs[run, LAST] - runs[run, FIRST]
        records += runs[run, WEIGHT]
    most_ms, origins = 2 * watched_ms / max(records, 1), np.full(count, SEEN)
    for origin in (STRETCHED, HINDSIGHT):
        for run in range(count):
            place, seen_ms = runs[run, PLACE], runs[run, LAST] - runs[run, FIRST]
            short_ms = limits.min_stay_ms + 1000 - seen_ms
            if seen_ms <= limits.min_stay_ms and 0 < run < count - 1:
                before_ms = min(_find_spare_ms(runs, run - 1, points_km, limits), most_ms)
                after_ms = min(_find_spare_ms(runs, run, points_km, limits), most_ms)
                spare_ms = before_ms + after_ms
                is_stop = seen_ms >= _HALT_MS or tallies[place, _RUNS] > 0
                if spare_ms > _DETOUR_STAYS * limits.min_stay_ms:
                    is_stop |= _is_detour(runs, run, points_km, limits)
                if is_stop and spare_ms > short_ms:
                    early_ms = int(short_ms * before_ms / spare_ms) // 1000 * 1000
                    runs[run, FIRST] -= early_ms
                    runs[run, LAST] += short_ms - early_ms
                    origins[run] = origin
            if runs[run, LAST] - runs[run, FIRST] > limits.min_stay_ms:
                tallies[place, _RUNS] += 1
    for run in range(count):
        tallies[runs[run, PLACE]] = 0
    return origins


@compiled
def _find_spare_ms(runs: np.ndarray, run: int, points_km: np.ndarray, limits: Limits) -> float:
    """The silence after a run, less the time to travel. Minus infinity if the jump is too fast."""
    gap_ms, km = runs[run + 1, FIRST] - runs[run, LAST], apart_km(runs, run, run + 1, points_km)
    if np.isnan(km):
        return gap_ms / 2
    if km * HOUR_MS > limits.max_speed_kmh * gap_ms:
        return -np.inf
    return max(gap_ms - km * HOUR_MS / _TRAVEL_KMH, 0)


@compiled
def _is_detour(runs: np.ndarray, run: int, points_km: np.ndarray, limits: Limits) -> bool:
    """Whether the way through this run is longer than roads and neighbouring cells explain."""
    out_km, on_km = apart_km(runs, run - 1, run, points_km), apart_km(runs, run, run + 1, points_km)
    direct_km = apart_km(runs, run - 1, run + 1, points_km)
    is_apart = min(out_km, on_km) > limits.ping_pong_km
    return is_apart and out_km + on_km > _WINDING * direct_km + limits.ping_pong_km
