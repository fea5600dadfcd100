"""The part that each candidate plays in a person's life, and how set the person is in their ways.

Like the tallies, this reads only earlier visits, with places numbered by recency: 0 is here.
"""

import numpy as np

from wayfolk.models.compiling import compiled
from wayfolk.models.next_location.histories import Queries, Track
from wayfolk.models.next_location.tallies import (
    DAY_S,
    HOUR_S,
    faded,
    recall,
    squared_km,
    weekday_of,
)

_ROLES = ("any", "night", "office_hours", "weekend", "hours", "ends_day", "opens_day", "passing")
_ANY, _NIGHT, _OFFICE, _, _HOURS, _ENDS_DAY, _, _ = range(len(_ROLES))
_OF_ROLES, _OF_ANCHORS, _OF_RETURNS = len(_ROLES) + 2, 6, 11
_HUNCHES = 8
_FEATURES = _OF_ROLES + _OF_ANCHORS + _OF_RETURNS
_DAWN_S = 4 * HOUR_S


@compiled
def describe_routines(
    track: Track, queries: Queries, candidates: np.ndarray, points_km: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each candidate in turn, and a row for each query."""
    features, row = np.zeros(((candidates >= 0).sum(), _FEATURES), np.float32), 0
    context = np.zeros((len(candidates), _OF_ROLES + _OF_ANCHORS + _HUNCHES), np.float32)
    number_of = np.full(len(points_km), -1, np.int64)
    for query in range(len(candidates)):
        past, seen = recall(track, queries, query, number_of)
        roles, returns = _weigh_roles(past, len(seen)), _time_returns(past, len(seen))
        totals = roles.sum(axis=0) + 0.02
        home = (roles[:, _NIGHT] + roles[:, _ENDS_DAY]).argmax()
        offices = roles[:, _OFFICE].copy()
        offices[home] = -1
        anchors = seen[home], seen[offices.argmax()]
        _describe_role(roles[0], totals, context[query])
        _describe_anchors(seen[0], seen[0], anchors, points_km, context[query, _OF_ROLES:])
        _test_hunches(past, len(seen), context[query, -_HUNCHES:])
        for place in candidates[query]:
            if place >= 0:
                _describe_anchors(place, seen[0], anchors, points_km, features[row, _OF_ROLES:])
                if number_of[place] >= 0:
                    _describe_role(roles[number_of[place]], totals, features[row])
                    for column in range(-_OF_RETURNS, 0):
                        features[row, column] = returns[number_of[place], column]
                row += 1
        for place in seen:
            number_of[place] = -1
    return features, context


@compiled
def _weigh_roles(past: Track, places: int) -> np.ndarray:
    """Each place's visits in each of `_ROLES`, the recent ones counting most."""
    place, arrived_s, latest_s, _ = past
    roles, last = np.zeros((places, len(_ROLES))), len(place) - 1
    for at in range(len(place)):
        hour, weekday = arrived_s[at] % DAY_S / HOUR_S, weekday_of(arrived_s[at])
        next_s, day = arrived_s[at + 1] if at < last else latest_s[at], _day_of(arrived_s[at])
        weights = (
            1.0,
            1.0 if hour >= 21 or hour < 6 else 0.0,
            1.0 if weekday < 5 and 9 <= hour < 17 else 0.0,
            1.0 if weekday >= 5 else 0.0,
            min(max(next_s - arrived_s[at], 0) / HOUR_S, 12.0),
            1.0 if _day_of(next_s) != day else 0.0,
            1.0 if _day_of(arrived_s[max(at - 1, 0)]) != day else 0.0,
            1.0 if at < last and next_s - latest_s[at] < 600 else 0.0,
        )
        for role in range(len(weights)):
            roles[place[at], role] += faded(last - at) * weights[role]
    return roles


@compiled
def _day_of(seconds: int) -> int:
    return (seconds - _DAWN_S) // DAY_S


@compiled
def _describe_role(own: np.ndarray, totals: np.ndarray, row: np.ndarray) -> None:
    """How much more than the person's other places this one plays each role, and its shares."""
    for role in range(1, len(_ROLES)):
        usual = totals[role] / totals[_ANY]
        row[role - 1] = np.log((own[role] + usual) / (own[_ANY] + 1) / usual)
    for column, role in enumerate((_NIGHT, _OFFICE, _HOURS)):
        row[len(_ROLES) - 1 + column] = np.sqrt(own[role] / totals[role])


@compiled
def _describe_anchors(
    place: int, here: int, anchors: tuple[int, int], points_km: np.ndarray, row: np.ndarray
) -> None:
    """Whether it is home or work, how far from each, and whether the way there leads towards it."""
    hop_km = np.sqrt(squared_km(points_km, here, place)) + 0.02
    for column, anchor in enumerate(anchors):
        then_km = np.sqrt(squared_km(points_km, place, anchor))
        nearer_km = np.sqrt(squared_km(points_km, here, anchor)) - then_km
        row[3 * column] = place == anchor
        if np.isfinite(nearer_km):
            row[3 * column + 1], row[3 * column + 2] = np.log(then_km + 0.05), nearer_km / hop_km


@compiled
def _time_returns(past: Track, places: int) -> np.ndarray:
    """For each place: at what hour the person comes, how soon again, and if it is due."""
    place, arrived_s, latest_s, _ = past
    visits, days, last_at = np.zeros(places), np.zeros(places), np.zeros(places, np.int64)
    hands, gaps = np.zeros(places, np.complex128), np.zeros((places, 4))
    for at in range(len(place)):
        there = place[at]
        if visits[there]:
            left_s = latest_s[last_at[there]]
            gaps[there, 0] = np.log(max(arrived_s[at] - left_s, 0) / HOUR_S + 0.1)
            gaps[there, 1] += gaps[there, 0]
            gaps[there, 2] += gaps[there, 0] ** 2
            gaps[there, 3] += np.log(at - last_at[there])
            days[there] += arrived_s[at] // DAY_S != left_s // DAY_S
        hands[there] += np.exp(2j * np.pi * (arrived_s[at] - latest_s[-1]) / DAY_S)
        visits[there], last_at[there] = visits[there] + 1, at
    returns = np.zeros((places, _OF_RETURNS))
    for there in range(places):
        row, left_s, hand = (
            returns[there],
            latest_s[last_at[there]],
            hands[there] / (visits[there] + 1),
        )
        row[0], row[1] = np.log1p(days[there]), latest_s[-1] // DAY_S - left_s // DAY_S == 1
        row[2], row[3] = (latest_s[-1] - left_s) // DAY_S % 7 == 6, abs(hand)
        row[4], row[5] = hand.real, hand.imag
        if visits[there] > 1:
            _, mean, square, steps = gaps[there] / (visits[there] - 1)
            row[6], row[7], row[8] = gaps[there, 0], mean, np.sqrt(max(square - mean**2, 0))
            row[9] = np.log(abs(latest_s[-1] - left_s) / HOUR_S + 0.1) - mean
            row[10] = np.log(len(place) - last_at[there]) - steps
    return returns


@compiled
def _test_hunches(past: Track, places: int, rates: np.ndarray) -> None:
    """How often simple guesses came true for this person: six lately, and two from here."""
    place, arrived_s, latest_s, _ = past
    visits, followers, last_at = np.zeros(places), np.full(places, -1), np.full(places, -1)
    favourite, lately, from_here = place[0], 1.0, 1.0
    visits[favourite], last_at[favourite] = 1, 0
    for at in range(1, len(place)):
        origin, there = place[at - 1], place[at]
        is_known, away_s = last_at[there] >= 0, arrived_s[at] - latest_s[last_at[there]]
        hunches = (
            followers[origin] == there,
            not is_known,
            favourite == there,
            is_known and at - last_at[there] <= 4,
            is_known and abs((away_s + DAY_S // 2) % DAY_S - DAY_S // 2) < 1.5 * HOUR_S,
            is_known and away_s < 2 * DAY_S,
        )
        weight = 1 / (1 + (len(place) - 1 - at) / 30) ** 2
        for column in range(len(hunches)):
            if hunches[column]:
                rates[column] += weight
                if origin == 0 and column < 2:
                    rates[len(hunches) + column] += 1
        lately, from_here = lately + weight, from_here + (1 if origin == 0 else 0)
        followers[origin], last_at[there], visits[there] = there, at, visits[there] + 1
        favourite = there if visits[there] >= visits[favourite] else favourite
    for hunch in range(len(rates)):
        rates[hunch] /= lately if hunch < len(rates) - 2 else from_here
