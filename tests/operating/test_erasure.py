"""`wayfolk forget`, retention, and cleaning."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import polars as pl
import pytest
from daily_job import count_calls, day, make_job
from reading import pseudonym
from searching import find_texts
from toy_flow import ToyModel, score, toy

from wayfolk.storage.locking import sharing
from wayfolk.storage.retention import clean_workspace
from wayfolk.storage.versions import Versions
from wayfolk.storage.workspace import forgotten_file, open_workspace
from wayfolk.tasks.forgetting import forget_people


@pytest.fixture
def listing(tmp_path):
    def write(*lines):
        (tmp_path / "forget.csv").write_text("\n".join(lines) + "\n")
        return tmp_path / "forget.csv"

    return write


def test_after_forget_only_the_list_holds_them_and_later_runs_leave_them_out(
    tmp_path, wayfolk, listing, fresh_workspace
):
    job = make_job(tmp_path, map(day, [1, 2]))
    toy(job, day(2), tmp_path / "out", reveal=True)
    first = score(job, day(2), fresh_workspace / "copy")
    (fresh_workspace / f"tables/.partial-{0:032}").write_text(pseudonym("p007"))
    gone = [pseudonym(person) for person in ("p007", "p060")]  # P060 is only ever called
    assert len(find_texts(fresh_workspace, gone)) > 8

    printed = wayfolk("forget", listing("P007", "p060", "P999"))

    assert "Matched 2 of 3" in printed and "toy v1" in printed
    assert f"{tmp_path / 'out'} (with real ids)" in printed and "copy" not in printed
    assert find_texts(fresh_workspace, gone) == ["forgotten.parquet"]
    assert len(count_calls(first)) == 59
    assert len(ToyModel.open(Versions("toy").verify("v1")).learnt.collect()) == 59
    later = score(job, day(2))
    assert count_calls(later)[pseudonym("p006")] == 2  # their calls to P007 still count
    assert find_texts(fresh_workspace, gone) == ["forgotten.parquet"]


def test_an_id_is_matched_under_each_job_s_spelling(tmp_path, wayfolk, listing, fresh_workspace):
    jobs = [make_job(tmp_path, [day(1)], name="plain"), make_job(tmp_path, name="cn", region="CN")]
    for file in tmp_path.rglob("*.csv"):
        file.write_text(file.read_text().replace("P", "13800138"))
    for job in jobs:
        toy(job, day(1))
    gone = [pseudonym("13800138007"), pseudonym("+8613800138007")]
    assert all(find_texts(fresh_workspace, [one]) for one in gone)
    file = listing("name,phone", "Li,13800138007", "Li,+86 138 0013 8007")
    assert "--column" in wayfolk("forget", file, status=2)
    assert "Matched 1 of 1" in wayfolk("forget", file, "--column", "phone")
    assert find_texts(fresh_workspace, gone) == ["forgotten.parquet"]


def rename_people(folder, old, new):
    for file in (folder / "people.csv", *folder.glob("calls/*")):
        file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("written", "settings"),
    [
        ("13800138", {"region": "CN"}),
        ("+86 138 0013 8", {"region": "CN"}),
        ("8613800138", {}),
        ("0013800138", {"case_sensitive_ids": True}),
    ],
)
def test_whoever_was_erased_stays_erased_in_any_later_spelling(
    tmp_path, wayfolk, listing, written, settings
):
    job = make_job(tmp_path, [day(1)])
    rename_people(tmp_path, "P", "13800138")
    toy(job, day(1))
    for person in ("13800138007", "13800138008"):
        assert "Matched 1 of 1" in wayfolk("forget", listing(person))
    job = make_job(tmp_path, [day(1)], name="later", **settings)
    rename_people(tmp_path, "P", written)
    assert len(count_calls(toy(job, day(1)))) == 58


@pytest.mark.parametrize(
    ("erased_as", "spelling", "written", "region"),
    [
        ("+494915123276007", ["DE", False], "4915123276", "DE"),
        ("+494915123276007", ["DE", False], "0151 23276", "DE"),
        ("13800138007", [None, False], "+86 13800138", "CN"),
        ("+8613800138007", ["CN", False], "13800138", None),
        ("p007", [None, False], "P", None),
    ],
)
def test_whoever_was_erased_in_format_1_stays_erased(
    tmp_path, fresh_workspace, erased_as, spelling, written, region
):
    ledger = {"format": 1, "jobs": {}, "spellings": [spelling], "forgotten_as": [spelling]}
    (open_workspace() / "ledger.json").write_text(json.dumps(ledger))
    pl.DataFrame({"person_id": [pseudonym(erased_as)]}).write_parquet(forgotten_file())
    job = make_job(tmp_path, [day(1)], **({"region": region} if region else {}))
    rename_people(tmp_path, "P", written)
    assert len(count_calls(toy(job, day(1)))) == 59


def test_a_listed_7_means_007_unless_they_are_two_people(tmp_path, wayfolk, listing):
    job = make_job(tmp_path, [day(1)])
    rename_people(tmp_path, "P", "")
    with (tmp_path / "people.csv").open("a") as people:
        people.write("8,0\n")
    toy(job, day(1))
    assert "Matched 2 of 2" in wayfolk("forget", listing("7", "8"))
    left = count_calls(toy(job, day(1)))
    assert [pseudonym(one) in left for one in ("007", "8", "008")] == [False, False, True]


def test_one_of_two_ids_that_differ_in_case_is_erased_alone(tmp_path, wayfolk, listing):
    job = make_job(tmp_path, [day(1)], case_sensitive_ids=True)
    rename_people(tmp_path, "P008", "p007")
    toy(job, day(1))
    wayfolk("forget", listing("P007"))
    left = count_calls(toy(job, day(1)))
    assert [pseudonym(one) in left for one in ("P007", "p007")] == [False, True]


def test_an_id_of_several_columns_is_erased_as_revealed_or_by_its_columns(
    tmp_path, wayfolk, listing
):
    rows = [f"B{k // 2},WANG/AN{'ABCDEF'[k]},1980-03-0{k + 1}" for k in range(6)]
    (tmp_path / "bookings.csv").write_text("\n".join(["pnr,name,born", *rows]))
    (job := tmp_path / "pax.toml").write_text(
        'flow = "families"\n[inputs.bookings]\npath = "bookings.csv"\n'
        'columns.person_id = ["name", "born"]'
    )
    wayfolk("run", job, "--out", tmp_path / "out", "--reveal")
    assert "WANG/ANA | 1980-03-01" in (tmp_path / "out/scores.csv").read_text()
    assert "Matched 1 of 1" in wayfolk("forget", listing("WANG/ANA | 1980-03-01"))
    columns = "--column", "name", "--column", "born"
    assert "Matched 1 of 1" in wayfolk("forget", listing("pnr,name,born", rows[3]), *columns)
    assert "among 4 people" in wayfolk("score", job)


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
