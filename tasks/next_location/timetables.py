"""Stays as arrays, and the two compiled passes that lay them over days and over hours.

A day here runs from 06:00 to 06:00 on the local clock, so that a night lies within one.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from wayfolk.models.compiling import compiled
from wayfolk.models.sphere import to_points_km

HOUR_S, _DAY_S, _DAWN_S = 3600, 86_400, 6 * 3600
_PARTS = ("daytime", "night", "between")  # 09:00 to 17:00, 22:00 to 06:00, and the rest
SLOTS = tuple(f"{kind}_{part}" for kind in ("working", "off") for part in _PARTS)
# What `tally_days` gives for a person and a place. A slot holds the days' worth spent there, each
# day counting as one however much of it was seen. From `days_seen` on, all is about the person.
TALLIES = (*SLOTS, "days", "days_off", "shifts", "days_seen", "working_days_seen", "span")
_DAYS, _DAYS_OFF, _SHIFTS, _DAYS_SEEN, _WORKING_DAYS_SEEN, _SPAN = range(len(SLOTS), len(TALLIES))
_SHIFT_S = 3 * HOUR_S


class Timetable(NamedTuple):
    """Stays in order of person and time. People and places are numbered from 0."""

    person: np.ndarray
    place: np.ndarray
    start_s: np.ndarray  # since 1970
    end_s: np.ndarray  # at least a second later, so that a check-in counts too
    local_start_s: np.ndarray
    local_end_s: np.ndarray
    points_km: np.ndarray  # of each place

    @classmethod
    def of(cls, stays: pl.DataFrame, places: pl.DataFrame) -> Self:
        """`places` has each `place_id` once, with its `lon` and `lat`."""
        times = pl.col("start", "end")
        numbers = stays.select(
            pl.col("person_id").rle_id(),
            pl.col("place_id").cast(pl.Enum(places["place_id"])).to_physical(),
            times.dt.epoch("s"),
            times.dt.replace_time_zone(None).dt.epoch("s").name.prefix("local_"),
        )
        for start, end in (("start", "end"), ("local_start", "local_end")):
            numbers = numbers.with_columns(pl.max_horizontal(end, pl.col(start) + 1))
        columns = (column.cast(pl.Int64).to_numpy(writable=True) for column in numbers)
        return cls._make([*columns, to_points_km(*places["lon", "lat"].to_numpy().T)])


@compiled
def tally_days(stays: Timetable, days_off: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each person and place of theirs, return those two, and a row of `TALLIES`."""
    count = len(stays.person)
    pairs, tallies = np.empty((count, 2), np.int64), np.zeros((count, len(TALLIES)))
    row_of, rows, first = np.full(len(stays.points_km), -1), np.int64(0), np.int64(0)
    while first < count:
        stop, own = np.searchsorted(stays.person, stays.person[first], "right"), rows
        for place in stays.place[first:stop]:
            if row_of[place] < own:
                row_of[place], pairs[rows, 0], pairs[rows, 1] = rows, stays.person[first], place
                rows += 1
        _tally_person(_cut_into_days(stays, first, stop, row_of, own), days_off, tallies[own:rows])
        first = stop
    return pairs[:rows], tallies[:rows]


@compiled
def _cut_into_days(
    stays: Timetable, first: int, stop: int, row_of: np.ndarray, own: int
) -> np.ndarray:
    """Rows of the day, the person's own number for the place, and the seconds in each part."""
    starts_s, ends_s = (
        stays.local_start_s[first:stop] - _DAWN_S,
        stays.local_end_s[first:stop] - _DAWN_S,
    )
    first_days, last_days = starts_s // _DAY_S, (ends_s - 1) // _DAY_S
    pieces, count = np.empty(((last_days - first_days + 1).sum(), 5), np.int64), 0
    for stay in range(stop - first):
        for day in range(first_days[stay], last_days[stay] + 1):
            start_s, end_s = starts_s[stay] - day * _DAY_S, ends_s[stay] - day * _DAY_S
            daytime_s = max(min(end_s, 11 * HOUR_S) - max(start_s, 3 * HOUR_S), 0)
            night_s = max(min(end_s, _DAY_S) - max(start_s, 16 * HOUR_S), 0)
            pieces[count, 0], pieces[count, 1] = day, row_of[stays.place[first + stay]] - own
            pieces[count, 2], pieces[count, 3] = daytime_s, night_s
            pieces[count, 4] = min(end_s, _DAY_S) - max(start_s, 0) - daytime_s - night_s
            count += 1
    return pieces[np.argsort(pieces[:, 0], kind="mergesort")]  # ready visits may overlap


@compiled
def _tally_person(pieces: np.ndarray, days_off: np.ndarray, tallies: np.ndarray) -> None:
    seconds, whole_s = np.zeros(len(tallies), np.int64), np.zeros(len(_PARTS))
    first, days, working_days = 0, 0, 0
    while first < len(pieces):
        day, stop = pieces[first, 0], first
        is_off = np.searchsorted(days_off, day) < np.searchsorted(days_off, day, "right")
        whole_s[:] = 0
        while stop < len(pieces) and pieces[stop, 0] == day:
            for part in range(len(_PARTS)):
                whole_s[part] += pieces[stop, 2 + part]
                seconds[pieces[stop, 1]] += pieces[stop, 2 + part]
            stop += 1
        for piece in range(first, stop):
            place = pieces[piece, 1]
            for part in range(len(_PARTS)):
                slot = part + len(_PARTS) if is_off else part
                tallies[place, slot] += pieces[piece, 2 + part] / max(whole_s[part], 1)
            if seconds[place]:
                tallies[place, _DAYS] += 1
                if is_off:
                    tallies[place, _DAYS_OFF] += 1
                elif seconds[place] >= _SHIFT_S:
                    tallies[place, _SHIFTS] += 1
                seconds[place] = 0
        first, days, working_days = stop, days + 1, working_days + (0 if is_off else 1)
    tallies[:, _DAYS_SEEN], tallies[:, _WORKING_DAYS_SEEN] = days, working_days
    tallies[:, _SPAN] = pieces[-1, 0] - pieces[0, 0] + 1


@compiled
def count_hours(
    stays: Timetable, order: np.ndarray, zones: np.ndarray, is_resident: np.ndarray
) -> np.ndarray:
    """Return the zone, the hour's start, the people and the residents wherever anyone stayed.

    `order` lists the stays by their `zones`, and within one as the timetable does. Hours are
    counted as they pass and not by the clock, so a day may have 23 or 25.
    """
    past_hour_s = (stays.local_start_s[0] - stays.start_s[0]) % HOUR_S if len(order) else 0
    firsts = (stays.start_s[order] + past_hour_s) // HOUR_S
    stops = (stays.end_s[order] - 1 + past_hour_s) // HOUR_S + 1
    counts, rows, first = np.empty((4, (stops - firsts).sum()), np.int64), 0, 0
    zones = zones[order]
    while first < len(order):
        stop = np.searchsorted(zones, zones[first], "right")
        earliest, person, counted = firsts[first:stop].min(), -1, 0
        changes = np.zeros((stops[first:stop].max() - earliest + 1, 2), np.int64)
        for at in range(first, stop):
            stay = order[at]
            begins = max(firsts[at], counted) if stays.person[stay] == person else firsts[at]
            person, counted = stays.person[stay], max(stops[at], begins)
            for column in range(2 if is_resident[stay] else 1):
                changes[begins - earliest, column] += 1
                changes[counted - earliest, column] -= 1
        people, residents = 0, 0
        for hour in range(len(changes)):
            people, residents = people + changes[hour, 0], residents + changes[hour, 1]
            if people:
                counts[0, rows], counts[1, rows] = (
                    zones[first],
                    (earliest + hour) * HOUR_S - past_hour_s,
                )
                counts[2, rows], counts[3, rows] = people, residents
                rows += 1
        first = stop
    return counts[:, :rows]
