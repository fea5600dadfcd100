"""How much each earlier visit counts for its place, by how much it resembles the visit to come.

Each function adds its `TALLIES` to `sums`, which has a row for each place of one history. Places
are numbered by recency, so 0 is here, where the person is now.
"""

import numpy as np

from wayfolk.models.compiling import compiled
from wayfolk.models.next_location.histories import Track

BY_RECENCY = (
    *("visits", "last_3", "last_10", "last_40", "last_hours", "last_days", "last_weeks"),
    *("today", "repeats", "after_a_break", "twice_a_day", "due"),
)
BY_SEQUENCE = (
    *("after_here", "after_here_lately", "after_here_last_times", "straight_after_here"),
    *("after_last_two", "after_last_three", "two_after_last", "soon_after_here"),
    *("same_outing", "just_before_here", "shortly_before_here"),
)
BY_LIKENESS = ("near_here", "near_last_two", "like_trail", "like_trail_here", "two_on", "like_here")
BY_CLOCK = (
    *("this_hour", "this_hour_and_day_type", "this_hour_and_weekday", "here_at_this_hour"),
    *("likely_hour", "likely_day_type", "likely_weekday", "soon_in_day", "soon_in_week"),
)
TALLIES = BY_RECENCY + BY_SEQUENCE + BY_LIKENESS + BY_CLOCK
_SEQUENCE, _LIKENESS, _CLOCK = (TALLIES.index(by[0]) for by in (BY_SEQUENCE, BY_LIKENESS, BY_CLOCK))

HOUR_S, DAY_S, BREAK_S = 3600, 86_400, 4 * 3600
# How alike two times of day are, by the half hours between them.
_ALIKE = np.exp(-0.5 * (np.minimum(np.arange(48), 48 - np.arange(48)) / 2.5) ** 2)


@compiled
def weekday_of(seconds: int) -> int:
    """Monday is 0. The clock starts on a Thursday."""
    return (seconds // DAY_S + 3) % 7


@compiled
def _half_hour(seconds: int) -> int:
    return seconds // 1800 % 48


@compiled
def _fade(steps: int) -> float:
    return 0.15 + 1 / (1 + steps / 40) ** 2


@compiled
def _add(sums: np.ndarray, place: int, first_column: int, weights: tuple) -> None:
    for column in range(len(weights)):
        sums[place, first_column + column] += weights[column]


@compiled
def weigh_by_recency(past: Track, sums: np.ndarray) -> None:
    """A visit is `due` where the place had then been left for as long as it has now."""
    place, arrived_s, latest_s, repeats = past
    now_s, newest_s, previous_s = latest_s[-1], np.zeros(len(sums)), np.zeros(len(sums))
    for at in range(len(place)):
        newest_s[place[at]] = latest_s[at]
    for at in range(len(place)):
        steps, age_s, there = len(place) - 1 - at, max(now_s - latest_s[at], 0), place[at]
        left_s, away_s = latest_s[max(at - 1, 0)], abs(now_s - newest_s[there])
        weights = (
            1.0,
            1 / (1 + steps / 3) ** 3,
            1 / (1 + steps / 10) ** 3,
            1 / (1 + steps / 40) ** 2,
            1 / (1 + age_s / HOUR_S) ** 2,
            1 / (1 + age_s / (3 * DAY_S)) ** 3,
            1 / (1 + age_s / (30 * DAY_S)) ** 3,
            1.0 * (latest_s[at] // DAY_S == now_s // DAY_S),
            repeats[at] - 1.0,
            _fade(steps) * (arrived_s[at] - left_s >= BREAK_S),
            _fade(steps) * (arrived_s[at] - previous_s[there] < 14 * HOUR_S),
            _fade(steps)
            / (1 + ((left_s - previous_s[there] - away_s) / (HOUR_S + away_s / 5)) ** 2),
        )
        _add(sums, there, 0, weights)
        previous_s[there] = latest_s[at]


@compiled
def weigh_by_sequence(past: Track, sums: np.ndarray) -> None:
    """Weighs what came after, or before, the same places as the last three."""
    place, arrived_s, latest_s, _ = past
    last, until_here, times_ago = len(place) - 1, np.zeros(len(place)), 0
    for at in range(last - 1, -1, -1):
        until_here[at] = 1 if place[at + 1] == 0 else 0.6 * until_here[at + 1]
        times_ago += place[at] == 0
    since_here, here_s = 1e9, -1e18
    for at in range(len(place)):
        fade, one = _fade(last - at), since_here == 1
        two = at > 1 and place[at - 2] == place[last - 1]
        three = at > 2 and place[at - 3] == place[last - 2]
        weights = (
            1.0 * one,
            (fade - 0.15) * one,
            one / (1 + times_ago / 4) ** 2 if one else 0.0,
            fade * (one and arrived_s[at] - here_s < BREAK_S),
            fade * (one and two),
            fade * (one and two and three),
            fade * two,
            fade / since_here**2,
            fade / (1 + max(arrived_s[at] - here_s, 0) / HOUR_S) ** 2,
            fade * (until_here[at] == 1),
            fade * until_here[at],
        )
        _add(sums, place[at], _SEQUENCE, weights)
        since_here += 1
        if place[at] == 0:
            since_here, here_s, times_ago = 1.0, float(latest_s[at]), times_ago - 1


@compiled
def weigh_by_likeness(past: Track, nearness: np.ndarray, sums: np.ndarray) -> None:
    """Weighs what followed places like this one: nearby, or used in the same way.

    `nearness` is each place's to here and to the place before. Needs the two kinds above.
    """
    place, last = past.place, len(past.place) - 1
    visits, after_here = sums[:, 0], sums[:, _SEQUENCE]
    shared, on_trail = np.zeros(len(sums)), np.zeros(len(sums))
    for at in range(1, len(place)):
        shared[place[at - 1]] += after_here[place[at]] / visits[place[at]]
    for at in range(max(last - 12, 0), len(place)):
        on_trail[place[at]] += 0.7 ** float(last - at) / np.sqrt(visits[place[at]])
    trail = 0.0
    for at in range(1, len(place)):
        fade, origin = _fade(last - at), place[at - 1]
        trail = 0.6 * trail + on_trail[origin]
        weights = (
            fade * nearness[origin, 0],
            fade * nearness[origin, 0] * nearness[place[at - 2], 1] * (at > 1),
            fade * trail,
            fade * trail * trail * (origin == 0),
            fade * after_here[origin] / visits[origin],
            fade * shared[origin] / visits[origin],
        )
        _add(sums, place[at], _LIKENESS, weights)


@compiled
def weigh_by_clock(past: Track, sums: np.ndarray) -> float:
    """Weighs what followed this hour, and the hours when the next visit is likely to begin.

    Returns the probability of a break of some hours before it.
    """
    place, arrived_s, latest_s, _ = past
    now_s, today = latest_s[-1], weekday_of(latest_s[-1])
    likely_hours, likely_days, break_probability = _expect_arrival(past)
    weekend_probability = likely_days[5] + likely_days[6]
    for at in range(len(place)):
        fade, left_s = _fade(len(place) - 1 - at), latest_s[max(at - 1, 0)]
        hour = fade * _ALIKE[_half_hour(left_s - now_s + 900)] * (at > 0)
        likely, day = fade * likely_hours[_half_hour(arrived_s[at])], weekday_of(arrived_s[at])
        weights = (
            hour,
            hour * ((weekday_of(left_s) > 4) == (today > 4)),
            hour * (weekday_of(left_s) == today),
            hour * (place[at - 1] == 0),
            likely,
            likely * (weekend_probability if day > 4 else max(1 - weekend_probability, 0)),
            likely * likely_days[day],
            fade / (1 + (arrived_s[at] - now_s) % DAY_S / HOUR_S) ** 2,
            fade / (1 + (arrived_s[at] - now_s) % (7 * DAY_S) / (6 * HOUR_S)) ** 2,
        )
        _add(sums, place[at], _CLOCK, weights)
    return break_probability


@compiled
def _expect_arrival(past: Track) -> tuple[np.ndarray, np.ndarray, float]:
    """When will the next visit begin? Earlier gaps say, most of all those from here at this hour.

    Returns a visit's weight in each half hour and on each weekday, and a break's probability.
    """
    place, arrived_s, latest_s, _ = past
    now_s, hours, days, usual = latest_s[-1], np.zeros(48), np.zeros(7), np.zeros(48)
    breaks, total = 0.0, 1e-9
    for at in range(1, len(place)):
        gap_s = arrived_s[at] - latest_s[at - 1]
        weight = 0.03 + _ALIKE[_half_hour(latest_s[at - 1] - now_s + 900)]
        weight *= 5 if place[at - 1] == 0 else 1
        hours[_half_hour(now_s + gap_s if gap_s < BREAK_S else arrived_s[at])] += weight
        days[weekday_of(now_s + gap_s)] += weight
        usual[_half_hour(arrived_s[at])] += 1
        breaks, total = breaks + weight * (gap_s >= BREAK_S), total + weight
    smooth = np.zeros(48)
    for half_hour in range(48):
        expected, seen = 0.0, 0.5
        for offset in range(-3, 4):
            expected += hours[(half_hour + offset) % 48] * (4 - abs(offset)) / 4
            seen += usual[(half_hour + offset) % 48] * (4 - abs(offset)) / 4
        smooth[half_hour] = len(place) * expected / seen / total
    for day in range(7):
        days[day] /= total
    return smooth, days, breaks / total
