"""A run's movement tables and its report, from files to what a reader sees."""

import json
import shutil
from datetime import date, datetime, timedelta

import polars as pl
import pytest
import shapely
import tomli_w
from location_jobs import read_scores, read_stays, run, write_job
from polars.testing import assert_frame_equal
from report_reading import read_report

import wayfolk
from wayfolk.examples.city import Mix, build_city, write_signalling
from wayfolk.examples.population import generate_people
from wayfolk.storage.retention import clean_workspace
from wayfolk.tasks.features.stays import signalling
from wayfolk.tasks.forgetting import forget_people
from wayfolk.tasks.next_location.screening import FOUND
from wayfolk.tasks.report.blocks import SCORED, TESTED

ZONES = {"West": shapely.box(119, 29, 120.16, 31), "East": shapely.box(120.16, 29, 121, 30.33)}
TOTALS = ("flows.csv", "commutes.csv", "presence.csv")
ABOUT_PEOPLE = ("anchors.parquet", "trips.parquet")


def read(result, name):
    reader = pl.read_csv if name.endswith(".csv") else pl.read_parquet
    return reader(result.folder / name)


@pytest.fixture(scope="module")
def city():
    return build_city(generate_people(110, 4), 5, 4, Mix(0.1, 0.1, 0.05))


@pytest.fixture(scope="module")
def job(tmp_path_factory, city):
    folder = tmp_path_factory.mktemp("zoned")
    features = [
        {"type": "Feature", "properties": {"district": name}, "geometry": shape.__geo_interface__}
        for name, shape in ZONES.items()
    ]
    (folder / "zones.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    inputs = write_signalling(city, folder, events=30)
    inputs["zones"] = {"path": "zones.json", "name": "district"}
    settings = {"flow": "next-location", "name": "zoned", "timezone": "Asia/Shanghai"}
    (folder / "job.toml").write_text(tomli_w.dumps(settings | {"method": "auto", "inputs": inputs}))
    return folder / "job.toml"


@pytest.fixture(scope="module")
def trained(job):
    return run(job)


@pytest.fixture(scope="module")
def report(trained):
    return read_report(trained.report)


def zone_of(result, place):
    west, is_south = pl.col("lon") < 120.16, pl.col("lat") < 30.33
    zone = pl.when(west).then(pl.lit("West")).when(is_south).then(pl.lit("East"))
    return pl.col(place).replace_strict(*read_stays(result).select("place_id", zone).unique())


def test_the_totals_follow_from_the_trips_and_anchors(trained):
    is_large = pl.col("people") >= 15
    trips = read(trained, "trips.parquet").with_columns(
        zone_of(trained, "origin"),
        zone_of(trained, "destination"),
        day=pl.col("start").dt.date().cast(str),
    )
    trips = trips.drop_nulls().filter(pl.col("end") - pl.col("start") <= timedelta(1))
    flows = trips.group_by("day", "origin", "destination").agg(
        people=pl.n_unique("person_id"), trips=pl.len()
    )
    homes = read(trained, "anchors.parquet").drop_nulls(["home", "work"])
    commutes = homes.select(zone_of(trained, "home"), zone_of(trained, "work")).drop_nulls()
    commutes = commutes.group_by("home", "work").len("people")
    for name, rows, counted in (("flows", flows, "trips"), ("commutes", commutes, "people")):
        expected = rows.filter(is_large)
        assert len(expected)
        assert_frame_equal(
            read(trained, f"{name}.csv"), expected.sort(pl.all()), check_dtypes=False
        )
        withheld = rows.filter(~is_large)[counted].sum()
        assert trained.metrics["movement"][name]["withheld"] == (
            None if 0 < withheld < 15 else withheld
        )


def test_the_report_s_counts_are_those_of_the_output_files(trained, report):
    anchors, stays = read(trained, "anchors.parquet"), read_stays(trained)
    assert report["figures"][SCORED] == {
        "People scored": str(read_scores(trained)["person_id"].n_unique())
    }
    assert report["figures"][FOUND] == {
        "People with a clear home": str(anchors["home"].count()),
        "People with a clear workplace": str(anchors["work"].count()),
    }
    sums = [read(trained, name)[:, -1 if name != "presence.csv" else 2].sum() for name in TOTALS]
    shown = [row[2] for row in report["sections"]["What was withheld for privacy"]["rows"]]
    assert shown == [f"{total:,}" for total in sums]
    across = read(trained, "flows.csv").filter(pl.col("origin") != pl.col("destination"))
    assert report["sections"]["The largest flows"]["rows"] == [
        ["1", "East", "West", str(across["trips"].sum())]
    ]
    outside = stays.select(zone_of(trained, "place_id").null_count()).item()
    assert f"{outside:,} stays lie in no zone" in trained.report.read_text()
    changes = stays.filter(pl.col("place_id") != pl.col("place_id").shift().over("person_id"))
    assert len(read(trained, "trips.parquet")) == len(changes)


def test_every_map_says_what_was_withheld(trained):
    page = trained.report.read_text()
    captions = [part.split("</figcaption>")[0] for part in page.split("<figcaption>")[1:]]
    assert sum("Withheld" in caption for caption in captions) == 4 + 1 + 1


def test_each_score_says_when_and_the_report_judges_it(trained, report):
    times = pl.col("^leaves_.*$").str.to_datetime(time_zone="Asia/Shanghai", time_unit="ms")
    last = read_stays(trained).group_by("person_id").agg(pl.max("end"))
    scores = read_scores(trained).with_columns(times).join(last, "person_id")
    order = scores["end", "leaves_from", "leaves_at", "leaves_by"].to_numpy()
    assert (order[:, 1:] >= order[:, :-1]).all()
    assert [row[0] for row in report["sections"]["When they leave"]["rows"]][
        1
    ] == "The person's own median"


def test_a_scoring_run_repeats_training_s_verdict_and_gives_the_same_tables_in_any_shards(
    job, trained, report, monkeypatch
):
    monkeypatch.setattr(signalling, "plan_shards", lambda _: [(0, 9), (9, 30_000), (30_000, 2**16)])
    scored = wayfolk.score(job)
    again, question = read_report(scored.report), "Does it beat the simple alternative?"
    assert again["answers"][question] == report["answers"][question]
    assert again["figures"][TESTED] == report["figures"][TESTED]
    for name in TOTALS + ABOUT_PEOPLE:
        assert_frame_equal(read(scored, name), read(trained, name))


def test_a_cell_list_s_zones_serve_without_any_position(tmp_path):
    rows = [
        (f"p{person}", f"2025-10-26 {hour:02}:00:00", "A" if hour < 12 else "B")
        for person in range(15)
        for hour in (0, 5, 9, 13, 18)
    ]
    records = pl.DataFrame(rows, ["person_id", "time", "cell_id"], orient="row")
    inputs = {"signalling": records, "cells": "cell_id,zone\nA,01 Mitte\nB,002\n"}
    result = run(write_job(tmp_path, inputs, train=False, timezone="Europe/Berlin"))
    assert (result.folder / "flows.csv").read_text().splitlines()[1:] == [
        "2025-10-26,01 Mitte,002,15,15"
    ]
    assert read(result, "presence.csv")["hour"][2:4].to_list() == [
        "2025-10-26T02:00:00.000+0200",
        "2025-10-26T02:00:00.000+0100",
    ]


def test_erasure_and_retention_reach_anchors_and_trips(job, city, tmp_path, fresh_workspace):
    result = run(job, "train=false", "retention_days=3000")
    before = set(read(result, "anchors.parquet")["person_id"])
    (tmp_path / "gone.txt").write_text(f"{city.ids[0]}\n")
    forget_people(tmp_path / "gone.txt")
    (gone,) = before - set(read(result, "anchors.parquet")["person_id"])
    for file in fresh_workspace.rglob("*.parquet"):
        held = pl.read_parquet(file)
        assert file.name == "forgotten.parquet" or gone not in held.get_column(
            "person_id", default=[]
        )
    long_ago = f"{datetime(2000, 1, 1):%Y%m%dT%H%M%S}"
    aged = shutil.move(
        result.folder, result.folder.with_name(f"{date(2000, 1, 1)}-run-{long_ago}-abcdef")
    )
    assert all((aged / name).exists() for name in ABOUT_PEOPLE)
    clean_workspace(wait=True)
    assert not any((aged / name).exists() for name in ABOUT_PEOPLE)


@pytest.mark.parametrize("zones", ["", ",zone"], ids=["squares", "listed zones"])
def test_with_no_stay_the_tables_are_empty(tmp_path, zones):
    inputs = {
        "signalling": "person_id,time,cell_id\nann,2025-03-03 08:00,A\n",
        "cells": f"cell_id,lon,lat{zones}\nA,120,30{zones}\n",
    }
    result = run(write_job(tmp_path, inputs, train=False))
    assert [len(read(result, name)) for name in TOTALS + ABOUT_PEOPLE] == [0] * 5


def test_a_visit_that_has_not_ended_counts_for_its_own_hour_and_one_cut_off_until_midnight(
    tmp_path,
):
    rows = "".join(
        f"p{k},2025-03-03 08:00,2025-03-04 10:00,A,120,30\n"
        f"q{k},2025-03-03 08:00,9999-12-31 00:00,B,121,30\n"
        for k in range(15)
    )
    job = write_job(
        tmp_path, {"visits": f"person_id,time,end,place_id,lon,lat\n{rows}"}, train=False
    )
    assert len(read(run(job), "presence.csv")) == 26 + 1
    assert len(read(run(job, as_of=date(2025, 3, 3)), "presence.csv")) == 16 + 16
