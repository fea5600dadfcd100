"""People's active days, and what they add up to before each cut-off."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from wayfolk.models.compiling import compiled

# A key is a person's number times PERSON plus a day, so two keys of a person differ by days.
PERSON = 2**32
LONGEST_DAYS = 2**16
SUM_BITS = 36  # of each amount that count in its day's sum; the other 27 leave room for the rows
HALF_LIVES = 30  # after which a day weighs too little to matter
PRIOR = 0.3
QUARTER_HOUR_MS = 900_000


def find_local_days(times: pl.Series) -> pl.Series:
    """Each time's local day. Zones differ by quarter hours, so each of those is converted once."""
    quarters = times.dt.epoch("ms").to_numpy() // QUARTER_HOUR_MS
    if times.is_empty() or np.ptp(quarters) >= len(times):
        return times.dt.date()
    first, zone = quarters.min(), getattr(times.dtype, "time_zone", None)
    starts = pl.Series(times.name, np.arange(first, quarters.max() + 1) * QUARTER_HOUR_MS)
    return starts.cast(pl.Datetime("ms", zone)).dt.date().gather(quarters - first)


def number_values(values: pl.Series) -> np.ndarray:
    """A small whole number for each value. Which value gets which differs from run to run."""
    rows = values.to_frame("value")
    numbered = rows.join(
        rows.unique().with_row_index(), "value", "left", nulls_equal=True, maintain_order="left"
    )
    return numbered["index"].to_numpy().astype(np.int64)


@dataclass
class Days:
    """Some of a log's records, by person and day. Each method answers for every cut-off."""

    records: np.ndarray  # their keys, sorted
    values: np.ndarray  # one for each record
    cutoffs: np.ndarray  # their keys, sorted
    lookback_days: int

    def __post_init__(self) -> None:
        is_first = np.ones(len(self.records), dtype=bool)
        is_first[1:] = self.records[1:] != self.records[:-1]
        self.firsts = np.flatnonzero(is_first)
        self.keys = self.records[self.firsts]
        self.counts = np.diff(self.firsts, append=len(self.records))
        self.ones = np.ones(len(self.keys))
        self.starts = np.searchsorted(self.keys, self.cutoffs - self.lookback_days)
        self.stops = np.searchsorted(self.keys, self.cutoffs)
        self.active = self.stops - self.starts
        self._records: dict[int, np.ndarray] = {}
        self._returns: dict[int, np.ndarray] = {}

    @cached_property
    def sums(self) -> np.ndarray:
        """Each day's sum. It is added up in whole numbers, whose order cannot matter."""
        exponents = np.frexp(np.maximum.reduceat(np.abs(self.values), self.firsts))[1] - SUM_BITS
        whole = np.rint(np.ldexp(self.values, -np.repeat(exponents, self.counts))).astype(np.int64)
        return np.ldexp(np.add.reduceat(whole, self.firsts), exponents)

    @cached_property
    def tenure(self) -> np.ndarray:
        return self.since(self.active)

    @cached_property
    def mean_gap(self) -> np.ndarray:
        return (self.tenure - self.since(1)) / (self.active - 1)

    @cached_property
    def gaps(self) -> np.ndarray:
        return measure_gaps(self.keys, self.starts, self.stops)

    def returns(self, horizon_days: int) -> np.ndarray:
        if horizon_days not in self._returns:
            self._returns[horizon_days] = measure_returns(
                self.keys, self.starts, self.stops, self.cutoffs, horizon_days
            )
        return self._returns[horizon_days]

    def count_records(self, window_days: int) -> np.ndarray:
        if window_days not in self._records:
            self._records[window_days] = self.total(self.counts, window_days)
        return self._records[window_days]

    def distinct(self, window_days: int) -> np.ndarray:
        starts = np.searchsorted(self.records, self.cutoffs - min(window_days, self.lookback_days))
        return count_distinct(self.values, starts, np.searchsorted(self.records, self.cutoffs))

    def reduce(self, how: np.ufunc) -> np.ndarray:
        return how.reduceat(self.values, self.firsts)

    def total(
        self, daily: np.ndarray, window_days: int = LONGEST_DAYS, skipped_days: int = 0
    ) -> np.ndarray:
        weights = np.ones(window_days)
        weights[:skipped_days] = 0
        return self._weigh(daily, weights)

    def fade(self, daily: np.ndarray, half_life_days: int) -> np.ndarray:
        return self._weigh(daily, 0.5 ** (np.arange(HALF_LIVES * half_life_days) / half_life_days))

    def last(self, daily: np.ndarray, back: int | np.ndarray = 1) -> np.ndarray:
        """The value of the last active day, or of the one `back` from the end."""
        is_seen = self.active >= np.maximum(back, 1)
        found = np.full(len(self.cutoffs), np.nan)
        found[is_seen] = daily[(self.stops - back)[is_seen]]
        return found

    def since(self, back: int | np.ndarray) -> np.ndarray:
        return self.cutoffs - self.last(self.keys, back)

    def _weigh(self, daily: np.ndarray, weights: np.ndarray) -> np.ndarray:
        values = daily.astype(np.float64, copy=False)
        return weigh_days(self.keys, values, self.starts, self.stops, self.cutoffs, weights)


@compiled
def weigh_days(
    keys: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    cutoffs: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Each cut-off's sum of `values`, with `weights` for yesterday, the day before and so on."""
    totals = np.zeros(len(cutoffs))
    for query, cutoff in enumerate(cutoffs):
        total = 0.0
        for day in range(stops[query] - 1, starts[query] - 1, -1):
            age = cutoff - 1 - keys[day]
            if age >= len(weights):
                break
            total += weights[age] * values[day]
        totals[query] = total
    return totals


@compiled
def count_distinct(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(starts))
    seen_by = np.full(values.max() + 1 if len(values) else 0, -1)
    for query in range(len(starts)):
        count = 0
        for value in values[starts[query] : stops[query]]:
            count += 1 if seen_by[value] != query else 0
            seen_by[value] = query
        counts[query] = count
    return counts


@compiled
def measure_gaps(keys: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The longest gap between active days, and the gaps' coefficient of variation."""
    found = np.full((2, len(starts)), np.nan)
    for query in range(len(starts)):
        count, total, squares, longest = stops[query] - starts[query] - 1, 0, 0, 0
        for day in range(starts[query] + 1, stops[query]):
            gap = keys[day] - keys[day - 1]
            total, squares, longest = total + gap, squares + gap * gap, max(longest, gap)
        if count > 0:
            found[0, query] = longest
        if count > 1:
            found[1, query] = np.sqrt(count * squares - total * total) / total
    return found


@compiled
def measure_returns(
    keys: np.ndarray, starts: np.ndarray, stops: np.ndarray, cutoffs: np.ndarray, horizon: int
) -> np.ndarray:
    """How often a record followed within the horizon: on any day, of late, and after such a gap.

    Each share starts from PRIOR, with the weight of one horizon or one gap. "Of late" has a
    half-life of three horizons.
    """
    found = np.full((3, len(cutoffs)), np.nan)
    # The weight of all the days further back than each age, where all days together weigh 1.
    beyond = 0.5 ** (np.arange(LONGEST_DAYS + 1) / (3 * horizon))
    prior_weight = 1 - 0.5 ** (1 / 3)
    for query, cutoff in enumerate(cutoffs):
        start, stop = starts[query], stops[query]
        if start == stop:
            continue
        recency, tenure = cutoff - keys[stop - 1], cutoff - keys[start]
        covered, lately, as_long, ended = 0, 0.0, 0, 0
        for day in range(start + 1, stop):
            gap, age = keys[day] - keys[day - 1], cutoff - keys[day]
            covered += min(gap, horizon)
            lately += beyond[age] - beyond[age + min(gap, horizon)]
            as_long += 1 if gap >= recency else 0
            ended += 1 if recency <= gap < recency + horizon else 0
        found[0, query] = (covered + PRIOR * horizon) / (tenure + horizon)
        found[1, query] = (lately + PRIOR * prior_weight) / (1 - beyond[tenure] + prior_weight)
        found[2, query] = (ended + PRIOR) / (as_long + 1)
    return found
