"""Cells with no position, cells that moved, and a phone's own fixes."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from location_jobs import evaluate, read_json, read_scores, read_stays, run, write_job
from real_data import DATA, needs_real_data
from stay_checks import read_trace

import wayfolk
from wayfolk.checking import describe_job
from wayfolk.errors import InputError
from wayfolk.migrations.records import upgrade_record
from wayfolk.models.sphere import measure_km
from wayfolk.tasks.features.stays.gps import are_fixes
from wayfolk.tasks.features.stays.locating import read_cell_list
from wayfolk.tasks.features.stays.service import find_service

HOME = "cell_id,lon,lat\nH,120.1,30.2\n"


def hourly(cells, day="2026-03-02"):
    """A record an hour from 06:00, at each letter's cell."""
    rows = [("ann", f"{day} {6 + k:02}:00:00", cell) for k, cell in enumerate(cells)]
    return pl.DataFrame(rows, ["person_id", "time", "cell_id"], orient="row")


def hours(result):
    return read_stays(result).select("place_id", pl.col("start", "end").dt.hour()).rows()


def test_hours_at_an_unknown_cell_part_two_stays_and_one_record_does_not(tmp_path):
    inputs = {"signalling": hourly("HHHXXXXXHHXHH"), "cells": HOME}
    job = write_job(tmp_path, inputs, train=False, max_rejected=0.5)
    result = run(job)
    assert hours(result) == [("H", 6, 8), ("H", 14, 18)]
    assert read_json(result, "quality.json")["funnel"][0]["rows"] == 7
    assert hours(run(job, "skip_unknown_cells=true")) == [("H", 6, 18)]


@pytest.mark.parametrize("is_listed", [True, False], ids=["in the list", "in the records"])
def test_a_cell_whose_position_is_empty_is_a_place_without_one(tmp_path, is_listed):
    cells, records = HOME + "X,,\n", hourly("HHHXXXHHH")
    placed = records.join(pl.read_csv(cells.encode()), "cell_id")
    inputs = {"signalling": records, "cells": cells} if is_listed else {"signalling": placed}
    result = run(write_job(tmp_path, inputs, train=False))
    assert hours(result) == [("H", 6, 8), ("X", 9, 11), ("H", 12, 14)]
    assert read_stays(result)["lon"].to_list() == [120.1, None, 120.1]


def test_a_cell_that_moved_is_where_it_stood_that_day(tmp_path):
    days = ["2024-12-31", "2026-02-28", "2026-03-01"]
    cells = "cell_id,lon,lat,valid_from,valid_until\n"
    cells += "7,120.6,30.7,2026-03-01,9999-12-31\n7,120.1,30.2,2025-01-01,2026-02-28\n"
    inputs = {"signalling": pl.concat(hourly("777", day) for day in days), "cells": cells}
    job = write_job(tmp_path, inputs, train=False, timezone="Asia/Shanghai", max_rejected=0.5)
    result = run(job)
    assert read_stays(result).select("place_id", "lon").rows() == [
        ("7@120.1,30.2", 120.1),
        ("7@120.6,30.7", 120.6),
    ]
    rejected = read_json(result, "quality.json")["inputs"]["signalling"]["rejected"]
    assert rejected == {"time lies outside the cell's dates of service": 3}


def test_a_cell_may_have_had_no_known_position_before_it_moved(tmp_path):
    cells = "cell_id,lon,lat,valid_from\n7,,,2025-01-01\n7,120.6,30.7,2026-03-01\n"
    records = pl.concat(hourly("777", day) for day in ("2026-02-27", "2026-03-01"))
    result = run(write_job(tmp_path, {"signalling": records, "cells": cells}, train=False))
    assert read_stays(result)["place_id", "lon"].rows() == [("7", None), ("7@120.6,30.7", 120.6)]


def test_two_positions_with_no_dates_stop_the_run_and_the_check(tmp_path):
    job = write_job(tmp_path, {"signalling": hourly("HHH"), "cells": HOME + "H,120.6,30.7\n"})
    for attempt in (lambda: run(job), lambda: list(describe_job(wayfolk.load_job(job), None))):
        with pytest.raises(InputError, match=r"cells\.csv.*two positions.*valid_from"):
            attempt()


def serve(*periods):
    """The longitude of a cell on 1 to 5 March, from rows of `lon` and the first and last day."""
    rows = [("7", lon, 30.0, *(d and date(2026, 3, d) for d in days)) for lon, *days in periods]
    schema = {"cell_id": str, "lon": float, "lat": float, "valid_from": date, "valid_until": date}
    cells = read_cell_list(pl.DataFrame(rows, schema, orient="row"), "cells.csv", "WGS-84", None)
    noons = pl.Series([datetime(2026, 3, day, 12) for day in range(1, 6)]).dt.epoch("ms")
    rows = find_service(cells, cells["cell"].gather([0] * 5), noons.to_numpy())
    return [None if row < 0 else cells["lon"][int(row)] for row in rows]


@pytest.mark.parametrize(
    ("periods", "expected"),
    [
        ([(2, 3, None), (1, 1, None)], [1, 1, 2, 2, 2]),
        ([(2, None, None), (1, None, 2)], [1, 1, 2, 2, 2]),
        ([(1, None, None), (2, 3, None)], [1, 1, 2, 2, 2]),
        ([(1, 1, 3), (2, 3, 4)], [1, 1, 2, 2, None]),
        ([(1, 1, 1), (2, 3, 3), (1, 4, None)], [1, None, 2, 1, 1]),
        ([(1, None, None), (1, None, None), (1.0001, None, None)], [1] * 5),
    ],
    ids=["starts", "ends", "undated first", "a shared day", "and back", "written twice"],
)
def test_dates_of_service_may_be_open(periods, expected):
    assert serve(*periods) == expected


@pytest.mark.parametrize("periods", [[(1, 1, 4), (2, 2, 5)], [(1, 2, None), (2, 2, None)]])
def test_dates_of_service_that_overlap_are_refused(periods):
    with pytest.raises(InputError, match="two positions at one time"):
        serve(*periods)


def test_a_cell_moves_with_its_records_but_not_for_a_stray_one(tmp_path):
    records = pl.concat(
        [hourly("7777", "2026-02-01"), hourly("777", "2026-03-01"), hourly("88888")]
    )
    lon = [120.1] * 4 + [120.6] * 3 + [121.0, 121.0, 122.0, 121.0, 121.0]
    inputs = {"signalling": records.with_columns(lon=pl.Series(lon), lat=30.0)}
    assert read_stays(run(write_job(tmp_path, inputs, train=False)))["lon"].to_list() == [
        120.1,
        120.6,
        121.0,
    ]


def fixes(spots, noise_m, seed=0):
    """Each row of `spots` is a person, who is at each for four hours with a fix every 5 minutes."""
    degrees = np.repeat(spots, 48, axis=1)
    degrees += np.random.default_rng(seed).normal(0, noise_m / 111_000, degrees.shape)
    person, step = np.indices(degrees.shape[:2]).reshape(2, -1)
    lon, lat = degrees.reshape(-1, 2).round(6).T
    time = datetime(2026, 3, 2) + pl.Series(step).cast(pl.Int64) * timedelta(minutes=5)
    return pl.DataFrame({"person_id": person + 100, "time": time, "lon": lon, "lat": lat})


@pytest.mark.parametrize("noise_m", [5, 40])
def test_gps_fixes_give_each_stay_whole_with_no_setting_even_in_a_crowd(tmp_path, noise_m):
    homes = np.random.default_rng(1).uniform(0, 0.006, (40, 1, 2)) + np.array([8.5, 47.4])
    spots = np.hstack([homes, homes + 0.02, homes])
    job = write_job(tmp_path, {"signalling": fixes(spots, noise_m)}, train=False)
    stays = read_stays(run(job))
    assert len(stays) == 120
    assert (stays["end"] - stays["start"]).min() >= timedelta(minutes=220)
    assert set(stays.group_by("person_id").agg(pl.n_unique("place_id"))["place_id"]) == {2}
    found = stays["lon", "lat"].to_numpy()
    assert max(measure_km(spots.reshape(-1, 2), one[None]).min() for one in found) < 0.1


def test_scoring_takes_the_positions_for_what_training_did(tmp_path):
    spots = np.array([[(8.5, 47.4), (8.52, 47.42)] * 2])
    job = write_job(tmp_path, {"signalling": fixes(spots, 10)})
    run(job)
    # Too few to tell by themselves: no two are within a place's radius.
    text = (
        "person_id,time,lon,lat\n100,2026-03-03 08:00,8.5,47.4\n100,2026-03-03 12:00,8.5,47.4011\n"
    )
    write_job(tmp_path, {"signalling": text})
    scored = wayfolk.score(job)
    assert scored.metrics["people_without_stays"] == 0
    assert read_scores(scored)["leaves_at"].null_count() == 0


def test_a_place_of_fixes_is_still_the_one_that_was_predicted_after_more_fixes(tmp_path):
    homes = np.random.default_rng(1).uniform(0, 0.5, (30, 1, 2)) + np.array([8.5, 47.4])
    records = fixes(np.hstack([homes, homes + 0.02] * 4), 15)
    job = write_job(tmp_path, {"signalling": records.filter(pl.col("time").dt.day() == 2)})
    run(job)
    write_job(tmp_path, {"signalling": records})
    assert evaluate(job).metrics["comparison"]["Past scores"]["accuracy at 1"]["value"] == 1


@needs_real_data
def test_real_masts_are_told_from_real_fixes():
    trace = read_trace()
    people = pl.read_csv(DATA / "hangzhou-people/movement.csv").rename({"id": "person_id"})
    assert not are_fixes(people)
    assert not are_fixes(trace)
    assert are_fixes(trace.with_columns(lon="gps_lon", lat="gps_lat"))


def test_a_model_of_format_1_keeps_its_rules_for_stays():
    job = {"min_stay": "1h", "case_sensitive_ids": False}
    upgraded = upgrade_record({"format": 1, "job": job, "metrics": {}})["job"]
    rules = [upgraded[key] for key in ("positions", "infer_stays", "skip_unknown_cells")]
    assert rules == ["masts", False, True]


def test_a_cell_is_the_same_with_and_without_its_leading_zeros(tmp_path):
    records = hourly("HHH").with_columns(cell_id=pl.lit("262-02-0410"))
    inputs = {
        "signalling": records,
        "cells": "cell_id,lon,lat\n262-2-410,9.4,49.5\n262-20-410,8.4,49.5\n",
    }
    assert read_stays(run(write_job(tmp_path, inputs, train=False)))["lon"].to_list() == [9.4]
