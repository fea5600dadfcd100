"""Dates from the schedule, late, missing and small days, backfills, and runs side by side."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import polars as pl
import pytest
from daily_job import count_calls, day, make_job, on_schedule, write_calls, write_people
from pydantic import ValidationError
from reading import pseudonym
from toy_flow import score, toy

from wayfolk.commands.running import parse_days
from wayfolk.errors import InputError
from wayfolk.jobs.schedule import Schedule
from wayfolk.storage.locking import alone
from wayfolk.storage.versions import Versions
from wayfolk.tasks.ingest import days
from wayfolk.tasks.runs import open_run, scheduled_day


@pytest.fixture
def job(tmp_path):
    job = make_job(tmp_path, map(day, [1, 2, 3]))
    toy(job, as_of=day(1))
    return job


@pytest.mark.parametrize(
    ("timezone", "lag_days", "expected"),
    [("Asia/Shanghai", 1, 10), ("America/New_York", 1, 9), ("Asia/Shanghai", 0, 11), ("", 3, 7)],
)
def test_a_scheduled_run_is_about_its_local_date_less_the_lag(
    tmp_path, timezone, lag_days, expected
):
    job = make_job(tmp_path, timezone=timezone, schedule={"lag_days": lag_days})
    assert scheduled_day(job, datetime(2024, 1, 10, 21, tzinfo=UTC)) == day(expected)


def test_each_scheduled_date_has_its_own_folder_in_out(tmp_path):
    run = open_run(make_job(tmp_path), None, tmp_path, False, datetime(2024, 1, 3, tzinfo=UTC))
    assert (run.as_of, run.out) == (day(2), tmp_path / "{date}")


@pytest.mark.parametrize("schedule", [{"run": "daily"}, {"score": "61 * * * *"}, {"reveal": True}])
def test_an_impossible_schedule_is_refused(schedule):
    with pytest.raises(ValidationError, match=r"minute, hour|needs `out`"):
        Schedule(**schedule)


def test_a_scheduled_run_waits_for_a_late_file_and_lets_erasure_in(job, tmp_path, monkeypatch):
    monkeypatch.setattr(days, "POLL_S", 0.05)
    monkeypatch.setattr(days, "QUIET_S", 0.2)
    is_waiting = threading.Event()
    monkeypatch.setattr(days, "announce", lambda _: is_waiting.set())
    due = datetime.now(UTC)
    job.schedule.lag_days = (due.date() - day(4)).days

    def deliver():
        assert is_waiting.wait(60)
        with alone():
            write_calls(tmp_path, day(4))

    with ThreadPoolExecutor() as pool, on_schedule(due):
        delivery = pool.submit(deliver)
        result = score(job)
        delivery.result()
    assert (result.as_of, count_calls(result)[pseudonym("p001")]) == (day(4), 8)


def test_past_the_deadline_a_late_file_fails_the_run(job):
    with on_schedule(datetime(2024, 1, 5, tzinfo=UTC)), pytest.raises(InputError) as raised:
        score(job)
    assert "missing the day 2024-01-04" in str(raised.value)


def test_scoring_stops_on_a_missing_day_until_the_job_skips_it(job, tmp_path):
    (tmp_path / "calls" / "2024-01-02.csv").unlink()
    with pytest.raises(InputError, match=r"skip_days = \[2024-01-02\]"):
        score(job, as_of=day(3))
    job.schedule.skip_days = [day(2)]
    assert count_calls(score(job, as_of=day(3)))[pseudonym("p001")] == 4


def test_scoring_stops_on_a_day_that_is_far_smaller_or_a_copy_of_another(job, tmp_path):
    write_calls(tmp_path, day(4), people=range(10))
    with pytest.raises(InputError, match=r"2024-01-04 .* 15 rows, far smaller than the 90 rows"):
        score(job, as_of=day(4))
    shutil.copy(tmp_path / "calls" / "2024-01-03.csv", tmp_path / "calls" / "2024-01-04.csv")
    with pytest.raises(InputError, match="only another file's rows"):
        score(job, as_of=day(4))


def test_a_quiet_weekday_is_set_against_the_same_weekday():
    sizes = {day(k): 100 if k % 7 == 0 else 1000 for k in range(1, 15)}
    assert [days._find_usual_size(sizes, day(k)) for k in (1, 13, 14)] == [0, 1000, 100]


def test_scoring_stops_on_a_daily_list_that_is_far_smaller(tmp_path):
    job = make_job(tmp_path, map(day, [1, 2]), score={"inputs": {"people": {"path": "{date}.csv"}}})
    toy(job, as_of=day(1))
    write_people(tmp_path / "2024-01-01.csv", range(900))
    write_people(tmp_path / "2024-01-02.csv", range(60))
    with pytest.raises(InputError, match=r"2024-01-02 of the input 'people' .* far smaller"):
        score(job, as_of=day(2))


def test_an_opt_out_holds_whichever_day_it_was_filed(tmp_path):
    job = make_job(tmp_path, [day(1)], inputs={"opt_out": {"path": "no-{date}.csv"}})
    for number, person in [(0, "P001"), (9, "P002")]:
        (tmp_path / f"no-{day(number)}.csv").write_text(f"person_id\n{person}\n")
    scored = count_calls(toy(job, as_of=day(1))).keys()
    assert len(scored) == 58 and not scored & {pseudonym("p001"), pseudonym("p002")}


def test_a_new_day_equals_a_run_from_scratch(job, fresh_workspace):
    score(job, as_of=day(2))
    added = score(job, as_of=day(3))
    for area in ("tables", "derived"):
        shutil.rmtree(fresh_workspace / area)
    assert added.scores.read_text() == score(job, as_of=day(3)).scores.read_text()


def test_a_backfill_has_a_folder_a_day_and_only_the_newest_moves_latest(
    job, tmp_path, wayfolk, fresh_workspace
):
    command = ["score", tmp_path / "job.toml", "--out", tmp_path / "out", "--as-of"]
    printed = wayfolk(*command, "2024-01-03..2024-01-04", status=2)
    assert "1 of 2 days were not run: 2024-01-04" in printed
    wayfolk(*command, "2024-01-01..2024-01-02")
    for name, number in {"2024-01-01": 1, "2024-01-02": 2, "2024-01-03": 3, "latest": 3}.items():
        scores = pl.read_csv(tmp_path / "out" / name / "scores.csv", try_parse_dates=True)
        assert (scores["as_of"][0], scores["calls"].max()) == (day(number), 2 * number)
    assert (fresh_workspace / "runs/toy/latest").resolve().name.startswith("2024-01-03-score")


def test_a_range_holds_both_of_its_ends():
    assert parse_days("2024-02-28..2024-03-01") == [day(59), date(2024, 2, 29), day(61)]


@pytest.mark.parametrize("text", ["2024-01-02..2024-01-01", "2024-01-02..", "today", "1..2"])
def test_a_range_that_is_none_is_refused(text):
    with pytest.raises(InputError, match="--as-of"):
        parse_days(text)


def test_two_runs_at_once_both_finish_and_out_holds_one_of_them_whole(tmp_path):
    job = make_job(tmp_path, [day(1)])
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: toy(job, day(1), tmp_path / "out"), range(2)))
    assert sorted(result.model_version for result in results) == ["v1", "v2"]
    assert all(Versions("toy").verify(version) for version in ("v1", "v2"))
    version = json.loads((tmp_path / "out" / "metrics.json").read_text())["model_version"]
    assert pl.read_csv(results[0].scores)["model_version"].to_list() == [version] * 60


def test_a_day_that_ends_early_is_not_scored(tmp_path):
    job = make_job(tmp_path)
    (tmp_path / "calls").mkdir()
    for number, last_hour in ((1, 23), (2, 23), (3, 23), (4, 14)):
        rows = [
            f"P{k % 60:03},{day(number)} {k % 24:02}:52,P000"
            for k in range(96)
            if k % 24 <= last_hour
        ]
        (tmp_path / f"calls/{day(number)}.csv").write_text(
            "\n".join(["person_id,time,peer", *rows])
        )
    toy(job, as_of=day(3))
    assert score(job, as_of=day(3)).as_of == day(3)
    with pytest.raises(InputError, match="is not complete: it has no row from 15:00 on"):
        score(job, as_of=day(4))
