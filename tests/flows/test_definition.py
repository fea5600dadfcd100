"""The shared wiring, through the smallest flow that there can be."""

import json
import stat
from datetime import date

import polars as pl
import pytest
import toy_flow
from reading import pseudonym

from wayfolk.errors import InputError
from wayfolk.storage.versions import Versions

pytestmark = pytest.mark.usefixtures("fresh_workspace")

PEOPLE = "person_id,label,plan,bill\n" + "".join(
    f"P{k:03},{['no', 'yes'][k % 2]},{['=1+1', 'gold'][k % 3 > 0]},{k / 2}\n" for k in range(60)
)


def calls_on(day, people=range(60)):
    rows = [f"P{k:03},2024-01-{day:02} 10:0{n},P001\n" for k in people for n in range(1 + k % 2)]
    return "person_id,time,peer\n" + "".join(rows)


@pytest.fixture
def make_job(tmp_path):
    def make(people=PEOPLE, calls=None, opt_out=None, **settings):
        (tmp_path / "calls").mkdir(exist_ok=True)
        (tmp_path / "people.csv").write_text(people)
        for name, text in (calls or {"1.csv": calls_on(1)}).items():
            (tmp_path / "calls" / name).write_text(text)
        inputs = {
            "people": {"path": tmp_path / "people.csv"},
            "calls": {"path": tmp_path / "calls"},
        }
        if opt_out:
            (tmp_path / "opt_out.csv").write_text(opt_out)
            inputs["opt_out"] = {"path": tmp_path / "opt_out.csv"}
        return toy_flow.ToyJob(name="toy", inputs=inputs, **settings)

    return make


def calls_by_person(result):
    return dict(pl.read_csv(result.scores).select("person_id", "calls").iter_rows())


def test_a_run_writes_its_four_files_with_the_date_and_version_on_every_row(make_job, tmp_path):
    result = toy_flow.toy(make_job(), as_of=date(2024, 2, 1), out=tmp_path / "out")
    names = {file.name for file in result.folder.glob("[!.]*")}
    assert names == {"scores.csv", "report.html", "metrics.json", "quality.json"}
    scores = pl.read_csv(result.scores)
    assert set(scores["person_id"]) == {pseudonym(f"p{k:03}") for k in range(60)}
    assert scores.select("as_of", "model_version").unique().rows() == [("2024-02-01", "v1")]
    assert set(scores["plan"]) == {"'=1+1", "gold"}


def test_revealed_ids_are_spelt_as_in_the_input_and_for_the_owner_alone(make_job, tmp_path):
    result = toy_flow.toy(make_job(), out=tmp_path / "out", reveal=True)
    assert calls_by_person(result) == {f"P{k:03}": 1 + k % 2 for k in range(60)}
    assert stat.S_IMODE(result.scores.stat().st_mode) == 0o600


def test_reveal_needs_a_folder_outside_the_workspace(make_job, fresh_workspace):
    for out in (None, fresh_workspace / "mine"):
        with pytest.raises(InputError, match="outside"):
            toy_flow.toy(make_job(), out=out, reveal=True)


def test_only_the_first_version_goes_into_use_by_itself(make_job):
    job = make_job()
    assert [toy_flow.toy(job).model_version for _ in range(2)] == ["v1", "v2"]
    assert toy_flow.score(job).model_version == "v1"
    assert toy_flow.score(job, model="2").model_version == "v2"
    toy_flow.toy(job, promote=True)
    assert Versions("toy").promoted() == "v3"


def test_days_may_differ_in_column_order_be_empty_or_come_twice(make_job):
    turned = pl.read_csv(calls_on(2).encode()).select("peer", "time", "person_id")
    again = turned.reverse().write_csv(separator=";")
    calls = {"1.csv": calls_on(1), "2.csv": turned.write_csv(), "2 (copy).csv": again, "3.csv": ""}
    result = toy_flow.toy(make_job(calls=calls))
    assert calls_by_person(result)[pseudonym("p001")] == 4
    quality = json.loads((result.folder / "quality.json").read_text())
    assert quality["inputs"]["calls"]["repeated_files"] == ["2.csv"]


def test_a_new_day_is_read_alone_and_a_corrected_one_replaces_its_rows(make_job, fresh_workspace):
    toy_flow.toy(make_job())
    before = set(fresh_workspace.glob("tables/*"))
    toy_flow.toy(make_job(calls={"2.csv": calls_on(2)}))
    assert len(set(fresh_workspace.glob("tables/*")) - before) == 1
    result = toy_flow.toy(make_job(calls={"2.csv": calls_on(2, people=[5])}))
    assert calls_by_person(result)[pseudonym("p001")] == 2


def test_someone_who_opted_out_is_in_no_table(make_job, fresh_workspace):
    result = toy_flow.toy(make_job(opt_out="person_id\np001\n"))
    assert len(calls_by_person(result)) == 59
    for file in fresh_workspace.rglob("*.parquet"):
        if "opt_out" not in file.parent.name:
            assert pseudonym("p001") not in pl.read_parquet(file).write_csv()


def test_scoring_needs_no_label_and_takes_columns_in_any_order_and_case(make_job):
    toy_flow.toy(make_job())
    result = toy_flow.score(make_job(people="BILL,extra,Person ID,Plan\n3,x,P001,new\n"))
    assert pl.read_csv(result.scores).select("bill", "plan").rows() == [(3, "a rare value")]


def test_scoring_says_how_the_columns_differ_from_training(make_job):
    toy_flow.toy(make_job())
    with pytest.raises(InputError, match=r"(?s)people.csv.*missing: bill.*not used: amount"):
        toy_flow.score(make_job(people="person_id,plan,amount\nP001,gold,3\n"))


def test_a_word_in_row_100_000_of_a_column_of_numbers_is_a_gap(make_job):
    rows = "".join(f"P{k:03},{k % 2},{k % 50}\n" for k in range(100_000))
    result = toy_flow.toy(make_job(people=f"person_id,label,bill\n{rows}Q,1,high\n"))
    bills = pl.read_csv(result.scores)["bill"]
    assert (bills.dtype, bills.null_count()) == (pl.Float64, 1)
    assert "holds other text among its numbers" in result.report.read_text()


def test_too_many_bad_rows_stop_the_run_unless_the_job_allows_them(make_job):
    calls = {"1.csv": calls_on(1) + "P001,soon,P002\n" * 10}
    with pytest.raises(InputError, match=r"(?s)10 of 100 rows.*time is unreadable.*line 92"):
        toy_flow.toy(make_job(calls=calls))
    assert Versions("toy").all() == []
    assert toy_flow.toy(make_job(calls=calls, max_rejected=0.2)).model_version == "v1"


@pytest.mark.parametrize("people", ["", "person_id,label\n"])
def test_an_empty_table_is_refused(make_job, people):
    with pytest.raises(InputError, match=r"people\.csv: the table is empty"):
        toy_flow.toy(make_job(people=people))
