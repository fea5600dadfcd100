from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from wayfolk.examples.city import build_city
from wayfolk.examples.population import generate_people
from wayfolk.models.next_location.baselines import FrequentSequences, MarkovChain
from wayfolk.models.next_location.choice import BlendedRanker, choose_model
from wayfolk.models.next_location.forecaster import NextPlaceForecaster
from wayfolk.models.next_location.histories import Histories
from wayfolk.models.next_location.lstm import PlaceLSTM
from wayfolk.models.next_location.ranker import CandidateRanker
from wayfolk.models.sphere import to_points_km

RANKER, NETWORK = CandidateRanker(epochs=5), PlaceLSTM(most_steps=60)
MODELS = {
    "ranker": RANKER,
    "lstm": NETWORK,
    "blend": BlendedRanker(CandidateRanker(epochs=1), PlaceLSTM(most_steps=20), 0.3),
    "weighted": MarkovChain(5),
    "sequences": FrequentSequences(),
}


def visits(**people):
    """Each person's places as letters, an hour apart."""
    rows = [
        (person, place, datetime(2025, 3, 3) + timedelta(hours=hour))
        for person, places in people.items()
        for hour, place in enumerate(places)
    ]
    return pl.DataFrame(rows, ["person_id", "place_id", "start"], orient="row")


def forecast(model, steps=1, **people):
    histories = Histories.of(visits(**people))
    return NextPlaceForecaster(model, steps).fit(histories).predict(histories)


def places_of(scores, person="ann"):
    return "".join(scores.filter(person_id=person)["place_id"])


def city_visits(people, days, seed):
    stays = build_city(generate_people(people, seed), days, seed).true_stays()
    return stays.select(
        "start", "lon", "lat", person_id="msisdn", place_id=pl.format("{},{}", "lon", "lat")
    )


@pytest.fixture(scope="module")
def city():
    return city_visits(50, 35, seed=1)


@pytest.fixture(scope="module", params=MODELS)
def forecaster(request, city):
    model = NextPlaceForecaster(MODELS[request.param], steps=3, is_sampled=request.param == "lstm")
    return model.fit(Histories.of(city))


def test_repeats_are_merged_and_windows_never_cross_people():
    histories = Histories.of(visits(ann="AABBC", bob="CA"))
    queries = histories.ask_later(0)
    assert histories.windows(queries, 2).tolist() == [[-1, 0], [0, 1], [-1, 2]]
    assert histories.track.place[queries.stop].tolist() == [1, 2, 0]


def test_the_hour_is_local():
    utc = visits(ann="A").with_columns(pl.col("start").dt.replace_time_zone("UTC"))
    local = Histories.of(utc.with_columns(pl.col("start").dt.convert_time_zone("Asia/Shanghai")))
    assert local.track.arrived_s[0] % 86_400 == 8 * 3600


def test_distances_are_on_the_sphere():
    points = to_points_km(np.array([179.5, -179.5]), np.array([60.0, 60.0]))
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(55.6, abs=0.01)


def test_the_most_frequent_place_is_never_the_present_one():
    assert places_of(forecast(MarkovChain(0), ann="ABCBCBDA")) == "BCD"


def test_markov_backs_off_to_a_persons_places_and_then_to_everyones():
    assert places_of(forecast(MarkovChain(1), ann="ADBCBCBA", bob="XYX")) == "DBCXY"


def test_weighted_markov_sees_further_back_than_one_place():
    assert places_of(forecast(MarkovChain(1), ann="ABAC" * 9 + "ABA"))[0] == "B"
    assert places_of(forecast(MarkovChain(5), ann="ABAC" * 9 + "ABA"))[0] == "C"


@pytest.mark.parametrize("model", [FrequentSequences(), NETWORK])
def test_a_pattern_of_several_places_is_learnt_and_followed(model):
    scores = forecast(model, steps=5, ann="ABACAD" * 9 + "ABA", bob="ABACAD" * 9)
    assert places_of(scores.filter(rank=1)) == "CADAB"


def test_beam_search_finds_a_likelier_route_than_the_greedy_one():
    moves = "".join(f"AB{onward}" for onward in "VWXYZ") + "ACD" * 4
    scores = forecast(MarkovChain(1), steps=3, ann=moves + "ASAS")
    assert places_of(scores.filter(rank=1)) == "ACD"


def test_k_gram_precision_counts_the_correct_start_of_a_route():
    trained = NextPlaceForecaster(MarkovChain(1), steps=3).fit(Histories.of(visits(bob="AB")))
    histories = Histories.of(visits(ann="ABCABCABX"))
    outcomes = trained.evaluate(histories, histories.ask(np.arange(5, 9)), most_routes=9)
    assert outcomes["rank"].to_list() == [1, 1, 1, None]
    assert outcomes["steps_right"].to_list() == [3, 2, None, None]


def test_sampling_follows_the_networks_probabilities():
    histories = Histories.of(visits(ann="".join(np.random.default_rng(0).choice(list("ABCD"), 99))))
    network = PlaceLSTM(most_steps=10).fit(histories)
    queries = histories.ask_next().take(np.zeros(1000, int))
    drawn = network.draw(histories, queries, np.arange(1000) / 1000).places[:, 0]
    ranking = network.rank(histories, histories.ask_next())
    shares = np.bincount(drawn, minlength=4)[ranking.places[0, :3]] / 1000
    np.testing.assert_allclose(shares, ranking.probabilities[0, :3], atol=0.002)


def test_the_network_copes_with_a_hundred_thousand_places():
    count = 100_000
    rows = pl.select(
        person_id=pl.format("{}", pl.int_range(count) // 500),
        place_id=pl.format("{}", pl.int_range(count)),
        start=pl.int_range(count).cast(pl.Datetime("ms")),
    )
    histories = Histories.of(rows)
    ranking = PlaceLSTM(most_steps=3).fit(histories).rank(histories, histories.ask_next())
    assert ranking.places.shape == (200, 10)
    assert (ranking.probabilities > 0).all()


def test_changing_later_visits_never_changes_an_earlier_prediction(forecaster, city):
    is_later = pl.col("start") > city["start"].median()
    other = city.with_columns(
        place_id=pl.when(is_later).then("0" + pl.col("place_id").shuffle(0)).otherwise("place_id")
    )

    def earlier_rankings(rows):
        histories = Histories.of(rows).renumber(forecaster.model_.population_.places())
        lengths = np.diff(Histories.of(rows.filter(~is_later)).offsets)
        return forecaster.model_.rank(histories, histories.ask(histories.offsets[:-1] + lengths))

    for rows in (other, city.filter(~is_later)):
        np.testing.assert_array_equal(earlier_rankings(rows).places, earlier_rankings(city).places)


def test_a_persons_scores_depend_on_nobody_else_being_scored(forecaster, city):
    someone = pl.col("person_id") == city["person_id"].max()
    alone = forecaster.predict(Histories.of(city.filter(someone).reverse()))
    together = forecaster.predict(Histories.of(city)).filter(someone)
    assert_frame_equal(alone, together, abs_tol=1e-6)


def test_probabilities_fall_with_rank_and_leave_out_the_present_place(forecaster, city):
    scores = forecaster.predict(Histories.of(city)).filter(step=1)
    by_person = scores.group_by("person_id").agg(
        total=pl.sum("probability"), rise=pl.col("probability").diff().max()
    )
    assert by_person["total"].max() <= 1 + 1e-6
    assert by_person["rise"].max() <= 0
    here = city.sort("start").group_by("person_id").last()
    assert scores.join(here, on=["person_id", "place_id"]).is_empty()


def test_the_ranker_beats_markov_for_people_and_places_that_it_never_saw(city):
    elsewhere = Histories.of(city_visits(60, 35, seed=2))
    assert not set(elsewhere.places["place_id"]) & set(city["place_id"])
    queries = elsewhere.ask_later(0.8)
    right = [
        (
            NextPlaceForecaster(model)
            .fit(Histories.of(city))
            .evaluate(elsewhere, queries, 0)["rank"]
            == 1
        ).sum()
        for model in (RANKER, MarkovChain(1))
    ]
    assert right[0] > right[1] + 0.02 * len(queries.stop)


def test_a_model_keeps_no_move_that_only_one_person_made():
    moves = MarkovChain().fit(Histories.of(visits(ann="ABC", bob="ABD"))).population_.moves_
    assert moves.toarray().tolist() == [[0, 2, 0, 0], *[[0] * 4] * 3]


def test_on_under_a_fortnight_auto_hedges_the_ranker():
    chosen = choose_model(Histories.of(city_visits(30, 5, seed=4)))
    assert "Ranker with 50% most frequent place" in [one["name"] for one in chosen.validation]


def test_with_too_few_visits_to_judge_by_auto_is_markov():
    assert choose_model(Histories.of(visits(ann="ABAB", bob="A")))[0] == "Markov"
