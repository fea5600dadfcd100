"""The flow that the manual composes from the shared nodes."""

import re
import runpy
from pathlib import Path

import numpy as np
import polars as pl

PAGE = Path(__file__).parents[2] / "docs/own-flow.md"


def test_the_manual_s_flow_trains_stores_and_scores(tmp_path):
    (tmp_path / "callers.py").write_text(
        re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)[0]
    )
    written = runpy.run_path(str(tmp_path / "callers.py"))
    rng, ids = np.random.default_rng(0), np.array([f"P{k}" for k in range(400)])
    labels = rng.integers(0, 2, 400)
    callers = np.repeat(ids, rng.poisson(3 + 4 * labels))
    times = np.datetime64("2024-01-01T00:00:00") + np.arange(len(callers)) * 60
    calls = {"person_id": callers, "time": times.astype(str), "peer": "P0", "direction": "out"}
    pl.DataFrame(calls).write_csv(tmp_path / "calls.csv")
    pl.DataFrame({"person_id": ids, "label": labels}).write_csv(tmp_path / "people.csv")
    inputs = {name: {"path": tmp_path / f"{name}.csv"} for name in ("people", "calls")}
    job = written["CallersJob"](name="callers", inputs=inputs)

    trained = written["CALLERS"].training_flow(job)
    assert trained.metrics["auc"] > 0.8 and "What the model uses" in trained.report.read_text()

    pl.DataFrame({"person_id": ids}).write_csv(tmp_path / "people.csv")
    scored = written["CALLERS"].scoring_flow(job)
    assert pl.read_csv(scored.scores).equals(pl.read_csv(trained.scores))
