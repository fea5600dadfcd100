"""`wayfolk forget`, retention, and cleaning."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import polars as pl
import pytest
from daily_job import count_calls, day, make_job
from reading import pseudonym
from searching import find_pseudonyms
from toy_flow import score, toy

from wayfolk.errors import InputError
from wayfolk.storage.locking import sharing
from wayfolk.storage.retention import clean_workspace
from wayfolk.storage.stored import Stored
from wayfolk.storage.versions import Versions
from wayfolk.tasks.forgetting import forget_people


@pytest.fixture
def listing(tmp_path):
    def write(*lines):
        (tmp_path / "forget.csv").write_text("\n".join(lines) + "\n")
        return tmp_path / "forget.csv"

    return write


def test_after_forget_only_the_list_holds_them_and_later_runs_equal_fresh_ones(
    tmp_path, wayfolk, listing, fresh_workspace
):
    job = make_job(tmp_path, map(day, [1, 2]))
    toy(job, day(2), tmp_path / "out", reveal=True)
    first = score(job, day(2), fresh_workspace / "copy")
    (fresh_workspace / f"tables/.partial-{0:032}").write_text(pseudonym("p007"))
    gone = [pseudonym(person) for person in ("p007", "p060")]  # P060 is only ever called
    assert len(find_pseudonyms(fresh_workspace, gone)) > 8

    printed = wayfolk("forget", listing("P007", "p060", "P999"))

    assert "Matched 2 of 3" in printed and "toy v1" in printed
    assert f"{tmp_path / 'out'} (with real ids)" in printed and "copy" not in printed
    assert find_pseudonyms(fresh_workspace, gone) == ["forgotten.parquet"]
    assert len(count_calls(first)) == 59
    assert len(Stored(Versions("toy").verify("v1")).frame("people/trained")) == 59
    assert len(list(fresh_workspace.glob("tables/calls-*"))) == 2
    later = score(job, day(2))
    assert count_calls(later)[pseudonym("p006")] == 2  # their calls to P007 still count
    assert find_pseudonyms(fresh_workspace, gone) == ["forgotten.parquet"]
    facts = {one: one.read_text() for one in fresh_workspace.glob("tables/calls-*/facts.json")}
    for area in ("tables", "derived"):
        shutil.rmtree(fresh_workspace / area)
    assert score(job, day(2)).scores.read_text() == later.scores.read_text()
    assert {one: one.read_text() for one in facts} == facts


def test_an_id_is_matched_under_each_job_s_spelling(tmp_path, wayfolk, listing, fresh_workspace):
    jobs = [make_job(tmp_path, [day(1)], name="plain"), make_job(tmp_path, name="cn", region="CN")]
    for file in tmp_path.rglob("*.csv"):
        file.write_text(file.read_text().replace("P", "13800138"))
    for job in jobs:
        toy(job, day(1))
    gone = [pseudonym("13800138007"), pseudonym("+8613800138007")]
    assert all(find_pseudonyms(fresh_workspace, [one]) for one in gone)
    file = listing("name,phone", "Li,13800138007", "Li,+86 138 0013 8007")
    assert "--column" in wayfolk("forget", file, status=2)
    assert "Matched 1 of 1" in wayfolk("forget", file, "--column", "phone")
    assert find_pseudonyms(fresh_workspace, gone) == ["forgotten.parquet"]


def test_a_job_with_a_new_spelling_waits_until_forget_has_covered_it(tmp_path, wayfolk, listing):
    toy(make_job(tmp_path, [day(1)]), day(1))
    wayfolk("forget", listing("P007"))
    exact = make_job(tmp_path, name="exact", case_sensitive_ids=True)
    with pytest.raises(InputError, match="wayfolk forget"):
        toy(exact, day(1))
    assert "1 had been forgotten before" in wayfolk("forget", listing("P007"), status=2)
    assert len(count_calls(toy(exact, day(1)))) == 59


def test_a_list_that_matches_nobody_or_is_unusable_exits_2(tmp_path, wayfolk, listing):
    assert "none of its 2 ids" in wayfolk("forget", listing("Q1", "Q2"), status=2)
    assert "lists nobody" in wayfolk("forget", listing("person_id"), status=2)
    assert "line 3" in wayfolk("forget", listing("person_id,a", "Q1,1", "Q2", "Q3,1"), status=2)
    assert "no such file" in wayfolk("forget", tmp_path / "absent.csv", status=2)


def test_forget_waits_for_a_run_at_work(listing):
    with ThreadPoolExecutor() as pool:
        with sharing():
            erasure = pool.submit(forget_people, listing("P007", "P008"))
            with pytest.raises(TimeoutError):
                erasure.result(0.5)
        assert erasure.result(60).listed == 2


def test_retention_deletes_old_days_and_what_was_made_of_them(tmp_path, fresh_workspace):
    days = [date.today() - timedelta(age) for age in (4, 3, 2, 1)]
    toy(make_job(tmp_path, days), days[-1])
    made = set(fresh_workspace.glob("derived/count_calls-*"))

    result = score(make_job(tmp_path, retention_days=2), days[-1])

    assert count_calls(result)[pseudonym("p001")] == 4
    calls = pl.read_parquet(fresh_workspace / "tables/calls-*/rows-*.parquet")
    assert sorted(calls["time"].dt.date().unique()) == days[2:]
    kept = set(fresh_workspace.glob("derived/count_calls-*"))
    assert kept and not kept & made


def test_retention_deletes_old_scores_and_keeps_their_report(tmp_path, wayfolk):
    job = make_job(tmp_path, [date.today()], retention_days=30)
    old, new = (toy(job, date.today()).folder for _ in range(2))
    old = old.rename(old.with_name("2020-01-01-run-20200102T050000-abcdef"))
    assert "output files: 1" in wayfolk("clean")
    assert [(one / "scores.csv").exists() for one in (old, new)] == [False, True]
    assert (old / "report.html").exists()


def test_leftovers_and_long_unused_folders_go_but_not_under_a_run(tmp_path, fresh_workspace):
    toy(make_job(tmp_path, [day(1)]), day(1))
    leftover = fresh_workspace / f"derived/.partial-{0:032}"
    unused = next(fresh_workspace.glob("*/fit_*"))
    leftover.mkdir()
    os.utime(unused, (0, time.time() - 15 * 86_400))
    with sharing():
        assert not clean_workspace()
    assert clean_workspace()["leftovers"] == 1
    assert not leftover.exists() and not unused.exists()
    assert list(fresh_workspace.glob("derived/count_calls-*"))
