"""A person's runs at one place, as the compiled cleaning holds them.

A run is a row of `place, first, last, rows, weight`. `rows` counts the records that are left of
it, for the funnel; `weight` counts all that it ever had, to tell which of two cells serves.
All unknown cells are the place -1, whose point is the last one and is NaN.
"""

from datetime import timedelta
from typing import NamedTuple

import numpy as np

from wayfolk.jobs.signalling import StayRules
from wayfolk.models.compiling import compiled

PLACE, FIRST, LAST, ROWS, WEIGHT = range(5)
HOUR_MS = 3_600_000


class Limits(NamedTuple):
    """The rules of the chain, in the units that it works in."""

    min_stay_ms: int
    max_gap_ms: int
    max_speed_kmh: float
    ping_pong_km: float
    keep_trips: bool
    infer_stays: bool
    skip_unknown: bool


def read_limits(rules: StayRules, method: str) -> Limits:
    """The paper drops every cell seen just once; `auto` keeps those that tell of a trip."""
    return Limits(
        min_stay_ms=rules.min_stay // timedelta(milliseconds=1),
        max_gap_ms=rules.max_gap // timedelta(milliseconds=1),
        max_speed_kmh=float(rules.max_speed_kmh),
        ping_pong_km=float(rules.ping_pong_km),
        keep_trips=method == "auto",
        infer_stays=rules.infer_stays and method == "auto",
        # A phone that has no fix is silent, while one at an unknown cell is somewhere else.
        skip_unknown=rules.skip_unknown_cells or rules.positions == "gps",
    )


@compiled
def apart_km(runs: np.ndarray, one: int, other: int, points_km: np.ndarray) -> float:
    """NaN where a position is unknown, so that such cells are neither far apart nor drift."""
    a, b = runs[one, PLACE], runs[other, PLACE]
    x, y = points_km[a, 0] - points_km[b, 0], points_km[a, 1] - points_km[b, 1]
    z = points_km[a, 2] - points_km[b, 2]
    return np.sqrt(x * x + y * y + z * z)


@compiled
def continues(runs: np.ndarray, earlier: int, later: int, limits: Limits) -> bool:
    is_same = runs[earlier, PLACE] == runs[later, PLACE]
    return is_same and runs[later, FIRST] - runs[earlier, LAST] <= limits.max_gap_ms


@compiled
def append(runs: np.ndarray, kept: int, run: int, limits: Limits) -> int:
    """Put a run after the `kept` first, joined to the last of them if it continues that."""
    if kept and continues(runs, kept - 1, run, limits):
        runs[kept - 1, LAST] = runs[run, LAST]
        runs[kept - 1, ROWS] += runs[run, ROWS]
        runs[kept - 1, WEIGHT] += runs[run, WEIGHT]
        return kept
    for column in range(5):
        runs[kept, column] = runs[run, column]
    return kept + 1
