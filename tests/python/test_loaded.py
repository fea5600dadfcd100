"""A model that scores in the caller's process."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

import wayfolk
from wayfolk.cli import main
from wayfolk.errors import InputError
from wayfolk.tasks.ingest import streaming


@pytest.fixture(scope="module")
def model(trained):
    return wayfolk.load_model("churn")


@pytest.fixture
def new(customers):
    return customers[300:310].drop(columns="Left")


def by_id(scores):
    return dict(zip(scores["person_id"], scores["score"], strict=True))


def test_threads_that_score_one_person_each_get_the_scores_of_the_whole(model, customers):
    people = customers[280:320]
    with ThreadPoolExecutor(8) as pool:
        each = pd.concat(pool.map(lambda k: model.score(people=people.iloc[[k]]), range(40)))
    assert by_id(each) == pytest.approx(by_id(model.score(people=people)), abs=1e-6)


def test_a_training_row_gets_its_out_of_fold_score_and_a_child_none(model, trained, customers):
    scores = model.score(people=customers[:300])
    assert_frame_equal(scores, trained.read_scores())
    child = model.score(people=customers[:1])
    assert child["score"].isna().all() and list(child["note"]) == ["under 18"]


def test_repeats_in_different_batches_count_once(model, customers, monkeypatch):
    expected = model.score(people=customers)
    monkeypatch.setattr("wayfolk.tasks.ingest.frames.PIECE_ROWS", 300)
    monkeypatch.setattr("wayfolk.tasks.ingest.lots.JOINED_CELLS", 1)
    monkeypatch.setattr(streaming.stream_files, "__defaults__", (1,))
    assert_frame_equal(model.score(people=pd.concat([customers, customers[::-1]])), expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.set_index("Customer"),
        lambda rows: rows.set_index("Customer", drop=False),
        lambda rows: rows.set_index(["Customer", "Plan"]),
        lambda rows: rows.convert_dtypes(),
        lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
        lambda rows: rows.astype({"Plan": "category", "Customer": "category", "Months": "uint8"}),
        lambda rows: rows.astype({"Bill": "float32", "Customer": float}),
        lambda rows: rows.astype({"Months": "Sparse[int]"}),
        lambda rows: rows.assign(Bill=[f"{x}" if x > 50 else x for x in rows["Bill"]]),
        lambda rows: rows.assign(Bill=[Decimal(str(x)) for x in rows["Bill"]]),
        lambda rows: rows.assign(Bill=[f"{x}".replace(".", ",") for x in rows["Bill"]]),
        lambda rows: rows.assign(Band=pd.cut(rows["Bill"], 3), Month=pd.Period("2026-03")),
        lambda rows: rows.join(pd.DataFrame({0: 1, ("a", 2): 2.5}, rows.index)),
        lambda rows: rows.iloc[::-1, ::-1],
        lambda rows: pl.from_pandas(rows).cast({"Plan": pl.Categorical, "Months": pl.Int128}),
    ],
)
def test_a_frame_in_another_shape_gets_the_same_scores_and_is_left_as_it_was(change, model, new):
    given = change(new)
    assert by_id(model.score(people=given)) == pytest.approx(
        by_id(model.score(people=new)), abs=1e-6
    )
    assert given.equals(change(new))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="Bill"), "missing: Bill"),
        (lambda rows: rows.drop(columns="Customer"), "no column for 'person_id'"),
        (lambda rows: rows.set_index("Customer").rename_axis(None), "rename_axis"),
        (lambda rows: rows[:0], "the table is empty"),
        (lambda rows: pd.concat([rows, rows["Bill"]], axis=1), "two columns are called 'Bill'"),
        (lambda rows: rows.assign(Plan=[{"a": 1}, "Gold"] * 5), "'Plan' holds objects"),
        (lambda rows: rows.iloc[0], r"frame.iloc\[\[0\]\]"),
        (lambda rows: np.zeros((2, 2)), "is a ndarray"),
    ],
)
def test_an_unusable_frame_is_refused_with_the_fix(change, message, model, new):
    with pytest.raises(InputError, match=message):
        model.score(people=change(new))


def test_an_unknown_model_version_or_input_is_refused_with_those_that_there_are(model, new):
    with pytest.raises(InputError, match=r"no model 'chrun'.*It holds: churn"):
        wayfolk.load_model("chrun")
    with pytest.raises(InputError, match=r"no version 7\. It has: v1"):
        wayfolk.load_model("churn", 7)
    with pytest.raises(InputError, match="Did you mean 'people'"):
        model.score(peple=new)
    with pytest.raises(InputError, match="no frame was given"):
        model.score()


def test_opt_outs_and_erasures_hold_from_the_next_call(job, customers, tmp_path, fresh_workspace):
    people, listed = customers[1:6], tmp_path / "ticket 48151623" / "no 4815162342.csv"
    ids = list(people["Customer"])
    wayfolk.run(job, inputs={"people": customers})
    listed.parent.mkdir()
    listed.write_text(f"person_id\n{ids[0]}\n")
    with_list = job | {"inputs": job["inputs"] | {"opt_out": {"path": listed}}}
    wayfolk.score(with_list, inputs={"people": people})  # the job gains its list after training
    model = wayfolk.load_model("churn")

    def list_scored(**more):
        return sorted(model.score(people=people, **more)["person_id"])

    assert list_scored() == ids[1:]
    listed.write_text(f"person_id\n{ids[1]}\n")
    assert list_scored() == [ids[0], *ids[2:]]
    (tmp_path / "erase.csv").write_text(f"person_id\n{ids[2]}\n")
    assert main(["forget", str(tmp_path / "erase.csv")]) == 0
    assert list_scored() == [ids[0], *ids[3:]]
    assert list_scored(opt_out=pd.DataFrame({"person_id": ids[:2]})) == ids[3:]
    nobody = model.score(people=people[1:3])
    assert nobody.empty and list(nobody) == list(model.score(people=people))
    listed.unlink()
    with pytest.raises(InputError, match="no such file"):
        list_scored()


def test_a_new_process_scores_without_prefect_and_writes_nothing(trained, new, tmp_path):
    new.to_parquet(tmp_path / "new.parquet")
    code = """
import os, sys, polars, wayfolk
def refuse(event, given):
    is_written = event == "open" and given[2] & (os.O_WRONLY | os.O_RDWR)
    if (is_written or event == "os.mkdir") and "__pycache__" not in str(given[0]):
        os._exit(3)
    if event in ("socket.connect", "socket.bind"):
        os._exit(4)
model, people = wayfolk.load_model("churn"), polars.read_parquet(sys.argv[1])
sys.addaudithook(refuse)
print(len(model.score(people=people)), "prefect" in sys.modules)
"""
    command = [sys.executable, "-c", code, tmp_path / "new.parquet"]
    assert subprocess.check_output(command, text=True) == "10 False\n"


def test_the_public_names_complete_and_are_documented():
    assert dir(wayfolk) == sorted(wayfolk.__all__)
    assert all(getattr(wayfolk, name).__doc__ for name in dir(wayfolk))
    import jedi

    found = jedi.Script("import wayfolk\nwayfolk.load_model('a').sc").complete()
    assert [one.name for one in found] == ["score"]
