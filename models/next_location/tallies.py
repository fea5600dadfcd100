"""A person's own evidence for each candidate place. It reads only earlier visits.

Each visit counts for its place by how much it resembles the visit to come. A `weigh_by` function
adds its `TALLIES` to `sums`, which has a row for each place of one history. Places are numbered by
recency, so 0 is here, where the person is now.
"""

import numpy as np

from wayfolk.models.compiling import compiled
from wayfolk.models.next_location.histories import Queries, Track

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

MARKS = ("rank", "steps_since", "seconds_since", "steps_since_first", "steps_since_after_here")
CONTEXT = (
    *("hour", "weekday", "visits", "places", "gap_s", "dwell_s", "repeats", "visits_here"),
    *("novelty", "break_probability", "has_returned"),
)
HABITS = ("log_hop_km", "return_share", "log_gap_s")  # each lately, at large and from here
_GUIDES = tuple(map(TALLIES.index, ("last_10", "after_here", "near_here", "likely_hour")))
_MARK, _COLUMNS = len(TALLIES), len(TALLIES) + len(MARKS)
_NEAR_KM = 0.3


@compiled
def weekday_of(seconds: int) -> int:
    """Monday is 0. The clock starts on a Thursday."""
    return (seconds // DAY_S + 3) % 7


@compiled
def _half_hour(seconds: int) -> int:
    return seconds // 1800 % 48


@compiled
def faded(steps: int) -> float:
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
            1.0 if latest_s[at] // DAY_S == now_s // DAY_S else 0.0,
            repeats[at] - 1.0,
            faded(steps) if arrived_s[at] - left_s >= BREAK_S else 0.0,
            faded(steps) if arrived_s[at] - previous_s[there] < 14 * HOUR_S else 0.0,
            faded(steps)
            / (1 + ((left_s - previous_s[there] - away_s) / (HOUR_S + away_s / 5)) ** 2),
        )
        _add(sums, there, 0, weights)
        previous_s[there] = latest_s[at]


@compiled
def weigh_by_sequence(past: Track, sums: np.ndarray) -> None:
    """Weighs what came after, or before, the same places as the last three."""
    place, arrived_s, latest_s, _ = past
    last, until_here, times_ago = len(place) - 1, np.zeros(len(place)), (place[:-1] == 0).sum()
    for at in range(last - 1, -1, -1):
        until_here[at] = 1 if place[at + 1] == 0 else 0.6 * until_here[at + 1]
    since_here, here_s = 1e9, -1e18
    for at in range(len(place)):
        fade, one = faded(last - at), since_here == 1
        two = at > 1 and place[at - 2] == place[last - 1]
        three = at > 2 and place[at - 3] == place[last - 2]
        weights = (
            1.0 if one else 0.0,
            fade - 0.15 if one else 0.0,
            1 / (1 + times_ago / 4) ** 2 if one else 0.0,
            fade if one and arrived_s[at] - here_s < BREAK_S else 0.0,
            fade if one and two else 0.0,
            fade if one and two and three else 0.0,
            fade if two else 0.0,
            fade / since_here**2,
            fade / (1 + max(arrived_s[at] - here_s, 0) / HOUR_S) ** 2,
            fade if until_here[at] == 1 else 0.0,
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
        fade, origin = faded(last - at), place[at - 1]
        trail = 0.6 * trail + on_trail[origin]
        weights = (
            fade * nearness[origin, 0],
            fade * nearness[origin, 0] * nearness[place[at - 2], 1] if at > 1 else 0.0,
            fade * trail,
            fade * trail * trail if origin == 0 else 0.0,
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
        fade, left_s = faded(len(place) - 1 - at), latest_s[max(at - 1, 0)]
        hour = fade * _ALIKE[_half_hour(left_s - now_s + 900)] if at > 0 else 0.0
        likely, day = fade * likely_hours[_half_hour(arrived_s[at])], weekday_of(arrived_s[at])
        weights = (
            hour,
            hour if (weekday_of(left_s) > 4) == (today > 4) else 0.0,
            hour if weekday_of(left_s) == today else 0.0,
            hour if place[at - 1] == 0 else 0.0,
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
        breaks, total = breaks + (weight if gap_s >= BREAK_S else 0.0), total + weight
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


@compiled
def tally_places(
    track: Track,
    queries: Queries,
    points_km: np.ndarray,
    most_own: int,
    offered: np.ndarray,
    fillers: np.ndarray,
    fewest: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Choose candidates: the person's likeliest places, those `offered`, `fillers` up to `fewest`.

    Returns each query's candidates, padded with -1; a row of `TALLIES` and `MARKS` for each
    candidate in turn; each query's tallies over all places; its `CONTEXT`; and its `HABITS`.
    """
    count, width = len(offered), most_own + offered.shape[1]
    candidates = np.full((count, width), -1, np.int64)
    evidence, row = np.zeros((count * width, _COLUMNS), np.float32), 0
    totals = np.zeros((count, _MARK), np.float32)
    context = np.zeros((count, len(CONTEXT)), np.float32)
    habits = np.zeros((count, len(HABITS), 3), np.float32)
    number_of = np.full(len(points_km), -1, np.int64)
    for query in range(count):
        past, seen = recall(track, queries, query, number_of)
        sums = _tally(past, _nearness(seen, points_km), context[query])
        _average_habits(past, seen, points_km, habits[query])
        chosen = _choose_own(sums, seen, totals[query], candidates[query, :most_own])
        chosen = _offer(offered[query], seen[0], candidates[query], chosen)
        chosen = _offer(fillers, seen[0], candidates[query, :fewest], chosen)
        for place in candidates[query, :chosen]:
            if number_of[place] >= 0:
                for column in range(_COLUMNS):
                    evidence[row, column] = sums[number_of[place], column]
            row += 1
        for place in seen:
            number_of[place] = -1
    return candidates, evidence[:row], totals, context, habits


@compiled
def recall(
    track: Track, queries: Queries, query: int, number_of: np.ndarray
) -> tuple[Track, np.ndarray]:
    """Return a query's history with its places numbered by recency, and those places.

    A place `ahead` is reached as soon as it was on the most similar trip. `number_of` gets
    the numbers; the caller sets it back to -1.
    """
    first, known = queries.first[query], queries.stop[query] - queries.first[query]
    rows = np.ones((5, known + queries.ahead.shape[1]), np.int64)
    place, arrived_s, latest_s, repeats, seen = rows[0], rows[1], rows[2], rows[3], rows[4]
    for at in range(known):
        place[at], arrived_s[at] = track.place[first + at], track.arrived_s[first + at]
        latest_s[at], repeats[at] = track.latest_s[first + at], track.repeats[first + at]
    for at in range(known, len(place)):
        place[at] = queries.ahead[query, at - known]
        gap_s = _recall_gap(Track(place, arrived_s, latest_s, repeats), known, at)
        arrived_s[at] = latest_s[at] = latest_s[at - 1] + gap_s
    count = 0
    for at in range(len(place) - 1, -1, -1):
        if number_of[place[at]] < 0:
            number_of[place[at]], seen[count] = count, place[at]
            count += 1
        place[at] = number_of[place[at]]
    return Track(place, arrived_s, latest_s, repeats), seen[:count]


@compiled
def _recall_gap(past: Track, known: int, at: int) -> int:
    """How long the known trip most like the one to visit `at` took: alike by places, then time."""
    place, arrived_s, latest_s, _ = past
    gap_s, best, now_s = HOUR_S, -1.0, latest_s[at - 1]
    for earlier in range(1, known):
        then_s = latest_s[earlier - 1]
        hours_apart = abs((then_s - now_s + DAY_S // 2) % DAY_S - DAY_S // 2) / HOUR_S
        is_from, is_to = place[earlier - 1] == place[at - 1], place[earlier] == place[at]
        match = (1 if weekday_of(then_s) == weekday_of(now_s) else 0) + 1 / (1 + hours_apart)
        match += (4 if is_from else 0) + (2 if is_to else 0)
        if match >= best:
            gap_s, best = arrived_s[earlier] - then_s, match
    return gap_s


@compiled
def squared_km(points_km: np.ndarray, one: int, other: int) -> float:
    squared = 0.0
    for axis in range(3):
        squared += (points_km[one, axis] - points_km[other, axis]) ** 2
    return squared


@compiled
def _average_habits(
    past: Track, seen: np.ndarray, points_km: np.ndarray, means: np.ndarray
) -> None:
    """How far the person hops, how often straight back, and after how long. 0 is typical."""
    place, totals, lately = past.place, np.full(3, 0.5), 1.0
    for at in range(len(place) - 1, max(len(place) - 100, 0), -1):
        squared = squared_km(points_km, seen[place[at]], seen[place[at - 1]])
        values = (
            np.log(np.sqrt(squared) + 0.02) + 1 if squared >= 0 else 0.0,
            0.8 if at > 1 and place[at - 2] == place[at] else -0.2,
            np.log(max(past.arrived_s[at] - past.latest_s[at - 1], 0) / HOUR_S + 0.003),
        )
        weights, lately = (lately, 1.0, 1.0 if place[at - 1] == 0 else 0.0), 0.9 * lately
        for kind in range(3):
            totals[kind] += weights[kind]
            for habit in range(3):
                means[habit, kind] += weights[kind] * values[habit]
    for kind in range(3):
        for habit in range(3):
            means[habit, kind] /= totals[kind]


@compiled
def _nearness(seen: np.ndarray, points_km: np.ndarray) -> np.ndarray:
    """From 1 at the same spot to 0 far off or unknown: to here, and to the place before."""
    nearness = np.zeros((len(seen), 2))
    for place in range(len(seen)):
        for other in range(min(2, len(seen))):
            squared = squared_km(points_km, seen[place], seen[other])
            nearness[place, other] = 1 / (1 + squared / _NEAR_KM**2) if squared >= 0 else 0
    return nearness


@compiled
def _tally(past: Track, nearness: np.ndarray, context: np.ndarray) -> np.ndarray:
    place, arrived_s, latest_s, repeats = past
    sums = np.zeros((len(nearness), _COLUMNS))
    last, now_s, novelty = len(place) - 1, latest_s[-1], 0.0
    weigh_by_recency(past, sums)
    weigh_by_sequence(past, sums)
    weigh_by_likeness(past, nearness, sums)
    break_probability = weigh_by_clock(past, sums)
    for at in range(len(place)):
        there, steps = place[at], len(place) - at
        if sums[there, _MARK] == 0:
            sums[there, _MARK], sums[there, _MARK + 3] = there + 1, steps
            novelty += 1 / (1 + steps / 10) ** 2
        sums[there, _MARK + 1], sums[there, _MARK + 2] = steps, max(now_s - latest_s[at], 0) + 1
        if at and place[at - 1] == 0:
            sums[there, _MARK + 4] = steps
    context[0], context[1] = now_s % DAY_S / HOUR_S, weekday_of(now_s)
    context[2], context[3] = len(place), len(sums)
    context[4] = max(arrived_s[last] - latest_s[last - 1], 0) if last else DAY_S
    context[5], context[6], context[7] = max(now_s - arrived_s[last], 0), repeats[last], sums[0, 0]
    context[8], context[9] = novelty, break_probability
    context[10] = last > 1 and place[last - 2] == 0
    return sums


@compiled
def _choose_own(sums: np.ndarray, seen: np.ndarray, totals: np.ndarray, chosen: np.ndarray) -> int:
    """Fill in the totals, and choose the places with the largest shares of the guiding tallies."""
    guide = np.zeros(len(seen))
    for place in range(1, len(seen)):
        for column in range(_MARK):
            totals[column] += sums[place, column]
    for place in range(1, len(seen)):
        for column in _GUIDES:
            guide[place] += sums[place, column] / (totals[column] + 1e-3)
    count = min(len(seen) - 1, len(chosen))
    for turn in range(count):
        best = guide.argmax()
        chosen[turn], guide[best] = seen[best], -1
    return count


@compiled
def _offer(places: np.ndarray, here: int, chosen: np.ndarray, count: int) -> int:
    """Add the places that are new among the `count` chosen, while there is room."""
    for place in places:
        if place >= 0 and place != here and count < len(chosen) and place not in chosen[:count]:
            chosen[count] = place
            count += 1
    return count
