"""Drift against training, and what a run shows in the UI."""

import math

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

from wayfolk.tasks.drift import measure_drift, profile_inputs
from wayfolk.tasks.node import compute
from wayfolk.tasks.publish.output import as_text
from wayfolk.tasks.results import Scores
from wayfolk.tasks.runs import Version


def drift(trained, scored):
    then, now = (Scores(main_inputs=pl.LazyFrame(inputs)) for inputs in (trained, scored))
    profiles = profile_inputs(then)
    return compute(measure_drift, now, Version(profiles=profiles)).notes, profiles


def test_the_stability_index_matches_a_worked_example():
    found, _ = drift({"plan": ["a", "b"] * 5000}, {"plan": ["a"] * 9000 + ["b"] * 1000})
    psi = 0.4 * math.log(0.9 / 0.5) - 0.4 * math.log(0.1 / 0.5)
    assert found.metrics["drift"]["plan"]["psi"] == pytest.approx(psi, rel=1e-3)


def test_shifted_emptied_and_renamed_inputs_drift_and_steady_ones_do_not():
    rng = np.random.default_rng(0)

    def draw():
        numbers = {name: rng.normal(size=1000) for name in ("steady", "shifted", "emptied")}
        return numbers | {"renamed": rng.choice(["a", "b"], 1000), "flag": rng.random(1000) < 0.2}

    trained, scored = draw(), draw()
    scored |= {"shifted": scored["shifted"] + 1, "emptied": [None] * 1000, "renamed": ["A"] * 1000}
    found, _ = drift(trained, scored)
    drifted = {name for name, one in found.metrics["drift"].items() if one["has_drifted"]}
    assert drifted == {"shifted", "emptied", "renamed"}
    assert "shifted" in found.alerts[0]


def test_chance_among_few_people_is_no_drift():
    rng = np.random.default_rng(1)
    found, _ = drift(*({f"x{k}": rng.normal(size=n) for k in range(20)} for n in (500, 30)))
    assert max(one["psi"] for one in found.metrics["drift"].values()) > 0.25
    assert found.alerts == []


def test_a_model_keeps_no_id_and_no_rare_category_for_drift():
    people = {"person_id": ["same"] * 40, "job": ["cook"] * 26 + ["mayor"] * 14}
    assert drift(people, people)[1] == {"job": {"categories": ["cook"], "counts": [26, 14, 0]}}


@pytest.mark.parametrize(
    "text",
    [
        "<script>x</script>",
        "![a](b)",
        "[a](b)",
        "*a* _b_ `c` ~~d~~",
        "# a",
        "- a",
        "1. a",
        "&lt;",
        "=1+1",
    ],
)
def test_a_user_s_text_stays_text_in_an_artifact(text):
    tokens = MarkdownIt("js-default", {"html": True}).parse(as_text(text))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert [(child.type, child.content) for child in tokens[1].children] == [("text", text)]
