"""Spells at one place, and what a person's earlier ones say of when the present one will end."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from wayfolk.frames import with_absent
from wayfolk.models.compiling import compiled
from wayfolk.models.next_location.tallies import DAY_S, HOUR_S, weekday_of

LEVELS = (0.1, 0.5, 0.9)
_MEMORY = 400  # the spells before a moment that are read
_LIKENESSES = 8  # the ways in which `_weigh` likens an earlier spell to the present one
_RHYTHMS = 3
_SUMMARY = len(LEVELS) + 1
_PLAIN = 12
# Columns of `describe_moments`: the median length of all earlier spells, and the quantiles of the
# wait by those at this place and hour.
OWN_MEDIAN, OWN_QUANTILES = 0, slice(_PLAIN + 3 * _SUMMARY, _PLAIN + 3 * _SUMMARY + len(LEVELS))


class Moments(NamedTuple):
    """When will a person leave `spell`, given that they are still there at `now_s`?"""

    spell: np.ndarray
    now_s: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Moments":
        """Keep some of the moments."""
        return Moments(self.spell[rows], self.now_s[rows])


class Spells(NamedTuple):
    """Visits with repeats of one place merged, as in `Histories`. Times are epoch seconds.

    A spell is left at its last visit's `end`, or where there is none when the next one begins.
    A person's last spell is still open: its `left_s` is when they were last known to be there.
    """

    first: np.ndarray  # the first spell of the same person
    place: np.ndarray
    arrived_s: np.ndarray
    left_s: np.ndarray
    clock_s: np.ndarray  # how far the local clock is ahead, on arrival
    has_end: np.ndarray
    is_timed: np.ndarray  # whether it has ended, at a time that was seen and not guessed
    repeats: Moments  # each later visit of a spell that has no end

    @classmethod
    def of(cls, visits: pl.DataFrame) -> Self:
        """Read `person_id`, `place_id`, `start` and any `end` and `is_stretched`."""
        start, is_last = pl.col("start"), pl.col("person_id").is_last_distinct()
        visits = with_absent(visits, end=visits["start"].dtype, is_stretched=pl.Boolean)
        visits = visits.sort("person_id", "start", "place_id", "end").select(
            "person_id",
            "is_stretched",
            spell=pl.struct("person_id", "place_id").rle_id().cast(pl.Int64),
            place=pl.col("place_id").rank("dense"),
            start=start.dt.epoch("s"),
            end=pl.when(pl.col("end") > start).then(pl.col("end").dt.epoch("s")),
            clock_s=start.dt.replace_time_zone(None).dt.epoch("s") - start.dt.epoch("s"),
        )
        spells = visits.group_by("spell", maintain_order=True).agg(
            pl.first("person_id", "place", "clock_s"),
            arrived_s=start.first(),
            seen_s=pl.coalesce("end", "start").max(),
            has_end=pl.last("end").is_not_null(),
            is_timed=~pl.last("is_stretched").fill_null(False),
        )
        following_s = pl.col("arrived_s").shift(-1)
        spells = spells.with_columns(
            is_timed=pl.col("is_timed") & ~is_last,
            first=pl.min("spell").over("person_id"),
            left_s=pl.when(is_last)
            .then("seen_s")
            .when("has_end")
            .then(pl.min_horizontal("seen_s", following_s))
            .otherwise(following_s),
        )
        repeats = visits.filter(~pl.col("spell").is_first_distinct(), pl.col("end").is_null())
        columns = (spells[name].cast(pl.Int64).to_numpy(writable=True) for name in cls._fields[:-1])
        moments = (column.to_numpy(writable=True) for column in repeats["spell", "start"])
        return cls._make([*columns, Moments(*moments)])

    def ask_on_arrival(self, spells: np.ndarray) -> Moments:
        """Ask about those spells as they begin."""
        return Moments(spells, self.arrived_s[spells])


@compiled
def describe_moments(spells: Spells, moments: Moments) -> np.ndarray:
    """A row of features for each moment, from the spells before its own. Lengths are in hours."""
    width = _PLAIN + _SUMMARY * _LIKENESSES + len(LEVELS) * _RHYTHMS
    features = np.full((len(moments.spell), width), np.nan, np.float32)
    for row in range(len(features)):
        spell, now_s = moments.spell[row], moments.now_s[row]
        first = max(spells.first[spell], spell - _MEMORY)
        _describe_plainly(spells, first, spell, now_s, features[row, :_PLAIN])
        if first < spell:
            waits_s, weights = _weigh(spells, first, spell, now_s)
            for way in range(2):
                order = np.argsort(waits_s[way])
                for kind in range(way * _LIKENESSES // 2, (way + 1) * _LIKENESSES // 2):
                    summary = features[row, _PLAIN + kind * _SUMMARY :]
                    _summarise(waits_s[way][order], weights[kind][order], summary)
            _follow_rhythm(spells, first, spell, now_s, features[row, -len(LEVELS) * _RHYTHMS :])
    return features


@compiled
def _describe_plainly(spells: Spells, first: int, spell: int, now_s: int, row: np.ndarray) -> None:
    local_s, arrived_s = now_s + spells.clock_s[spell], spells.arrived_s[first : spell + 1]
    row[1], row[2] = local_s % DAY_S / HOUR_S, weekday_of(local_s)
    row[3], row[4] = (now_s - arrived_s[-1]) / HOUR_S, spell - first
    for column, window_s in enumerate((3 * HOUR_S, DAY_S, 7 * DAY_S)):
        row[5 + column] = (arrived_s > now_s - window_s).sum()
    if first < spell:
        lengths_h = (spells.left_s[first:spell] - arrived_s[:-1]) / HOUR_S
        ordered_h, count = lengths_h[np.argsort(lengths_h)], len(lengths_h)
        row[OWN_MEDIAN] = (ordered_h[(count - 1) // 2] + ordered_h[count // 2]) / 2
        row[8], row[9] = lengths_h[-1], lengths_h[-5:].mean()
        row[10] = (spells.place[first:spell] == spells.place[spell]).mean()
        row[11] = (arrived_s[-1] - spells.left_s[spell - 1]) / HOUR_S


@compiled
def _weigh(spells: Spells, first: int, spell: int, now_s: int) -> tuple[np.ndarray, np.ndarray]:
    """How long there is to wait by each earlier spell, and how much each is like the present one.

    The first half of the weights go with waiting until the spell is as long as that one. The second
    half go with waiting until the hour at which that one was left.
    """
    waits_s, weights = np.zeros((2, spell - first)), np.zeros((_LIKENESSES, spell - first))
    began_s = spells.arrived_s[spell] + spells.clock_s[spell]
    so_far_s, today = now_s - spells.arrived_s[spell], weekday_of(began_s)
    for at in range(spell - first):
        old = first + at
        then_s, steps = spells.arrived_s[old] + spells.clock_s[old], spell - old
        later_s = (then_s - began_s + DAY_S // 2) % DAY_S - DAY_S // 2
        waits_s[0, at] = spells.left_s[old] - spells.arrived_s[old] - so_far_s
        waits_s[1, at] = waits_s[0, at] + later_s
        fade, day = 0.1 + 1 / (1 + steps / 30) ** 2, weekday_of(then_s - later_s)
        here = 1.0 if spells.place[old] == spells.place[spell] else 0.0
        hour = fade / (1 + (later_s / (2 * HOUR_S)) ** 2) ** 2
        alike = 1.0 if day == today else 0.3 if _kind_of(day) == _kind_of(today) else 0.03
        if waits_s[0, at] >= 0:
            weights[0, at], weights[1, at] = fade, 1 / (1 + steps / 5) ** 2
            weights[2, at], weights[3, at] = fade * here, hour * (here + 0.05)
        if waits_s[1, at] >= 0:
            weights[4, at], weights[5, at] = hour, hour * alike
            weights[6, at], weights[7, at] = hour * here, np.sqrt(hour) * alike * (here + 0.01)
    return waits_s, weights


@compiled
def _kind_of(weekday: int) -> int:
    """Monday to Thursday are one kind of day, and each of the others is its own."""
    return max(weekday, 3)


@compiled
def _summarise(waits_s: np.ndarray, weights: np.ndarray, summary: np.ndarray) -> None:
    """The weighted quantiles of sorted waits, and then the whole weight."""
    below = weights.cumsum()
    summary[len(LEVELS)] = below[-1]
    if below[-1] > 0:
        for column, level in enumerate(LEVELS):
            summary[column] = waits_s[np.searchsorted(below, level * below[-1])] / HOUR_S


@compiled
def _follow_rhythm(spells: Spells, first: int, spell: int, now_s: int, row: np.ndarray) -> None:
    """The quantiles of the wait if leaving came at random, at the person's rate for each hour.

    The rates are those of the last days, of the last weeks, and of the same day of the week.
    """
    local_s, week = now_s + spells.clock_s[spell], 7 * 24
    for rhythm, (memory_days, period) in enumerate(((3, 24), (30, 24), (90, week))):
        rates, memory_s = np.zeros(period), memory_days * DAY_S
        for old in range(first, spell):
            # Moves in quick succession are one outing.
            apart = min((spells.left_s[old] - spells.arrived_s[old]) / HOUR_S / 3, 1)
            hour = (spells.left_s[old] + spells.clock_s[old]) // HOUR_S
            weight = apart / (1 + abs(now_s - spells.left_s[old]) / memory_s) ** 2
            for offset in range(-1, 2):
                rates[(hour + offset) % period] += weight * (2 - abs(offset)) / 4
        span_s = max(now_s - spells.arrived_s[first], period * HOUR_S)
        rates *= period * HOUR_S * (1 / span_s + 1 / memory_s)
        hazard, column = 0.0, 0
        for ahead in range(2 * week):
            rate = rates[(local_s // HOUR_S + ahead) % period] + 1e-3
            while column < len(LEVELS) and hazard + rate > -np.log1p(-LEVELS[column]):
                within = (-np.log1p(-LEVELS[column]) - hazard) / rate
                row[rhythm * len(LEVELS) + column] = ahead + within
                column += 1
            hazard += rate
            if column == len(LEVELS):
                break
