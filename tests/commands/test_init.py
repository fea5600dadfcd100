"""`wayfolk init` drafts a job that `check` accepts."""

import tomllib

import numpy as np
import pytest
from real_data import DATA, needs_real_data
from small_examples import write_small_example

from wayfolk.cli import main
from wayfolk.registry import FLOWS


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draft(tmp_path, *arguments):
    assert main(["init", *map(str, arguments)]) == 0
    return tomllib.loads((tmp_path / "job.toml").read_text())


@pytest.mark.parametrize("flow", FLOWS)
def test_each_example_s_files_give_a_job_of_its_flow(flow, tmp_path):
    own = tomllib.loads(write_small_example(flow, tmp_path / "data").read_text())
    job = draft(tmp_path, "data")
    assert job["flow"] == flow
    assert set(own["inputs"]) - set(job["inputs"]) <= {"labels", "events"}  # they are logs here
    horizon = ["--set", "horizon=7d"] if flow == "outbound" else []
    assert main(["check", "job.toml", *horizon]) == 0


def test_monthly_exports_get_their_time_from_their_names_and_show_no_id(tmp_path, capsys):
    rng = np.random.default_rng(0)
    (tmp_path / "exports").mkdir()
    for month in range(1, 5):
        bills, fates = rng.integers(9, 99, 200), rng.choice(["left", *["stayed"] * 4], 200)
        rows = [f"4915110000{k:03};{bills[k]},5;{fates[k]}" for k in range(200)]
        path = tmp_path / f"exports/subscribers_2026-0{month}.csv"
        path.write_text("\n".join(["Monthly export", "MSISDN;Bill;Churn status", *rows]))
    job = draft(tmp_path, *sorted(tmp_path.glob("exports/*")))
    columns = {"person_id": "MSISDN", "label": "Churn status"}
    assert job["inputs"] == {
        "people": {"path": "exports/subscribers_{time}.csv", "columns": columns}
    }
    assert job["positive"] == "left"
    assert main(["check", "job.toml"]) == 0
    shown = capsys.readouterr().out
    assert "time runs from 2026-01-01 00:00:00 to 2026-04-01" in shown
    assert "4915110000" not in shown


def test_an_existing_job_is_never_replaced(tmp_path, capsys):
    (tmp_path / "job.toml").write_text("mine")
    (tmp_path / "people.csv").write_text("customer_id,churn\na,1\nb,0\n")
    assert main(["init", "people.csv"]) == 2
    assert "--out" in capsys.readouterr().err
    assert (tmp_path / "job.toml").read_text() == "mine"


def test_with_no_evident_label_the_comment_lists_the_candidates(tmp_path):
    (tmp_path / "people.csv").write_text("user_id,bill,gone\na,3,1\nb,4,0\nc,5,0\n")
    assert "label" not in draft(tmp_path, "people.csv")["inputs"]["people"]["columns"]
    assert "With two values: gone" in (tmp_path / "job.toml").read_text()


@needs_real_data
@pytest.mark.parametrize("name", ["cell2cell", "online-retail", "complete-journey"])
def test_real_exports_pass_the_check_as_drafted(name, tmp_path):
    assert draft(tmp_path, DATA / name)["flow"] == "outbound"
    assert main(["check", "job.toml"]) == 0
