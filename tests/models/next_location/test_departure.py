from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from wayfolk.examples.city import build_city
from wayfolk.examples.population import generate_people
from wayfolk.models.next_location.departure import DepartureModel, guess_own_median
from wayfolk.models.next_location.spells import Moments, Spells, describe_moments


def visits(*rows):
    """Rows of a place, and the hours of its start and of any end."""
    hours = [datetime(2025, 3, 3) + timedelta(hours=hour) for hour in range(200)]
    rows = [("ann", place, hours[start], end and hours[end]) for place, start, end in rows]
    schema = {"person_id": str, "place_id": str, "start": datetime, "end": datetime}
    return pl.DataFrame(rows, schema, orient="row")


def lengths_h(spells):
    return ((spells.left_s - spells.arrived_s) / 3600).tolist()


@pytest.fixture(scope="module")
def city():
    stays = build_city(generate_people(60, 1), 28, 1).true_stays()
    return stays.select(
        "start", "end", person_id="msisdn", place_id=pl.format("{},{}", "lon", "lat")
    )


@pytest.fixture(scope="module")
def tested(city):
    spells = Spells.of(city)
    is_early = spells.left_s < np.quantile(spells.left_s, 0.8)
    later = np.flatnonzero(~is_early & (spells.is_timed == 1))
    return spells, DepartureModel().fit(spells, is_early), later


def test_a_spell_ends_with_its_last_visit_or_else_when_the_next_begins():
    spells = Spells.of(
        visits(("A", 0, 2), ("A", 3, 5), ("B", 6, None), ("B", 8, None), ("C", 9, 10))
    )
    assert lengths_h(spells) == [5, 3, 1]
    assert spells.is_timed.tolist() == [1, 1, 0]


def test_the_baseline_is_the_median_of_earlier_spells_alone():
    spells = Spells.of(visits(("A", 0, 1), ("B", 2, 4), ("A", 5, 14), ("B", 15, 99)))
    assert (guess_own_median(spells, np.array([1, 3])) / 3600).tolist() == [1, 2]


def test_neither_a_spell_s_own_end_nor_later_ones_shape_its_features(city):
    spells = Spells.of(city)
    asked = spells.ask_on_arrival(np.array([30]))
    is_hidden = np.arange(len(spells.first)) >= 30
    other = spells._replace(
        left_s=spells.left_s + 999 * is_hidden,
        place=np.append(spells.place[:31], spells.place[31:] * 0),
    )
    np.testing.assert_array_equal(describe_moments(other, asked), describe_moments(spells, asked))


def test_it_beats_the_own_median_and_its_interval_holds_four_in_five(tested):
    spells, model, later = tested
    low, median, high = model.predict(spells, spells.ask_on_arrival(later)).T
    waits_s = (spells.left_s - spells.arrived_s)[later]
    assert (
        np.abs(median - waits_s).mean()
        < 0.5 * np.abs(guess_own_median(spells, later) - waits_s).mean()
    )
    assert 0.75 <= ((low <= waits_s) & (waits_s <= high)).mean() <= 0.85


def test_it_allows_for_the_time_that_a_person_has_been_there(tested):
    spells, model, later = tested
    midnight_s = (spells.arrived_s[later] // 86_400 + 1) * 86_400
    moments = Moments(later, midnight_s).take(midnight_s < spells.left_s[later])
    low, median, high = model.predict(spells, moments).T
    waits_s = spells.left_s[moments.spell] - moments.now_s
    assert np.median(np.abs(median - waits_s)) < 3600
    assert 0.7 <= ((low <= waits_s) & (waits_s <= high)).mean() <= 0.9


def test_a_few_days_of_one_person_are_enough_to_follow_their_habit():
    days = [(("H", 24 * d - 6, 24 * d + 8), ("W", 24 * d + 9, 24 * d + 17)) for d in range(1, 7)]
    spells = Spells.of(visits(*(visit for day in days for visit in day)))
    waits_s = (
        DepartureModel().fit(spells).predict(spells, spells.ask_on_arrival(np.array([10, 11])))
    )
    assert (waits_s[:, 1] / 3600).tolist() == pytest.approx([14, 8], abs=0.1)
