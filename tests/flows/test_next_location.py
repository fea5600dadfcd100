import shutil
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import tomli_w
from daily_job import on_schedule
from location_jobs import evaluate, read_json, read_scores, read_stays, run, write_job
from polars.testing import assert_frame_equal
from real_data import JOBS, needs_real_data
from stay_checks import match_stays

import wayfolk
from wayfolk.errors import InputError
from wayfolk.examples.city import build_city
from wayfolk.examples.next_location import write_example
from wayfolk.examples.population import generate_people
from wayfolk.tasks.features.stays import signalling

PEOPLE, DAYS = 40, 8


def sightings(**people):
    """Each person's cells as letters, seen twice, 90 minutes apart, one cell every three hours."""
    rows = [
        (person, f"2025-03-{3 + k // 8:02} {k % 8 * 3 + later // 60:02}:{later % 60:02}:00", cell)
        for person, cells in people.items()
        for k, cell in enumerate(cells)
        for later in (0, 90)
    ]
    return pl.DataFrame(rows, ["person_id", "time", "cell_id"], orient="row")


def wanderings(people, copies=1):
    """Visits to one of eight places at random, ten a day for four days, each under `copies` ids."""
    rng = np.random.default_rng(0)
    rows = [
        (person, datetime(2025, 3, 3) + timedelta(hours=2.4 * k, seconds=person), place)
        for person in range(people)
        for k, place in enumerate(rng.choice(list("ABCDEFGH"), 40))
    ]
    visits = pl.DataFrame(rows, ["person_id", "time", "place_id"], orient="row")
    return pl.concat(
        visits.with_columns(person_id=pl.format(f"p{{}}x{copy}", "person_id"))
        for copy in range(copies)
    )


def interval_width(result, model):
    measured = result.metrics["comparison"][model]["accuracy at 1"]
    return measured["high"] - measured["low"]


IN_A_LINE = "cell_id,lon,lat\nA,120.0,30.0\nB,120.1,30.0\nC,120.2,30.0\n"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("city")
    (folder / "job.toml").write_text(tomli_w.dumps(write_example(folder, PEOPLE, DAYS, seed=1)))
    return folder / "job.toml"


@pytest.fixture(scope="module")
def trained(job):
    return run(job, out=job.parent / "out", reveal=True)


def test_adults_get_ten_ranked_places_and_a_route_and_minors_a_reason(trained):
    ages = generate_people(PEOPLE, 1).select("age", person_id="msisdn")
    scores = read_scores(trained).join(ages, on="person_id")
    adults, minors = scores.filter(pl.col("age") >= 18), scores.filter(pl.col("age") < 18)
    assert scores["person_id"].n_unique() == PEOPLE
    expected = [(1, rank) for rank in range(1, 11)] + [(step, 1) for step in range(2, 6)]
    assert adults.select("step", "rank").rows() == expected * adults["person_id"].n_unique()
    assert set(minors["note"]) == {"under 18"}
    assert minors["place_id"].count() == 0


def test_the_stays_file_holds_the_true_stays_under_pseudonyms(trained):
    stays, city = read_stays(trained), build_city(generate_people(PEOPLE, 1), DAYS, 1)
    assert stays.columns == ["person_id", "place_id", "start", "end", "lon", "lat", "category"]
    assert not set(stays["person_id"]) & set(city.ids)
    ids = read_scores(trained)["person_id"].unique(maintain_order=True)
    stays = stays.with_columns(
        pl.col("person_id").replace(stays["person_id"].unique().sort(), ids),
        pl.col("start", "end").dt.replace_time_zone(None),
    )
    found, false = match_stays(stays, city)
    assert found >= 0.95
    assert false <= 0.05


def test_places_are_polygons_labelled_by_their_points_of_interest(trained):
    features = read_json(trained, "places.geojson")["features"]
    assert {feature["geometry"]["type"] for feature in features} == {"Polygon"}
    cells = build_city(generate_people(PEOPLE, 1), DAYS, 1).cells()
    places = pl.DataFrame([feature["properties"] for feature in features])
    places = places.join(cells.unique("lon"), on=["lon", "lat"])
    assert len(places) == len(features)
    assert (places["category"] == places["zone"]).mean() > 0.9


def test_the_report_has_the_funnel_the_map_and_the_four_baselines(trained):
    page = trained.report.read_text()
    for words in (
        "Ping-pong",
        "Places by function",
        "5-gram",
        "Weighted Markov",
        "Frequent sequences",
    ):
        assert words in page
    funnel = read_json(trained, "quality.json")["funnel"]
    assert funnel[-1]["absolute_rate"] == pytest.approx(1 - funnel[-1]["rows"] / funnel[0]["rows"])
    assert funnel[3]["relative_rate"] == pytest.approx(1 - funnel[3]["rows"] / funnel[2]["rows"])


def test_scoring_gives_the_runs_scores_with_any_number_of_shards(job, trained, monkeypatch):
    monkeypatch.setattr(
        "wayfolk.tasks.features.stays.signalling.plan_shards",
        lambda _: [(0, 9), (9, 25_000), (25_000, 2**16)],
    )
    monkeypatch.setattr(signalling, "plan_shards", lambda _: [(0, 9), (9, 2**16)])
    monkeypatch.setattr(signalling, "SHARD_ROWS", 1000)
    scored = wayfolk.score(job, out=job.parent / "scored", reveal=True)
    assert_frame_equal(read_scores(scored), read_scores(trained), abs_tol=1e-6)


def test_a_new_day_packs_one_file_and_as_of_ignores_it(job, trained, tmp_path, workspace):
    copy = shutil.copytree(job.parent, tmp_path / "copy")
    days = sorted((copy / "signalling").iterdir())
    extra = days[-1].read_text().replace("2025-03-10", "2025-03-11")
    (copy / "signalling" / "2025-03-11.csv").write_text(extra)
    packs = len(list(workspace.glob("derived/pack_records-*")))
    earlier = wayfolk.score(
        copy / "job.toml", as_of=date(2025, 3, 10), out=copy / "out", reveal=True
    )
    assert len(list(workspace.glob("derived/pack_records-*"))) == packs + 1
    assert_frame_equal(read_scores(earlier), read_scores(trained), abs_tol=1e-6)


def test_past_scores_are_judged_by_where_people_then_went(tmp_path):
    people = {f"ann{k}": "CABABABA" + "BA" for k in range(20)}
    people |= {f"bob{k}": "CABABABA" + "AC" for k in range(20)}
    records = sightings(**people, cat="ABABABAB")
    job = write_job(tmp_path, {"signalling": records})
    run(job, as_of=date(2025, 3, 3))
    metrics = evaluate(job).metrics
    assert metrics["people"] == 40
    assert metrics["comparison"]["Past scores"]["MRR"]["value"] == 0.75


def test_someone_who_was_scored_without_a_stay_is_judged_and_two_are_too_few(tmp_path):
    records = sightings(ann="ABABABAB" + "A", bob="CCCCCCCA" + "B")
    is_dropped = (pl.col("person_id") == "bob") & (pl.col("time") < "2025-03-03 22")
    job = write_job(tmp_path, {"signalling": records.filter(~is_dropped)})
    assert run(job, as_of=date(2025, 3, 3)).metrics["people_without_stays"] == 1
    judged = evaluate(job)
    assert judged.metrics["people"] == 2
    assert "too few moves" in judged.headline
    assert judged.metrics["comparison"] == {}


def test_a_mast_that_a_new_sector_renames_is_still_the_place_that_was_predicted(tmp_path):
    records = sightings(**{f"ann{k}": "BCBCBCBC" + "B" for k in range(30)})
    job = write_job(tmp_path, {"signalling": records, "cells": IN_A_LINE})
    run(job, as_of=date(2025, 3, 3))
    (tmp_path / "cells.csv").write_text(IN_A_LINE + "A2,120.1,30.0\n")
    assert evaluate(job).metrics["comparison"]["Past scores"]["MRR"]["value"] == 1


@pytest.mark.parametrize("prefix", ["", "copy-"], ids=["the same people", "copies of them"])
def test_moves_that_the_model_learnt_are_never_judged(tmp_path, prefix):
    records = sightings(ann="ABC" * 6, bob="AB" * 9)
    job = write_job(tmp_path, {"signalling": records})
    run(job)
    write_job(
        tmp_path, {"signalling": records.with_columns(person_id=prefix + pl.col("person_id"))}
    )
    wayfolk.score(job, as_of=date(2025, 3, 3))
    with pytest.raises(InputError, match="2 of 2 outcomes were left out"):
        evaluate(job)


def test_evaluating_before_anyone_has_moved_asks_for_later_records(tmp_path):
    job = write_job(tmp_path, {"signalling": sightings(ann="ABC" * 2)})
    run(job)
    with pytest.raises(InputError, match="Give the later outcomes"):
        evaluate(job)


def test_on_random_visits_no_report_claims_skill_and_copies_narrow_no_interval(tmp_path):
    widths = []
    for copies in (1, 5):
        (folder := tmp_path / f"copies{copies}").mkdir()
        job = write_job(folder, {"visits": wanderings(60, copies)}, method="paper")
        trained, judged = run(job, as_of=date(2025, 3, 5)), evaluate(job)
        for result, model in ((trained, "LSTM"), (judged, "Past scores")):
            assert "It beats" not in result.headline
            assert result.metrics["comparison"][model]["accuracy at 1"]["low"] < 1 / 7
        widths.append([interval_width(one, "Most frequent place") for one in (trained, judged)])
    np.testing.assert_allclose(*widths, rtol=0.3)


def test_a_retrain_is_tested_only_on_visits_after_those_of_the_model_in_use(tmp_path):
    records = sightings(ann="ABC" * 6, bob="AB" * 5)
    job = write_job(tmp_path, {"signalling": records}, schedule={"min_test_rows": 2})
    run(job, as_of=date(2025, 3, 4))
    with on_schedule(datetime(2025, 3, 6, tzinfo=UTC)):
        won, again = (run(job, as_of=date(2025, 3, 5)).metrics["retrain_test"] for _ in range(2))
    assert (won["rows"], won["loss_in_use"], won["takes_over"]) == (2, 0, True)
    assert (again["against"], again["rows"], again["takes_over"]) == ("v2", 0, False)


def test_the_paper_keeps_people_with_over_100_records_a_day_who_stay_in_the_area(job):
    area = "inputs.area.bbox=[120.0, 30.0, 120.215, 31.0]"
    paper, auto = (
        run(job, "train=false", area, f"method={method}") for method in ("paper", "auto")
    )
    assert auto.scores is None
    assert auto.model_version is None
    assert (
        PEOPLE / 2
        <= read_stays(paper)["person_id"].n_unique()
        < read_stays(auto)["person_id"].n_unique()
    )
    assert read_stays(auto)["lon"].max() <= 120.215
    busy = run(job, "train=false", "min_records_per_day=220")
    assert 0 < read_stays(busy)["person_id"].n_unique() < 0.7 * PEOPLE


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_cells_in_a_line_one_record_and_a_short_history_all_work(tmp_path, method):
    records = pl.concat([sightings(ann="ABCABCAB", bob="CC"), sightings(cat="B").head(1)])
    job = write_job(tmp_path, {"signalling": records, "cells": IN_A_LINE}, method=method)
    result = run(job, out=tmp_path / "out", reveal=True)
    first = read_scores(result).filter(step=1, rank=1)
    assert dict(first.select("person_id", "place_id").rows()) == {
        "ann": "C",
        "bob": "A",
        "cat": "C",
    }
    assert len(read_stays(result)) == 9
    assert ("was skipped" in result.report.read_text()) == (method == "paper")


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_one_cell_gives_one_stay_and_nowhere_to_go(tmp_path, method):
    result = run(write_job(tmp_path, {"signalling": sightings(ann="AAAA")}, method=method))
    assert len(read_stays(result)) == 1
    assert read_scores(result)["note"].to_list() == ["no known place to go to"]
    assert "too few moves" in result.headline


def test_rejected_rows_are_counted_by_cause_and_too_many_stop_the_run(tmp_path):
    records = sightings(ann="ABAB" * 4 + "X").write_csv() + "ann,soon,A\n"
    job = write_job(tmp_path, {"signalling": records, "cells": IN_A_LINE}, train=False)
    with pytest.raises(InputError, match=r"(?s)3 of 35 rows.*2 rows: cell_id is an unknown cell"):
        run(job)
    result = run(job, "max_rejected=0.1")
    assert sorted(
        read_json(result, "quality.json")["inputs"]["signalling"]["rejected"].values()
    ) == [1, 2]
    assert "unknown cell" in result.report.read_text()


def test_scoring_counts_unknown_cells_as_training_does(tmp_path):
    inputs = {"signalling": sightings(ann="ABAB" * 6 + "X"), "cells": IN_A_LINE}
    job = write_job(tmp_path, inputs)
    trained, scored = (
        read_json(one, "quality.json")["inputs"] for one in (run(job), wayfolk.score(job))
    )
    assert scored == trained
    assert scored["signalling"]["rows_kept"] == 48


@pytest.mark.parametrize("position", ["30.0,120.0", "40.7,-74.0"])
def test_swapped_longitude_and_latitude_are_named(tmp_path, position):
    inputs = {"signalling": sightings(ann="A"), "cells": f"cell_id,lon,lat\nA,{position}\n"}
    with pytest.raises(InputError, match=r"(?s)cells\.csv.*swapped"):
        run(write_job(tmp_path, inputs))


def test_positions_in_the_rows_need_no_cells_and_are_converted(tmp_path):
    records = sightings(ann="A").select("person_id", "time", lng=120.16467993, lat=30.26766195)
    result = run(
        write_job(tmp_path, {"signalling": records}), "train=false", "inputs.signalling.crs=GCJ-02"
    )
    assert read_stays(result).select("lon", "lat").rows() == [(120.16, 30.27)]


def test_no_stay_at_all_says_what_to_change(tmp_path):
    with pytest.raises(InputError, match="min_stay"):
        run(write_job(tmp_path, {"signalling": sightings(ann="AB")}, min_stay="2h"))


def test_ready_visits_are_taken_as_they_are_without_sensitive_categories(tmp_path):
    visits = sightings(ann="ABAB").rename({"cell_id": "place_id"})
    visits = visits.with_columns(category=pl.col("place_id").replace({"A": "Cafe", "B": "Clinic"}))
    result = run(write_job(tmp_path, {"visits": pl.concat([visits, visits])}))
    assert len(read_stays(result)) == 8
    assert set(read_stays(result)["category"]) == {"Cafe", None}
    assert "Where people stay" not in result.report.read_text()
    assert not any("categories are codes" in alert for alert in result.alerts)


def test_categories_of_places_that_are_codes_are_named_in_an_alert(tmp_path):
    visits = sightings(ann="ABAB").rename({"cell_id": "place_id"})
    visits = visits.with_columns(category=pl.col("place_id").replace({"A": "0501", "B": "0902"}))
    result = run(write_job(tmp_path, {"visits": visits}))
    assert any("visits.csv: 2 categories are codes" in alert for alert in result.alerts)


@needs_real_data
def test_the_hangzhou_job_runs_with_the_papers_method():
    result = run(JOBS / "hangzhou-people.toml", "method=paper")
    assert result.metrics["people_scored"] == 100
    assert "was skipped" in result.report.read_text()
