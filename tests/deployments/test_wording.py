"""What a message for the command line becomes when it leaves a deployment's run."""

import ast
import re
from pathlib import Path

import pytest

import wayfolk
from wayfolk.deployments.wording import Wording
from wayfolk.jobs.loading import validate_job

INPUTS = {
    "people": {"path": "customers-{date}.csv"},
    "calls": {"path": "calls.csv"},
    "logs": {"orders": {"path": "orders/*.csv"}},
}
JOB = validate_job(
    Path("/jobs/churn.toml"), {"flow": "outbound", "name": "churn", "inputs": INPUTS}
)
SETTING = (
    "\nSettings that the form lacks are in the job file /jobs/churn.toml. "
    "After an edit, serve or deploy the job again."
)


def about(field):
    return f"\nThis is about the form's `{field}`, where you can give another file."


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        (
            "Give --out a folder, or `--as-of 2026-03-31`.",
            "Give `out` a folder, or `as_of 2026-03-31`.",
        ),
        (
            "a --b.csv: no such file. Check `path` under [inputs.logs.orders].",
            "a --b.csv: no such file. Check the form's `orders`.",
        ),
        ("Train it with: wayfolk run JOB", "Train it with: the deployment outbound/churn"),
        (
            "Use another (--model, or `wayfolk models promote`).",
            "Use another (`model`, or the deployment promote/churn).",
        ),
        ("Try: wayfolk models promote churn v2", "Try: the deployment promote/churn"),
    ],
)
def test_flags_paths_and_commands_become_fields_and_deployments(message, reworded):
    assert Wording(JOB, "score").explain(message) == reworded


@pytest.mark.parametrize(
    ("message", "added"),
    [
        ('x.csv: no time.  [inputs.logs.orders]  columns.time = "ts"', about("orders") + SETTING),
        ("customers-2026-03-01.csv: the file changed.", about("people")),
        ("calls.csv: too many bad rows. Raise `max_rejected`.", about("calls") + SETTING),
        ("old_calls.csv: the file changed.", ""),
        ('Name the home country:  region = "GB"', SETTING),
    ],
)
def test_a_fault_names_its_field_and_the_file_that_holds_its_setting(message, added):
    assert Wording(JOB, "run").explain(message) == message + added


def test_no_text_that_a_run_can_raise_keeps_a_flag():
    package = Path(wayfolk.__file__).parent
    files = [
        file for part in ("tasks", "flows", "storage") for file in (package / part).rglob("*.py")
    ]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    texts = [node.value for node in nodes if isinstance(getattr(node, "value", None), str)]
    flagged = [text for text in texts if re.search(r"(?<![\w-])--[a-z]", text)]
    assert flagged
    assert [text for text in map(Wording(JOB, "run").reword, flagged) if "--" in text] == []
