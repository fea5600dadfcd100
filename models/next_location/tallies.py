"""A person's own evidence for each candidate place. It reads only earlier visits."""

import numpy as np

from wayfolk.models.compiling import compiled
from wayfolk.models.next_location import visit_weights
from wayfolk.models.next_location.histories import Questions, Track
from wayfolk.models.next_location.visit_weights import DAY_S, HOUR_S, TALLIES, weekday_of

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
def tally_places(
    track: Track,
    questions: Questions,
    points_km: np.ndarray,
    most_own: int,
    offered: np.ndarray,
    fillers: np.ndarray,
    fewest: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Choose candidates: the person's likeliest places, those `offered`, `fillers` up to `fewest`.

    Returns each question's candidates, padded with -1; a row of `TALLIES` and `MARKS` for each
    candidate in turn; each question's tallies over all places; its `CONTEXT`; and its `HABITS`.
    """
    count, width = len(offered), most_own + offered.shape[1]
    candidates = np.full((count, width), -1, np.int64)
    evidence, row = np.zeros((count * width, _COLUMNS), np.float32), 0
    totals = np.zeros((count, _MARK), np.float32)
    context = np.zeros((count, len(CONTEXT)), np.float32)
    habits = np.zeros((count, len(HABITS), 3), np.float32)
    number_of = np.full(len(points_km), -1, np.int64)
    for question in range(count):
        past, seen = recall(track, questions, question, number_of)
        sums = _tally(past, _nearness(seen, points_km), context[question])
        _average_habits(past, seen, points_km, habits[question])
        chosen = _choose_own(sums, seen, totals[question], candidates[question, :most_own])
        chosen = _offer(offered[question], seen[0], candidates[question], chosen)
        chosen = _offer(fillers, seen[0], candidates[question, :fewest], chosen)
        for place in candidates[question, :chosen]:
            if number_of[place] >= 0:
                for column in range(_COLUMNS):
                    evidence[row, column] = sums[number_of[place], column]
            row += 1
        for place in seen:
            number_of[place] = -1
    return candidates, evidence[:row], totals, context, habits


@compiled
def recall(
    track: Track, questions: Questions, question: int, number_of: np.ndarray
) -> tuple[Track, np.ndarray]:
    """Return a question's history with its places numbered by recency, and those places.

    A place `ahead` is reached as soon as it was on the most similar trip. `number_of` gets
    the numbers; the caller sets it back to -1.
    """
    first, known = questions.first[question], questions.stop[question] - questions.first[question]
    rows = np.ones((5, known + questions.ahead.shape[1]), np.int64)
    place, arrived_s, latest_s, repeats, seen = rows[0], rows[1], rows[2], rows[3], rows[4]
    for at in range(known):
        place[at], arrived_s[at] = track.place[first + at], track.arrived_s[first + at]
        latest_s[at], repeats[at] = track.latest_s[first + at], track.repeats[first + at]
    for at in range(known, len(place)):
        place[at] = questions.ahead[question, at - known]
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
        match = 4 * (place[earlier - 1] == place[at - 1]) + 2 * (place[earlier] == place[at])
        match += (weekday_of(then_s) == weekday_of(now_s)) + 1 / (1 + hours_apart)
        if match >= best:
            gap_s, best = arrived_s[earlier] - then_s, match
    return gap_s


@compiled
def _squared_km(points_km: np.ndarray, one: int, other: int) -> float:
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
        squared = _squared_km(points_km, seen[place[at]], seen[place[at - 1]])
        values = (
            np.log(np.sqrt(squared) + 0.02) + 1 if squared >= 0 else 0.0,
            (at > 1 and place[at - 2] == place[at]) - 0.2,
            np.log(max(past.arrived_s[at] - past.latest_s[at - 1], 0) / HOUR_S + 0.003),
        )
        weights, lately = (lately, 1.0, 1.0 * (place[at - 1] == 0)), 0.9 * lately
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
            squared = _squared_km(points_km, seen[place], seen[other])
            nearness[place, other] = 1 / (1 + squared / _NEAR_KM**2) if squared >= 0 else 0
    return nearness


@compiled
def _tally(past: Track, nearness: np.ndarray, context: np.ndarray) -> np.ndarray:
    place, arrived_s, latest_s, repeats = past
    sums = np.zeros((len(nearness), _COLUMNS))
    last, now_s, novelty = len(place) - 1, latest_s[-1], 0.0
    visit_weights.weigh_by_recency(past, sums)
    visit_weights.weigh_by_sequence(past, sums)
    visit_weights.weigh_by_likeness(past, nearness, sums)
    break_probability = visit_weights.weigh_by_clock(past, sums)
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
