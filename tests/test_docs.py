"""Every command and Python example in the manual runs, and its links and reference are current."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from wayfolk import load_job
from wayfolk.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def last_step_of_make(target):
    command = ["make", "--dry-run", "--no-print-directory", target]
    return subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1]


def write_the_reader_s_files(page):
    """The files that the first-run page supposes, under the header that it shows."""
    header = blocks(page, "csv")[0].splitlines()[0].split(";")
    rng, k = np.random.default_rng(0), pl.int_range(400, eager=True)
    months = rng.integers(1, 60, 400)
    columns = [
        k + 100_000,
        rng.choice(["Gold", "Basic"], 400),
        rng.uniform(9, 90, 400).round(2),
        months,
    ]
    columns += [
        "a" + k.cast(str) + "@example.com",
        np.where(rng.random(400) * 60 > months, "yes", "no"),
    ]
    people = pl.DataFrame(dict(zip(header, columns, strict=True)))
    people.head(350).write_csv("customers.csv", separator=";", decimal_comma=True)
    people.tail(50).drop("Left").write_csv("new.csv", separator=";", decimal_comma=True)
    Path("churn.toml").write_text(blocks(page, "toml")[0])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_s_examples_run_and_its_links_lead_somewhere(
    page, tmp_path, fresh_workspace, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    for job in blocks(page, "toml"):
        if job.startswith("flow ="):
            Path("shown.toml").write_text(job)
            assert load_job("shown.toml").inputs.given()
    if blocks(page, "csv"):
        write_the_reader_s_files(page)
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words == ["make", "demo"]:  # `make test` is what runs this
            words = shlex.split(last_step_of_make("demo").removeprefix(".venv/bin/"))
        elif words != ["make", "test"]:
            assert words[0] == "wayfolk", line
        if words[0] == "wayfolk":
            assert main(words[1:]) == 0, line
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_reference_is_what_the_code_says():
    script = runpy.run_path(ROOT / "docs/write_reference.py")
    assert script["PAGE"].read_text() == script["write_page"]()
