"""`wayfolk check`, and the exit status of mistakes."""

import pytest

from wayfolk.cli import main

JOB = """
flow = "next-location"
train = false
max_rejected = 0.1
[inputs.signalling]
path = "records.csv"
columns = { person_id = "imsi", cell_id = ["lac", "ci"] }
[inputs.cells]
path = "cells.csv"
"""


@pytest.fixture
def job(tmp_path):
    rows = [f"4600012345,2024-03-01 10:{k:02},1,{7 + (k < 3)}" for k in range(40)]
    (tmp_path / "records.csv").write_text("\n".join(["IMSI,Time,LAC,CI", *rows, "1,soon,1,7"]))
    (tmp_path / "cells.csv").write_text("cell_id;lon;lat\n1-7;120,15;30,25\n")
    (tmp_path / "job.toml").write_text(JOB)
    return str(tmp_path / "job.toml")


def test_check_shows_how_inputs_were_understood_and_stores_nothing(job, capsys, fresh_workspace):
    assert main(["check", job]) == 0
    shown = capsys.readouterr().out
    assert "cell_id <- LAC + CI" in shown
    assert "separator ';', decimal ','" in shown
    assert "1 rows: time is unreadable (first: records.csv, line 42)" in shown
    assert "3 rows: cell_id is an unknown cell" in shown
    assert "4600012345" not in shown
    assert not fresh_workspace.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "absent.toml"], "absent.toml: No such file"),
        (["check", "JOB", "--set", "inputs.cells.path=absent.csv"], "absent.csv: no such file"),
        (["check", "JOB", "--set", "max_rejected=0"], "1 of 41 rows"),
        (["check", "JOB", "--set", "inputs.cells.columns.long=x"], "Did you mean 'lon'?"),
        (["check", "JOB", "--set", "max_rejected=0.05"], "4 of 41 rows"),
        (["check", "JOB", "--set", "train=true"], "no stay to learn from"),
        (["check", "JOB", "--colour"], "--colour"),
        (["example", "travel", "folder"], "There is no flow 'travel'"),
    ],
)
def test_a_mistake_has_status_2_and_no_traceback(job, arguments, message, capsys):
    assert main([job if word == "JOB" else word for word in arguments]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error
